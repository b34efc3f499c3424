//! Runs a worker under a lease, and answers requests for it.

use std::sync::Arc;
use std::time::Duration;

use segue_control::{Lease, Responder};
use segue_core::{Error, Job, Plan, Result, Role, Selection};
use segue_engine::feed::Feeder;
use segue_engine::{Activity, Worker, Workflow};
use serde::Serialize;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::output::Output;
use crate::request::Request;
use crate::stored::{Ending, Spec, Stored};
use crate::traffic::Clients;
use crate::traffic::lull::ProxyLull;
use crate::traffic::membership::Membership;
use crate::work::Work;

/// For requests to learn how the worker ended. Those that need longer are made again elsewhere.
const LAST_REPLIES: Duration = Duration::from_secs(2);

/// What [`Host::serve`] returns if the work, and not a signal, has ended it.
pub const RAN_TO_ITS_END: Value = Value::Bool(true);

#[derive(Clone)]
pub struct Host {
    stored: Stored,
    activity: Activity,
    runner: Runner,
}

#[derive(Clone)]
enum Runner {
    Move(Arc<Worker>),
    Feed(Arc<Feeder>),
}

impl Host {
    pub fn new(
        stored: &Stored,
        spec: &Spec,
        plan: Option<Plan>,
        recopy: Option<Selection>,
    ) -> Result<Self> {
        let (activity, runner) = match Work::new(&stored.name, spec, Job::Move)? {
            Work::Feed(_) if recopy.is_some() => return Err(one_way(stored, "copy a table again")),
            Work::Feed(feed) => {
                let activity = feed.activity().clone();
                (activity, Runner::Feed(Arc::new(Feeder::new(feed, spec.is_single_run()))))
            }
            Work::Move(workflow) => {
                let sides = [(&workflow.source, Role::Source), (&workflow.target, Role::Target)];
                for (database, role) in sides {
                    database.use_lull(Arc::new(ProxyLull { stored: stored.clone(), role }));
                }
                let workflow = Arc::<Workflow>::from(workflow);
                let traffic = Arc::new(Clients::new(stored.clone(), workflow.clone()));
                let activity = workflow.activity.clone();
                (activity, Runner::Move(Arc::new(Worker::new(workflow, traffic, plan, recopy))))
            }
        };
        Ok(Self { stored: stored.clone(), activity, runner })
    }

    /// Serves until `own` is answered or, without one, until the workflow ends or a signal comes.
    pub async fn serve(self, lease: Lease, output: &Output, own: Option<Request>) -> Result<Value> {
        let ending = self.stored.get::<Ending>().await?;
        let streams = ending.is_none()
            && !matches!(
                own,
                Some(Request::Complete(_) | Request::Abort { .. } | Request::Recover)
            );
        let foreground = own.is_none();
        let switches = matches!(own, Some(Request::Switch(_)));
        let mut worker = JoinSet::new();
        if streams {
            match self.runner.clone() {
                Runner::Move(running) => worker.spawn(async move { running.run().await }),
                Runner::Feed(running) => worker.spawn(async move { running.run().await }),
            };
        }
        let mut own_request = JoinSet::new();
        if let Some(request) = own {
            own_request.spawn(self.clone().perform(request));
        }
        let mut requests = JoinSet::new();
        let mut progress = std::pin::pin!(output.follow(&self.activity, foreground));
        let mut stop = std::pin::pin!(stop_signal());
        let mut lost = std::pin::pin!(lease.lost());
        let mut answer_others = false;
        let mut result = loop {
            tokio::select! {
                Some(result) = own_request.join_next() => break result.expect("no panic"),
                Some(result) = worker.join_next(), if foreground => {
                    answer_others = true;
                    break result.expect("no panic").map(|()| RAN_TO_ITS_END);
                }
                Ok((request, responder)) = lease.accept() => {
                    requests.spawn(self.clone().answer(request, responder));
                }
                Some(answered) = requests.join_next() => answered.expect("no panic"),
                () = &mut lost => {
                    let name = &self.stored.name;
                    return Err(Error::failed(format!("another worker has taken over workflow {name}")));
                }
                () = &mut stop => {
                    break if foreground { Ok(Value::Null) } else { Err(Error::failed("interrupted")) };
                }
                never = &mut progress => match never {},
            }
        };
        let _no_pause = match &self.runner {
            Runner::Move(worker) => Some(worker.finish_pause().await),
            Runner::Feed(_) => None,
        };
        // A signal must not hide that the pause has run, and how it ended.
        if switches
            && let Ok(Some(own)) = tokio::time::timeout(LAST_REPLIES, own_request.join_next()).await
        {
            result = own.expect("no panic");
        }
        let last_replies = if answer_others { LAST_REPLIES } else { LAST_REPLIES / 100 };
        let _ = tokio::time::timeout(last_replies, requests.join_all()).await;
        worker.shutdown().await;
        result
    }

    async fn answer(self, request: Request, mut responder: Responder) {
        // Only what changes nothing may be dropped half-way when its caller leaves.
        let reads_only = matches!(request, Request::Wait | Request::Verify { repair: false });
        let reply = tokio::select! {
            reply = self.perform(request) => reply,
            () = responder.closed(), if reads_only => return,
        };
        let _ = responder.send(&reply).await;
    }

    async fn perform(self, request: Request) -> Result<Value> {
        let stored = &self.stored;
        let ending = stored.get::<Ending>().await?;
        match (&request, ending) {
            (Request::Recover, Some(_)) => return json(()),
            (Request::Activity, _)
            | (Request::Complete(_), Some(Ending::Completing(_) | Ending::Completed))
            | (Request::Abort { .. }, Some(Ending::Aborting { .. } | Ending::Aborted))
            | (_, None) => {}
            (_, Some(ending)) => return Err(ended(stored, ending)),
        }
        match &self.runner {
            Runner::Move(worker) => self.ask_worker(worker, request, ending.is_some()).await,
            Runner::Feed(feeder) => self.ask_feeder(feeder, request).await,
        }
    }

    async fn ask_worker(&self, worker: &Worker, request: Request, resumed: bool) -> Result<Value> {
        let stored = &self.stored;
        match request {
            Request::Complete(options) => {
                worker.complete(options, resumed, stored.put(&Ending::Completing(options))).await?;
                json(stored.put(&Ending::Completed).await?)
            }
            Request::Abort { keep_data } => {
                let aborted =
                    worker.abort(keep_data, stored.put(&Ending::Aborting { keep_data })).await?;
                Membership::leave(stored).await?;
                stored.put(&Ending::Aborted).await?;
                json(aborted)
            }
            Request::Recover => json(worker.recover().await?),
            Request::Wait => json(worker.wait().await?),
            Request::Verify { repair } => json(worker.verify(repair).await?),
            Request::Switch(options) => json(worker.switch(&options).await?),
            Request::Activity => json(self.activity.report()),
        }
    }

    async fn ask_feeder(&self, feeder: &Feeder, request: Request) -> Result<Value> {
        let stored = &self.stored;
        match request {
            Request::Complete(options) => {
                stored.put(&Ending::Completing(options)).await?;
                json(feeder.complete(options.source_gone, stored.put(&Ending::Completed)).await?)
            }
            Request::Abort { keep_data } => {
                stored.put(&Ending::Aborting { keep_data }).await?;
                json(feeder.abort(keep_data, stored.put(&Ending::Aborted)).await?)
            }
            Request::Recover | Request::Switch(_) => Err(one_way(stored, "move traffic")),
            Request::Wait => json(feeder.wait().await?),
            Request::Verify { repair } => json(feeder.verify(repair).await?),
            Request::Activity => json(self.activity.report()),
        }
    }
}

pub fn one_way(stored: &Stored, unable: &str) -> Error {
    let name = &stored.name;
    Error::failed(format!(
        "workflow {name} cannot {unable}, because it follows a cursor or one of its ends is Kafka"
    ))
    .hint(format!(
        "segue complete {name} ends it once it has caught up, and segue abort {name} at once"
    ))
}

pub fn ended(stored: &Stored, ending: Ending) -> Error {
    let name = &stored.name;
    let error = |state: &str| Error::failed(format!("workflow {name} {state}"));
    match ending {
        Ending::Completed => error("is completed"),
        Ending::Aborted => error("was aborted").hint("segue move starts it anew"),
        Ending::Completing(_) => error("is being completed").hint(format!("segue complete {name}")),
        Ending::Aborting { .. } => error("is being aborted").hint(format!("segue abort {name}")),
    }
}

fn json(value: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(value).expect("replies are plain data"))
}

/// Listens from the call on, not only from the first poll.
pub fn stop_signal() -> impl Future<Output = ()> {
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("these signals can be handled"));
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
