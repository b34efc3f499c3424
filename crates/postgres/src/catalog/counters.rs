//! Sequences, which no stream carries.

use segue_core::{Counter, Result, Table, TableName};
use segue_pgclient::Param;

use crate::Postgres;
use crate::catalog::relation;
use crate::error::Classify;
use crate::session::Session;
use crate::sql::{array, qualified};

const READ: &str = "
    WITH uses (sequence_id, table_id) AS (
        SELECT objid, refobjid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
            AND deptype IN ('a', 'i') AND NOT $2::bool
        UNION ALL
        SELECT d.refobjid, a.adrelid FROM pg_depend d JOIN pg_attrdef a ON a.oid = d.objid
        WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
            AND NOT $2::bool
    )
    SELECT n.nspname, c.relname, pg_sequence_last_value(c.oid)
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' AND n.nspname <> '_segue'
        AND c.oid NOT IN (
            SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
        AND (c.oid IN (SELECT sequence_id FROM uses WHERE table_id = ANY ($1::oid[]))
            OR ($3::bool AND c.oid NOT IN (SELECT sequence_id FROM uses)))";

/// Headroom takes at most a hundredth of the values that a sequence has left.
const ADVANCE: &str = "
    SELECT setval(s.seqrelid, wanted.value::bigint, u.used OR room.steps > 0)
    FROM unnest($1::text[], $2::numeric[], $3::bool[]) u (name, value, used)
    JOIN pg_sequence s ON s.seqrelid = to_regclass(u.name),
    LATERAL (SELECT least($4::int, floor(
        (CASE WHEN s.seqincrement > 0 THEN s.seqmax ELSE s.seqmin END - u.value)
        / s.seqincrement / 100))) room (steps),
    LATERAL (SELECT u.value + greatest(room.steps, 0) * s.seqincrement) wanted (value)
    WHERE s.seqcycle
        OR coalesce((wanted.value - pg_sequence_last_value(s.seqrelid)) * s.seqincrement > 0, true)";

pub async fn read(db: &Postgres, tables: &[Table]) -> Result<Vec<Counter>> {
    let everything = db.selection.is_everything();
    let lineages = tables
        .iter()
        .filter(|_| !everything)
        .map(relation)
        .flat_map(|relation| relation.ancestors.iter().map(|(id, _)| *id).chain([relation.id]));
    let ids = array(lineages.map(|id| id.to_string()));
    let flags = [everything, !db.selection.lists_tables()].map(|flag| flag.to_string());
    let mut session = db.readers.get_for(READ).await?;
    session.queue(READ, &[Param::Text(&ids), Param::Text(&flags[0]), Param::Text(&flags[1])]);

    let mut counters = Vec::new();
    let mut unused = Vec::new();
    for row in &session.sync().await.classify(db.role)?[0].rows {
        let name = TableName::new(row.text(0), row.text(1));
        if row.get(2).is_some() {
            counters.push(Counter { name, value: row.parse(2).classify(db.role)?, used: true });
        } else {
            // Only the sequence itself knows where it will start.
            session.queue(&format!("SELECT last_value, is_called FROM {}", qualified(&name)), &[]);
            unused.push(name);
        }
    }
    if !unused.is_empty() {
        for (name, outcome) in unused.into_iter().zip(session.sync().await.classify(db.role)?) {
            let row = &outcome.rows[0];
            counters.push(Counter {
                name,
                value: row.parse(0).classify(db.role)?,
                used: row.flag(1),
            });
        }
    }
    Ok(counters)
}

/// Queues the statement; the caller sends it.
pub fn advance_counters(session: &mut Session, counters: &[Counter], headroom: u32) {
    let params = [
        array(counters.iter().map(|counter| qualified(&counter.name))),
        array(counters.iter().map(|counter| counter.value.to_string())),
        array(counters.iter().map(|counter| counter.used.to_string())),
        headroom.to_string(),
    ];
    session.queue(ADVANCE, &params.each_ref().map(|param| Param::Text(param)));
}
