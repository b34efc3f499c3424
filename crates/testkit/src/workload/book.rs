//! One writer's record.

use std::collections::{BTreeMap, BTreeSet};

use crate::any::{AnyDatabase, NormalRow};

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
    pub(super) fn open(database: &dyn AnyDatabase, writer: i32, accounts: i32) -> Self {
        let row = |number: i32| {
            let note = format!("{number:032}").repeat(if number % 10 == 0 { 100 } else { 1 });
            format!("({writer}, 1000, '{note}')")
        };
        let rows = (1..=accounts).map(row).collect::<Vec<_>>().join(", ");
        database
            .execute(&format!("INSERT INTO ledger_accounts (writer, balance, note) VALUES {rows}"));
        let accounts = Account::all(database, writer);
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

impl Account {
    pub(super) fn all(database: &dyn AnyDatabase, writer: i32) -> Vec<Self> {
        let query = format!(
            "SELECT id, balance, note FROM ledger_accounts WHERE writer = {writer} ORDER BY id"
        );
        let account = |row: &NormalRow| Self {
            id: integer(&row[0]),
            balance: integer(&row[1]),
            note: row[2].clone().expect("a note"),
        };
        database.rows(&query).iter().map(account).collect()
    }
}

pub(super) fn integer(cell: &Option<String>) -> i64 {
    cell.as_ref().and_then(|text| text.parse().ok()).expect("an integer")
}
