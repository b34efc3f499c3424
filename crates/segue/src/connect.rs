//! Picks the connectors for a pair of URLs.

use std::sync::Arc;

use segue_core::{Database, Dialect, Error, Replica, Result, Role, Selection, WorkflowName};
use segue_engine::{Activity, Workflow};
use segue_mapping::Mapping;
use segue_postgres::{Postgres, PostgresPlanner};

use crate::stored::Spec;

/// Opens no connection yet.
pub fn workflow(name: &WorkflowName, spec: &Spec) -> Result<Workflow> {
    let source = database(&spec.from, Role::Source, name, &spec.selection)?;
    let target = database(&spec.to, Role::Target, name, &spec.selection)?;
    let mapping = Arc::new(Mapping::new(&spec.file, source.engine(), target.engine())?);
    Ok(Workflow {
        mapping,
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

fn database(url: &str, role: Role, name: &WorkflowName, selection: &Selection) -> Result<Postgres> {
    match url.trim().split_once(':') {
        Some(("postgres" | "postgresql", _)) => Postgres::new(url.trim(), role, name, selection),
        _ => Err(Error::usage(format!("the {role}'s URL names no engine that Segue knows"))
            .hint("write it as postgres://user@host:port/database")),
    }
}

/// `url` such that it means the same database from any folder.
pub fn anchored(url: &str) -> Result<String> {
    match url.trim().starts_with("sqlite:") {
        true => client_url(url),
        false => Ok(url.to_owned()),
    }
}

/// `url` without its account, as routes hold it.
pub fn client_url(url: &str) -> Result<String> {
    Ok(database(url, Role::Source, &"route".parse()?, &Selection::default())?.client_url())
}

pub fn client_replicas(replicas: &[Replica]) -> Result<Vec<Replica>> {
    let anonymous =
        |replica: &Replica| Ok(Replica { url: client_url(&replica.url)?, ..replica.clone() });
    replicas.iter().map(anonymous).collect()
}
