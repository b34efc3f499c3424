//! Picks the connectors for a pair of URLs.

use std::sync::Arc;

use segue_core::{Designer, Error, Planner, Replica, Result, Role, Selection, WorkflowName};
use segue_engine::via::Via;
use segue_engine::{Activity, Workflow};
use segue_kafka::Kafka;
use segue_mapping::Mapping;
use segue_mongo::{Mongo, MongoPlanner};
use segue_mysql::{MySql, MySqlPlanner};
use segue_postgres::{Postgres, PostgresPlanner};
use segue_sqlite::{Sqlite, SqlitePlanner};
use segue_translate::Translator;

use crate::stored::Spec;

/// Opens no connection yet.
pub fn workflow(name: &WorkflowName, spec: &Spec) -> Result<Workflow> {
    let source = database(&spec.from, Role::Source, name, &spec.selection)?;
    let mut target = database(&spec.to, Role::Target, name, &spec.selection)?;
    let engines = [&source, &target].map(|side| side.shared().engine());
    let mapping = Arc::new(Mapping::new(&spec.file, engines[0], engines[1])?);
    if mapping.renames_tables() {
        // The selection is in the source's names.
        target = database(&spec.to, Role::Target, name, &Selection::default())?;
    }
    let planner = match native_planner(source.clone(), target.clone()) {
        Some(native) if mapping.is_identity() => native,
        native => {
            Arc::new(Translator::new(source.shared(), target.shared(), mapping.clone(), native))
        }
    };
    let (source, target) = (source.shared(), target.shared());
    let broker = spec.via.as_deref().map(Kafka::new).transpose()?;
    Ok(Workflow {
        mapping,
        name: name.clone(),
        planner,
        source,
        target,
        selection: spec.selection.clone(),
        accepted: spec.accepted.clone(),
        tuning: spec.tuning,
        via: broker.map(|broker| Via::new(Arc::new(broker), name)),
        activity: Activity::default(),
        unstored_fence: Default::default(),
    })
}

#[derive(Clone)]
pub enum Connector {
    Postgres(Postgres),
    MySql(MySql),
    Sqlite(Sqlite),
    Mongo(Mongo),
}

impl Connector {
    pub fn shared(&self) -> Arc<dyn Designer> {
        match self.clone() {
            Self::Postgres(database) => Arc::new(database),
            Self::MySql(database) => Arc::new(database),
            Self::Sqlite(database) => Arc::new(database),
            Self::Mongo(database) => Arc::new(database),
        }
    }
}

fn native_planner(source: Connector, target: Connector) -> Option<Arc<dyn Planner>> {
    use Connector::{Mongo, MySql, Postgres, Sqlite};
    Some(match (source, target) {
        (Postgres(source), Postgres(target)) => Arc::new(PostgresPlanner::new(source, target)),
        (MySql(source), MySql(target)) => Arc::new(MySqlPlanner::new(source, target)),
        (Sqlite(source), Sqlite(target)) => Arc::new(SqlitePlanner::new(source, target)),
        (Mongo(source), Mongo(target)) => Arc::new(MongoPlanner::new(source, target)),
        _ => return None,
    })
}

pub fn database(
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
        Some("mongodb" | "mongodb+srv") => Mongo::new(url, role, name, selection).map(Connector::Mongo),
        Some("sqlite") => Sqlite::new(url, role, name, selection).map(Connector::Sqlite),
        _ => Err(Error::usage(format!("the {role}'s URL names no engine that Segue knows"))
            .hint("write it as postgres://user@host:port/database, mysql://..., mongodb://... or sqlite:PATH")),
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
    Ok(database(url, Role::Source, &"route".parse()?, &Selection::default())?.shared().client_url())
}

pub fn client_replicas(replicas: &[Replica]) -> Result<Vec<Replica>> {
    let anonymous =
        |replica: &Replica| Ok(Replica { url: client_url(&replica.url)?, ..replica.clone() });
    replicas.iter().map(anonymous).collect()
}
