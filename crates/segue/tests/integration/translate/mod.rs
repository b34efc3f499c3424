//! Definitions on their way to another engine, or through a spec that changes them.

mod check;
mod chinook;
mod definitions;
mod guards;
mod reshaping;
mod sakila;

use segue_testkit::{AnyDatabase, Failure};
use serde_json::Value;

use crate::mapping::AnyFixture;

const ACCEPT: [&str; 2] = ["--accept", "untranslated"];

/// The database's reason.
#[track_caller]
fn refusal(database: &dyn AnyDatabase, sql: &str) -> String {
    match database.try_execute(sql) {
        Err(Failure::Refused(why)) => why,
        other => panic!("{:?} should refuse {sql}, but: {other:?}", database.engine()),
    }
}

fn report(fixture: &AnyFixture, options: &[&str]) -> Value {
    fixture.once("check", &[options, &["--json"]].concat()).json()
}

/// The ids of the findings that stop a move, in order.
fn stopping(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap_or_else(|| panic!("no report: {report}"));
    let stopping = findings.iter().filter(|finding| finding["stops"] == true);
    let mut ids: Vec<_> = stopping.map(|finding| finding["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids
}

#[track_caller]
fn message<'a>(report: &'a Value, id: &str) -> &'a str {
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == id);
    found.unwrap_or_else(|| panic!("no {id} in {report}"))["message"].as_str().unwrap()
}
