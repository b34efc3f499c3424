//! Views, and all else that goes with the selection and is no part of a table's design.

use segue_core::design::{Design, Other, View};
use segue_core::{Catalog, Result, TableName};
use serde::Deserialize;

use crate::Postgres;

/// Objects of any other kind are reported, so that a new kind cannot be lost unnoticed.
const ACCOUNTED_FOR: [&str; 18] = [
    "ACL ",
    "CHECK CONSTRAINT ",
    "COLLATION ",
    "COMMENT ",
    "CONSTRAINT ",
    "DATABASE",
    "DEFAULT ",
    "DOMAIN ",
    "EXTENSION ",
    "FK CONSTRAINT ",
    "INDEX ",
    "PUBLICATION ",
    "SCHEMA ",
    "SEQUENCE ",
    "SETTING ",
    "STATISTICS ",
    "TABLE ",
    "TYPE ",
];

/// Options, such as a check option, have no place in the model.
const VIEWS: &str = "
    SELECT json_build_object('schema', nspname, 'name', relname) AS name,
           pg_get_viewdef(c.oid) AS query,
           ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                 ORDER BY attnum) AS columns
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND relkind = 'v' AND reloptions IS NULL ORDER BY c.oid";

/// Objects of kinds that are accounted for, but which do more than the model can say.
const SPECIAL: &str = "
    SELECT 'SEQUENCE', nspname, relname, 'SEQUENCE'
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE seqincrement <> 1 OR seqcycle OR (
        (SELECT count(*) FROM pg_depend WHERE refobjid = c.oid
            AND classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass) <> 1
        AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'i'
            AND classid = 'pg_class'::regclass))
    UNION ALL
    SELECT 'TABLE', nspname, relname, CASE relkind WHEN 'p' THEN 'PARTITIONED TABLE' ELSE 'INHERITANCE FROM' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE relkind = 'p' OR (relkind = 'r' AND c.oid IN (SELECT inhparent FROM pg_inherits))
    UNION ALL
    SELECT 'DOMAIN', nspname, typname, 'DOMAIN'
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
    WHERE t.oid >= 16384 AND typtype = 'd'
        AND (typnotnull OR typdefault IS NOT NULL OR t.oid IN (SELECT contypid FROM pg_constraint))";

#[derive(Deserialize)]
struct ViewFacts {
    name: TableName,
    columns: Vec<String>,
    query: String,
}

pub async fn add(db: &Postgres, design: &mut Design) -> Result<()> {
    let (mut definitions, mut session) = (db.definitions().await?, db.session().await?);
    for ViewFacts { name, columns, query } in session.records(VIEWS, &[]).await? {
        if definitions.remove(&format!("VIEW {name}")).is_some() {
            design.views.push(View { name, columns, query });
        }
    }
    let mut add = |label, table| design.others.push(Other { label, table, sql: None });
    for row in session.rows(SPECIAL, &[]).await? {
        let name = TableName::new(row.text(1), row.text(2));
        if definitions.contains_key(&format!("{} {name}", row.text(0))) {
            add(format!("{} {name}", row.text(3)), None);
        }
    }
    let has_large_objects = "EXISTS (SELECT FROM pg_largeobject_metadata)";
    if db.selection.is_everything() && session.holds(has_large_objects, &[]).await? {
        add("LARGE OBJECTS".to_owned(), None);
    }
    for (label, definition) in definitions {
        if !ACCOUNTED_FOR.iter().any(|kind| label.starts_with(kind)) {
            add(label, definition.table);
        }
    }
    Ok(())
}
