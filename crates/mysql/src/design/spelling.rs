use segue_core::design::{Clock, Function, Spelling};

use crate::sql::quote_ident;

pub struct Sql;

impl Spelling for Sql {
    fn name(&self, name: &str) -> String {
        quote_ident(name)
    }

    /// Comments and labels cannot be given in hexadecimal, and our sessions all take escapes.
    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
    }

    fn prefix_of(&self, column: &str, length: u32) -> String {
        format!("{column}({length})")
    }

    fn call(&self, function: Function, arguments: &[String]) -> String {
        let listed = arguments.join(", ");
        match function {
            Function::Concat => format!("CONCAT({listed})"),
            Function::CharLength => format!("CHAR_LENGTH({listed})"),
            Function::Widen | Function::Label => listed,
            Function::IsJson => format!("JSON_VALID({listed})"),
            Function::Now { clock: Clock::Utc, precision } => format!("UTC_TIMESTAMP({precision})"),
            Function::Now { precision, .. } => format!("CURRENT_TIMESTAMP({precision})"),
            Function::Today(Clock::Utc) => "UTC_DATE()".to_owned(),
            Function::Today(_) => "CURRENT_DATE()".to_owned(),
            Function::RandomUuid => "UUID()".to_owned(),
            Function::Standard(_) | Function::CountRows => unreachable!("spelled alike everywhere"),
        }
    }
}
