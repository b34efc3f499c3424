//! One writer's record.

use std::collections::{BTreeMap, BTreeSet};

use postgres::Client;

use crate::database::succeed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Account {
    pub(super) id: i64,
    pub(super) balance: i64,
    pub(super) note: String,
}

/// What one transaction does. It also inserts an event with its step, which shows if it committed.
#[derive(Default)]
pub(super) struct Effect {
    pub(super) before: Vec<Account>,
    pub(super) after: Vec<Account>,
}

pub(super) struct Book {
    pub(super) writer: i32,
    pub(super) accounts: Vec<Account>,
    pub(super) acknowledged: BTreeSet<i64>,
    /// Steps with an unknown outcome. Their accounts are never touched again.
    pub(super) unknown: BTreeMap<i64, Effect>,
}

impl Book {
    pub(super) fn open(client: &mut Client, writer: i32, accounts: i32) -> Self {
        let insert = "
            INSERT INTO ledger_accounts (writer, balance, note)
            SELECT $1, 1000, repeat(md5(n::text), CASE WHEN n % 10 = 0 THEN 100 ELSE 1 END)
            FROM generate_series(1, $2::int) AS n
            RETURNING id, balance, note";
        let rows = succeed(insert, client.query(insert, &[&writer, &accounts]));
        let accounts = rows.iter().map(Account::from).collect();
        Self { writer, accounts, acknowledged: BTreeSet::new(), unknown: BTreeMap::new() }
    }

    pub(super) fn acknowledge(&mut self, step: i64, effect: Effect) {
        self.forget(&effect.before);
        self.accounts.extend(effect.after);
        self.acknowledged.insert(step);
    }

    pub(super) fn doubt(&mut self, step: i64, effect: Effect) {
        self.forget(&effect.before);
        self.unknown.insert(step, effect);
    }

    fn forget(&mut self, accounts: &[Account]) {
        self.accounts.retain(|kept| accounts.iter().all(|gone| gone.id != kept.id));
    }
}

impl From<&postgres::Row> for Account {
    fn from(row: &postgres::Row) -> Self {
        Self { id: row.get("id"), balance: row.get("balance"), note: row.get("note") }
    }
}
