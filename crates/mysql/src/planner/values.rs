//! Reads the source's rows for values that would arrive altered.

use segue_core::findings::warning;
use segue_core::{Catalog, Finding, Result, Table};

use super::text::edit::{closing, tokens};
use super::text::table::TableParts;
use crate::MySql;
use crate::catalog::{Attribute, Class, Index, details};
use crate::read::give_way;
use crate::sql::{join, qualified, quote_ident};

/// Finds the generated columns whose kept values were computed in a time zone other than UTC.
pub async fn zoned_columns(db: &MySql, table: &Table, parts: &TableParts) -> Result<Vec<Finding>> {
    let attributes = &details(table).attributes;
    let timestamps = attributes.iter().filter(|it| it.data_type == "timestamp");
    let mut zoned: Vec<_> = timestamps.map(|it| quote_ident(&it.name)).collect();
    let mut findings = Vec::new();
    for (column, clause) in attributes.iter().zip(&parts.body) {
        let Some(expression) = column.generation.as_ref().and(generation(clause)) else { continue };
        let name = quote_ident(&column.name);
        let mut names = tokens(expression, "").into_iter().map(|it| it.text).chain([name.as_str()]);
        if !names.any(|name| zoned.iter().any(|it| it.eq_ignore_ascii_case(name))) {
            continue;
        }
        zoned.push(name.clone());
        let Some(differs) = differs_from_utc(table, column, expression) else { continue };
        let evidence = match ask(db, table, &differs).await {
            Ok(answer) if answer == "0" => continue,
            Ok(_) => "the source has values from another time zone".to_owned(),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => format!("its values could not be compared: {error}"),
        };
        let name = format!("{}.{}", table.name, column.name);
        findings.push(Finding::choice(
            format!("time-zone:{name}"),
            format!("the target would compute {name} from a TIMESTAMP in UTC, and {evidence}"),
            "on the source, make it a plain column, or compute it from a DATETIME",
            "let its values change; `verify` reports the rows if the column is stored",
        ));
    }
    Ok(findings)
}

/// With its parentheses. The catalog's own copy has lost its quoting.
fn generation(clause: &str) -> Option<&str> {
    let tokens = tokens(clause, "");
    let open = tokens.windows(2).position(|pair| pair[0].is("AS") && pair[1].is("("))? + 1;
    Some(&clause[tokens[open].start..tokens[closing(&tokens, open)?].end()])
}

/// A condition, or `None` if neither the rows nor an index keep the column's values.
fn differs_from_utc(table: &Table, column: &Attribute, expression: &str) -> Option<String> {
    let (from, name) = (qualified(&table.name), quote_ident(&column.name));
    if !column.extra.contains("virtual") {
        let fresh = as_stored(column, expression);
        return Some(format!("EXISTS (SELECT 1 FROM {from} WHERE NOT ({name} <=> {fresh}))"));
    }
    let has_column =
        |index: &&Index| index.parts.iter().any(|part| part.column.as_ref() == Some(&column.name));
    let index = quote_ident(&details(table).indexes.iter().find(has_column)?.name);
    let sum = |hint: &str| format!("(SELECT sum(crc32({name})) FROM {from} {hint})");
    Some(format!("NOT ({} <=> {})", sum(&format!("FORCE INDEX ({index})")), sum("USE INDEX ()")))
}

/// Cut or rounded to the column's type.
fn as_stored(column: &Attribute, expression: &str) -> String {
    let sized = column.column_type.split(' ').next().unwrap_or_default();
    match column.class {
        Class::Temporal | Class::Decimal => {
            format!("CAST({expression} AS {})", sized.replace("timestamp", "datetime"))
        }
        Class::Integer => format!("ROUND({expression})"),
        Class::Text => format!(
            "CONVERT({expression} USING {}) COLLATE {}",
            column.charset.as_deref().unwrap_or_default(),
            column.collation.as_deref().unwrap_or_default()
        ),
        _ => expression.to_owned(),
    }
}

/// Finds the documents that hold a time or a binary string, which their text does not show.
pub async fn opaque_documents(db: &MySql) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for table in &db.tables().await? {
        for column in details(table).stored().filter(|it| it.class == Class::Json) {
            let document = quote_ident(&column.name);
            let reread = format!("CAST(CAST({document} AS CHAR) AS JSON)");
            // Numbers may differ too once they are read again, but those arrive as they are.
            let strings = [&document, &reread].map(|it| format!("JSON_SEARCH({it}, 'all', '%')"));
            let altered = format!("{document} <> {reread} AND NOT ({})", join(strings, " <=> "));
            let rows = format!("FROM {} WHERE {altered}", qualified(&table.name));
            let count = match ask(db, table, &format!("(SELECT count(*) {rows})")).await {
                // The plan has a finding for a table that cannot be read.
                Err(error) if !error.is_transient() => continue,
                count => count?,
            };
            let name = format!("{}.{}", table.name, column.name);
            findings.extend((count != "0").then(|| {
                warning(
                    format!("json:{name}"),
                    format!(
                        "times or binary strings in {count} of the documents in {name} would \
                         become strings, which print alike but compare otherwise"
                    ),
                    format!("see whether the application depends on their types: SELECT * {rows};"),
                )
            }));
        }
    }
    Ok(findings)
}

async fn ask(db: &MySql, table: &Table, value: &str) -> Result<String> {
    let mut session = db.session().await?;
    // The watch may end it just as the answer comes.
    session.discard();
    let _watch = give_way(db, &session, &table.name.name);
    Ok(session.value(format!("SELECT {value}")).await?.unwrap_or_default())
}
