//! A route's running proxies, as a worker talks to them.
//!
//! One that does not answer is left out: the fence keeps its clients from writing to the old side,
//! and it reads the route again before it serves them.

use std::time::Duration;

use futures_util::future::join_all;
use segue_control::{Holder, Replies};
use segue_core::{Error, Finding, Result, Route, WorkflowName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::routes::StoredRoute;
use crate::stored::control_error;

pub const REGISTRATION_KEY: &str = "proxy";
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);
/// For logging in to the other side on behalf of every client.
const WORK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxyRequest {
    Ping,
    Inspect {
        next: Route,
    },
    Prepare {
        next: Route,
    },
    /// Lasts until a release. If the connection ends first, or `most` passes, the worker has died
    /// or frozen, and the proxy has the switch recovered.
    Hold {
        workflow: WorkflowName,
        next: Route,
        wait: Duration,
        most: Duration,
    },
    /// A hold that is no part of a switch, and simply ends with its connection.
    Lull {
        next: Route,
        wait: Duration,
    },
    Announce {
        route: Option<Route>,
        release: Option<WorkflowName>,
    },
}

/// Answers a ping: the number of clients, and the cell.
type Pong = (usize, Option<String>);

/// Starts the name of each proxy's lease and registration.
pub fn owner_prefix(route: &WorkflowName) -> String {
    format!("proxy/{route}/")
}

#[derive(Clone, Default)]
pub struct Proxies(Vec<Holder>);

#[derive(Serialize)]
pub struct ProxyReport {
    pub pid: u32,
    /// `None` if it does not answer.
    pub clients: Option<usize>,
    pub cell: Option<String>,
}

impl Proxies {
    pub async fn registered(route: &StoredRoute) -> Result<Self> {
        let (store, prefix) = (&route.store, owner_prefix(&route.name));
        let mut holders = Vec::new();
        for owner in store.workflows(REGISTRATION_KEY).await.map_err(control_error)? {
            if owner.starts_with(&prefix) {
                holders.extend(store.holder(&owner).await.map_err(control_error)?);
            }
        }
        Ok(Self(holders))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn report(&self) -> Vec<ProxyReport> {
        let answers = self.ask(&ProxyRequest::Ping, ANSWER_TIMEOUT).await;
        let report = |(holder, answer): (&Holder, Option<(Pong, _)>)| {
            let (clients, cell) = answer.map(|answer| answer.0).unzip();
            ProxyReport { pid: holder.pid, clients, cell: cell.flatten() }
        };
        self.0.iter().zip(answers).map(report).collect()
    }

    /// Those that answer, and those that do not.
    pub async fn by_answer(self) -> (Self, Self) {
        let mut reports = self.report().await.into_iter();
        let answers = |_: &Holder| reports.next().is_some_and(|report| report.clients.is_some());
        let (answering, silent): (Vec<_>, Vec<_>) = self.0.into_iter().partition(answers);
        for holder in &silent {
            tracing::warn!("the proxy in process {} does not answer, and is left out", holder.pid);
        }
        (Self(answering), Self(silent))
    }

    pub fn without(mut self, others: &Self) -> Self {
        self.0.retain(|holder| !others.0.contains(holder));
        self
    }

    pub async fn inspect(&self, next: &Route) -> Vec<Finding> {
        self.findings(&ProxyRequest::Inspect { next: next.clone() }).await
    }

    pub async fn prepare(&self, next: &Route) -> Vec<Finding> {
        self.findings(&ProxyRequest::Prepare { next: next.clone() }).await
    }

    async fn findings(&self, request: &ProxyRequest) -> Vec<Finding> {
        let unanswered = |pid: u32| {
            let message = format!("the proxy in process {pid} has not checked its clients");
            Finding::choice(format!("proxy:{pid}"), message, "try again", "switch unchecked")
        };
        let mut findings = Vec::new();
        for (holder, answer) in self.0.iter().zip(self.ask(request, WORK_TIMEOUT).await) {
            for finding in answer.map_or_else(|| vec![unanswered(holder.pid)], |answer| answer.0) {
                if !findings.contains(&finding) {
                    findings.push(finding);
                }
            }
        }
        findings
    }

    /// Returns the connections that keep the holds in place, and whether all have drained.
    pub async fn hold(&self, request: &ProxyRequest, wait: Duration) -> (Vec<Replies>, Result<()>) {
        let answers = self.ask::<Vec<String>>(request, wait + ANSWER_TIMEOUT).await;
        let (blockers, holds): (Vec<_>, Vec<_>) = answers.into_iter().flatten().unzip();
        let blockers = blockers.concat().join("\n  ");
        let blocked = Error::transient(format!("transactions are still open:\n  {blockers}"));
        (holds, if blockers.is_empty() { Ok(()) } else { Err(blocked) })
    }

    pub async fn announce(&self, route: &Route, release: Option<&WorkflowName>) {
        let request =
            ProxyRequest::Announce { route: Some(route.clone()), release: release.cloned() };
        self.ask::<()>(&request, ANSWER_TIMEOUT).await;
    }

    pub async fn release(&self, workflow: &WorkflowName) {
        let request = ProxyRequest::Announce { route: None, release: Some(workflow.clone()) };
        self.ask::<()>(&request, ANSWER_TIMEOUT).await;
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        request: &ProxyRequest,
        timeout: Duration,
    ) -> Vec<Option<(T, Replies)>> {
        let ask = |holder: Holder| async move {
            let answer = async {
                let mut replies = holder.call(request).await.ok()?;
                Some((replies.next().await.ok()??, replies))
            };
            tokio::time::timeout(timeout, answer).await.ok()?
        };
        join_all(self.0.iter().cloned().map(ask)).await
    }
}
