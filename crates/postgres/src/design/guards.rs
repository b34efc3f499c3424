//! Guards are checks that are not validated, so adding them reads no row, and unique indexes.

use segue_core::design::{Equality, Guard, Guarded, IndexPart, Limit, Spelling, list, shortened};
use segue_core::{Digits, Kind, Phase, Result, Step, TableName};

use super::MOST_NAME_BYTES;
use super::spelling::Sql;
use crate::Postgres;
use crate::helpers::{ATTACHED_PREFIX, Helpers, WRITER_SETTING};
use crate::session::LOCK_TIMEOUT;
use crate::sql::{join, quote_ident, quote_literal};

fn prefix(helpers: &Helpers) -> String {
    format!("{ATTACHED_PREFIX}{}_fits_", helpers.identifier)
}

pub fn steps(helpers: &Helpers, guard: &Guard) -> Vec<Step> {
    let table = Sql.table(&guard.table);
    let named = |name: &str| quote_ident(&shortened(&(prefix(helpers) + name), MOST_NAME_BYTES));
    let step =
        |phase, sql| Step::new(phase, format!("GUARD {}", guard.table), sql).of(&guard.table);
    let mut steps = Vec::new();
    // What comes from the source fits it, even where the limits are too careful.
    let is_segue = format!("current_setting('{WRITER_SETTING}', true)");
    let is_segue = format!("{is_segue} IS NOT DISTINCT FROM '{}'", helpers.identifier);
    let add = |Guarded { name: column, kind, limits, .. }: &Guarded| {
        let conditions = limits.iter().map(|it| condition(&quote_ident(column), kind, it));
        let (name, conditions) = (named(column), join(conditions, ") AND ("));
        format!("ADD CONSTRAINT {name} CHECK ({is_segue} OR ({conditions})) NOT VALID")
    };
    if !guard.columns.is_empty() {
        let drops =
            guard.columns.iter().map(|it| format!("DROP CONSTRAINT IF EXISTS {}", named(&it.name)));
        let sql = format!("ALTER TABLE {table} {}", list(guard.columns.iter().map(add)));
        let undo = format!("ALTER TABLE IF EXISTS {table} {}", list(drops));
        steps.push(step(Phase::Constraints, sql).undone_by(undo));
    }
    for (place, columns) in guard.unique.iter().enumerate() {
        let name = named(&format!("{}_{}{place}", guard.table.name, columns[0].0.column));
        let parts = list(columns.iter().map(|(part, equality)| folded(part, *equality)));
        let undo = format!("DROP INDEX IF EXISTS {}.{name}", quote_ident(&guard.table.schema));
        let sql = format!("CREATE UNIQUE INDEX {name} ON {table} ({parts})");
        steps.push(step(Phase::Indexes, sql).undone_by(undo));
    }
    steps
}

pub async fn removal(db: &Postgres) -> Result<Vec<Step>> {
    let sql = "
        SELECT nspname, relname, string_agg(statement, '; ') FROM (
            SELECT conrelid, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
            FROM pg_constraint WHERE contype = 'c' AND starts_with(conname, $1)
            UNION ALL
            SELECT indrelid, format('DROP INDEX %s', indexrelid::regclass)
            FROM pg_index JOIN pg_class ON oid = indexrelid WHERE starts_with(relname, $1)
        ) guards (table_id, statement)
        JOIN pg_class c ON c.oid = table_id JOIN pg_namespace n ON n.oid = c.relnamespace
        GROUP BY 1, 2";
    let rows = db.session().await?.rows(sql, &[&prefix(&db.helpers)]).await?;
    let step = |row: &segue_pgclient::Row| {
        let table = TableName::new(row.text(0), row.text(1));
        let sql = format!("SET LOCAL lock_timeout = {}; {}", LOCK_TIMEOUT.as_millis(), row.text(2));
        Step::new(Phase::Constraints, format!("GUARD {table}"), sql).of(&table)
    };
    Ok(rows.iter().map(step).collect())
}

fn folded(part: &IndexPart, equality: Equality) -> String {
    let mut value = part.leading(quote_ident(&part.column));
    if equality.ignores_trailing_spaces {
        value = format!("rtrim({value})");
    }
    match (equality.ignores_ascii_case, equality.ignores_other_case) {
        (true, true) => format!("lower({value})"),
        (true, false) => format!("lower({value} COLLATE \"C\")"),
        _ => value,
    }
}

/// `kind` is the source's.
fn condition(value: &str, kind: &Kind, limit: &Limit) -> String {
    let zone = if matches!(kind, Kind::Instant { .. }) { "+00" } else { "" };
    match limit {
        Limit::NotNull => format!("{value} IS NOT NULL"),
        Limit::Between(min, max) => format!("{value} BETWEEN {min} AND {max}"),
        Limit::Outside(min, max) => format!("{value} NOT BETWEEN {min} AND {max}"),
        Limit::Digits(Digits { precision, scale }) => format!(
            "{value}::numeric = round({value}::numeric, {scale}) AND abs({value}::numeric) < 1e{}",
            i32::from(*precision) - i32::from(*scale)
        ),
        Limit::Finite => format!("{value}::text NOT IN ('NaN', 'Infinity', '-Infinity')"),
        Limit::Single => format!("{value} = {value}::real"),
        Limit::Double => format!(
            "{value} <> 'NaN' AND ({value} = {value}::float8::numeric
             OR ({value} = trunc({value}) AND abs({value}) <= {}))",
            i64::MAX
        ),
        Limit::Characters(most) => format!("char_length({value}) <= {most}"),
        Limit::Octets(least, most) => format!("octet_length({value}) BETWEEN {least} AND {most}"),
        Limit::NoTrailingSpace => format!("{value} NOT LIKE '% '"),
        Limit::Repertoire(repertoire) => {
            let others = format!("[^{}]", repertoire.class().unwrap_or_default());
            format!("{value}::text COLLATE \"C\" !~ {}", quote_literal(&others))
        }
        Limit::Label(labels) => {
            format!("{value}::text IN ({})", list(labels.iter().map(|it| quote_literal(it))))
        }
        Limit::Labels(labels) => {
            let if_present = |label: &String| {
                let (found, kept) = (format!(",{label},"), format!(",{label}"));
                let (found, kept) = (quote_literal(&found), quote_literal(&kept));
                format!("CASE WHEN strpos(',' || {value} || ',', {found}) > 0 THEN {kept} ELSE '' END")
            };
            format!("{value} = substr({}, 2)", join(labels.iter().map(if_present), " || "))
        }
        Limit::Uuid => format!("{value} = {value}::uuid::text"),
        Limit::Json => format!("{value} IS NULL OR {value}::json IS NOT NULL"),
        Limit::JsonWithShortNumbers => format!(
            "jsonb_path_query_array({value}, 'strict $.** ? (@.type() == \"number\")')::text
             !~ '[1-9][0-9.]{{19,}}[1-9]|[0-9]{{255}}[0-9]{{54}}'"
        ),
        Limit::Days(first, end) => {
            let end = end.unwrap_or("10000-01-01 00:00:00");
            format!("{value} >= '{first}{zone}' AND {value} < '{end}{zone}'")
        }
        Limit::Precision(digits) => format!(
            "extract(microseconds FROM {value})::bigint % {} = 0",
            10_u32.pow(6 - u32::from(*digits).min(6))
        ),
        Limit::Span(least, most) => format!(
            "{value}::interval BETWEEN '{least}' AND '{most}'
             AND date_trunc('day', {value}::interval) = '0' AND extract(day FROM {value}::interval) = 0"
        ),
        Limit::NoNul | Limit::JsonWithoutNul | Limit::RealDay | Limit::Unknown => "true".to_owned(),
    }
}
