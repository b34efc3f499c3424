//! Holds a database to what the writers were told.

use std::collections::BTreeMap;

use super::Counts;
use super::book::{Account, Book, integer};
use crate::any::AnyDatabase;

const PROBLEMS_SHOWN: usize = 20;

/// What a stopped workload knows.
pub struct Ledger {
    pub counts: Counts,
    pub(super) books: Vec<Book>,
}

impl Ledger {
    /// Asserts that the writers met no error, that every acknowledged transaction is in the
    /// database once, that no refused one is, and that each unknown one is whole or absent.
    #[track_caller]
    pub fn assert_matches(&self, database: &dyn AnyDatabase) {
        assert!(self.counts.errors.is_empty(), "the writers met errors: {:#?}", self.counts.errors);
        let problems = self.differences(database);
        assert!(
            problems.is_empty(),
            "{} departs from the ledger in {} ways:\n{}\n{:?}",
            database.url(),
            problems.len(),
            problems[..problems.len().min(PROBLEMS_SHOWN)].join("\n"),
            self.counts,
        );
    }

    pub fn differences(&self, database: &dyn AnyDatabase) -> Vec<String> {
        let mut problems = Vec::new();
        for book in &self.books {
            let events = count_events(database, book.writer);
            let found = [event_problems(book, &events), account_problems(database, book, &events)];
            let name_writer = |problem| format!("writer {}: {problem}", book.writer);
            problems.extend(found.into_iter().flatten().map(name_writer));
        }
        problems
    }
}

fn count_events(database: &dyn AnyDatabase, writer: i32) -> BTreeMap<i64, i64> {
    let query =
        format!("SELECT step, count(*) FROM ledger_events WHERE writer = {writer} GROUP BY step");
    database.rows(&query).iter().map(|row| (integer(&row[0]), integer(&row[1]))).collect()
}

fn event_problems(book: &Book, events: &BTreeMap<i64, i64>) -> Vec<String> {
    let lost = book.acknowledged.iter().filter(|step| !events.contains_key(step));
    let mut problems: Vec<_> = lost.map(|step| format!("step {step} is lost")).collect();
    for (step, &copies) in events {
        if !book.acknowledged.contains(step) && !book.unknown.contains_key(step) {
            problems.push(format!("step {step} never committed, yet is present"));
        } else if copies > 1 {
            problems.push(format!("step {step} is present {copies} times"));
        }
    }
    problems
}

fn account_problems(
    database: &dyn AnyDatabase,
    book: &Book,
    events: &BTreeMap<i64, i64>,
) -> Vec<String> {
    let resolved = book.unknown.iter().flat_map(|(step, effect)| {
        if events.contains_key(step) { &effect.after } else { &effect.before }
    });
    let mut expected: BTreeMap<_, _> =
        book.accounts.iter().chain(resolved).map(|account| (account.id, account)).collect();

    let mut problems = Vec::new();
    for found in Account::all(database, book.writer) {
        let problem = match expected.remove(&found.id) {
            None => "should not exist".to_owned(),
            Some(account) if account.balance != found.balance => {
                format!("holds {} instead of {}", found.balance, account.balance)
            }
            Some(account) if account.note != found.note => "has the wrong note".to_owned(),
            Some(_) => continue,
        };
        problems.push(format!("account {} {problem}", found.id));
    }
    problems.extend(expected.keys().map(|id| format!("account {id} is lost")));
    problems
}
