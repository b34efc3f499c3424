//! The steps that build the target, each with what it needs and what its failure would cost.

mod grants;
mod indexes;
mod objects;
mod owners;
mod roles;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

pub use grants::{DATABASE_ACL, PUBLIC_ACL};
pub use objects::drop_statement;
use segue_core::{Finding, Phase, Step};

use super::roles::Roles;
use super::server::Server;
use crate::dump::Dump;

/// What is lost if a step cannot run.
#[derive(Clone, PartialEq, Eq)]
pub enum Stake {
    /// Rows, which no choice gives up.
    Table,
    /// The named object.
    Object(String),
    /// That objects belong to the named role.
    Owner(String),
    /// The named role, and with it its grants.
    Role(String),
    /// A detail that is only worth a warning, which has this id.
    Detail { id: String, remedy: String },
}

pub struct Task {
    pub step: Step,
    pub stake: Stake,
    /// Earlier tasks.
    pub needs: Vec<usize>,
    /// The place in the dump of the outermost object that it works on. Roles have none.
    pub root: Option<usize>,
}

#[derive(Default)]
pub struct Script {
    pub tasks: Vec<Task>,
    pub findings: Vec<Finding>,
}

pub struct Inputs<'a> {
    pub dump: &'a Dump,
    /// For each object of `dump`, whether to create it.
    pub wanted: &'a [bool],
    pub source_roles: &'a Roles,
    pub whole_database: bool,
    pub target: &'a Server,
    pub target_database: &'a str,
    pub target_dump: &'a Dump,
    pub target_roles: &'a Roles,
    /// Those in which the account may create.
    pub target_tablespaces: &'a BTreeSet<String>,
}

struct Builder<'a> {
    inputs: &'a Inputs<'a>,
    script: Script,
    /// By place in the dump, the latest task that makes the object.
    makers: Vec<Option<usize>>,
    role_makers: BTreeMap<String, usize>,
    /// The tasks after which the account can act as a role.
    role_joiners: BTreeMap<String, usize>,
}

impl Script {
    pub fn build(inputs: &Inputs) -> Self {
        let mut builder = Builder {
            inputs,
            script: Self::default(),
            makers: vec![None; inputs.wanted.len()],
            role_makers: BTreeMap::new(),
            role_joiners: BTreeMap::new(),
        };
        builder.add_roles();
        builder.join_owners();
        builder.add_objects();
        builder.close_public_schema();
        builder.script
    }
}

impl Builder<'_> {
    fn push(&mut self, task: Task) -> usize {
        self.script.tasks.push(task);
        self.script.tasks.len() - 1
    }

    fn push_for_role(
        &mut self,
        label: String,
        sql: String,
        stake: Stake,
        needs: &[usize],
    ) -> usize {
        let step = Step { phase: Phase::Tables, label, sql, undo: None, table: None };
        self.push(Task { step, stake, needs: needs.to_vec(), root: None })
    }

    /// A task for the object at `place` that needs all that the object needs.
    fn task(&self, place: usize, phase: Phase, sql: String) -> Task {
        let dump = self.inputs.dump;
        let object = &dump.objects[place];
        let needed = object.needs.iter().chain(&object.host).chain([&place]);
        let stake = match object.kind() {
            "TABLE" | "TABLE ATTACH" => Stake::Table,
            _ => Stake::Object(object.name.clone()),
        };
        Task {
            step: Step {
                phase,
                label: object.name.clone(),
                sql,
                undo: None,
                table: dump.table(place),
            },
            stake,
            needs: needed.filter_map(|&needed| self.makers[needed]).collect(),
            root: Some(dump.root(place)),
        }
    }

    fn makers_of(&self, roles: &[String]) -> Vec<usize> {
        roles.iter().filter_map(|role| self.role_makers.get(role).copied()).collect()
    }
}
