//! Picks the connectors for a pair of URLs.

use std::sync::Arc;

use segue_core::{Database, Error, Planner, Replica, Result, Role, Selection, WorkflowName};
use segue_engine::{Activity, Workflow};
use segue_mapping::Mapping;
use segue_mysql::{MySql, MySqlPlanner};
use segue_postgres::{Postgres, PostgresPlanner};
use segue_sqlite::{Sqlite, SqlitePlanner};

use crate::stored::Spec;

/// Opens no connection yet.
pub fn workflow(name: &WorkflowName, spec: &Spec) -> Result<Workflow> {
    let source = database(&spec.from, Role::Source, name, &spec.selection)?;
    let target = database(&spec.to, Role::Target, name, &spec.selection)?;
    let planner = planner(source.clone(), target.clone())?;
    let (source, target) = (source.into_database(), target.into_database());
    let mapping = Arc::new(Mapping::new(&spec.file, source.engine(), target.engine())?);
    Ok(Workflow {
        mapping,
        name: name.clone(),
        planner,
        source,
        target,
        selection: spec.selection.clone(),
        accepted: spec.accepted.clone(),
        tuning: spec.tuning,
        activity: Activity::default(),
    })
}

#[derive(Clone)]
enum Connector {
    Postgres(Postgres),
    MySql(MySql),
    Sqlite(Sqlite),
}

impl Connector {
    fn into_database(self) -> Arc<dyn Database> {
        match self {
            Self::Postgres(database) => Arc::new(database),
            Self::MySql(database) => Arc::new(database),
            Self::Sqlite(database) => Arc::new(database),
        }
    }
}

fn planner(source: Connector, target: Connector) -> Result<Arc<dyn Planner>> {
    use Connector::{MySql, Postgres, Sqlite};
    Ok(match (source, target) {
        (Postgres(source), Postgres(target)) => Arc::new(PostgresPlanner::new(source, target)),
        (MySql(source), MySql(target)) => Arc::new(MySqlPlanner::new(source, target)),
        (Sqlite(source), Sqlite(target)) => Arc::new(SqlitePlanner::new(source, target)),
        _ => return Err(Error::usage("the source and the target are of different engines")),
    })
}

fn database(
    url: &str,
    role: Role,
    name: &WorkflowName,
    selection: &Selection,
) -> Result<Connector> {
    let url = url.trim();
    match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("postgres" | "postgresql") => {
            Postgres::new(url, role, name, selection).map(Connector::Postgres)
        }
        Some("mysql" | "mariadb") => MySql::new(url, role, name, selection).map(Connector::MySql),
        Some("sqlite") => Sqlite::new(url, role, name, selection).map(Connector::Sqlite),
        _ => Err(Error::usage(format!("the {role}'s URL names no engine that Segue knows"))
            .hint("write it as postgres://user@host:port/database, mysql://... or sqlite:PATH")),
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
    Ok(database(url, Role::Source, &"route".parse()?, &Selection::default())?
        .into_database()
        .client_url())
}

pub fn client_replicas(replicas: &[Replica]) -> Result<Vec<Replica>> {
    let anonymous =
        |replica: &Replica| Ok(Replica { url: client_url(&replica.url)?, ..replica.clone() });
    replicas.iter().map(anonymous).collect()
}
