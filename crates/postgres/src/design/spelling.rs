use segue_core::design::{Clock, Function, Spelling};

use crate::sql::{quote_ident, quote_literal};

pub struct Sql;

impl Spelling for Sql {
    fn name(&self, name: &str) -> String {
        quote_ident(name)
    }

    fn text(&self, text: &str) -> String {
        quote_literal(text)
    }

    fn bytes(&self, hex: &str) -> String {
        format!("decode('{hex}', 'hex')")
    }

    fn call(&self, function: Function, arguments: &[String]) -> String {
        let listed = arguments.join(", ");
        match function {
            Function::Concat => format!("({})", arguments.join(" || ")),
            Function::CharLength => format!("char_length({listed})"),
            Function::IsJson => format!("({listed} IS NULL OR CAST({listed} AS json) IS NOT NULL)"),
            Function::Widen => format!("CAST({listed} AS bigint)"),
            Function::Label => format!("CAST({listed} AS text)"),
            Function::Now { clock, precision } => {
                let now = match clock {
                    Clock::Local => "LOCALTIMESTAMP",
                    Clock::Utc => "timezone('UTC', CURRENT_TIMESTAMP)",
                    Clock::Absolute => "CURRENT_TIMESTAMP",
                };
                // The column would round, and so now and then hold a second that is yet to come.
                if precision == 0 { format!("date_trunc('second', {now})") } else { now.to_owned() }
            }
            Function::Today(Clock::Utc) => {
                "CAST(timezone('UTC', CURRENT_TIMESTAMP) AS date)".into()
            }
            Function::Today(_) => "CURRENT_DATE".to_owned(),
            Function::RandomUuid => "gen_random_uuid()".to_owned(),
            Function::Standard(_) | Function::CountRows => unreachable!("spelled alike everywhere"),
        }
    }
}
