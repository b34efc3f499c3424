//! Whether the account can see every row of each table, and alter the table for a move.

use std::collections::BTreeMap;

use segue_core::findings::{blocker, some_of};
use segue_core::{Finding, Job, Result, TableName};
use serde::Deserialize;

use super::ids;
use crate::catalog::Relation;
use crate::planner::server::Server;
use crate::session::Session;
use crate::sql::{qualified, quote_ident};

#[derive(Deserialize)]
struct Access {
    table: TableName,
    owner: String,
    owned: bool,
    readable: bool,
    hides_rows: bool,
    hides_from_owner: bool,
    owner_writes: bool,
}

/// These functions are the server's own tests, and unlike the operations they take no lock.
async fn read(session: &mut Session, tables: &[&Relation]) -> Result<Vec<Access>> {
    let sql = "
        SELECT json_build_object('schema', nspname, 'name', relname) AS table,
               pg_get_userbyid(relowner) AS owner, pg_has_role(relowner, 'USAGE') AS owned,
               has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
                 AS readable,
               relkind = 'r' AND row_security_active(c.oid) AS hides_rows,
               relkind = 'r' AND relrowsecurity AND relforcerowsecurity AS hides_from_owner,
               (SELECT bool_and(has_table_privilege(relowner, c.oid, privilege))
                FROM unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,TRIGGER}'::text[]) privilege)
                 AS owner_writes
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = ANY ($1::oid[]) ORDER BY nspname, relname";
    session.records(sql, &[&ids(tables)]).await
}

pub async fn check(
    session: &mut Session,
    server: &Server,
    tables: &[&Relation],
    job: Job,
) -> Result<Vec<Finding>> {
    let (role, account) = (session.role(), quote_ident(&server.account));
    let mut findings = Vec::new();
    let mut by_owner: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for access in read(session, tables).await? {
        let (table, name) = (&access.table, qualified(&access.table));
        if !access.readable {
            let schema = quote_ident(&table.schema);
            findings.push(blocker(
                format!("read:{table}"),
                format!("{account} may not read {table} on the {role}"),
                format!(
                    "on the {role}: GRANT USAGE ON SCHEMA {schema} TO {account}; \
                     GRANT SELECT ON {name} TO {account};"
                ),
            ));
        }
        if access.hides_rows {
            let other_way = if access.hides_from_owner {
                format!("ALTER TABLE {name} NO FORCE ROW LEVEL SECURITY;")
            } else {
                format!("GRANT {} TO {account};", quote_ident(&access.owner))
            };
            findings.push(blocker(
                format!("row-security:{table}"),
                format!("row security may hide rows of {table} from {account} on the {role}"),
                format!("on the {role}: ALTER ROLE {account} BYPASSRLS;\nor: {other_way}"),
            ));
        }
        if job == Job::Move && !access.owned {
            by_owner.entry(access.owner).or_default().push(table.to_string());
        }
    }
    findings.extend(by_owner.into_iter().map(|(owner, tables)| {
        blocker(
            format!("ownership:{owner}"),
            format!(
                "only an owner can publish and fence a table, and on the {role} {owner} owns {}",
                some_of(&tables)
            ),
            format!("on the {role}: GRANT {} TO {account};", quote_ident(&owner)),
        )
    }));
    Ok(findings)
}

/// What will keep changes out of the source's `tables` once the target has their definitions.
pub async fn once_created(
    source: &mut Session,
    target: &Server,
    tables: &[&Relation],
) -> Result<Vec<Finding>> {
    let account = quote_ident(&target.account);
    let mut findings = Vec::new();
    for access in read(source, tables).await? {
        let (table, name) = (&access.table, qualified(&access.table));
        if access.hides_from_owner && !access.hides_rows && !target.bypasses_row_security {
            findings.push(blocker(
                format!("row-security:{table}"),
                format!("row security will hide rows of {table} from {account} on the target"),
                format!(
                    "on the target: ALTER ROLE {account} BYPASSRLS;\n\
                     or on the source: ALTER TABLE {name} NO FORCE ROW LEVEL SECURITY;"
                ),
            ));
        }
        if !access.owner_writes && !target.superuser {
            findings.push(blocker(
                format!("write:{table}"),
                format!("the owner of {table} has given up privileges that a move needs"),
                format!("on the source: GRANT ALL ON {name} TO {};", quote_ident(&access.owner)),
            ));
        }
    }
    Ok(findings)
}
