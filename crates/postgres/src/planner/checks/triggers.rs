//! Triggers and rules that fire even for Segue's own writes.

use std::collections::BTreeMap;

use segue_core::findings::{blocker, some_of};
use segue_core::{Finding, Result, TableName};

use super::ids;
use crate::Postgres;
use crate::catalog::Relation;
use crate::helpers::ATTACHED_PREFIX;
use crate::session::Session;
use crate::sql::{join, qualified, quote_ident};

pub async fn check(
    db: &Postgres,
    session: &mut Session,
    tables: &[&Relation],
) -> Result<Vec<Finding>> {
    let sql = "
        SELECT nspname, relname, kind, name, enabled = 'A' FROM (
            SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgname <> $2
            UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite
        ) firing (table_id, kind, name, enabled)
        JOIN pg_class c ON c.oid = table_id JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE table_id = ANY ($1::oid[]) AND enabled IN ('A', 'R') ORDER BY 1, 2, 4";
    let role = db.role;
    let mut findings = Vec::new();
    let mut fences: BTreeMap<String, Vec<TableName>> = BTreeMap::new();
    for row in session.rows(sql, &[&ids(tables), &db.helpers.trigger]).await? {
        let (table, kind, name) =
            (TableName::new(row.text(0), row.text(1)), row.text(2), row.text(3));
        if let Some(workflow) = name.strip_prefix(ATTACHED_PREFIX) {
            fences.entry(workflow.to_owned()).or_default().push(table);
            continue;
        }
        let (mode, change) =
            if row.flag(4) { ("ALWAYS", "ENABLE") } else { ("REPLICA", "DISABLE") };
        findings.push(blocker(
            format!("fires-twice:{table}.{name}"),
            format!(
                "{} {name} on {table} is ENABLE {mode} on the {role}, so it would fire again for \
                 each row that Segue writes",
                kind.to_lowercase()
            ),
            format!(
                "on the {role}, until the work is complete: ALTER TABLE {} {change} {kind} {};",
                qualified(&table),
                quote_ident(name)
            ),
        ));
    }
    findings.extend(fences.into_iter().map(|(workflow, tables)| {
        let names: Vec<_> = tables.iter().map(ToString::to_string).collect();
        let trigger = quote_ident(&format!("{ATTACHED_PREFIX}{workflow}"));
        let drops = tables.iter().map(|t| format!("DROP TRIGGER {trigger} ON {};", qualified(t)));
        blocker(
            format!("fenced:{workflow}"),
            format!("workflow {workflow} already fences {} on the {role}", some_of(&names)),
            format!(
                "complete or abort that workflow; if it is over and these tables are to take \
                 writes again, on the {role}: {}",
                join(drops, " ")
            ),
        )
    }));
    Ok(findings)
}
