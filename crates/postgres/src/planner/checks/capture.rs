//! Whether a server can stream its changes.

use segue_core::findings::{blocker, warning};
use segue_core::{Finding, Result};
use segue_pgclient::Error as ClientError;
use serde::Deserialize;

use crate::Postgres;
use crate::dump::text::{split_unquoted, unquote};
use crate::error::classify;
use crate::session::{Purpose, Session};
use crate::sql::quote_ident;

const TOO_MANY_CONNECTIONS: &str = "53300";

#[derive(Deserialize)]
struct Settings {
    wal_level: String,
    synchronous_standbys: String,
    slots: u32,
    senders: u32,
    has_slot: bool,
}

pub async fn check(db: &Postgres) -> Result<Vec<Finding>> {
    let sql = format!(
        "SELECT current_setting('wal_level') AS wal_level,
                current_setting('synchronous_standby_names') AS synchronous_standbys,
                current_setting('max_replication_slots')::int AS slots,
                current_setting('max_wal_senders')::int AS senders,
                EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = {}) AS has_slot",
        db.helpers.slot_expression()
    );
    let settings: Settings = db.session().await?.records(&sql, &[]).await?.remove(0);
    let role = db.role;
    let restart =
        |change: String| format!("on the {role}: ALTER SYSTEM SET {change}; then restart it");
    let mut findings = Vec::new();
    if settings.wal_level != "logical" {
        findings.push(blocker(
            format!("wal-level:{role}"),
            format!("the {role} cannot stream its changes: wal_level is {}", settings.wal_level),
            restart("wal_level = logical".to_owned()),
        ));
    }
    let standbys = settings.synchronous_standbys.replace(['(', ')'], ",");
    if split_unquoted(&standbys, ',').any(|name| unquote(name) == "*") {
        findings.push(blocker(
            format!("synchronous-standby:{role}"),
            format!(
                "synchronous_standby_names on the {role} has *, so Segue's stream would count as \
                 a standby and commits could wait for it"
            ),
            format!(
                "on the {role}, name the standbys: \
                 ALTER SYSTEM SET synchronous_standby_names = '...'; SELECT pg_reload_conf();"
            ),
        ));
    }
    match db.readers.connect(Purpose::Replication).await {
        Err(error @ ClientError::Io(_)) => return Err(classify(&error, role)),
        Err(error) if error.code() == Some(TOO_MANY_CONNECTIONS) => findings.push(blocker(
            format!("senders:{role}"),
            format!("no replication connection is free on the {}", classify(&error, role)),
            restart(format!("max_wal_senders = {}", settings.senders + 4)),
        )),
        Err(error) => findings.push(blocker(
            format!("replication:{role}"),
            format!("cannot open a replication connection to the {}", classify(&error, role)),
            format!("on the {role}: ALTER ROLE {} REPLICATION;", quote_ident(db.config.user())),
        )),
        Ok(_) if settings.has_slot => {}
        Ok(mut connection) => {
            // Creating a logical slot would wait for the application's open transactions.
            let slot = format!("segue_check_{:016x}", fastrand::u64(..));
            let create = format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY PHYSICAL");
            let drop = format!("DROP_REPLICATION_SLOT {slot}");
            match connection.batch(&create).await {
                Ok(_) => _ = connection.batch(&drop).await,
                Err(error @ ClientError::Io(_)) => return Err(classify(&error, role)),
                Err(error) => findings.push(blocker(
                    format!("slots:{role}"),
                    format!("cannot create a replication slot on the {}", classify(&error, role)),
                    restart(format!("max_replication_slots = {}", settings.slots + 4)),
                )),
            }
        }
    }
    Ok(findings)
}

pub async fn unbounded_log(session: &mut Session) -> Result<Option<Finding>> {
    let unbounded = session.holds("current_setting('max_slot_wal_keep_size') = '-1'", &[]).await?;
    Ok(unbounded.then(|| {
        warning(
            "log-retention",
            "max_slot_wal_keep_size is unlimited: while Segue is not running, the source's log \
             grows until its disk is full",
            "on the source, with a size that its disk can spare: \
             ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();",
        )
    }))
}
