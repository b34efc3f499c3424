//! Guards are triggers: MySQL allows no check on a numbered column, or on one that cascades.
//!
//! They fire after the row, since a BEFORE trigger changes how omitted columns are filled in.

use segue_core::design::{Guard, Guarded, Limit, Spelling, list};
use segue_core::{Digits, Phase, Result, Step};
use xxhash_rust::xxh3::xxh3_64;

use super::spelling::Sql;
use crate::MySql;
use crate::helpers::{Helpers, WRITER_VARIABLE};
use crate::sql::{join, quote_ident, table_name};

const KIND: &str = "fits";
const MOST_MESSAGE_LENGTH: usize = 128;

pub fn steps(helpers: &Helpers, guard: &Guard) -> Vec<Step> {
    let refusal = |column: &Guarded| {
        let value = format!("NEW.{}", quote_ident(&column.name));
        let conditions =
            join(column.limits.iter().map(|limit| condition(&value, limit)), ") AND (");
        let message: String = guard.refusal(column).chars().take(MOST_MESSAGE_LENGTH).collect();
        let signal = format!("SIGNAL SQLSTATE '23000' SET MESSAGE_TEXT = {}", Sql.text(&message));
        format!("IF NOT (({conditions})) THEN {signal}; END IF;")
    };
    let body = join(guard.columns.iter().map(refusal), "\n");
    let step = |event: &str| {
        let digest = xxh3_64(format!("{event} {}", guard.table).as_bytes());
        let (name, table) =
            (helpers.object(&format!("{KIND}{digest:016x}")), Sql.table(&guard.table));
        let sql = format!(
            "CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW
             IF {WRITER_VARIABLE} IS NULL THEN {body} END IF"
        );
        Step::new(Phase::Constraints, format!("GUARD {}", guard.table), sql)
            .undone_by(format!("DROP TRIGGER IF EXISTS {name}"))
            .of(&guard.table)
    };
    ["INSERT", "UPDATE"].into_iter().filter(|_| !body.is_empty()).map(step).collect()
}

pub async fn removal(db: &MySql) -> Result<Vec<Step>> {
    let sql = "SELECT trigger_name, event_object_table FROM information_schema.triggers
               WHERE trigger_schema = DATABASE()";
    let mut rows = db.session().await?.rows(sql).await?;
    rows.retain(|row| db.helpers.kind_of(row.text(0)).is_some_and(|kind| kind.starts_with(KIND)));
    let step = |row: &segue_mysqlclient::Row| {
        let (table, sql) =
            (table_name(row.text(1)), format!("DROP TRIGGER IF EXISTS {}", row.text(0)));
        Step::new(Phase::Constraints, format!("GUARD {table}"), sql).of(&table)
    };
    Ok(rows.iter().map(step).collect())
}

fn condition(value: &str, limit: &Limit) -> String {
    match limit {
        Limit::NotNull => format!("{value} IS NOT NULL"),
        Limit::Between(least, most) => format!("{value} BETWEEN {least} AND {most}"),
        Limit::Outside(least, most) => format!("{value} NOT BETWEEN {least} AND {most}"),
        Limit::Digits(Digits { precision, scale }) => {
            let bound = "0".repeat((precision - scale).into());
            format!("{value} = ROUND({value}, {scale}) AND ABS({value}) < 1{bound}")
        }
        Limit::Double => format!(
            "{value} = CAST({value} + 0e0 AS DECIMAL(65, 30))
             OR ({value} = FLOOR({value}) AND ABS({value}) <= {})",
            i64::MAX
        ),
        Limit::Single => format!("{value} = CAST({value} AS FLOAT)"),
        Limit::Characters(most) => format!("CHAR_LENGTH({value}) <= {most}"),
        Limit::Octets(least, most) => format!("LENGTH({value}) BETWEEN {least} AND {most}"),
        Limit::NoNul => format!("INSTR(CAST({value} AS BINARY), x'00') = 0"),
        Limit::NoTrailingSpace => format!("{value} NOT LIKE '% '"),
        Limit::Repertoire(repertoire) => {
            format!("{value} NOT REGEXP '(?-i)[^{}]'", repertoire.class().unwrap_or_default())
        }
        Limit::Label(labels) => {
            format!("CAST({value} AS BINARY) IN ({})", list(labels.iter().map(|it| Sql.text(it))))
        }
        Limit::Labels(labels) => {
            let if_present = |label: &String| {
                format!("IF(FIND_IN_SET({0}, {value}), {0}, NULL)", Sql.text(label))
            };
            format!(
                "CAST({value} AS BINARY) = CONCAT_WS(',', {})",
                list(labels.iter().map(if_present))
            )
        }
        Limit::Uuid => {
            format!("{value} REGEXP '(?-i)^[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}$'")
        }
        Limit::Json => format!("JSON_VALID({value})"),
        Limit::JsonWithoutNul => {
            format!(r"INSTR(REPLACE(CAST({value} AS CHAR), '\\\\', ''), '\\u0000') = 0")
        }
        Limit::Days(first, end) => {
            let end = end.map(|end| format!(" AND {value} < '{end}'")).unwrap_or_default();
            format!("{value} >= '{first}'{end}")
        }
        Limit::RealDay => format!(
            "YEAR({value}) > 0 AND MONTH({value}) > 0 AND DAY({value}) BETWEEN 1 AND DAY(LAST_DAY({value}))"
        ),
        Limit::Precision(digits) => {
            format!("MICROSECOND({value}) % {} = 0", 10_u32.pow(6 - u32::from(*digits).min(6)))
        }
        Limit::Span(least, most) => {
            format!("{value} BETWEEN CAST('{least}' AS TIME) AND CAST('{most}' AS TIME)")
        }
        Limit::Finite | Limit::JsonWithShortNumbers | Limit::Unknown => "TRUE".to_owned(),
    }
}
