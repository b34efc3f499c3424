//! Guards are triggers and unique indexes. A column takes any value, so they check its form too.

use rusqlite::Connection;
use segue_core::Calendar::Wide;
use segue_core::design::{Equality, Guard, Guarded, IndexPart, Limit, Spelling, list};
use segue_core::{Digits, Kind, Phase, Step};

use super::measure::{TEXT, hint};
use super::spelling::Sql;
use crate::catalog::{Object, Schema};
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::sql::{join, quote_ident, quote_literal};
use crate::triggers;

const KIND: &str = "fits";

pub fn steps(helpers: &Helpers, guard: &Guard) -> Vec<Step> {
    let define = |number, event: &str, rest: &str| {
        triggers::define(helpers, (KIND, number), &guard.table.name, event, rest)
    };
    let mut objects = Vec::new();
    // Only after an insert is its rowid known.
    for (number, event) in ["AFTER INSERT", "AFTER UPDATE"].into_iter().enumerate() {
        let refusal = |column: &Guarded| {
            let own = quote_ident(&column.name);
            let is_new =
                if number == 1 { format!("NEW.{own} IS NOT OLD.{own} AND") } else { String::new() };
            let message = quote_literal(&guard.refusal(column));
            format!(
                "SELECT RAISE(ABORT, {message}) WHERE {is_new} ({}) IS FALSE;",
                fits(&format!("NEW.{own}"), column)
            )
        };
        let body = format!("BEGIN {} END", join(guard.columns.iter().map(refusal), "\n"));
        objects.extend((!guard.columns.is_empty()).then(|| define(number, event, &body)));
    }
    for (columns, number) in guard.unique.iter().zip(2..) {
        let (object, table) = (define(number, "", ""), Sql.table(&guard.table));
        let parts = list(columns.iter().map(|(part, equality)| folded(part, *equality)));
        let sql = format!("CREATE UNIQUE INDEX {} ON {table} ({parts})", object.name);
        objects.push(Object { kind: "index".to_owned(), sql, ..object });
    }
    let step = |object: &Object| {
        let step = Step::new(Phase::Constraints, format!("GUARD {}", guard.table), &object.sql);
        step.undone_by(object.drop_statement()).of(&guard.table)
    };
    objects.iter().map(step).collect()
}

pub fn removal(connection: &Connection, helpers: &Helpers) -> Outcome<Vec<Step>> {
    let step = |it: Object| {
        Step::new(Phase::Constraints, format!("GUARD {}", it.host_name()), it.drop_statement())
    };
    Ok(Schema::read(connection)?
        .0
        .into_iter()
        .filter(|it| helpers.owns(&it.name, KIND))
        .map(step)
        .collect())
}

fn folded(part: &IndexPart, equality: Equality) -> String {
    let wrap =
        |value, (needed, function)| if needed { format!("{function}({value})") } else { value };
    let functions =
        [(equality.ignores_trailing_spaces, "rtrim"), (equality.ignores_ascii_case, "lower")];
    functions.into_iter().fold(part.leading(quote_ident(&part.column)), wrap)
}

fn fits(value: &str, column: &Guarded) -> String {
    let is_text = hint(&column.type_name) == TEXT;
    let limits = column.limits.iter().filter(|limit| **limit != Limit::NotNull);
    let conditions = limits.map(|limit| condition(value, is_text, limit));
    let all =
        join(std::iter::once(form(value, is_text, &column.kind)).chain(conditions), ") AND (");
    let if_null = u8::from(!column.limits.contains(&Limit::NotNull));
    let zero = match column.kind {
        Kind::Date(calendar) if calendar != Wide => "'0000-00-00'",
        Kind::DateTime { calendar, .. } | Kind::Instant { calendar, .. } if calendar != Wide => {
            "'0000-00-00 00:00:00'"
        }
        _ => "NULL",
    };
    format!(
        "CASE WHEN {value} IS NULL THEN {if_null} ELSE {value} IS {zero} OR coalesce(({all}), 0) END"
    )
}

/// That `value` is stored and spelled as one of `kind`.
fn form(value: &str, is_text: bool, kind: &Kind) -> String {
    let is = |classes: &str| format!("typeof({value}) IN ({classes})");
    let number = format!(
        "ltrim({value}, '-') GLOB '[0-9]*' AND substr({value}, 2) NOT GLOB '*[^0-9.]*'
         AND {value} NOT GLOB '*.*.*' AND {value} NOT GLOB '*.*0' AND {value} NOT GLOB '*.'
         AND ltrim({value}, '-') NOT GLOB '0[0-9]*' AND {value} <> '-0'"
    );
    let fraction = format!(
        "(instr({value}, '.') = 0 OR ({value} GLOB '*[0-9]' AND {value} NOT GLOB '*.*[^0-9]*'))"
    );
    let whole = format!("substr({value}, 1, instr({value} || '.', '.') - 1)");
    match kind {
        Kind::Boolean | Kind::Integer { .. } | Kind::Bits(_) if is_text => {
            format!("{number} AND instr({value}, '.') = 0")
        }
        Kind::Decimal(_) if is_text => number,
        Kind::Boolean | Kind::Integer { .. } | Kind::Bits(_) => is("'integer'"),
        Kind::Decimal(_) | Kind::Float { .. } => is("'integer', 'real'"),
        Kind::Bytes(_) => is("'blob'"),
        Kind::Date(_) => format!("{value} = date({value}, '+0 days')"),
        Kind::DateTime { .. } | Kind::Instant { .. } => {
            format!("{whole} = datetime({whole}, '+0 seconds') AND {fraction}")
        }
        Kind::Time { .. } => format!(
            "(ltrim({whole}, '-') GLOB '[0-9][0-9]:[0-5][0-9]:[0-5][0-9]'
              OR ltrim({whole}, '-') GLOB '[1-9][0-9][0-9]:[0-5][0-9]:[0-5][0-9]') AND {fraction}"
        ),
        _ => is("'text'"),
    }
}

fn condition(value: &str, is_text: bool, limit: &Limit) -> String {
    let decimals = format!("length({value} || '.') - instr({value} || '.', '.') - 1");
    let has_no_nul = format!("instr(CAST({value} AS BLOB), x'00') = 0");
    match limit {
        Limit::Between(0, most) if is_text => {
            format!(
                "{value} NOT GLOB '-*' AND (length({value}), {value}) <= (length('{most}'), '{most}')"
            )
        }
        Limit::Between(least, most) => format!("{value} + 0 BETWEEN {least} AND {most}"),
        Limit::Outside(least, most) => format!("{value} + 0 NOT BETWEEN {least} AND {most}"),
        Limit::Digits(Digits { precision, scale }) if is_text => format!(
            "{decimals} <= {scale} AND instr(ltrim({value}, '-0') || '.', '.') - 1 <= {}",
            precision - scale
        ),
        Limit::Digits(Digits { precision, scale }) => {
            format!("{value} = round({value}, {scale}) AND abs({value}) < 1e{}", precision - scale)
        }
        Limit::Finite => format!("abs({value}) <= {:e}", f64::MAX),
        // Any decimal of six digits is the shortest spelling of its nearest single.
        Limit::Single => format!(
            "{value} = printf('%.5e', {value}) + 0 AND abs({value}) BETWEEN 2e-38 AND 3e38
             OR {value} = round({value}) AND abs({value}) <= 1 << 24"
        ),
        Limit::Characters(most) => format!("length({value}) <= {most}"),
        Limit::Octets(least, most) => {
            format!("length(CAST({value} AS BLOB)) BETWEEN {least} AND {most}")
        }
        Limit::NoNul => has_no_nul,
        Limit::NoTrailingSpace => format!("{value} NOT GLOB '* '"),
        Limit::Repertoire(repertoire) => {
            format!("{value} NOT GLOB '*[^{}]*'", repertoire.class().unwrap_or_default())
        }
        Limit::Label(labels) => {
            format!("{value} IN ({})", list(labels.iter().map(|it| quote_literal(it))))
        }
        Limit::Labels(labels) => {
            let if_present = |label: &String| {
                let (found, kept) =
                    (quote_literal(&format!(",{label},")), quote_literal(&format!(",{label}")));
                format!("CASE WHEN instr(',' || {value} || ',', {found}) THEN {kept} ELSE '' END")
            };
            format!("{value} = substr({}, 2)", join(labels.iter().map(if_present), " || "))
        }
        Limit::Uuid => {
            let groups = [8, 4, 4, 4, 12].map(|length| "[0-9a-f]".repeat(length));
            format!("{value} GLOB '{}'", groups.join("-"))
        }
        Limit::Json => format!("json_valid({value})"),
        Limit::JsonWithoutNul => format!(r"instr(replace({value}, '\\', ''), '\u0000') = 0"),
        Limit::Days(first, end) => {
            format!("{value} >= '{first}' AND {value} < '{}'", end.unwrap_or("9999-99"))
        }
        Limit::RealDay => format!("{value} NOT GLOB '0000*'"),
        Limit::Precision(digits) => format!("{decimals} <= {digits}"),
        Limit::Span("00:00:00", most) => {
            format!("{value} GLOB '[0-9][0-9]:*' AND {value} <= '{most}'")
        }
        Limit::Span(_, most) => {
            format!("ltrim({value}, '-') GLOB '??:*' OR ltrim({value}, '-') <= '{most}'")
        }
        Limit::NotNull | Limit::Double | Limit::Unknown | Limit::JsonWithShortNumbers => {
            "1".to_owned()
        }
    }
}
