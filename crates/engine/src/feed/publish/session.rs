//! Taking over both ends, and publishing for as long as the tables stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use segue_core::{Accepted, Checkpoint, Engine, Error, Result, Table, TableId, TableName};
use segue_envelope::Stamp;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::task::JoinSet;

use super::outlet::{Arrears, Outlet, Published, StreamSink};
use super::state::{self, Step, TableState};
use super::{Publish, check, copier};
use crate::feed::Feed;
use crate::feed::topic_writer::TopicWriter;
use crate::schema::needs_copy;
use crate::side::Side;
use crate::state::TableRecord;
use crate::stream::{self, Batcher, Link};
use crate::{failpoint, jobs, refusal};

const SCHEMA_INTERVAL: Duration = Duration::from_secs(1);
/// A source whose catalog changes all the time is compared for at most a tenth of the time.
const REST_PER_COMPARISON: u32 = 9;

pub struct Session {
    pub link: Link,
    outlet: Arc<Mutex<Outlet>>,
    pub arrears: watch::Receiver<Arrears>,
    source: Side,
    /// As they were listed at the start, each with whether the log has its old rows.
    tables: Vec<(Table, bool)>,
    /// The last stamp at which they were unchanged.
    clean_stamp: Mutex<Option<String>>,
}

pub async fn run(feed: &Publish) -> Result<Infallible> {
    let (source, mut writer) = take_over(feed).await?;
    let listed = source.database.tables().await?;
    let stopping = check::of_tables(feed, &listed).into_iter().filter(|it| it.id != "spec");
    refusal(&Vec::from_iter(stopping), &Accepted::default()).map_or(Ok(()), Err)?;
    let tables = attach(feed, &source, &mut writer, &listed).await?;
    let start = start(feed, &source, &mut writer).await?;

    let followed: Vec<_> =
        (0..).zip(&tables).map(|(id, it)| (id as TableId, followed(it))).collect();
    let name = &feed.name;
    let remedy = format!("the topics must be filled again: segue abort {name}, then segue move");
    let opened = source.capture()?.open(&start, &followed).await;
    let (changes, acknowledge) = opened.map_err(|error| error.or_hint(remedy))?;

    let listed = listed.into_iter().zip(tables.iter().map(|it| it.has_old_rows)).collect();
    let (sender, arrears) = watch::channel(Arrears::default());
    let mut outlet = Outlet { writer, tables, arrears: sender, is_torn: false };
    outlet.commit().await?;
    let outlet = Arc::new(Mutex::new(outlet));
    let sink = StreamSink {
        outlet: outlet.clone(),
        source: source.clone(),
        timeline: source.database.timeline().await?,
        activity: feed.activity.clone(),
        stamp: Stamp { is_snapshot: false, ..Stamp::of_snapshot(start.position) },
    };
    let batcher = Batcher::new(sink, start.position, None);
    let (link, streaming) = stream::carry(&source, changes, acknowledge, &start, batcher);
    let mut task = JoinSet::new();
    task.spawn(streaming);
    let clean_stamp = Mutex::default();
    let session = Arc::new(Session { link, outlet, arrears, source, tables: listed, clean_stamp });
    feed.session.send_replace(Some(session.clone()));
    let error = tokio::select! {
        Some(ended) = task.join_next() => jobs::joined(ended),
        Err(error) = copier::run(feed, &session) => match session.link.is_running() {
            false if error.is_transient() => task.join_next().await.map_or(error, jobs::joined),
            _ => error,
        },
        Err(error) = session.watch_schema() => error,
    };
    task.shutdown().await;
    // A changed schema explains a failed read best.
    let has_changed = matches!(session.has_same_schema().await, Ok(false));
    Err(if has_changed { schema_changed() } else { error })
}

fn schema_changed() -> Error {
    Error::transient("the schema on the source has changed")
}

async fn take_over(feed: &Publish) -> Result<(Side, TopicWriter)> {
    let open = || TopicWriter::open(feed.broker.clone(), &feed.name);
    let claim = || feed.claim.take_source(&feed.name, feed.source.clone());
    if feed.has_started().await? {
        return Ok((claim().await?, open().await?));
    }
    feed.claim.require_fresh(&feed.name)?;
    feed.activity.begin("preparing the source");
    let mut writer = open().await?;
    writer.put(state::PAIRING, &feed.pairing().await?);
    writer.commit().await?;
    Ok((claim().await?, writer))
}

/// Mutes the tables whose changes cannot all be told, and only then has the log carry them.
async fn attach(
    feed: &Publish,
    source: &Side,
    writer: &mut TopicWriter,
    listed: &[Table],
) -> Result<Vec<Published>> {
    let log = source.capture()?;
    let unpublished = BTreeSet::from_iter(log.unpublished(listed).await?);
    let topics = BTreeSet::from_iter(feed.broker.topics().await?);
    let mut stored = BTreeMap::new();
    for key in writer.progress.keys(state::TABLES) {
        stored
            .extend(writer.progress.get::<TableState>(key)?.map(|it| (it.record.name.clone(), it)));
    }
    let mut tables = Vec::new();
    for table in listed {
        let has_topic = topics.contains(&feed.origin.topic(&table.name));
        let (step, rows_sent) = match stored.remove(&table.name).filter(|_| has_topic) {
            None => (Step::Muted { has_messages: feed.would_double(table).await? }, 0),
            Some(old) if needs_copy(&old.record, table) || unpublished.contains(&table.name) => {
                (old.step.muted(), 0)
            }
            Some(old) => (old.step, old.rows_sent),
        };
        let state = TableState { record: TableRecord::new(0, table, false), step, rows_sent };
        writer.put(&state::table_key(&table.name), &state);
        let owed = writer.progress.keys(&state::owed_prefix(&table.name)).count();
        tables.push(Published {
            envelope: feed.envelope(table).into(),
            has_old_rows: false,
            state,
            owed,
        });
    }
    for (name, mut gone) in stored.into_iter().filter(|(_, gone)| gone.record.streamed) {
        tracing::warn!("{name} is gone from the source; its topic stays as it is");
        (gone.record.streamed, gone.step) = (false, gone.step.muted());
        writer.put(&state::table_key(&name), &gone);
    }
    writer.create_topics(&Vec::from_iter(tables.iter().map(|it| &**it.envelope.topic()))).await?;
    failpoint::around("setup.publish", log.publish(source.epoch, listed)).await?;
    for (table, has_old_rows) in tables.iter_mut().zip(have_old_rows(source, listed).await?) {
        table.has_old_rows = has_old_rows;
    }
    Ok(tables)
}

/// The log has a table's old rows if it would serve the same table without a key.
async fn have_old_rows(source: &Side, tables: &[Table]) -> Result<Vec<bool>> {
    if !matches!(source.database.engine(), Engine::Postgres | Engine::MySql) {
        return Ok(vec![false; tables.len()]);
    }
    let keyless: Vec<_> = tables.iter().map(|it| Table { key: Vec::new(), ..it.clone() }).collect();
    let lacking = BTreeSet::<TableName>::from_iter(source.capture()?.unpublished(&keyless).await?);
    Ok(tables.iter().map(|it| !it.is_keyed() || !lacking.contains(&it.name)).collect())
}

/// With all columns as its key, the stream gives a table's whole old rows.
fn followed(table: &Published) -> Table {
    let mut followed = table.envelope.table().clone();
    if table.has_old_rows {
        followed.key = followed.written_columns().map(str::to_owned).collect();
    }
    followed
}

async fn start(feed: &Publish, source: &Side, writer: &mut TopicWriter) -> Result<Checkpoint> {
    if let Some(checkpoint) = writer.progress.get(state::CHECKPOINT)? {
        return Ok(checkpoint);
    }
    let checkpoint = source.retain(&feed.activity).await?;
    writer.put(state::CHECKPOINT, &checkpoint);
    writer.commit().await.map(|()| checkpoint)
}

impl Session {
    /// Waits until consumers can read all that was committed before the call.
    pub async fn catch_up(&self) -> Result<()> {
        self.link.catch_up().await?;
        self.require_same_schema().await?;
        let mut arrears = self.arrears.clone();
        let before = arrears.borrow().times_cleared;
        let _ = arrears.wait_for(|now| !now.any || now.times_cleared > before).await;
        self.lock().await?.writer.make_visible().await
    }

    pub async fn lock(&self) -> Result<MutexGuard<'_, Outlet>> {
        Outlet::lock(&self.outlet).await
    }

    pub async fn require_same_schema(&self) -> Result<()> {
        match self.has_same_schema().await? {
            true => Ok(()),
            false => Err(schema_changed()),
        }
    }

    async fn watch_schema(&self) -> Result<Infallible> {
        loop {
            let began = Instant::now();
            self.require_same_schema().await?;
            tokio::time::sleep(SCHEMA_INTERVAL.max(began.elapsed() * REST_PER_COMPARISON)).await;
        }
    }

    async fn has_same_schema(&self) -> Result<bool> {
        let (mut clean, database) = (self.clean_stamp.lock().await, &self.source.database);
        let stamp = Some(database.stamp().await?);
        if *clean == stamp {
            return Ok(true);
        }
        let now = database.tables().await?;
        let declarations = |table: &Table| {
            Vec::from_iter(table.columns.iter().map(|it| database.declaration(table, &it.name)))
        };
        let is_same =
            |((old, had_old_rows), (new, has_old_rows)): (&(Table, bool), (&Table, bool))| {
                (&old.name, &old.revision, *had_old_rows)
                    == (&new.name, &new.revision, has_old_rows)
                    && !needs_copy(&TableRecord::new(0, old, false), new)
                    && (&old.anchors, declarations(old)) == (&new.anchors, declarations(new))
            };
        let holds = now.len() == self.tables.len()
            && self.source.capture()?.unpublished(&now).await?.is_empty()
            && self
                .tables
                .iter()
                .zip(now.iter().zip(have_old_rows(&self.source, &now).await?))
                .all(is_same);
        if holds {
            *clean = stamp;
        }
        Ok(holds)
    }
}
