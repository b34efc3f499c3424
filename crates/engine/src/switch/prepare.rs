//! All the slow work of a switch, done while the application still writes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use segue_core::findings::{blocker, of_way_back};
use segue_core::{Direction, Error, Finding, Position, Result, Severity, TableName};

use super::pause::Pause;
use super::{SwitchOptions, Traffic, slots};
use crate::failpoint;
use crate::load::steps::recompute;
use crate::pair::{Pair, becomes_documents, list_tables, receiving_tables, writable_tables};
use crate::schema::TruncationWatch;
use crate::state::{Baseline, ChunkDone, CleanStamp, Record, TableLoad, TableRecord};
use crate::term::Term;
use crate::verify::{current_pairs, unverified};
use crate::worker::Live;

const MOST_NAMES_SHOWN: usize = 5;
/// The applier is close enough once catching up takes no longer than this.
const CLOSE_BEHIND: Duration = Duration::from_millis(20);
const RETAIN_PATIENCE: Duration = Duration::from_secs(30);
const MOST_CATCH_UPS: usize = 10;

/// Fails if anything stands in the way of the switch, and otherwise returns the warnings.
pub async fn admit(
    live: &Live,
    traffic: &dyn Traffic,
    options: &SwitchOptions,
) -> Result<Vec<Finding>> {
    let (term, workflow, change) = (&live.term, &live.term.workflow, &options.change);
    live.schema.check().await?;
    let pairs = current_pairs(live).await?;
    let mut findings = options.weigh(traffic.check(change).await?);
    findings.extend(crate::via::admit(live, traffic, change).await?);
    if change.moves_writes() {
        let (tables, planner) = (writable_tables(&pairs), &workflow.planner);
        let way_back = options.way_back && !term.from.is_read_only();
        findings.extend(planner.check_switch(change.direction, &tables, way_back).await?);
        if way_back != options.way_back {
            let (cause, remedy) = (
                "Segue's account can only read the source",
                "start again with an account that can write",
            );
            findings.push(of_way_back(blocker("read-only", cause, remedy)));
        }
        slots::admit(term, options, &mut findings).await?;
        if !options.writers_stopped {
            findings.extend(term.from.fence()?.leak().await?.map(|leak| unfenced(term, &leak)));
        }
        if way_back && !workflow.mapping.is_identity() {
            findings.extend(irreversible(term, &pairs).await?);
        }
    }
    if change.direction == Direction::Forward {
        findings.extend(unverified_finding(live, &unverified(term, &pairs).await?));
    }
    options.pass(workflow, findings)
}

/// Readies the receiving side for the traffic, and returns the pause if writes are to move.
pub async fn prepare(
    live: &Arc<Live>,
    traffic: &Arc<dyn Traffic>,
    options: &SwitchOptions,
) -> Result<Option<Pause>> {
    let (term, workflow, change) = (&live.term, &live.term.workflow, &options.change);
    let pairs = current_pairs(live).await?;
    let mut slots = Vec::new();
    if change.moves_writes() {
        term.to.fence()?.enclose(term.to.epoch, &receiving_tables(&pairs)).await?;
        if !options.carried_slots.is_empty() {
            let names = &options.carried_slots;
            slots = workflow.planner.prepare_slots(change.direction, term.to.epoch, names).await?;
        }
        if options.way_back {
            prepare_way_back(live, &pairs).await?;
        } else if !slots.is_empty() {
            retain_log(term).await?;
        }
    } else {
        term.has_readers.store(true, Ordering::SeqCst);
    }
    catch_up(live, options.timeout).await?;
    // Going back is an emergency exit, which must not wait for views to be computed.
    if change.direction == Direction::Forward {
        recompute(workflow, &term.to).await?;
    }
    options.pass(workflow, options.weigh(traffic.prepare(change).await?))?;
    if !change.moves_writes() {
        return Ok(None);
    }
    let timeline = term.to.database.timeline().await?;
    TruncationWatch::new(term, &pairs).check().await?;
    let stamp = live.schema.check().await?;
    let pause =
        Pause::new(live.clone(), traffic.clone(), options.clone(), pairs, stamp, timeline, slots);
    pause.warm_up().await?;
    for _ in 0..MOST_CATCH_UPS {
        let began = Instant::now();
        catch_up(live, options.timeout).await?;
        if began.elapsed() < CLOSE_BEHIND {
            break;
        }
    }
    Ok(Some(pause))
}

fn unfenced(term: &Term, leak: &str) -> Finding {
    let role = term.from.role;
    let remedy = format!(
        "stop all that writes to the {role}, and say so with --writers-stopped; \
         what is written there afterwards is lost"
    );
    let message = format!("the {role} cannot be fenced: {leak}");
    blocker("unfenced", message, remedy)
}

async fn irreversible(term: &Term, pairs: &[Pair]) -> Result<Vec<Finding>> {
    let (writable, receiving) = (list_tables(&term.to).await?, list_tables(&term.from).await?);
    let (back, mut findings) = (Direction::leaving(term.to.role), Vec::new());
    for pair in pairs {
        let Some(listed) = writable.get(&pair.to.name) else { continue };
        match Pair::new(&term.workflow, back, pair.record.clone(), listed, &receiving).await {
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => findings.push(Finding::new(
                Severity::Blocker,
                format!("irreversible:{}", pair.name()),
                error.message,
                "give up the way back with --no-reverse",
            )),
            Ok(_) => {}
        }
    }
    Ok(findings)
}

fn unverified_finding(live: &Live, tables: &[TableName]) -> Option<Finding> {
    let mut names: Vec<_> = tables.iter().take(MOST_NAMES_SHOWN).map(ToString::to_string).collect();
    if tables.len() > MOST_NAMES_SHOWN {
        names.push(format!("and {} more", tables.len() - MOST_NAMES_SHOWN));
    }
    let message = format!("these tables are not verified: {}", names.join(", "));
    let remedy = format!("segue verify {}, or add --verify", live.term.workflow.name);
    (!tables.is_empty()).then(|| Finding::new(Severity::Blocker, "unverified", message, remedy))
}

/// Waits for the applier for as long as it gets anywhere.
async fn catch_up(live: &Live, timeout: Duration) -> Result<()> {
    let mut caught_up = std::pin::pin!(live.link.catch_up());
    loop {
        let before = live.link.reached();
        if let Ok(result) =
            tokio::time::timeout(timeout.max(Duration::from_secs(1)), &mut caught_up).await
        {
            return result.map(drop);
        }
        if live.link.reached() == before {
            let (to, name) = (live.term.to.role, &live.term.workflow.name);
            return Err(Error::failed(format!(
                "no traffic was moved: the {to} is behind and not catching up"
            ))
            .hint(format!("look for locks on its tables, or wait for it: segue wait {name}")));
        }
    }
}

/// Starts keeping the other side's log, and tells this side which tables it will receive.
async fn prepare_way_back(live: &Live, pairs: &[Pair]) -> Result<()> {
    let (from, to) = (&live.term.from, &live.term.to);
    // Each side finds rows by its own key.
    let mut own = list_tables(to).await?;
    let tables: Vec<_> = pairs.iter().filter_map(|pair| own.remove(&pair.to.name)).collect();
    let mut logged = tables.clone();
    if becomes_documents(&live.term.workflow, to.role) {
        logged.iter_mut().for_each(|table| table.key.clear());
    }
    failpoint::around("switch.publish", to.capture()?.publish(to.epoch, &logged)).await?;
    retain_log(&live.term).await?;

    let stamp = to.database.stamp().await?;
    let (writable, receiving) =
        tokio::try_join!(to.database.definitions(), from.database.definitions())?;
    from.database.create_state(from.epoch).await?;
    let mut writer = from.writer().await?;
    writer.remove(TableRecord::KIND);
    writer.remove(ChunkDone::KIND);
    for (pair, table) in pairs.iter().zip(&tables) {
        let record = TableRecord::new(pair.id(), table, pair.record.created);
        let load = TableLoad::Settled { at: Position::default(), analyzed: true };
        TableRecord { load, ..record }.put(&mut *writer);
    }
    Baseline { writable, receiving: Some(receiving) }.put(&mut *writer);
    CleanStamp(stamp).put(&mut *writer);
    failpoint::commit(&mut *writer, "switch.handover").await
}

async fn retain_log(term: &Term) -> Result<()> {
    let to = &term.to;
    let retain = failpoint::around("switch.retain", to.capture()?.retain(to.epoch));
    let Ok(retained) = tokio::time::timeout(RETAIN_PATIENCE, retain).await else {
        let (role, blockers) = (to.role, to.capture()?.blockers().await?.join("\n  "));
        return Err(Error::failed(format!(
            "no traffic was moved: the way back cannot start while these transactions are open on \
             the {role}'s server:\n  {blockers}"
        ))
        .hint("let them end, and try again"));
    };
    retained.map(drop)
}
