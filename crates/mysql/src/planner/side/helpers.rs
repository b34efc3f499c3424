//! Whether the account can create what Segue adds to a database.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{blocker, some_of};
use segue_core::{Finding, Job, Result, Table};

use super::probe::{attempt, grant, grant_on, prober};
use crate::MySql;
use crate::helpers::{PREFIX, is_helper};
use crate::programs::{events, quote_definer, triggers};
use crate::session::Session;
use crate::sql::{quote_ident, table_name};

const NEEDS_TRUST: u16 = 1419;
const NEEDS_PRIVILEGE: u16 = 1227;

/// A session that has the workflow's probe to itself, and the name of that object.
async fn with_probe(db: &MySql) -> Result<(Session, String)> {
    let (mut session, probe) = (prober(db).await?, db.helpers.object("probe"));
    let lock = db.helpers.writer_lock(db.name());
    session.run(format!("DO GET_LOCK('{lock}probe', 60)")).await?;
    Ok((session, probe))
}

/// Tries a helper table and, for a move, a fence around it.
pub async fn check_creating(db: &MySql, job: Job) -> Result<Vec<Finding>> {
    let ((mut session, probe), role) = (with_probe(db).await?, db.role);
    let drop = format!("DROP TABLE IF EXISTS {probe}");
    let mut sql = format!(
        "{drop}; CREATE TABLE {probe} (id int PRIMARY KEY) ENGINE = InnoDB;
         INSERT INTO {probe} SELECT id FROM {probe}; UPDATE {probe} SET id = 1; DELETE FROM {probe};
         ALTER TABLE {probe} COMMENT = ''"
    );
    let mut privileges =
        "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, REFERENCES".to_owned();
    if job == Job::Move {
        sql += &format!("; CREATE TRIGGER {probe} BEFORE INSERT ON {probe} FOR EACH ROW DO 0");
        sql += &format!("; LOCK TABLES {probe} READ; UNLOCK TABLES");
        privileges += ", TRIGGER, LOCK TABLES";
    }
    let refusal = attempt(&mut session, sql).await?;
    attempt(&mut session, drop).await?;
    let Some(error) = refusal else { return Ok(Vec::new()) };
    let remedy = match error.code() {
        Some(NEEDS_TRUST) => {
            format!("on the {role}: SET GLOBAL log_bin_trust_function_creators = 1;")
        }
        _ => grant(db, &privileges).await?,
    };
    let message = format!("cannot create Segue's helper objects on the {role}: {error}");
    Ok(vec![blocker(format!("helpers:{role}"), message, remedy)])
}

/// `None` if the account may create objects that run as `definer`, and otherwise the remedy.
pub async fn lacks_to_define(db: &MySql, definer: &str) -> Result<Option<String>> {
    let own = db.session().await?.value("SELECT CURRENT_USER()").await?.unwrap_or_default();
    if quote_definer(&own) == definer {
        return Ok(None);
    }
    let (mut session, _) = with_probe(db).await?;
    let probe = db.helpers.object("probeview");
    let create = format!("CREATE OR REPLACE DEFINER = {definer} VIEW {probe} AS SELECT 1");
    let refusal = attempt(&mut session, create).await?;
    // An unknown definer draws only a note, and its objects fail when they are used.
    let notes = session.rows("SHOW WARNINGS").await?;
    attempt(&mut session, format!("DROP VIEW IF EXISTS {probe}")).await?;
    let message = refusal.filter(|it| it.code() == Some(NEEDS_PRIVILEGE)).map(|it| it.to_string());
    let is_named = |name: &&str| message.as_ref().is_some_and(|message| message.contains(name));
    if let Some(privilege) =
        ["SET_ANY_DEFINER", "SET_USER_ID", "SET USER"].into_iter().find(is_named)
    {
        return grant_on(db, privilege, "*.*").await.map(Some);
    }
    let is_unknown = message.is_some() || notes.iter().any(|row| row.text(1) == "1449");
    Ok(is_unknown.then(|| format!("on the {}: CREATE USER {definer} ...;", db.role)))
}

/// Finds the triggers and events that Segue could not keep from acting on this side.
pub async fn check_guarding(db: &MySql) -> Result<Vec<Finding>> {
    let (mut session, mut defined) = (db.session().await?, BTreeMap::<_, Vec<_>>::new());
    for trigger in triggers(&mut session, |table| db.selects(table)).await? {
        defined.entry(trigger.definer).or_default().push(format!("TRIGGER {}", trigger.name));
    }
    if db.selects_loose_objects() {
        for event in events(&mut session).await? {
            defined.entry(event.definer).or_default().push(format!("EVENT {}", event.name));
        }
    }
    let (role, mut findings) = (db.role, Vec::new());
    for (definer, labels) in defined {
        let Some(fix) = lacks_to_define(db, &quote_definer(&definer)).await? else { continue };
        findings.push(blocker(
            format!("guard:{definer}"),
            format!(
                "on the {role}, Segue must wrap {} in a condition, and may not do so as {definer}",
                some_of(&labels)
            ),
            format!("{fix}\nor connect as that account, or create them anew as Segue's"),
        ));
    }
    Ok(findings)
}

/// A copy has no fence, and so guards no trigger of a table that it is given.
pub async fn check_untriggered(db: &MySql, tables: &[Table]) -> Result<Vec<Finding>> {
    let is_given = |name: &str| tables.iter().any(|table| table.name.name == name);
    let triggers = triggers(&mut db.session().await?, is_given).await?;
    let firing = triggers.iter().filter(|trigger| trigger.event == "INSERT");
    let findings = firing.map(|trigger| {
        blocker(
            format!("fires-twice:{}", table_name(&trigger.name)),
            format!("the target's TRIGGER {} would fire for each copied row", trigger.name),
            format!(
                "on the target: DROP TRIGGER {}; and create it after the copy",
                quote_ident(&trigger.name)
            ),
        )
    });
    Ok(findings.collect())
}

/// Each table that is behind a fence, with the identifier of the fence's workflow.
pub async fn fenced_tables(db: &MySql) -> Result<BTreeSet<(String, String)>> {
    let sql = "SELECT event_object_table, trigger_name FROM information_schema.triggers
               WHERE trigger_schema = DATABASE()";
    let rows = db.session().await?.rows(sql).await?;
    let fenced = rows.iter().filter(|row| !is_helper(row.text(0))).filter_map(|row| {
        let (_, workflow) = row.text(1).strip_prefix(PREFIX)?.split_once('_')?;
        Some((row.text(0).to_owned(), workflow.to_owned()))
    });
    Ok(fenced.collect())
}
