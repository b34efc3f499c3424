//! The workload's tables and its random transactions.

use fastrand::Rng;

use super::book::{Account, Book, Effect};
use crate::any::{Engine, Failure, Session};

pub(super) fn schema(engine: Engine) -> String {
    let id = match engine {
        Engine::Postgres => "bigserial PRIMARY KEY",
        Engine::MySql => "bigint AUTO_INCREMENT PRIMARY KEY",
        Engine::Sqlite => "integer PRIMARY KEY AUTOINCREMENT",
    };
    let tables = format!(
        "CREATE TABLE ledger_accounts (
             id {id}, writer int NOT NULL, balance bigint NOT NULL, note text NOT NULL
         );
         CREATE TABLE ledger_events (writer int NOT NULL, step bigint NOT NULL)"
    );
    if engine == Engine::Postgres { tables + POSTGRES_SETUP } else { tables }
}

/// Long notes are stored out of line, so an update that keeps one leaves it out of the stream.
const POSTGRES_SETUP: &str = ";
    ALTER TABLE ledger_accounts ALTER note SET STORAGE EXTERNAL;
    GRANT SELECT, INSERT, UPDATE, DELETE ON ledger_accounts, ledger_events TO app;
    GRANT USAGE ON SEQUENCE ledger_accounts_id_seq TO app";

/// Begins a transaction and does all of it but the commit.
pub(super) fn perform(
    client: &mut dyn Session,
    book: &Book,
    random: &mut Rng,
    step: i64,
) -> Result<Effect, Failure> {
    client.run("BEGIN")?;
    // First, since a fence of row triggers lets a statement pass that finds no row.
    client.run(&format!("INSERT INTO ledger_events VALUES ({}, {step})", book.writer))?;
    change_accounts(client, book, random)
}

fn change_accounts(
    client: &mut dyn Session,
    book: &Book,
    random: &mut Rng,
) -> Result<Effect, Failure> {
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
            // No counter hands out a negative id.
            let id = -account.id;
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

fn insert(client: &mut dyn Session, writer: i32, random: &mut Rng) -> Result<Effect, Failure> {
    let (balance, note) = (random.i64(0..1000), note(random));
    let id = client.insert(&format!(
        "INSERT INTO ledger_accounts (writer, balance, note) VALUES ({writer}, {balance}, '{note}')"
    ))?;
    Ok(Effect { before: Vec::new(), after: vec![Account { id, balance, note }] })
}

/// Updates or deletes an account, which has to be exactly as the writer left it.
fn modify(
    client: &mut dyn Session,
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
    let statement = format!("{action} WHERE id = {id} AND balance = {balance} AND note = '{note}'");
    if client.change(&statement)? != 1 {
        // The side took a write although it lacks an earlier one.
        return Err(Failure::Refused(format!("account {id} is not as it was acknowledged")));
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
