//! What stands in the way of the triggers.

use std::collections::BTreeSet;

use segue_core::{Finding, Result, Severity};

use super::steps::{Schema, outside_parents};
use super::{logs_cascades, trigger};
use crate::MySql;
use crate::session::Session;
use crate::sql::{quote_ident, quote_literal, table_name};

const ENUMS_WITHOUT_DEFAULT: &str = "
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = DATABASE() AND data_type = 'enum' AND is_nullable = 'NO'
      AND column_default IS NULL";

pub async fn check(db: &MySql, session: &mut Session, schema: &Schema) -> Result<Vec<Finding>> {
    if logs_cascades(session).await? {
        return Ok(Vec::new());
    }
    let names = schema.keys().map(String::as_str);
    let followed: BTreeSet<_> = names.filter(|name| db.selects(name)).collect();
    let mut findings = outside_parents(schema, followed.iter().copied());
    if session.is_mariadb() {
        let triggers = trigger::all(db, schema, &followed);
        for row in session.rows(ENUMS_WITHOUT_DEFAULT).await? {
            if triggers.iter().any(|it| !it.is_delete && it.parent == row.text(0)) {
                findings.extend(implied_default(schema, row.text(0), row.text(1)));
            }
        }
    }
    Ok(findings)
}

/// MariaDB stops filling in an ENUM's first label once the table has a `BEFORE UPDATE` trigger.
fn implied_default(schema: &Schema, table: &str, column: &str) -> Option<Finding> {
    let (first, shown) = (schema[table].attribute(column)?.labels.first()?, table_name(table));
    Some(Finding::new(
        Severity::Blocker,
        format!("enum-default:{shown}.{column}"),
        format!(
            "{shown} needs a trigger for its cascades, and MariaDB would then fail an INSERT that \
             leaves out {column}, an ENUM without a default"
        ),
        format!(
            "ALTER TABLE {} ALTER {} SET DEFAULT {}",
            quote_ident(table),
            quote_ident(column),
            quote_literal(first)
        ),
    ))
}
