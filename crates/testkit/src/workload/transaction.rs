//! The workload's tables and its random transactions.

use fastrand::Rng;
use postgres::Client;

use super::book::{Account, Book, Effect};

/// Long notes are stored out of line, so an update that keeps one leaves it out of the stream.
pub(super) const SCHEMA: &str = "
    CREATE TABLE ledger_accounts (
        id bigserial PRIMARY KEY, writer int NOT NULL, balance bigint NOT NULL, note text NOT NULL
    );
    ALTER TABLE ledger_accounts ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE ledger_events (writer int NOT NULL, step bigint NOT NULL);
    GRANT SELECT, INSERT, UPDATE, DELETE ON ledger_accounts, ledger_events TO app;
    GRANT USAGE ON SEQUENCE ledger_accounts_id_seq TO app";

const NEXT_ID: &str = "SELECT nextval('ledger_accounts_id_seq')";

pub(super) enum Failure {
    Sql(postgres::Error),
    /// The side took a write although it lacks an earlier one.
    Stale(String),
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        Self::Sql(error)
    }
}

/// Begins a transaction and does all of it but the commit.
pub(super) fn perform(
    client: &mut Client,
    book: &Book,
    random: &mut Rng,
    step: i64,
) -> Result<Effect, Failure> {
    client.batch_execute("BEGIN")?;
    let effect = change_accounts(client, book, random)?;
    client.batch_execute(&format!("INSERT INTO ledger_events VALUES ({}, {step})", book.writer))?;
    Ok(effect)
}

fn change_accounts(client: &mut Client, book: &Book, random: &mut Rng) -> Result<Effect, Failure> {
    let count = book.accounts.len();
    if count < 2 {
        return insert(client, book.writer, random);
    }
    // Changed accounts move to the end, so picking there half of the time makes some rows hot.
    let first = if random.bool() { count.saturating_sub(5) } else { 0 };
    let index = random.usize(first..count);
    let account = &book.accounts[index];
    let other = &book.accounts[(index + random.usize(1..count)) % count];
    let amount = random.i64(1..100);

    let mut effect = Effect::default();
    match random.u8(..10) {
        0 | 1 => return insert(client, book.writer, random),
        2 => modify(client, &mut effect, account, None)?,
        3 => {
            let id = client.query_typed(NEXT_ID, &[])?[0].get(0);
            modify(client, &mut effect, account, Some(Account { id, ..account.clone() }))?;
        }
        4 => {
            let renamed = Account { note: note(random), ..account.clone() };
            modify(client, &mut effect, account, Some(renamed))?;
        }
        5 | 6 => modify(client, &mut effect, account, Some(credited(account, amount)))?,
        _ => {
            modify(client, &mut effect, account, Some(credited(account, -amount)))?;
            modify(client, &mut effect, other, Some(credited(other, amount)))?;
        }
    }
    Ok(effect)
}

fn insert(client: &mut Client, writer: i32, random: &mut Rng) -> Result<Effect, Failure> {
    let (balance, note) = (random.i64(0..1000), note(random));
    let statement = format!(
        "INSERT INTO ledger_accounts VALUES (DEFAULT, {writer}, {balance}, '{note}') RETURNING id"
    );
    let id = client.query_typed(&statement, &[])?[0].get(0);
    Ok(Effect { before: Vec::new(), after: vec![Account { id, balance, note }] })
}

/// Updates or deletes an account, which has to be exactly as the writer left it.
fn modify(
    client: &mut Client,
    effect: &mut Effect,
    before: &Account,
    after: Option<Account>,
) -> Result<(), Failure> {
    let action = match &after {
        None => "DELETE FROM ledger_accounts".to_owned(),
        Some(after) if after.note != before.note => {
            format!("UPDATE ledger_accounts SET note = '{}'", after.note)
        }
        Some(Account { id, balance, .. }) => {
            format!("UPDATE ledger_accounts SET id = {id}, balance = {balance}")
        }
    };
    let Account { id, balance, note } = before;
    let statement =
        format!("{action} WHERE (id, balance, note) = ({id}, {balance}, '{note}') RETURNING id");
    if client.query_typed(&statement, &[])?.len() != 1 {
        return Err(Failure::Stale(format!("account {id} is not as it was acknowledged")));
    }
    effect.before.push(before.clone());
    effect.after.extend(after);
    Ok(())
}

fn credited(account: &Account, amount: i64) -> Account {
    Account { balance: account.balance + amount, ..account.clone() }
}

fn note(random: &mut Rng) -> String {
    let length = if random.u8(..5) == 0 { 3000 } else { 20 };
    (0..length).map(|_| random.alphanumeric()).collect()
}
