//! Applies topics to a database. Offsets commit with the rows, so each message takes effect once.

mod batch;
mod check;
mod follow;
mod layout;
mod order;
mod records;
mod tables;
mod topic;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use segue_core::{
    Accepted, Broker, Designer, Engine, Error, Job, Plan, Result, Role, WorkflowName,
};
use segue_envelope::read::Format;
use tokio::sync::Notify;

use self::follow::Follower;
use self::records::{Created, Followed, Subscription};
use super::Feed;
use crate::finish::drop_together;
use crate::side::{Claim, Side};
use crate::state::{self, Record};
use crate::status::Lag;
use crate::{Activity, Stage, Status, TableStatus, VerifyReport, failpoint};

const WAIT_INTERVAL: Duration = Duration::from_millis(25);

/// The offsets that each partition holds, by topic.
type Offsets = BTreeMap<String, Vec<Range<i64>>>;

pub struct Subscribe {
    name: WorkflowName,
    broker: Arc<dyn Broker>,
    target: Arc<dyn Designer>,
    accepted: Accepted,
    job: Job,
    /// `None` leaves it to each topic's first message.
    format: Option<Format>,
    activity: Activity,
    claim: Claim,
    /// Has the run look for new topics and partitions at once.
    look: Notify,
}

impl Subscribe {
    pub fn new(
        name: &WorkflowName,
        broker: Arc<dyn Broker>,
        target: Arc<dyn Designer>,
        accepted: Accepted,
        job: Job,
    ) -> Result<Self> {
        if target.engine() == Engine::Mongo {
            return Err(Error::usage("Segue cannot apply topics to MongoDB")
                .hint("name a PostgreSQL, MySQL or SQLite database as the target"));
        }
        if broker.path().is_none() {
            return Err(Error::usage("the source's URL names no topic")
                .hint("write it as kafka://host:9092/TOPIC,TOPIC or kafka://host:9092/PREFIX"));
        }
        let format = match broker.option("format") {
            None => None,
            Some("plain") => Some(Format::Plain),
            Some("debezium") => Some(Format::Envelope),
            Some(other) => {
                let error = Error::usage(format!("'{other}' is not a format of messages"));
                return Err(error.hint("write format=debezium or format=plain"));
            }
        };
        let (name, activity, claim) = (name.clone(), Activity::default(), Claim::new());
        Ok(Self {
            name,
            broker,
            target,
            accepted,
            job,
            format,
            activity,
            claim,
            look: Notify::new(),
        })
    }

    fn path(&self) -> &str {
        self.broker.path().unwrap_or_default()
    }

    async fn offsets(&self) -> Result<Offsets> {
        let mut offsets = Offsets::new();
        for topic in self.broker.topics().await? {
            if self.path().split(',').any(|name| covers(name.trim(), &topic))
                && let Some(ranges) = self.broker.offsets(&topic).await?
            {
                offsets.insert(topic, ranges);
            }
        }
        Ok(offsets)
    }

    async fn stored<R: Record>(&self) -> Result<Vec<R>> {
        if self.target.exists().await? { state::all(&*self.target).await } else { Ok(Vec::new()) }
    }

    async fn subscription(&self) -> Result<Option<Subscription>> {
        let (name, subscription) = (&self.name, self.stored::<Subscription>().await?.pop());
        let is_other = subscription.as_ref().is_some_and(|it| it.topics != self.path());
        if is_other || !self.stored::<state::Setup>().await?.is_empty() {
            return Err(Error::failed(format!(
                "the target has a workflow {name} with another source"
            ))
            .hint(format!("use its arguments or another name, or end it: segue abort {name}")));
        }
        Ok(subscription)
    }

    async fn take_target(&self) -> Result<Side> {
        self.claim.take_database(&self.name, Role::Target, self.target.clone()).await
    }

    async fn start(&self) -> Result<Side> {
        let (is_new, created_target) =
            (self.subscription().await?.is_none(), !self.target.exists().await?);
        if created_target {
            self.target.create_database().await?;
        }
        let target = self.take_target().await?;
        if is_new {
            target.database.create_state(target.epoch).await?;
            let mut writer = target.writer().await?;
            Subscription { topics: self.path().to_owned(), created_target }.put(&mut *writer);
            failpoint::commit(&mut *writer, "subscribe.start").await?;
        }
        Ok(target)
    }
}

/// Whether a name in the URL is that of `topic`, or its prefix.
fn covers(name: &str, topic: &str) -> bool {
    let start = name.trim_end_matches('*');
    let is_open = start.len() < name.len() || start.ends_with('.');
    let is_internal = topic.starts_with("__") || topic.starts_with("_segue");
    let has_prefix = topic.strip_prefix(start).is_some_and(|rest| is_open || rest.starts_with('.'));
    topic == name || (has_prefix && !is_internal)
}

/// How many offsets before `ends` have not been applied.
fn lag(ends: &Offsets, followed: &[Followed]) -> u64 {
    let of_topic = |(topic, ranges): (&String, &Vec<Range<i64>>)| {
        let found = followed.iter().find(|it| it.topic == *topic);
        found.unwrap_or(&Followed::default()).lag(ranges)
    };
    ends.iter().map(of_topic).sum()
}

#[async_trait]
impl Feed for Subscribe {
    fn addresses(&self) -> [String; 2] {
        [self.broker.address(), self.target.address()]
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }

    async fn check(&self) -> Result<Plan> {
        check::check(self).await
    }

    async fn has_started(&self) -> Result<bool> {
        Ok(self.subscription().await?.is_some())
    }

    async fn run(&self) -> Result<()> {
        Follower::new(self, self.start().await?).await?.run().await
    }

    async fn wait(&self) -> Result<()> {
        let ends = self.offsets().await?;
        self.look.notify_one();
        loop {
            let followed = self.stored::<Followed>().await?;
            if lag(&ends, &followed) == 0 && self.has_started().await? {
                return Ok(());
            }
            tokio::time::sleep(WAIT_INTERVAL).await;
        }
    }

    async fn verify(&self, _repair: bool) -> Result<VerifyReport> {
        Err(Error::failed(
            "topics hold changes and not rows, so Segue cannot compare tables with them",
        )
        .hint(format!("to know that every message is applied: segue wait {}", self.name)))
    }

    async fn status(&self) -> Status {
        let mut status = Status::one_way(Stage::Unknown, self.addresses());
        let (ends, followed) = tokio::join!(self.offsets(), self.stored::<Followed>());
        for topic in followed.iter().flatten() {
            status.tables.extend(topic.table.iter().map(|table| TableStatus {
                table: table.to_string(),
                state: "streaming",
                chunks_done: 0,
                chunks: None,
                rows_copied: topic.messages,
                bytes_copied: topic.bytes,
                estimated_rows: topic.messages,
                estimated_bytes: topic.bytes,
                verified: false,
            }));
        }
        if let (Ok(ends), Ok(followed)) = (&ends, &followed) {
            let has_started = self.has_started().await == Ok(true);
            status.stage = if has_started { Stage::Streaming } else { Stage::Preparing };
            status.lag = Some(Lag { count: lag(ends, followed), unit: "message" });
        }
        (status.source.error, status.target.error) = (ends.err(), followed.err());
        status
    }

    async fn created(&self) -> Result<Vec<String>> {
        Ok(self.stored::<Created>().await?.iter().map(|it| it.table.to_string()).collect())
    }

    async fn end(&self, keep_data: bool) -> Result<Vec<String>> {
        let subscription = self.subscription().await?;
        if !self.target.exists().await? {
            return Ok(Vec::new());
        }
        let (target, mut kept) = (self.take_target().await?, Vec::new());
        let mut created = if keep_data { Vec::new() } else { self.stored::<Created>().await? };
        // A schema goes with the first table that was made in it.
        created.sort_by_key(|it| std::cmp::Reverse(it.number));
        for step in created.iter().flat_map(|it| &it.undo) {
            kept.extend(drop_together(&target, std::slice::from_ref(step)).await?);
        }
        self.claim.give_up(&target).await?;
        let drops_target = !keep_data && subscription.is_some_and(|it| it.created_target);
        if drops_target && !self.target.drop_database_if_empty().await? {
            kept.push("the database, which is not empty or is in use".to_owned());
        }
        Ok(kept)
    }
}
