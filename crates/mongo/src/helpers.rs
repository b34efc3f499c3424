//! The names of one workflow's collections: `_segue_<kind>_<workflow>`.

use segue_core::{Error, WorkflowName};

const PREFIX: &str = "_segue_";

pub struct Helpers {
    pub workflow: WorkflowName,
    pub epoch: String,
    pub state: String,
    pub backlog: String,
    pub undo: String,
    pub expiry: String,
}

pub fn is_helper(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The kind of a helper collection, and the identifier of its workflow.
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
            undo: name("undo"),
            expiry: name("expiry"),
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

    pub fn superseded(&self) -> Error {
        Error::failed(format!("another worker has taken over workflow {}", self.workflow))
    }
}

fn helper_name(kind: &str, workflow: &WorkflowName) -> String {
    format!("{PREFIX}{kind}_{}", workflow.identifier())
}
