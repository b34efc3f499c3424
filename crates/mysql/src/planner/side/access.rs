//! Whether the account can see and change all that moves.

use segue_core::findings::{blocker, some_of};
use segue_core::{Error, Finding, Result, Role, Table};

use super::probe::{DENIED, attempt, grant, grant_on, prober};
use super::tables::non_transactional;
use crate::MySql;
use crate::catalog::details;
use crate::sql::{qualified, quote_ident, quote_literal};

/// Names nothing. Whether a statement fails for that or for a privilege tells what the account has.
const ABSENT: &str = "_segue_absent";

pub async fn check_reading(db: &MySql, tables: &[Table]) -> Result<Vec<Finding>> {
    let (mut session, mut unreadable) = (prober(db).await?, Vec::new());
    for table in tables {
        let sql = format!("SELECT * FROM {} LIMIT 0", qualified(&table.name));
        unreadable.extend(attempt(&mut session, sql).await?.map(|_| table.name.to_string()));
    }
    let mut findings = Vec::new();
    if !unreadable.is_empty() {
        let message = format!("the source's account cannot read all of {}", some_of(&unreadable));
        findings.push(blocker("read", message, grant(db, "SELECT").await?));
    }

    // A server lists only what the account has a privilege on, and says nothing of the rest.
    let mut is_denied = async |sql: String, code: u16| {
        Ok::<_, Error>(attempt(&mut session, sql).await?.is_some_and(|it| it.code() == Some(code)))
    };
    let trigger = format!("CREATE TRIGGER {ABSENT} BEFORE INSERT ON {ABSENT} FOR EACH ROW DO 0");
    let loose = db.selects_loose_objects();
    let hides_routines = is_denied(format!("CALL {ABSENT}()"), 1370).await?
        && is_denied("SELECT 1 FROM mysql.user LIMIT 0".to_owned(), DENIED).await?;
    for (kind, privilege, is_hidden) in [
        ("tables", "SELECT", loose && is_denied(format!("SELECT 1 FROM {ABSENT}"), DENIED).await?),
        ("triggers", "TRIGGER", is_denied(trigger, DENIED).await?),
        ("events", "EVENT", loose && is_denied("SHOW EVENTS".to_owned(), 1044).await?),
        ("routines", "EXECUTE", loose && hides_routines),
    ] {
        if is_hidden {
            findings.push(Finding::choice(
                format!("hidden:{kind}"),
                format!("the source's account cannot see whether the database has more {kind}"),
                grant(db, privilege).await?,
                "leave out any that it does not see",
            ));
        }
    }
    let sql = "SELECT routine_name FROM information_schema.routines
               WHERE routine_schema = DATABASE() AND routine_definition IS NULL";
    for row in session.rows(sql).await?.iter().filter(|_| loose) {
        findings.push(Finding::choice(
            format!("hidden:{}", row.text(0)),
            format!("the source's account cannot read the body of routine {}", row.text(0)),
            grant_on(db, "SELECT", "*.*").await?,
            "leave it out of the target",
        ));
    }
    Ok(findings)
}

/// Finds what keeps Segue from writing to `tables`.
pub async fn check_writing(db: &MySql, tables: &[Table]) -> Result<Vec<Finding>> {
    let (mut session, role) = (prober(db).await?, db.role);
    let (mut findings, mut refused, mut cause) = (Vec::new(), Vec::new(), None);
    if session.holds("@@read_only").await? {
        let remedy = format!("on the {role}: SET GLOBAL read_only = OFF;");
        return Ok(vec![blocker(
            format!("read-only:{role}"),
            format!("the {role} is read-only"),
            remedy,
        )]);
    }
    for table in tables {
        let Some(column) = details(table).stored().next() else { continue };
        let (name, column) = (qualified(&table.name), quote_ident(&column.name));
        // Preparing checks the privileges, and waits for nobody's LOCK TABLES.
        let sql = [
            format!("INSERT INTO {name} ({column}) SELECT {column} FROM {name}"),
            format!("UPDATE {name} SET {column} = {column}"),
            format!("DELETE FROM {name}"),
        ]
        .map(|sql| format!("SET @probe = {}; PREPARE probe FROM @probe", quote_literal(&sql)))
        .join(";");
        if let Some(error) = attempt(&mut session, sql).await? {
            refused.push(table.name.to_string());
            cause = Some(error);
        }
        findings.extend(
            (role == Role::Target).then(|| non_transactional(role, details(table))).flatten(),
        );
    }
    if let Some(cause) = cause {
        let message =
            format!("the {role}'s account cannot write to {}: {cause}", some_of(&refused));
        findings.push(blocker(
            format!("write:{role}"),
            message,
            grant(db, "SELECT, INSERT, UPDATE, DELETE").await?,
        ));
    }
    Ok(findings)
}

/// Finds those of the target's `tables` that hold rows.
pub async fn check_empty(db: &MySql, tables: &[Table]) -> Result<Vec<Finding>> {
    let (mut session, mut findings) = (db.session().await?, Vec::new());
    for Table { name: table, .. } in tables {
        let name = qualified(table);
        if session.holds(&format!("EXISTS (SELECT 1 FROM {name})")).await? {
            findings.push(blocker(
                format!("rows:{table}"),
                format!("{table} already holds rows on the target"),
                format!(
                    "use another target, or if its rows may go, on the target: DELETE FROM {name};"
                ),
            ));
        }
    }
    Ok(findings)
}
