//! Large objects, which no stream carries: both sides are compared, and differences copied.

use std::collections::BTreeMap;

use segue_core::{Epoch, Phase, Result, Snapshot, Step};
use serde::Deserialize;

use super::plpgsql::{execute, tolerating};
use crate::Postgres;
use crate::session::Session;
use crate::sql::{join, quote_ident, quote_literal};

const PIECE_BYTES: usize = 1 << 20;
/// Changing an object takes a lock until commit, and the server has room for some thousands.
const OBJECTS_PER_TRANSACTION: usize = 500;
const EXISTS: &str = "SELECT FROM pg_largeobject_metadata LIMIT 1";

#[derive(Deserialize)]
struct LargeObject {
    id: u32,
    bytes: u64,
    digest: Option<String>,
    #[serde(flatten)]
    properties: Properties,
}

#[derive(Deserialize, PartialEq)]
struct Properties {
    owner: String,
    comment: Option<String>,
    /// Privilege, quoted grantee, and whether they may pass it on.
    grants: Vec<(String, String, bool)>,
}

/// Builds nothing. A check has found the target without large objects, so all are ours to remove.
pub fn undo_step() -> Step {
    Step {
        phase: Phase::Constraints,
        label: "LARGE OBJECTS".to_owned(),
        sql: "SELECT;".to_owned(),
        undo: Some("SELECT count(lo_unlink(oid)) FROM pg_largeobject_metadata;".to_owned()),
        table: None,
    }
}

pub async fn carry(
    from: &Postgres,
    to: &Postgres,
    epoch: Epoch,
    instant: Option<&dyn Snapshot>,
) -> Result<()> {
    if !from.selection.is_everything() {
        return Ok(());
    }
    let (mut reader, mut writer) = tokio::try_join!(from.session(), to.writers.get())?;
    let (here, there) = tokio::try_join!(reader.run(EXISTS), writer.run(EXISTS))?;
    if here[0].rows.is_empty() && there[0].rows.is_empty() && instant.is_none() {
        return Ok(());
    }
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    if let Some(instant) = instant {
        reader.run(&format!("SET TRANSACTION SNAPSHOT '{}'", instant.name())).await?;
    }
    let mut next = Some(0);
    while let Some(first) = next {
        writer.run(&format!("BEGIN; {}", to.helpers.guard(epoch))).await?;
        let (mut wanted, mut present) =
            tokio::try_join!(page(&mut reader, first), page(&mut writer, first))?;
        // Beyond the end of a full page, nothing is known of that side yet.
        let ends = [&wanted, &present].map(|page| page.keys().nth(OBJECTS_PER_TRANSACTION - 1));
        next = ends.into_iter().flatten().min().and_then(|last| last.checked_add(1));
        if let Some(next) = next {
            wanted.split_off(&next);
            present.split_off(&next);
        }
        let mut sql = String::new();
        for object in wanted.values() {
            let old = present.remove(&object.id);
            if old.as_ref().is_some_and(|old| {
                old.digest == object.digest && old.properties == object.properties
            }) {
                continue;
            }
            let id = object.id;
            if old.as_ref().is_none_or(|old| old.digest != object.digest) {
                sql.extend(old.as_ref().map(|_| format!("SELECT lo_unlink({id});")));
                sql += &format!("SELECT lo_create({id});");
                copy_content(&mut reader, &mut writer, object, &mut sql).await?;
            } else if let Some(old) = old {
                sql += &revoke_all(&old);
            }
            sql += &set_properties(object);
        }
        sql.extend(present.keys().map(|id| format!("SELECT lo_unlink({id});")));
        writer.run(&format!("{sql} COMMIT")).await?;
    }
    reader.run("COMMIT").await.map(drop)
}

async fn page(session: &mut Session, first: u32) -> Result<BTreeMap<u32, LargeObject>> {
    let params = [first as usize, OBJECTS_PER_TRANSACTION, PIECE_BYTES].map(|n| n.to_string());
    let sql = include_str!("large_objects.sql");
    // Rolling back closes the objects that the query opened.
    session.run("SAVEPOINT page").await?;
    let objects: Vec<LargeObject> =
        session.records(sql, &params.each_ref().map(String::as_str)).await?;
    session.run("ROLLBACK TO page; RELEASE page").await?;
    Ok(objects.into_iter().map(|object| (object.id, object)).collect())
}

/// Adds the writes to `sql`, and sends it whenever it has grown to a piece's size.
async fn copy_content(
    reader: &mut Session,
    writer: &mut Session,
    object: &LargeObject,
    sql: &mut String,
) -> Result<()> {
    let id = object.id;
    for offset in (0..object.bytes).step_by(PIECE_BYTES) {
        let read = format!("SELECT encode(lo_get({id}, {offset}, {PIECE_BYTES}), 'hex')");
        let piece = reader.run(&read).await?;
        let piece = piece[0].rows[0].text(0);
        *sql += &format!("SELECT lo_put({id}, {offset}, '\\x{piece}');");
        if sql.len() >= PIECE_BYTES {
            writer.run(&std::mem::take(sql)).await?;
        }
    }
    Ok(())
}

fn revoke_all(object: &LargeObject) -> String {
    let grantees = object.properties.grants.iter().map(|(_, grantee, _)| grantee.as_str());
    let grantees = join(grantees.chain(["PUBLIC"]), ", ");
    format!("REVOKE ALL ON LARGE OBJECT {} FROM {grantees} CASCADE;", object.id)
}

/// A role that is missing or out of reach was given up by a choice, or is named by `check_switch`.
fn set_properties(object: &LargeObject) -> String {
    let Properties { owner, comment, grants } = &object.properties;
    let name = format!("LARGE OBJECT {}", object.id);
    let comment = comment.as_deref().map_or("NULL".to_owned(), quote_literal);
    let grants = grants.iter().map(|(privilege, grantee, passes_on)| {
        let option = if *passes_on { " WITH GRANT OPTION" } else { "" };
        format!("GRANT {privilege} ON {name} TO {grantee}{option}")
    });
    let changes =
        [format!("ALTER {name} OWNER TO {}", quote_ident(owner))].into_iter().chain(grants);
    let if_possible =
        |sql: String| tolerating(&execute(&sql), "undefined_object OR insufficient_privilege");
    format!("COMMENT ON {name} IS {comment}; {}", join(changes.map(if_possible), " "))
}
