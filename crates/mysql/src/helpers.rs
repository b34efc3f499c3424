use segue_core::{Epoch, TableId, WorkflowName};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::SUPERSEDED;

/// Starts the names of all the tables and triggers that Segue adds to a database.
pub const PREFIX: &str = "_segue_";
/// Holds the workflow's identifier in the sessions that pass its fence and fire no trigger.
pub const WRITER_VARIABLE: &str = "@_segue_writer";

pub fn is_helper(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The names of one workflow's helper objects. None needs quoting.
pub struct Helpers {
    pub workflow: WorkflowName,
    pub identifier: String,
    /// A table of one row: `id`, `is_open`, `record`.
    pub fence: String,
    /// A table of one row: `id`, `epoch`, `identity`.
    pub epoch: String,
    pub state: String,
    pub backlog: String,
}

impl Helpers {
    pub fn new(workflow: &WorkflowName) -> Self {
        let identifier = workflow.identifier();
        let object = |kind: &str| format!("{PREFIX}{kind}_{identifier}");
        Self {
            workflow: workflow.clone(),
            fence: object("fence"),
            epoch: object("epoch"),
            state: object("state"),
            backlog: object("backlog"),
            identifier,
        }
    }

    /// The name of any other helper object. `kind` holds no underscore.
    pub fn object(&self, kind: &str) -> String {
        format!("{PREFIX}{kind}_{}", self.identifier)
    }

    /// The `kind` in the name of one of this workflow's helper objects.
    pub fn kind_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (kind, identifier) = name.strip_prefix(PREFIX)?.split_once('_')?;
        (identifier == self.identifier).then_some(kind)
    }

    pub fn staging(&self, id: TableId) -> String {
        self.object(&format!("stage{id}"))
    }

    /// Starts the name of the lock that each writing connection holds; its id follows.
    pub fn writer_lock(&self, database: &str) -> String {
        format!("segue_{:x}_", xxh3_64(format!("{}/{database}", self.identifier).as_bytes()))
    }

    /// A statement that fails under any other epoch, and keeps this one in force until commit.
    ///
    /// Outside a stored program there is no conditional SIGNAL, so it fails by setting a variable
    /// wrongly. The right value is the one that writing sessions have anyway.
    pub fn guard(&self, Epoch(epoch): Epoch) -> String {
        format!(
            "SET foreign_key_checks = (SELECT IF(max(epoch) = {epoch}, 'OFF', '{SUPERSEDED}')
             FROM {} WHERE id = 1 LOCK IN SHARE MODE)",
            self.epoch
        )
    }
}
