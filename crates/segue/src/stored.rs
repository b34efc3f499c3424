//! What the control store holds for a workflow. Its state is not among it: databases tell that.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use segue_control::Store;
use segue_core::{Accepted, Broker, Error, Replica, Result, Selection, WorkflowName};
use segue_engine::{CompleteOptions, Tuning};
use segue_kafka::Kafka;
use segue_mapping::SpecFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::args::{CursorArgs, Databases, TuningArgs};
use crate::connect;

pub trait Entry: Serialize + DeserializeOwned + Sync {
    const KEY: &'static str;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    pub from: String,
    pub to: String,
    pub selection: Selection,
    pub file: SpecFile,
    pub accepted: Accepted,
    pub tuning: Tuning,
    pub cursor: Option<CursorSpec>,
    /// The broker that the changes pass through.
    pub via: Option<String>,
    pub route: Option<WorkflowName>,
    /// Of the source and the target.
    pub replicas: [Vec<Replica>; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CursorSpec {
    pub field: String,
    /// `None` runs once.
    pub schedule: Option<String>,
    pub chunk_rows: u64,
}

impl From<CursorArgs> for Option<CursorSpec> {
    fn from(CursorArgs { cursor, schedule, chunk_size }: CursorArgs) -> Self {
        cursor.map(|field| CursorSpec { field, schedule, chunk_rows: chunk_size })
    }
}

impl Entry for Spec {
    const KEY: &'static str = "spec";
}

impl Spec {
    pub fn new(databases: Databases, tuning: Option<TuningArgs>) -> Result<Self> {
        let (jobs, chunk_bytes) = tuning.map_or((1, u64::MAX), |t| (t.jobs.into(), t.chunk_bytes));
        Ok(Self {
            from: connect::anchored(&databases.from)?,
            to: connect::anchored(&databases.to)?,
            file: databases.spec.as_deref().map(read_spec).transpose()?.unwrap_or_default(),
            selection: Selection::parse(&databases.tables, &databases.exclude_tables)?,
            accepted: Accepted(databases.accept.into_iter().collect()),
            tuning: Tuning { jobs, chunk_bytes },
            cursor: None,
            via: None,
            route: None,
            replicas: Default::default(),
        })
    }

    /// Whether the same rows go into the same shapes. The rest may change between runs.
    pub fn moves_the_same_as(&self, other: &Self) -> bool {
        let field = |spec: &Self| spec.cursor.as_ref().map(|cursor| cursor.field.clone());
        let path = |spec: &Self| {
            let via = spec.via.as_deref().map(Kafka::new)?.ok()?;
            Some(via.path().map(str::to_owned))
        };
        self.selection == other.selection
            && self.file.shape() == other.file.shape()
            && field(self) == field(other)
            && path(self) == path(other)
    }

    pub fn is_single_run(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor.schedule.is_none())
    }

    pub fn client_replicas(&self) -> Result<[Vec<Replica>; 2]> {
        let [source, target] = &self.replicas;
        Ok([connect::client_replicas(source)?, connect::client_replicas(target)?])
    }
}

fn read_spec(path: &Path) -> Result<SpecFile> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(SpecFile::MOST_BYTES + 1).read_to_end(&mut bytes));
    let spec = match read {
        Err(error) => Err(Error::usage(error.to_string())),
        Ok(length) if length as u64 > SpecFile::MOST_BYTES => {
            Err(Error::usage(format!("it is larger than {} MiB", SpecFile::MOST_BYTES >> 20)))
        }
        Ok(_) => SpecFile::parse(&bytes),
    };
    spec.map_err(|error| error.context(format!("cannot read the spec {}", path.display())))
}

/// Stored when a workflow begins to end, so that whoever comes next finishes the job.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completing(CompleteOptions),
    Aborting { keep_data: bool },
    Completed,
    Aborted,
}

impl Entry for Ending {
    const KEY: &'static str = "ending";
}

/// One workflow's entries.
#[derive(Clone)]
pub struct Stored {
    pub store: Store,
    pub name: WorkflowName,
}

pub fn control_error(error: segue_control::Error) -> Error {
    Error::failed(error.to_string())
}

pub async fn open_store(location: Option<&str>) -> Result<Store> {
    Store::open(location).await.map_err(control_error)
}

impl Stored {
    pub async fn get<T: Entry>(&self) -> Result<Option<T>> {
        self.store.get(self.name.as_str(), T::KEY).await.map_err(control_error)
    }

    pub async fn put<T: Entry>(&self, entry: &T) -> Result<()> {
        self.store.put(self.name.as_str(), T::KEY, entry).await.map_err(control_error)
    }

    pub async fn delete<T: Entry>(&self) -> Result<()> {
        self.store.delete(self.name.as_str(), T::KEY).await.map_err(control_error)
    }

    pub async fn spec(&self) -> Result<Spec> {
        self.get().await?.ok_or_else(|| {
            Error::failed(format!("there is no workflow {} in this control store", self.name)).hint(
                "segue show lists them; on another machine, repeat the segue move command to resume",
            )
        })
    }

    /// An aborted workflow does not, since its name may be about to be used again.
    pub async fn exists(&self) -> Result<bool> {
        let aborted = matches!(self.get().await?, Some(Ending::Aborted));
        Ok(!aborted && self.get::<Spec>().await?.is_some())
    }

    pub async fn holder(&self) -> Result<Option<segue_control::Holder>> {
        self.store.holder(self.name.as_str()).await.map_err(control_error)
    }

    pub async fn try_lease(&self) -> Result<Option<segue_control::Lease>> {
        self.store.try_lease(self.name.as_str()).await.map_err(control_error)
    }
}
