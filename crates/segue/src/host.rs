//! Runs a worker under a lease, and answers requests for it.

use std::sync::Arc;
use std::time::Duration;

use segue_control::{Lease, Responder};
use segue_core::{Error, Plan, Result, Role, Selection};
use segue_engine::{Worker, Workflow};
use serde::Serialize;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::output::Output;
use crate::request::Request;
use crate::stored::{Ending, Stored};
use crate::traffic::Clients;
use crate::traffic::lull::ProxyLull;
use crate::traffic::membership::Membership;

/// For requests to learn how the worker ended. Those that need longer are made again elsewhere.
const LAST_REPLIES: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Host {
    stored: Stored,
    workflow: Arc<Workflow>,
    worker: Arc<Worker>,
}

impl Host {
    pub fn new(
        stored: &Stored,
        workflow: Workflow,
        plan: Option<Plan>,
        recopy: Option<Selection>,
    ) -> Self {
        for (database, role) in [(&workflow.source, Role::Source), (&workflow.target, Role::Target)]
        {
            database.use_lull(Arc::new(ProxyLull { stored: stored.clone(), role }));
        }
        let workflow = Arc::new(workflow);
        let traffic = Arc::new(Clients::new(stored.clone(), workflow.clone()));
        let worker = Arc::new(Worker::new(workflow.clone(), traffic, plan, recopy));
        Self { stored: stored.clone(), workflow, worker }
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
            let running = self.worker.clone();
            worker.spawn(async move { running.run().await });
        }
        let mut own_request = JoinSet::new();
        if let Some(request) = own {
            own_request.spawn(self.clone().perform(request));
        }
        let mut requests = JoinSet::new();
        let mut progress = std::pin::pin!(output.follow(&self.workflow.activity, foreground));
        let mut stop = std::pin::pin!(stop_signal());
        let mut lost = std::pin::pin!(lease.lost());
        let mut answer_others = false;
        let mut result = loop {
            tokio::select! {
                Some(result) = own_request.join_next() => break result.expect("no panic"),
                Some(result) = worker.join_next(), if foreground => {
                    answer_others = true;
                    break result.expect("no panic").map(|()| Value::Null);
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
        let _no_pause = self.worker.finish_pause().await;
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
        let (worker, stored) = (&self.worker, &self.stored);
        match (request, stored.get::<Ending>().await?) {
            (Request::Activity, _) => json(self.workflow.activity.report()),
            (
                Request::Complete(options),
                None | Some(Ending::Completing(_) | Ending::Completed),
            ) => {
                let resumed = stored.get::<Ending>().await?.is_some();
                worker.complete(options, resumed, stored.put(&Ending::Completing(options))).await?;
                json(stored.put(&Ending::Completed).await?)
            }
            (
                Request::Abort { keep_data },
                None | Some(Ending::Aborting { .. } | Ending::Aborted),
            ) => {
                let aborted =
                    worker.abort(keep_data, stored.put(&Ending::Aborting { keep_data })).await?;
                Membership::leave(stored).await?;
                stored.put(&Ending::Aborted).await?;
                json(aborted)
            }
            (Request::Recover, None) => json(worker.recover().await?),
            (Request::Recover, Some(_)) => json(()),
            (_, Some(ending)) => Err(ended(stored, ending)),
            (Request::Wait, None) => json(worker.wait().await?),
            (Request::Verify { repair }, None) => json(worker.verify(repair).await?),
            (Request::Switch(options), None) => json(worker.switch(&options).await?),
        }
    }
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
