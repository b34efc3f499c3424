//! The one copy loop. Each chunk commits together with the mark that says it is done.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{Error, Load, Part, Reader, Result, RowChunk, Rows, Table, TableId, Writer};

use crate::pair::Pair;
use crate::side::Side;
use crate::state::{ChunkDone, Record, TableLoad};
use crate::{Activity, Workflow, failpoint, jobs};

pub struct Chunk {
    table: TableId,
    /// With the table to write.
    pair: Arc<(Pair, Table)>,
    number: usize,
    part: Part,
    load: Load,
    estimated_bytes: u64,
    reader: Arc<dyn Reader>,
}

/// Where a table's rows go until it has settled.
pub fn destination(to: &Side, pair: &Pair) -> Table {
    match pair.record.load {
        TableLoad::Copying { staged: true, .. } => to.database.staging(pair.id(), &pair.to),
        _ => pair.to.clone(),
    }
}

impl Chunk {
    pub fn all_of(to: &Side, pair: &Pair, reader: &Arc<dyn Reader>) -> Vec<Self> {
        let TableLoad::Copying { parts, staged, .. } = &pair.record.load else { return Vec::new() };
        let shared = Arc::new((pair.clone(), destination(to, pair)));
        let fills = parts.len() == 1 && (*staged || pair.record.created);
        let chunk = |(number, part): (usize, &Part)| Self {
            table: pair.id(),
            pair: shared.clone(),
            number,
            part: part.clone(),
            load: if fills { Load::Fill } else { Load::Append },
            estimated_bytes: (pair.from.estimated_bytes / parts.len() as u64).max(1),
            reader: reader.clone(),
        };
        parts.iter().enumerate().map(chunk).collect()
    }

    async fn copy(self, to: Side, activity: Activity) -> Result<()> {
        let (pair, into) = &*self.pair;
        let (rows, mut writer) =
            tokio::try_join!(pair.rows(&*self.reader, &self.part), to.writer())?;
        let mut counted = Counted { rows, bytes: 0, activity: &activity };
        let rows = writer.load(into, &mut counted, self.load).await;
        let rows = rows.map_err(|error| cannot_copy(pair, error))?;
        ChunkDone { table: self.table, part: self.number, rows, bytes: counted.bytes }
            .put(&mut *writer);
        failpoint::commit(&mut *writer, "copy.chunk").await?;
        activity.advance(self.estimated_bytes);
        Ok(())
    }
}

pub async fn copy_chunks(
    workflow: &Workflow,
    to: &Side,
    doing: &str,
    mut chunks: Vec<Chunk>,
    done: &[ChunkDone],
) -> Result<()> {
    let size = |chunks: &[Chunk]| chunks.iter().map(|chunk| chunk.estimated_bytes).sum::<u64>();
    let total = size(&chunks);
    let done: HashSet<_> = done.iter().map(|chunk| (chunk.table, chunk.part)).collect();
    chunks.retain(|chunk| !done.contains(&(chunk.table, chunk.number)));
    if chunks.is_empty() {
        return Ok(());
    }
    workflow.activity.begin_sized(doing, total - size(&chunks), total);
    chunks.sort_by_key(|chunk| jobs::turn(chunk.estimated_bytes));
    let work = chunks.into_iter().map(|chunk| chunk.copy(to.clone(), workflow.activity.clone()));
    jobs::side_by_side(workflow.tuning.jobs, work).await.map(drop)
}

/// Makes a part of `into` what `reader` sees on the writable side.
pub async fn replace_rows(
    reader: &dyn Reader,
    writer: &mut dyn Writer,
    pair: &Pair,
    into: &Table,
    part: &Part,
) -> Result<()> {
    let stale = pair.receiving_part(part);
    if stale != Part::Keys(Vec::new()) {
        writer.delete(into, &stale).await?;
    }
    let loaded = writer.load(into, &mut *pair.rows(reader, part).await?, Load::Append).await;
    loaded.map(drop).map_err(|error| cannot_copy(pair, error))
}

pub fn cannot_copy(pair: &Pair, error: Error) -> Error {
    match error.message.starts_with("cannot carry") {
        true => error,
        false => error.context(format!("cannot copy {}", pair.from.name)),
    }
}

struct Counted<'a> {
    rows: Box<dyn Rows>,
    bytes: u64,
    activity: &'a Activity,
}

#[async_trait]
impl Rows for Counted<'_> {
    fn format(&self) -> &'static str {
        self.rows.format()
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        let chunk = self.rows.next().await?;
        if let Some(chunk) = &chunk {
            self.bytes += chunk.bytes.len() as u64;
            self.activity.moved(chunk.rows, chunk.bytes.len() as u64);
        }
        Ok(chunk)
    }
}
