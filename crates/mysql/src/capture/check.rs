//! What stands in the way of following a server's binary log.

use std::collections::HashMap;

use segue_core::{Catalog, Finding, Result, Severity};

use super::cascade;
use super::columns::unreadable_columns;
use super::dump::{CANNOT_SEND, Dump};
use super::position::{executed, log_status};
use crate::MySql;
use crate::catalog::describe;
use crate::error::classify;
use crate::programs::quote_definer;
use crate::session::Session;

const LACKS_PRIVILEGE: [u16; 2] = [1045, 1227];
const SHORT_EXPIRY_SECONDS: u64 = 24 * 3600;

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format',
    'binlog_row_image', 'gtid_mode', 'binlog_order_commits', 'binlog_expire_logs_seconds')";
const GTID_STEPS: &str = "enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; \
    SET PERSIST gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON";

/// The database need not exist yet.
pub async fn check(db: &MySql) -> Result<Vec<Finding>> {
    let mut session = db.server_session().await?;
    let rows = session.rows(VARIABLES).await?;
    let variables: HashMap<_, _> = rows.iter().map(|row| (row.text(0), row.text(1))).collect();
    let mut findings = settings(db, &variables, session.is_mariadb());
    if variables.get("log_bin") == Some(&"ON") {
        findings.extend(access(db, session).await?);
    }
    if db.exists().await? {
        let mut session = db.session().await?;
        let tables = describe(&mut session).await?;
        let selected = tables.values().filter(|table| db.selects(&table.name));
        findings.extend(selected.flat_map(unreadable_columns));
        findings.extend(cascade::check(db, &mut session, &tables).await?);
    }
    Ok(findings)
}

fn settings(db: &MySql, variables: &HashMap<&str, &str>, is_mariadb: bool) -> Vec<Finding> {
    let role = db.role;
    let set = |assignment: &str| match is_mariadb {
        true => format!("SET GLOBAL {assignment}; and the same in the server's option file"),
        false => format!("SET PERSIST {assignment}"),
    };
    let for_sessions =
        |assignment| format!("{}\nthen let the application reconnect", set(assignment));
    let required = [
        ("log_bin", "ON", "start the server with --log-bin".to_owned()),
        ("binlog_format", "ROW", for_sessions("binlog_format = ROW")),
        ("binlog_row_image", "FULL", for_sessions("binlog_row_image = FULL")),
        ("gtid_mode", "ON", set(GTID_STEPS)),
        ("binlog_order_commits", "ON", set("binlog_order_commits = ON")),
    ];
    let mut findings = Vec::new();
    for (name, wanted, remedy) in required {
        let Some(value) = variables.get(name).filter(|value| **value != wanted) else { continue };
        let message = format!("the {role} has {name} = {value}, and following it needs {wanted}");
        let id = format!("{}:{role}", name.replace('_', "-"));
        findings.push(Finding::new(Severity::Blocker, id, message, remedy));
    }
    let expiry = variables.get("binlog_expire_logs_seconds").and_then(|it| it.parse().ok());
    if let Some(seconds @ 1..SHORT_EXPIRY_SECONDS) = expiry {
        findings.push(Finding::new(
            Severity::Warning,
            format!("binlog-expiry:{role}"),
            format!(
                "the {role} drops its binary log after {seconds} s, and a worker that stops for \
                 longer cannot resume"
            ),
            set(&format!("binlog_expire_logs_seconds = {}", 7 * SHORT_EXPIRY_SECONDS)),
        ));
    }
    findings
}

/// Privileges come through roles and under several names, so they are tried.
async fn access(db: &MySql, mut session: Session) -> Result<Vec<Finding>> {
    let (role, is_mariadb) = (db.role, session.is_mariadb());
    let account = quote_definer(&session.value("SELECT CURRENT_USER()").await?.unwrap_or_default());
    let lacks = |privilege: &str, error: segue_mysqlclient::Error| {
        if !error.code().is_some_and(|code| LACKS_PRIVILEGE.contains(&code)) {
            return Err(classify(&error, role));
        }
        Ok(Finding::new(
            Severity::Blocker,
            format!("{}:{role}", privilege.to_lowercase().replace(' ', "-")),
            format!("{account} needs {privilege} to follow the {role}'s binary log"),
            format!("GRANT {privilege} ON *.* TO {account}"),
        ))
    };
    let mut findings = Vec::new();
    let status = log_status(&session);
    match session.query(status).await {
        Ok(rows) => {
            findings.extend(rows.iter().filter_map(|row| filter(db, row.text(2), row.text(3))))
        }
        Err(error) if is_mariadb => findings.push(lacks("BINLOG MONITOR", error)?),
        Err(error) => findings.push(lacks("REPLICATION CLIENT", error)?),
    }
    let channels = match is_mariadb {
        true => "SHOW ALL SLAVES STATUS",
        false if session.version() < (8, 0, 22) => "SHOW SLAVE STATUS",
        false => "SHOW REPLICA STATUS",
    };
    match session.query(channels).await {
        Ok(rows) => findings.extend((!rows.is_empty()).then(|| replica(db, is_mariadb))),
        Err(error) if is_mariadb => findings.push(lacks("SLAVE MONITOR", error)?),
        Err(error) => findings.push(lacks("REPLICATION CLIENT", error)?),
    }
    findings.dedup_by(|one, other| one.id == other.id);
    let executed = executed(&mut session).await?;
    match Dump::start(session, &executed).await {
        // A server without GTIDs refuses, which is reported already.
        Err(error) if error.code() != Some(CANNOT_SEND) => {
            findings.push(lacks("REPLICATION SLAVE", error)?);
        }
        _ => {}
    }
    Ok(findings)
}

/// A channel that is stopped counts too, since a restart of the server starts it.
fn replica(db: &MySql, is_mariadb: bool) -> Finding {
    let (role, word) = (db.role, if is_mariadb { "SLAVE" } else { "REPLICA" });
    Finding::new(
        Severity::Blocker,
        format!("replica:{role}"),
        format!(
            "the {role} is a replica, and replicated rows fire no triggers: they would pass the \
             fence, and their cascades would be lost"
        ),
        format!(
            "use its primary instead; or if it has been promoted, for each channel: \
             STOP {word}; RESET {word} ALL"
        ),
    )
}

/// Filters go by a statement's default database, so any of them can hide a TRUNCATE. Only one that
/// hides the rows themselves stops the move.
fn filter(db: &MySql, logged: &str, ignored: &str) -> Option<Finding> {
    let (role, name) = (db.role, db.name());
    let lists = |list: &str| list.split(',').any(|listed| listed == name);
    let (severity, effect) = match (logged, ignored) {
        ("", "") => return None,
        _ if lists(logged) || (logged.is_empty() && !lists(ignored)) => {
            (Severity::Warning, "what sessions in other databases truncate or alter")
        }
        _ => (Severity::Blocker, "all changes"),
    };
    Some(Finding::new(
        severity,
        format!("binlog-filter:{role}"),
        format!("for database {name}, the {role}'s binary log leaves out {effect}"),
        "restart the server without --binlog-do-db and --binlog-ignore-db",
    ))
}
