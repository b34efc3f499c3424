use segue_core::design::{Clock, Function, Spelling};

use crate::sql::{quote_ident, quote_literal};

const RANDOM_UUID: &str = "lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4'
    || substr(hex(randomblob(2)), 2) || '-' || substr('89ab', 1 + (random() & 3), 1)
    || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))";

pub struct Sql;

impl Spelling for Sql {
    fn name(&self, name: &str) -> String {
        quote_ident(name)
    }

    fn text(&self, text: &str) -> String {
        quote_literal(text)
    }

    fn call(&self, function: Function, arguments: &[String]) -> String {
        let listed = arguments.join(", ");
        match function {
            Function::Concat => format!("({})", arguments.join(" || ")),
            Function::CharLength => format!("length({listed})"),
            Function::Widen | Function::Label => listed,
            Function::IsJson => format!("({listed} IS NULL OR json_valid({listed}))"),
            Function::Now { clock: Clock::Local, .. } => "datetime('now', 'localtime')".to_owned(),
            Function::Now { .. } => "CURRENT_TIMESTAMP".to_owned(),
            Function::Today(Clock::Local) => "date('now', 'localtime')".to_owned(),
            Function::Today(_) => "CURRENT_DATE".to_owned(),
            Function::RandomUuid => RANDOM_UUID.to_owned(),
            Function::Standard(_) | Function::CountRows => unreachable!("spelled alike everywhere"),
        }
    }
}
