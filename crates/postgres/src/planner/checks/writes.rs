//! Whether tables that exist already would take our writes.

use segue_core::findings::blocker;
use segue_core::{Finding, Result};

use crate::catalog::Relation;
use crate::error::FENCED;
use crate::planner::probe::refusals;
use crate::session::Session;
use crate::sql::{column_list, qualified, quote_ident};

const READ_ONLY: &str = "25006";
/// Raised for a published table without a replica identity, which a move gives it first.
const NO_IDENTITY: &str = "55000";

pub async fn check(writer: &mut Session, tables: &[&Relation]) -> Result<Vec<Finding>> {
    let tables: Vec<_> = tables.iter().filter(|table| !table.partitioned).collect();
    let attempts: Vec<_> = tables.iter().map(|table| empty_writes(table)).collect();
    let mut failures = refusals(writer, &attempts).await?;
    failures.retain(|failure| ![NO_IDENTITY, FENCED].contains(&failure.code.as_str()));
    let Some(first) = failures.first() else { return Ok(Vec::new()) };

    let names = writer.rows("SELECT current_user, current_database()", &[]).await?;
    let (account, database) = (quote_ident(names[0].text(0)), quote_ident(names[0].text(1)));
    let role = writer.role();
    if first.code == READ_ONLY {
        return Ok(vec![blocker(
            format!("read-only:{role}"),
            format!("{account} cannot write to the {role}: {}", first.message),
            format!(
                "on the {role}: ALTER ROLE {account} IN DATABASE {database} \
                 SET default_transaction_read_only = off;"
            ),
        )]);
    }
    let findings = failures.iter().map(|failure| {
        let table = &tables[failure.place].name;
        blocker(
            format!("write:{table}"),
            format!("{account} cannot write to {table} on the {role}: {}", failure.message),
            format!("on the {role}: GRANT ALL ON {} TO {account};", qualified(table)),
        )
    });
    Ok(findings.collect())
}

fn empty_writes(table: &Relation) -> String {
    let name = qualified(&table.name);
    let written = table.attributes.iter().filter(|column| column.generated.is_empty());
    let columns = column_list(written.clone().map(|column| column.name.as_str()));
    let insert_and_update = written.take(1).map(|first| {
        format!(
            "INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE
             SELECT {columns} FROM ONLY {name} WHERE false;
             UPDATE ONLY {name} SET {} = DEFAULT WHERE false;",
            quote_ident(&first.name)
        )
    });
    insert_and_update.collect::<String>() + &format!("DELETE FROM ONLY {name} WHERE false")
}
