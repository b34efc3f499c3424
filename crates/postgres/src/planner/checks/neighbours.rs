//! Others that read a database's log or write to it unattended, and that do not follow a switch.

use segue_core::{Finding, Result};

use crate::Postgres;
use crate::catalog::Relation;
use crate::helpers::{REPLICATION_PREFIX, SCHEMA};
use crate::session::Session;
use crate::sql::{array, quote_ident, quote_literal};

pub async fn consumers(
    db: &Postgres,
    session: &mut Session,
    tables: &[&Relation],
) -> Result<Vec<Finding>> {
    // A slot does not say which publications it reads, so any that has one of the tables counts.
    let sql = "
        SELECT s.slot_name, r.application_name FROM pg_replication_slots s
        LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
        WHERE s.database = current_database() AND NOT starts_with(s.slot_name, $1)
          AND ($2::bool OR s.plugin <> 'pgoutput' OR EXISTS (
            SELECT FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t (id)
            WHERE NOT starts_with(p.pubname, $1) AND t.id = ANY ($3::oid[])))
        ORDER BY 1";
    let everything = db.selection.is_everything().to_string();
    let slots = session.rows(sql, &[REPLICATION_PREFIX, &everything, &lineage_ids(tables)]).await?;
    let (role, other) = (db.role, db.role.other());
    let findings = slots.iter().map(|row| {
        let slot = row.text(0);
        let reader = row.get(1).map_or(String::new(), |name| format!(" ({name})"));
        Finding::choice(
            format!("consumer:{slot}"),
            format!("slot {slot}{reader} reads the {role}'s changes, and will not follow a switch"),
            format!(
                "give the {other} one that starts at the switch, with --carry-slot {slot}\n\
                 or, if nobody needs it, on the {role}: SELECT pg_drop_replication_slot({});",
                quote_literal(slot)
            ),
            format!("leave it on the {role}, which gets changes only while the way back is kept"),
        )
    });
    Ok(findings.collect())
}

/// A side that receives changes keeps its position in tables, which such a publication passes on.
pub async fn all_tables(db: &Postgres, session: &mut Session) -> Result<Option<Finding>> {
    let sql = "
        SELECT pubname FROM pg_publication WHERE puballtables AND EXISTS (
          SELECT FROM pg_replication_slots
          WHERE database = current_database() AND NOT starts_with(slot_name, $1))
        ORDER BY 1";
    let (role, state, backlog) = (db.role, &db.helpers.state, &db.helpers.backlog);
    Ok(session.value(sql, &[REPLICATION_PREFIX]).await?.map(|name| {
        Finding::choice(
            format!("all-tables:{name}"),
            format!(
                "publication {name} on the {role} would include Segue's tables, and a subscriber \
                 that lacks them stops"
            ),
            format!(
                "in Debezium, set schema.exclude.list={SCHEMA}\non each subscriber: CREATE SCHEMA {SCHEMA}; \
                 CREATE TABLE {state} (key text PRIMARY KEY, value text); \
                 CREATE TABLE {backlog} (number bigint PRIMARY KEY, ends_at bigint, frame bytea);"
            ),
            "say that its consumers are ready for those tables",
        )
    }))
}

pub async fn subscriptions(session: &mut Session, tables: &[&Relation]) -> Result<Vec<Finding>> {
    // Older servers let nobody read `pg_subscription.oid`.
    let sql = "
        SELECT DISTINCT subname FROM pg_subscription JOIN pg_stat_subscription USING (subname)
        WHERE subenabled
          AND subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND subid IN (SELECT srsubid FROM pg_subscription_rel WHERE srrelid = ANY ($1::oid[]))
        ORDER BY 1";
    let role = session.role();
    let subscriptions = session.rows(sql, &[&lineage_ids(tables)]).await?;
    let findings = subscriptions.iter().map(|row| {
        let name = quote_ident(row.text(0));
        Finding::choice(
            format!("subscription:{}", row.text(0)),
            format!(
                "subscription {name} writes to the {role}; it is not carried, and passes the fence"
            ),
            format!(
                "on the {role}: ALTER SUBSCRIPTION {name} DISABLE; \
                 and create it on the {} after the switch",
                role.other()
            ),
            "go on; what it writes after a switch is lost",
        )
    });
    Ok(findings.collect())
}

/// Jobs may be hidden from the account, or kept in another database, so a scheduler is enough.
pub async fn jobs(session: &mut Session) -> Result<Vec<Finding>> {
    let sql = "
        SELECT extname FROM pg_extension WHERE extname IN ('pg_cron', 'pgagent', 'timescaledb')
        UNION SELECT nspname FROM pg_namespace WHERE nspname = 'pgagent'
        UNION SELECT 'pg_cron' FROM pg_stat_activity WHERE application_name = 'pg_cron scheduler'
        ORDER BY 1";
    let role = session.role();
    let schedulers = session.rows(sql, &[]).await?;
    let findings = schedulers.iter().map(|row| {
        let scheduler = row.text(0);
        let list = match scheduler {
            "pg_cron" => "cron.job",
            "pgagent" => "pgagent.pga_job",
            _ => "timescaledb_information.jobs",
        };
        Finding::choice(
            format!("jobs:{scheduler}"),
            format!("{scheduler} may run jobs on the {role}, and they are not carried"),
            format!(
                "list them with SELECT * FROM {list}; and schedule them on the {}",
                role.other()
            ),
            "switch once you have seen to them",
        )
    });
    Ok(findings.collect())
}

/// Publications and subscriptions may name a partition's parent in its place.
fn lineage_ids(tables: &[&Relation]) -> String {
    let ancestors = tables.iter().flat_map(|table| table.ancestors.iter().map(|(id, _)| *id));
    array(tables.iter().map(|table| table.id).chain(ancestors).map(|id| id.to_string()))
}
