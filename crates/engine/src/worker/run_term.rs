use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use segue_core::{Checkpoint, Error, Job, Phase, Result, Role};
use tokio::task::JoinSet;

use super::{Live, Standing, Worker};
use crate::load::steps::Steps;
use crate::pair::{Pair, receiving_tables, writable_tables};
use crate::schema::{SchemaWatch, TruncationWatch, reconcile};
use crate::setup::{self, Progress};
use crate::state::{self, Applied, Built, Record, TableRecord};
use crate::stream::Link;
use crate::switch::{read_fence, recover, slots};
use crate::term::Term;
use crate::{failpoint, jobs, load, stream};

const IDLE_LOG_INTERVAL: Duration = Duration::from_secs(2);

impl Worker {
    pub(super) async fn run_term(&self) -> Error {
        let Err(error) = self.term().await;
        error
    }

    async fn term(&self) -> Result<Infallible> {
        let term = {
            let _fences = self.fences.lock().await;
            self.start().await?;
            self.take_over().await?
        };
        let (workflow, name) = (&self.workflow, &self.workflow.name);
        if !term.has_stream() {
            term.to.capture()?.release().await?;
            workflow.activity.begin("idle: the way back was given up");
            let error = Error::failed(format!(
                "the switch gave up the way back, so the {} is stale",
                term.to.role
            ));
            let end = if term.from.role == Role::Target { "complete" } else { "abort" };
            self.standing
                .send_replace(Standing::Stopped(error.hint(format!("segue {end} {name}"))));
            return std::future::pending().await;
        }
        if let Some(via) = term.via() {
            via.create(&term.to).await?;
        }
        let built = state::one::<Built>(&*workflow.target).await?.is_some();
        if !built {
            Steps::pending(workflow, &term.to).await?.run(Phase::Tables).await?;
        }
        self.mark_recopies(&term).await?;
        let mut pairs = reconcile(&term, built).await?;
        let applied = attach(&term, &pairs).await?;
        let truncations = TruncationWatch::new(&term, &pairs);
        truncations.start().await?;
        self.standing.send_replace(Standing::Starting);

        let records = pairs.iter().map(|pair| pair.record.clone()).collect();
        let schema = Arc::new(SchemaWatch::new(&term, records, built).await?);
        let follow = async {
            let applied = match term.via() {
                Some(via) => via.empty_before_loading(&term, &pairs, applied).await?,
                None => applied,
            };
            let start = load::load(&term, &mut pairs, applied).await?;
            schema.end_tolerance().await;
            let mut applying = JoinSet::new();
            let link = open_stream(&term, &pairs, start, &mut applying).await?;
            let live = Live { term: term.clone(), pairs, link, schema: schema.clone() };
            self.standing.send_replace(Standing::Live(Arc::new(live)));
            Err(jobs::joined(applying.join_next().await.expect("one task was spawned")))
        };
        let follow = async {
            let Err::<Infallible, Error>(error) = follow.await;
            if !error.is_transient() {
                // A changed schema explains a rejected row best, and the next term says how to go on.
                schema.check().await?;
                truncations.check().await?;
            }
            Err(error.or_hint(format!(
                "remove the cause, such as a definition that differs between the sides, then: segue run {name}"
            )))
        };
        tokio::select! {
            result = follow => result,
            error = schema.run() => Err(error),
            result = truncations.run() => result,
            never = self.drop_idle_log(&term) => match never {},
        }
    }

    /// Stores the plan in the target, unless the workflow has started.
    async fn start(&self) -> Result<()> {
        let (workflow, name) = (&self.workflow, &self.workflow.name);
        match workflow.progress().await? {
            Progress::Started => Ok(()),
            Progress::Completed => {
                Err(Error::failed(format!("workflow {name} is being completed"))
                    .hint(format!("segue complete {name}")))
            }
            Progress::NotStarted => {
                self.claim.require_fresh(name)?;
                let plan = match self.orders(|orders| orders.plan.take()) {
                    Some(plan) => plan,
                    None => workflow.checked_plan(Job::Move).await?,
                };
                setup::store_plan(workflow, &self.claim, plan).await.map(drop)
            }
        }
    }

    /// Stops earlier workers, and finishes or undoes whatever switch they left.
    pub(crate) async fn take_over(&self) -> Result<Term> {
        let workflow = &self.workflow;
        let source = self.claim.take(workflow, Role::Source).await?;
        let target = self.claim.take(workflow, Role::Target).await?;
        setup::create_fences(workflow, &source, &target).await?;
        let writable = recover(workflow, [&source, &target]).await?;
        let (from, to) = if writable == Role::Source { (source, target) } else { (target, source) };
        slots::settle(&from).await?;
        self.settle_traffic(writable).await;
        let has_readers = Arc::new(self.traffic.has_reads_on(to.role).await?.into());
        let fence = read_fence(workflow, writable).await?;
        Ok(Term { workflow: workflow.clone(), from, to, fence, has_readers })
    }

    /// A hook that fails here stays owed, and must not keep changes from flowing.
    pub(crate) async fn settle_traffic(&self, writable: Role) {
        if let Err(error) = self.traffic.settle(writable).await {
            tracing::warn!("{error}");
        }
    }

    async fn mark_recopies(&self, term: &Term) -> Result<()> {
        let Some(selection) = self.orders(|orders| orders.recopy.clone()) else { return Ok(()) };
        let records = state::all::<TableRecord>(&*term.to.database).await?;
        let names: Vec<_> = records.iter().map(|record| record.name.clone()).collect();
        if let Some(mistake) = selection.mistakes(&names).pop() {
            return Err(mistake);
        }
        let mut writer = term.to.writer().await?;
        let wanted = records.iter().filter(|record| selection.includes([&record.name]));
        wanted.for_each(|record| record.mark_for_copy(&mut *writer));
        writer.commit().await?;
        self.orders(|orders| orders.recopy = None);
        Ok(())
    }

    /// The closed side keeps its log for the next switch, but needs none from while it is closed.
    async fn drop_idle_log(&self, term: &Term) -> Infallible {
        let skip = async || {
            let Ok(_fences) = self.fences.try_lock() else { return Ok(()) };
            let log = term.to.capture()?;
            // Read in this order, the position lies before any opening, however long we stall.
            let position = log.position().await?;
            if !read_fence(&self.workflow, term.to.role).await?.state.open {
                log.skip_to(position).await?;
            }
            Ok::<_, Error>(())
        };
        loop {
            tokio::time::sleep(IDLE_LOG_INTERVAL).await;
            if let Err(error) = skip().await {
                tracing::debug!("cannot release the idle log: {error}");
            }
        }
    }
}

/// Starts the stream as a task of `running`.
async fn open_stream(
    term: &Term,
    pairs: &[Pair],
    start: Checkpoint,
    running: &mut JoinSet<Error>,
) -> Result<Link> {
    let activity = &term.workflow.activity;
    if let Some(via) = term.via() {
        let (link, send) = via.follow(term, pairs, start).await?;
        running.spawn(send);
        activity.begin(&format!("streaming from the source to the topic {}", via.topic()));
        return Ok(link);
    }
    let applier = stream::applier(term, pairs, start.position).await?;
    let (link, apply) = stream::follow(term, pairs, &start, applier).await?;
    running.spawn(apply);
    activity.begin(&format!("streaming from the {} to the {}", term.from.role, term.to.role));
    Ok(link)
}

/// Fences and publishes the tables, and returns where applying resumes.
async fn attach(term: &Term, pairs: &[Pair]) -> Result<Checkpoint> {
    let (from, to) = (&term.from, &term.to);
    let applied = term.applied().await?;
    if applied.is_none() {
        term.workflow.activity.begin("preparing the source");
    }
    let (writable, receiving) = (writable_tables(pairs), receiving_tables(pairs));
    tokio::try_join!(
        failpoint::around("setup.enclose", to.fence()?.enclose(to.epoch, &receiving)),
        async {
            from.fence()?.enclose(from.epoch, &writable).await?;
            failpoint::around("setup.publish", from.capture()?.publish(from.epoch, &writable)).await
        }
    )?;
    if let Some(applied) = applied {
        return Ok(applied);
    }

    // Only now can nobody add a row behind our back.
    for pair in pairs.iter().filter(|pair| !pair.record.created) {
        if to.database.has_rows(&pair.to).await? {
            let name = &term.workflow.name;
            return Err(Error::failed(format!("{} on the target holds rows", pair.to.name)).hint(
                format!("segue abort {name} --keep-data, empty the table, and start again"),
            ));
        }
    }
    let checkpoint = from.retain(&term.workflow.activity).await?;
    let mut writer = to.writer().await?;
    Applied { version: term.fence.state.version, checkpoint: checkpoint.clone() }.put(&mut *writer);
    failpoint::commit(&mut *writer, "setup.position").await?;
    Ok(checkpoint)
}
