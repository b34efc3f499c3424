//! Picks the connectors for a pair of URLs.

use std::sync::Arc;

use segue_core::{Error, Result, Role, WorkflowName};
use segue_engine::{Activity, Workflow};
use segue_postgres::{Postgres, PostgresPlanner};

use crate::stored::Spec;

/// Opens no connection yet.
pub fn workflow(name: &WorkflowName, spec: &Spec) -> Result<Workflow> {
    let database = |url: &str, role: Role| match url.split_once(':') {
        Some(("postgres" | "postgresql", _)) => Postgres::new(url, role, name, &spec.selection),
        _ => Err(Error::usage(format!("the {role}'s URL names no engine that Segue knows"))
            .hint("write it as postgres://user@host:port/database")),
    };
    let source = database(spec.from.trim(), Role::Source)?;
    let target = database(spec.to.trim(), Role::Target)?;
    Ok(Workflow {
        name: name.clone(),
        planner: Arc::new(PostgresPlanner::new(source.clone(), target.clone())),
        source: Arc::new(source),
        target: Arc::new(target),
        selection: spec.selection.clone(),
        accepted: spec.accepted.clone(),
        tuning: spec.tuning,
        activity: Activity::default(),
    })
}
