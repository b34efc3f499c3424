//! Rows that users keep in an extension's own tables, which are not among those that move.

use segue_core::{Finding, Result, shell_word};

use crate::planner::probe::{fail_if, refusals};
use crate::session::Session;

pub async fn check(session: &mut Session) -> Result<Vec<Finding>> {
    let sql = "
        SELECT e.extname, c.oid::regclass, t.condition
        FROM pg_extension e, unnest(e.extconfig, e.extcondition) t (id, condition)
        JOIN pg_class c ON c.oid = t.id AND c.relkind = 'r'";
    let tables = session.rows(sql, &[]).await?;
    let has_rows = |table: &segue_pgclient::Row| {
        fail_if(&format!("EXISTS (SELECT FROM {} {})", table.text(1), table.text(2)))
    };
    let failures = refusals(session, &tables.iter().map(has_rows).collect::<Vec<_>>()).await?;
    let findings = failures.iter().map(|failure| {
        let (extension, table) = (tables[failure.place].text(0), tables[failure.place].text(1));
        let holds = if failure.held() { "holds" } else { "cannot be read, and may hold" };
        Finding::choice(
            format!("extension-data:{table}"),
            format!("{table}, a table of extension {extension}, {holds} rows that are not carried"),
            format!("carry them yourself with: pg_dump --data-only --table {}", shell_word(table)),
            "go on without them",
        )
    });
    Ok(findings.collect())
}
