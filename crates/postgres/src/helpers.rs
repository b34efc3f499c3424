use segue_core::{Epoch, TableId, WorkflowName};

pub const SCHEMA: &str = "_segue";
/// Starts the names of the triggers and indexes that Segue adds to users' tables.
pub const ATTACHED_PREFIX: &str = "_segue_";
/// Starts the names of publications and replication slots.
pub const REPLICATION_PREFIX: &str = "segue_";
/// Set, to the workflow's identifier, in the sessions that pass its fence.
pub const WRITER_SETTING: &str = "segue.writer";

/// The names of one workflow's helper objects. None needs quoting.
pub struct Helpers {
    pub workflow: WorkflowName,
    pub identifier: String,
    /// A sequence, and the trigger function that reads it.
    pub fence: String,
    pub trigger: String,
    pub publication: String,
    /// A sequence, and the function that checks it.
    pub epoch: String,
    pub marker: String,
    pub state: String,
    pub backlog: String,
    pub application_name: String,
}

impl Helpers {
    pub fn new(workflow: &WorkflowName) -> Self {
        let identifier = workflow.identifier();
        let object = |kind: &str| format!("{SCHEMA}.{kind}_{identifier}");
        Self {
            workflow: workflow.clone(),
            fence: object("fence"),
            trigger: format!("{ATTACHED_PREFIX}{identifier}"),
            publication: format!("{REPLICATION_PREFIX}{identifier}"),
            epoch: object("epoch"),
            marker: object("marker"),
            state: object("state"),
            backlog: object("backlog"),
            application_name: format!("segue {workflow}"),
            identifier,
        }
    }

    /// An SQL expression for the slot's name. Slots are server-wide, so it includes the database.
    pub fn slot_expression(&self) -> String {
        format!(
            "('{}_' || (SELECT oid FROM pg_database WHERE datname = current_database()))::name",
            self.publication
        )
    }

    pub fn staging(&self, id: TableId) -> String {
        format!("stage{id}_{}", self.identifier)
    }

    pub fn key_index(&self, id: TableId) -> String {
        format!("{ATTACHED_PREFIX}key{id}_{}", self.identifier)
    }

    /// A statement that fails under any other epoch, and keeps this one in force until commit.
    pub fn guard(&self, epoch: Epoch) -> String {
        format!("SELECT {}({})", self.epoch, epoch.0)
    }
}
