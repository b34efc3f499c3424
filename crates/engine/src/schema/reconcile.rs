//! At the start of a term: accept the changes that both sides have had, or stop.

use std::collections::BTreeSet;

use segue_core::{Definitions, Error, Result, Role, TableName};

use super::{changed_objects, needs_copy};
use crate::failpoint;
use crate::pair::{Pair, Tables, list_tables};
use crate::state::{
    self, Baseline, ChunkDone, CleanStamp, Record, TableLoad, TableRecord, Verification, table_id,
};
use crate::term::Term;

const MOST_NAMES_SHOWN: usize = 20;

/// Pairs the workflow's tables, with those that must be copied again marked as pending.
pub async fn reconcile(term: &Term, built: bool) -> Result<Vec<Pair>> {
    let stamp = failpoint::around("schema.stamp", term.from.database.stamp()).await?;
    let (mut records, clean, writable, receiving) = tokio::try_join!(
        state::all::<TableRecord>(&*term.to.database),
        state::one::<CleanStamp>(&*term.to.database),
        list_tables(&term.from),
        list_tables(&term.to),
    )?;
    republish(term, &mut records, &writable).await?;
    // The tables were listed after the stamp was read, and may show a change that it does not.
    let is_altered = |it: &TableRecord| writable.get(&it.name).is_none_or(|t| needs_copy(it, t));
    let compare =
        built && (clean.is_none_or(|clean| clean.0 != stamp) || records.iter().any(is_altered));
    let agreed = if compare { agree(term).await? } else { None };

    let mut writer = term.to.writer().await?;
    let mut altered: BTreeSet<_> = agreed.iter().flat_map(|agreed| agreed.tables.clone()).collect();
    let first_free_id = records.iter().map(|record| record.id + 1).max().unwrap_or(0);
    let joining = joining(term, agreed.as_ref(), &records, &writable, &receiving).await?;
    let joining = joining.iter().zip(first_free_id..);
    let joining = joining.map(|(name, id)| TableRecord::new(id, &writable[name], false));
    let joining: Vec<_> = joining.inspect(|record| record.put(&mut *writer)).collect();

    let mut pairs = Vec::new();
    for record in records.into_iter().chain(joining) {
        let Some(from) = writable.get(&record.name) else {
            if !built {
                let cause = format!("{} was dropped or renamed during the first copy", record.name);
                let name = &term.workflow.name;
                let remedy = format!("undo that and run again, or start over: segue abort {name}");
                return Err(Error::failed(cause).hint(remedy));
            }
            for kind in [TableRecord::KIND, ChunkDone::KIND] {
                writer.remove(&format!("{kind}{}", table_id(record.id)));
            }
            continue;
        };
        let pair = Pair::new(&term.workflow, term.direction(), record, from, &receiving).await;
        pairs.push(pair.map_err(|error| match error.is_transient() {
            true => error,
            false => stop(term, &format!("the two sides differ, {error}"), ""),
        })?);
    }

    for Pair { record, listed: from, .. } in &mut pairs {
        let fresh = TableRecord::new(record.id, from, record.created);
        if needs_copy(record, from) || (record.is_ahead && agreed.is_some()) {
            tracing::info!("{} has changed and will be copied again", from.name);
            let is_ahead = !built && (record.is_ahead || !record.anchors.is_subset(&from.anchors));
            *record = TableRecord { is_ahead, ..fresh };
            record.put(&mut *writer);
        } else if (&record.storage, &record.revision, &record.anchors)
            != (&from.storage, &from.revision, &from.anchors)
        {
            *record = TableRecord { load: record.load.clone(), is_ahead: record.is_ahead, ..fresh };
            record.put(&mut *writer);
        }
        if built && matches!(record.load, TableLoad::Pending) {
            altered.insert(record.name.clone());
        }
    }

    if !altered.is_empty() {
        let mut target = term.side(Role::Target).writer().await?;
        let paired = pairs.iter().filter(|pair| altered.contains(&pair.listed.name));
        for table in paired.map(Pair::name).chain(&altered) {
            Verification::void(table, &mut *target);
        }
        target.commit().await?;
    }
    if let Some(agreed) = agreed {
        agreed.baseline.put(&mut *writer);
    }
    if compare {
        CleanStamp(stamp).put(&mut *writer);
    }
    failpoint::commit(&mut *writer, "schema.reconcile").await?;
    Ok(pairs)
}

/// Comes before anything can stop the term: while a published table has lost the key that the log
/// goes by, the application's own updates fail.
async fn republish(term: &Term, records: &mut [TableRecord], writable: &Tables) -> Result<()> {
    if term.applied().await?.is_none() {
        return Ok(());
    }
    let log = term.from.capture()?;
    let tables: Vec<_> = records.iter().filter_map(|it| writable.get(&it.name).cloned()).collect();
    let unpublished = log.unpublished(&tables).await?;
    if unpublished.is_empty() {
        return Ok(());
    }
    let mut writer = term.to.writer().await?;
    for record in records.iter_mut().filter(|record| unpublished.contains(&record.name)) {
        record.load = TableLoad::Pending;
        record.put(&mut *writer);
    }
    writer.commit().await?;
    log.publish(term.from.epoch, &tables).await
}

struct Agreed {
    baseline: Baseline,
    /// Those that the changed objects are, or are part of.
    tables: BTreeSet<TableName>,
    /// The receiving side's definitions at the earlier baseline.
    received_before: Definitions,
}

/// `None` if no definition has changed.
async fn agree(term: &Term) -> Result<Option<Agreed>> {
    let (before, writable) = tokio::try_join!(
        state::one::<Baseline>(&*term.to.database),
        term.from.database.definitions()
    )?;
    let Some(before) = before else { return Ok(None) };
    let changed = changed_objects(&before.writable, &writable);
    if changed.is_empty() {
        return Ok(None);
    }
    let receiving = term.to.database.definitions().await?;
    let received_before = before.receiving.unwrap_or_default();
    let mapping = &term.workflow.mapping;
    let on_target = |role: Role, table: &TableName| match role {
        Role::Source => mapping.target_name(table),
        Role::Target => table.clone(),
    };
    let table_of = |name: &String, now: &Definitions, before: &Definitions| {
        now.get(name).or(before.get(name))?.table.clone()
    };
    // Translated definitions cannot be compared, so any change to the same table counts.
    let changed_there: BTreeSet<_> = (changed_objects(&received_before, &receiving).into_iter())
        .filter_map(|name| {
            Some(on_target(term.to.role, &table_of(name, &receiving, &received_before)?))
        })
        .collect();
    let is_translated = |table: &TableName| match term.from.role {
        Role::Source => mapping.changes_engine() || !mapping.table(table).keeps_definition(),
        Role::Target => !mapping.is_identity(),
    };
    let followed = |name: &String| {
        let table = table_of(name, &writable, &before.writable).filter(is_translated);
        receiving.get(name) == writable.get(name)
            || table.is_some_and(|table| changed_there.contains(&on_target(term.from.role, &table)))
            || term.workflow.accepted.covers(&format!("schema-change:{name}"))
    };
    let describe = |name: &&String| match (before.writable.get(*name), writable.get(*name)) {
        (_, Some(_)) if receiving.get(*name) != received_before.get(*name) => {
            format!("\n  {name} has changed on both sides, but their dumps of it differ")
        }
        (None, _) => format!("\n  {name} was created"),
        (_, None) => format!("\n  {name} was dropped"),
        _ => format!("\n  {name} was altered"),
    };
    let missing: Vec<_> = changed.iter().filter(|name| !followed(name)).map(describe).collect();
    if !missing.is_empty() {
        let mut cause = format!("the schema on the {} has changed", term.from.role);
        cause.extend(missing.iter().take(MOST_NAMES_SHOWN).map(String::as_str));
        if missing.len() > MOST_NAMES_SHOWN {
            cause += &format!("\n  and {} more", missing.len() - MOST_NAMES_SHOWN);
        }
        return Err(stop(term, &cause, "; to go on as it is, add --accept schema-change"));
    }
    let harms = term.workflow.planner.check_receiving(term.direction()).await?;
    crate::refusal(&harms, &term.workflow.accepted).map_or(Ok(()), Err)?;
    let table = |name: &&String| table_of(name, &writable, &before.writable);
    let tables = changed.iter().filter_map(table).collect();
    let baseline = Baseline { writable, receiving: Some(receiving) };
    Ok(Some(Agreed { baseline, tables, received_before }))
}

/// New tables that both sides have.
async fn joining(
    term: &Term,
    agreed: Option<&Agreed>,
    records: &[TableRecord],
    writable: &Tables,
    receiving: &Tables,
) -> Result<Vec<TableName>> {
    let Some(agreed) = agreed else { return Ok(Vec::new()) };
    let known: BTreeSet<_> = records.iter().map(|record| &record.name).collect();
    let mut joining = Vec::new();
    for name in agreed.tables.iter().filter(|name| !known.contains(name)) {
        let theirs = term.workflow.counterpart(term.direction(), name, receiving);
        let Some(table) = theirs.filter(|_| writable.contains_key(name)) else { continue };
        let existed =
            agreed.received_before.values().any(|d| d.table.as_ref() == Some(&table.name));
        if existed && term.to.database.has_rows(table).await? {
            let cause = format!("{name} is new, but the {} has one with rows", term.to.role);
            return Err(Error::failed(cause).hint("rename or empty that table, then run again"));
        }
        tracing::info!("{name} joins the workflow");
        joining.push(name.clone());
    }
    Ok(joining)
}

fn stop(term: &Term, cause: &str, alternative: &str) -> Error {
    let (from, to, name) = (term.from.role, term.to.role, &term.workflow.name);
    Error::failed(cause).hint(format!(
        "make the same change on the {to}, or undo it on the {from}, then: segue run {name}{alternative}"
    ))
}
