//! Compares what a consumer would make of each topic with the table at the same instant.

use std::ops::Range;

use segue_core::{Error, Part, Partition, Result, Row, Snapshot};
use segue_envelope::{Change, Envelope, Messages, Stamp};

use super::Publish;
use super::fold::{Fold, Share};
use super::session::Session;
use crate::{TableReport, VerifyReport};

/// A topic with more keys than fit into this is read once for each share of them.
const FOLD_BYTES: u64 = 96 << 20;
const BYTES_PER_KEY: u64 = 160;

pub async fn verify(feed: &Publish, session: &Session, repair: bool) -> Result<VerifyReport> {
    let mut report = compare_all(feed, session).await?;
    if repair && !report.equal {
        let paused = session.link.align().await?;
        let mut outlet = session.lock().await?;
        for (id, _) in report.tables.iter().enumerate().filter(|(_, it)| it.differences > 0) {
            let step = outlet.tables[id].state.step.muted();
            outlet.set_step(id, step);
        }
        outlet.commit().await?;
        drop((outlet, paused));
        report.tables.retain(|table| table.differences > 0);
        report = VerifyReport { repaired: report.tables, ..compare_all(feed, session).await? };
    }
    Ok(report)
}

async fn compare_all(feed: &Publish, session: &Session) -> Result<VerifyReport> {
    let (count, mut tables) = (session.lock().await?.tables.len(), Vec::new());
    while tables.len() < count {
        session.catch_up().await?;
        let alignment = session.link.align().await?;
        let mut outlet = session.lock().await?;
        let table = &outlet.tables[tables.len()];
        if table.has_arrears() {
            continue;
        }
        let envelope = table.envelope.clone();
        outlet.writer.make_visible().await?;
        let held = feed.broker.offsets(envelope.topic()).await?.unwrap_or_default();
        drop(outlet);
        tables.push(compare(feed, &envelope, &*alignment.resume().0, &held).await?);
    }
    let equal = tables.iter().all(|table| table.differences == 0);
    Ok(VerifyReport { equal, tables, ..VerifyReport::default() })
}

async fn compare(
    feed: &Publish,
    envelope: &Envelope,
    snapshot: &dyn Snapshot,
    held: &[Range<i64>],
) -> Result<TableReport> {
    let (table, stamp) = (envelope.table(), Stamp::of_snapshot(Default::default()));
    let (width, messages) =
        (table.written_columns().count(), held.iter().map(|it| it.end - it.start));
    let bytes = messages.sum::<i64>() as u64 * (BYTES_PER_KEY + 8 * width as u64);
    let (shares, mut written) = (bytes.div_ceil(FOLD_BYTES).max(1), Messages::default());
    let mut report = TableReport {
        table: table.name.to_string(),
        rows: 0,
        differences: 0,
        examples: Vec::new(),
    };
    for index in 0..shares {
        let mut fold = Fold::new(Share { index, count: shares }, feed.origin.has_schemas());
        read_topic(feed, envelope, held, &mut fold).await?;
        let mut rows = snapshot.packed_rows(table, &Part::Whole).await?;
        while let Some(chunk) = rows.next().await? {
            for row in Row(&chunk.bytes).split(width) {
                written.clear(chunk.bytes.len() << 4);
                envelope.write(Change::Read(row), &stamp, &mut written)?;
                let message = written.outgoing(&[None])[0];
                fold.expect(message.key, message.value, &mut report).expect("our own message");
            }
        }
        fold.report_rest(&mut report);
    }
    Ok(report)
}

async fn read_topic(
    feed: &Publish,
    envelope: &Envelope,
    held: &[Range<i64>],
    fold: &mut Fold,
) -> Result<()> {
    let topic = envelope.topic();
    let filled = (0..).zip(held).filter(|(_, held)| !held.is_empty());
    let mut unread: Vec<_> = filled
        .map(|(number, held)| (Partition { topic: topic.clone(), number }, held.start))
        .collect();
    if unread.is_empty() {
        return Ok(());
    }
    let mut consumer = feed.broker.read(&unread).await?;
    while !unread.is_empty() {
        let fetched = consumer.next().await?;
        let mut pass = |at: &Partition, offset: i64| {
            let has_ended = offset >= held[at.number as usize].end;
            unread.retain(|(partition, _)| !has_ended || partition != at);
            has_ended
        };
        for message in fetched.messages.iter().filter(|it| !pass(&it.partition, it.offset)) {
            let (number, offset) = (message.partition.number, message.offset);
            fold.apply(number, message.key.as_deref(), message.value.as_deref()).map_err(|error| {
                Error::failed(format!(
                    "offset {offset} of {topic}, partition {number}, is no change to a row: {error}"
                ))
            })?;
        }
        fetched.ends.iter().for_each(|(partition, end)| _ = pass(partition, *end));
    }
    Ok(())
}
