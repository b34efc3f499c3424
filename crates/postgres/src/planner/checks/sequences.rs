//! Whether sequences can be read, and are found under the same names on the target.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::blocker;
use segue_core::{Finding, Result, TableName};

use super::ids;
use crate::catalog::Relation;
use crate::dump::Dump;
use crate::planner::plan::Side;
use crate::session::Session;
use crate::sql::{qualified, quote_ident};

pub async fn unreadable(source: &Side<'_>, dump: &Dump, scope: &[bool]) -> Result<Vec<Finding>> {
    let sequences = dump.marked(scope).filter(|(_, object)| object.kind() == "SEQUENCE");
    let moving: BTreeSet<_> = sequences.map(|(_, object)| object.relation_name()).collect();
    let sql = "
        SELECT nspname, relname FROM pg_sequence
        JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE NOT (has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'))";
    let rows = source.db.session().await?.rows(sql, &[]).await?;
    let names = rows.iter().map(|row| TableName::new(row.text(0), row.text(1)));
    let account = quote_ident(&source.server.account);
    let findings = names.filter(|name| moving.contains(name)).map(|name| {
        blocker(
            format!("read:{name}"),
            format!("{account} may not read sequence {name} on the source"),
            format!(
                "on the source: GRANT USAGE ON SCHEMA {} TO {account}; \
                 GRANT SELECT ON SEQUENCE {} TO {account};",
                quote_ident(&name.schema),
                qualified(&name)
            ),
        )
    });
    Ok(findings.collect())
}

/// Values are carried by name, so a sequence with another one would start over.
pub async fn of_supplied(
    source: &mut Session,
    target: &mut Session,
    pairs: &[(&Relation, &Relation)],
) -> Result<Vec<Finding>> {
    let (ours, theirs): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let (ours, theirs) = tokio::try_join!(by_column(source, &ours), by_column(target, &theirs))?;
    let findings = theirs.iter().filter_map(|(column, name)| {
        let wanted = ours.get(column).filter(|wanted| *wanted != name)?;
        let mut fix = String::new();
        if name.name != wanted.name {
            fix += &format!(
                " ALTER SEQUENCE {} RENAME TO {};",
                qualified(name),
                quote_ident(&wanted.name)
            );
        }
        if name.schema != wanted.schema {
            let renamed = qualified(&TableName::new(&name.schema, &wanted.name));
            fix +=
                &format!(" ALTER SEQUENCE {renamed} SET SCHEMA {};", quote_ident(&wanted.schema));
        }
        Some(blocker(
            format!("sequence:{name}"),
            format!("{column} draws from {wanted} on the source and from {name} on the target"),
            format!("on the target:{fix}"),
        ))
    });
    Ok(findings.collect())
}

async fn by_column(
    session: &mut Session,
    tables: &[&Relation],
) -> Result<BTreeMap<String, TableName>> {
    let sql = "
        SELECT a.attrelid::regclass || '.' || a.attname, n.nspname, s.relname FROM (
            SELECT objid, refobjid, refobjsubid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND deptype = 'i'
            UNION ALL
            SELECT d.refobjid, f.adrelid, f.adnum FROM pg_depend d JOIN pg_attrdef f ON f.oid = d.objid
            WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
        ) uses (sequence_id, table_id, number)
        JOIN pg_class s ON s.oid = sequence_id AND s.relkind = 'S'
        JOIN pg_namespace n ON n.oid = s.relnamespace
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (table_id, number)
        WHERE table_id = ANY ($1::oid[]) ORDER BY 2, 3";
    let rows = session.rows(sql, &[&ids(tables)]).await?;
    Ok(rows.iter().map(|r| (r.text(0).to_owned(), TableName::new(r.text(1), r.text(2)))).collect())
}
