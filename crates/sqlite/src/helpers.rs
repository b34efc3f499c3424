//! The names of one workflow's objects: `_segue_<kind>_<workflow>`.

use rusqlite::{Connection, OptionalExtension};
use segue_core::{Epoch, Error, WorkflowName};

use crate::error::Outcome;
use crate::sql::has_table;

const PREFIX: &str = "_segue_";

pub struct Helpers {
    pub workflow: WorkflowName,
    pub epoch: String,
    pub state: String,
    pub backlog: String,
    pub fence: String,
    pub log: String,
    pub log_index: String,
    pub seal: String,
}

pub fn is_helper(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The kind of a helper object, and the identifier of its workflow.
pub fn parse_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PREFIX)?.split_once('_')
}

impl Helpers {
    pub fn new(workflow: &WorkflowName) -> Self {
        let name = |kind| helper_name(kind, workflow);
        Self {
            workflow: workflow.clone(),
            epoch: name("epoch"),
            state: name("state"),
            backlog: name("backlog"),
            fence: name("fence"),
            log: name("log"),
            log_index: name("logindex"),
            seal: name("seal"),
        }
    }

    /// `kind` has no underscore, which keeps the workflows `a` and `b_a` apart.
    pub fn name(&self, kind: &str) -> String {
        helper_name(kind, &self.workflow)
    }

    /// Whether `name` is this workflow's, and its kind begins with `kind`.
    pub fn owns(&self, name: &str, kind: &str) -> bool {
        parse_name(name).is_some_and(|(found, workflow)| {
            found.starts_with(kind) && workflow == self.workflow.identifier()
        })
    }

    pub fn read_epoch(&self, connection: &Connection) -> Outcome<Option<Epoch>> {
        if !has_table(connection, &self.epoch)? {
            return Ok(None);
        }
        let mut query = connection.prepare_cached(&format!("SELECT epoch FROM {}", self.epoch))?;
        Ok(query.query_row([], |row| row.get(0)).optional()?.map(Epoch))
    }

    /// Under the write lock, this holds until the commit.
    pub fn guard(&self, connection: &Connection, epoch: Epoch) -> Outcome<()> {
        if self.read_epoch(connection)? == Some(epoch) {
            return Ok(());
        }
        let workflow = &self.workflow;
        Err(Error::failed(format!("another worker has taken over workflow {workflow}")).into())
    }
}

fn helper_name(kind: &str, workflow: &WorkflowName) -> String {
    format!("{PREFIX}{kind}_{}", workflow.identifier())
}
