//! Picks the feed for a workflow that runs one way.

use std::sync::Arc;

use segue_core::{Error, Job, Result, Role, WorkflowName};
use segue_engine::feed::{Feed, Follow, Following, Publish, Subscribe};
use segue_kafka::Kafka;
use segue_mapping::SpecFile;

use crate::connect;
use crate::stored::{CursorSpec, Spec};

fn is_kafka(url: &str) -> bool {
    url.trim().starts_with("kafka:")
}

/// `None` for a move between two databases. A feed for [`Job::Copy`] ends once it has sent what
/// the source holds. Opens no connection yet.
pub fn feed(name: &WorkflowName, spec: &Spec, job: Job) -> Result<Option<Arc<dyn Feed>>> {
    match (is_kafka(&spec.from), is_kafka(&spec.to), &spec.cursor) {
        (false, false, None) => Ok(None),
        (true, true, _) => Err(Error::usage("the source and the target are both Kafka")
            .hint("make one of them a database")),
        (true, false, Some(_)) => {
            Err(Error::usage("a topic is followed by its offsets").hint("leave out --cursor"))
        }
        (false, true, None) => Ok(Some(Arc::new(publish(name, spec, job)?))),
        (true, false, None) => subscribe(name, spec, job).map(Some),
        (false, true, Some(cursor)) => {
            let (snapshot, how) = (publish(name, spec, Job::Copy)?, following(cursor)?);
            Ok(Some(Arc::new(Follow::into_topics(snapshot, spec.accepted.clone(), how))))
        }
        (false, false, Some(cursor)) => {
            let how = following(cursor)?;
            Ok(Some(Arc::new(Follow::into_database(connect::workflow(name, spec)?, how))))
        }
    }
}

fn following(CursorSpec { field, schedule, chunk_rows }: &CursorSpec) -> Result<Following> {
    let schedule = schedule.as_deref().map(str::parse).transpose()?;
    Ok(Following { field: field.clone(), schedule, chunk_rows: *chunk_rows })
}

fn publish(name: &WorkflowName, spec: &Spec, job: Job) -> Result<Publish> {
    let Spec { selection, file, tuning, .. } = spec;
    let source = connect::database(&spec.from, Role::Source, name, selection)?.shared();
    let broker = Arc::new(Kafka::new(&spec.to)?);
    Publish::new(name, source, broker, selection, file, *tuning, job)
}

fn subscribe(name: &WorkflowName, spec: &Spec, job: Job) -> Result<Arc<dyn Feed>> {
    if !spec.selection.is_everything() || spec.file != SpecFile::default() {
        return Err(Error::usage("topics are applied whole, with no selection or spec")
            .hint("list the topics in the source's URL, and create any table that is to differ"));
    }
    let broker = Arc::new(Kafka::new(&spec.from)?);
    let target = connect::database(&spec.to, Role::Target, name, &spec.selection)?.shared();
    Ok(Arc::new(Subscribe::new(name, broker, target, spec.accepted.clone(), job)?))
}
