//! Puts guards on users' triggers and events, and takes them off again.

use segue_core::{Epoch, Error, Result, Table};

use crate::MySql;
use crate::programs::{events, triggers};
use crate::session::Session;

pub async fn add(db: &MySql, epoch: Epoch, tables: &[Table]) -> Result<()> {
    let is_moved = |name: &str| tables.iter().any(|table| table.name.name == name);
    rewrite_triggers(db, Some(epoch), is_moved).await?;
    if db.selects_loose_objects() {
        for event in events(&mut db.session().await?).await? {
            if event.guarded_by.is_none() {
                let body = event.guarded_body(&db.helpers);
                let done = event.rewrite(&mut writer(db, Some(epoch)).await?, &body).await;
                done.map_err(|error| explain(error, "event", &event.name, &event.definer))?;
            }
        }
    }
    Ok(())
}

pub async fn restore_triggers(db: &MySql, is_moved: impl Fn(&str) -> bool) -> Result<()> {
    rewrite_triggers(db, None, is_moved).await
}

pub async fn restore_events(db: &MySql) -> Result<()> {
    for event in events(&mut db.session().await?).await? {
        if event.guarded_by.as_ref() == Some(&db.helpers.fence) {
            let done = event.rewrite(&mut writer(db, None).await?, &event.body).await;
            done.map_err(|error| explain(error, "event", &event.name, &event.definer))?;
        }
    }
    Ok(())
}

/// Guards are added under an epoch, and removed under none.
async fn rewrite_triggers(
    db: &MySql,
    epoch: Option<Epoch>,
    is_moved: impl Fn(&str) -> bool,
) -> Result<()> {
    for trigger in triggers(&mut db.session().await?, is_moved).await? {
        if !trigger.is_settled_as(epoch.is_some()) {
            let mut session = writer(db, epoch).await?;
            let done = trigger.rewrite(&mut session, epoch.is_some()).await;
            done.map_err(|error| explain(error, "trigger", &trigger.name, &trigger.definer))?;
        }
    }
    Ok(())
}

async fn writer(db: &MySql, epoch: Option<Epoch>) -> Result<Session> {
    let mut session = db.writers.get().await?;
    if let Some(epoch) = epoch {
        session.run(db.helpers.guard(epoch)).await?;
    }
    Ok(session)
}

fn explain(error: Error, kind: &str, name: &str, definer: &str) -> Error {
    error
        .context(format!("cannot change the guard of {kind} {name}"))
        .or_hint(format!("connect as its definer, {definer}, or as an account that may name one"))
}
