//! Everything that a workflow stores beside the data, as JSON under ASCII keys.
//!
//! [`Setup`], [`StepDone`], [`Built`] and [`Verification`] live in the target. The rest lives in
//! whichever side receives changes, so that it commits with them.

use std::collections::BTreeSet;
use std::ops::Range;

use segue_core::{
    Checkpoint, Database, Definitions, Error, FenceState, Part, Position, Result, Slot, Step,
    Table, TableId, TableName, Timeline, Writer,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Record: Serialize + DeserializeOwned + Send {
    /// Ends with a slash, so that no kind is a prefix of another.
    const KIND: &'static str;

    /// Tells records of one kind apart.
    fn id(&self) -> String {
        String::new()
    }

    fn key(&self) -> String {
        format!("{}{}", Self::KIND, self.id())
    }

    fn put(&self, writer: &mut dyn Writer) {
        let value = serde_json::to_string(self).expect("records are plain data");
        writer.put(&self.key(), &value);
    }
}

pub async fn all<R: Record>(database: &dyn Database) -> Result<Vec<R>> {
    let parse = |(key, value): (String, String)| {
        serde_json::from_str(&value).map_err(|error| {
            Error::failed(format!(
                "the stored state '{key}' in {} is damaged: {error}",
                database.address()
            ))
        })
    };
    database.values(R::KIND).await?.into_iter().map(parse).collect()
}

pub async fn one<R: Record>(database: &dyn Database) -> Result<Option<R>> {
    Ok(all(database).await?.pop())
}

macro_rules! record {
    ($type:ty, $kind:literal $(, |$this:ident| $id:expr)?) => {
        impl Record for $type {
            const KIND: &'static str = $kind;
            $(fn id(&self) -> String {
                let $this = self;
                $id
            })?
        }
    };
}
pub(crate) use record;

/// How the target is to be built. Written once.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub pairing: String,
    pub created_target: bool,
    pub steps: Vec<Step>,
}
record!(Setup, "setup/");

#[derive(Serialize, Deserialize)]
pub struct StepDone(pub usize);
record!(StepDone, "step/", |step| step.0.to_string());

/// The first load has ended: the target has all its indexes, constraints and statistics.
#[derive(Serialize, Deserialize)]
pub struct Built;
record!(Built, "built/");

/// How far the closed side has been searched for truncations, since the other opened at `version`.
#[derive(Serialize, Deserialize)]
pub struct Watched {
    pub version: u64,
    pub cursor: String,
}
record!(Watched, "watched/");

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableRecord {
    pub id: TableId,
    pub name: TableName,
    /// Whether Segue created it on the target.
    pub created: bool,
    pub streamed: bool,
    /// As the writable side had it when its rows were copied, or last found unchanged.
    pub shape: String,
    pub storage: String,
    pub revision: String,
    pub anchors: BTreeSet<i64>,
    /// Copied under names that the receiving side may not have yet. Renaming there alters the rows.
    pub is_ahead: bool,
    pub estimated_rows: u64,
    pub estimated_bytes: u64,
    pub load: TableLoad,
}
record!(TableRecord, "table/", |table| table_id(table.id));

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableLoad {
    Pending,
    /// Once every part is in, a row is right unless a change from `since` on touches it.
    Copying {
        since: Position,
        parts: Vec<Part>,
        staged: bool,
    },
    /// The rows showed the instant `at`, so earlier changes are skipped.
    Settled {
        at: Position,
        analyzed: bool,
    },
}

impl TableRecord {
    pub fn new(id: TableId, table: &Table, created: bool) -> Self {
        Self {
            id,
            name: table.name.clone(),
            created,
            streamed: table.streamed,
            shape: table.shape(),
            storage: table.storage.clone(),
            revision: table.revision.clone(),
            anchors: table.anchors.clone(),
            is_ahead: false,
            estimated_rows: table.estimated_rows,
            estimated_bytes: table.estimated_bytes,
            load: TableLoad::Pending,
        }
    }

    /// The next term copies the table again.
    pub fn mark_for_copy(&self, writer: &mut dyn Writer) {
        Self { load: TableLoad::Pending, ..self.clone() }.put(writer);
    }

    pub fn settled_at(&self) -> Option<Position> {
        if let TableLoad::Settled { at, .. } = self.load { Some(at) } else { None }
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.load, TableLoad::Settled { analyzed: true, .. })
    }
}

/// Fixed width keeps one table's keys from being a prefix of another's.
pub fn table_id(id: TableId) -> String {
    format!("{id:010}/")
}

#[derive(Serialize, Deserialize)]
pub struct ChunkDone {
    pub table: TableId,
    pub part: usize,
    pub rows: u64,
    pub bytes: u64,
}
record!(ChunkDone, "chunk/", |chunk| format!("{}{}", table_id(chunk.table), chunk.part));

/// All changes before this are in the tables.
#[derive(Serialize, Deserialize)]
pub struct Applied {
    /// The version of the fence on the side that the changes come from.
    pub version: u64,
    pub checkpoint: Checkpoint,
}
record!(Applied, "applied/");

/// All changes before this are in the tables or the backlog.
#[derive(Serialize, Deserialize)]
pub struct Drained(pub Checkpoint);
record!(Drained, "drained/");

/// What one lane committed of the batch from [`Applied`] to `end`, before the batch as a whole did.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaneDone {
    pub lane: usize,
    pub end: Position,
    pub shares: Vec<(TableId, Share)>,
}
record!(LaneDone, "lane/", |lane| lane.lane.to_string());

/// Some of one table's folded changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    All,
    Slice { updates: Range<usize>, inserts: Range<usize> },
}

/// Other consumers' slots that this side is still to get, if its fence has opened with `state`.
#[derive(Serialize, Deserialize)]
pub struct OwedSlots {
    pub state: FenceState,
    pub at: Position,
    pub slots: Vec<Slot>,
}
record!(OwedSlots, "slots/");

/// The definitions on both sides when they last agreed.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub writable: Definitions,
    /// `None` until the first load has ended.
    pub receiving: Option<Definitions>,
}
record!(Baseline, "baseline/");

/// The writable side's stamp when it was last found to match the [`Baseline`].
#[derive(Serialize, Deserialize)]
pub struct CleanStamp(pub String);
record!(CleanStamp, "stamp/");

#[derive(Debug, Serialize, Deserialize)]
pub struct Verification {
    pub table: TableName,
    pub at_unix_seconds: u64,
    pub differences: u64,
    /// Of the source and the target.
    pub timelines: [Timeline; 2],
    pub shapes: [String; 2],
}
record!(Verification, "verified/", |verified| Verification::id_of(&verified.table));

impl Verification {
    fn id_of(table: &TableName) -> String {
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(table.to_string().as_bytes()))
    }

    pub fn void(table: &TableName, writer: &mut dyn Writer) {
        writer.remove(&format!("{}{}", Self::KIND, Self::id_of(table)));
    }
}
