//! What is done for the sessions before a switch: finding what would break, and connecting early.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use segue_core::{DatabaseId, Finding, Route, Severity, TrafficType};

use super::handle::{Handle, Survey};
use super::link::Link;
use super::{End, Frontend};
use crate::lock;
use crate::traffic::{Layout, Parts};

/// Each login costs a server a process and both sides a key derivation.
const LOGINS_AT_ONCE: usize = 8;
const SURVEYS_AT_ONCE: usize = 64;

/// What a new route means for one type of traffic.
struct Move {
    next: Arc<Layout>,
    moved: Parts,
    /// The databases to which something moves.
    destinations: Vec<DatabaseId>,
}

impl Frontend {
    pub async fn inspect(&self, next: &Route) -> Vec<Finding> {
        let sessions = self.sessions_moved_by(next);
        let mut findings = prove_logins(&sessions).await;
        for (handle, change, survey) in survey(sessions).await {
            let pins = match survey {
                Some(survey) => survey.pins.join(", "),
                None if change.moved.overlaps(Parts::REST) => {
                    let suspected = lock(&handle.suspected_pins);
                    Vec::from_iter(suspected.iter().map(|pin| format!("probably {pin}"))).join(", ")
                }
                None => continue,
            };
            if !pins.is_empty() {
                findings.push(Finding::choice(
                    format!("session-state:{}", handle.account.peer),
                    format!(
                        "the session of {} would be ended, since this cannot move: {pins}",
                        handle.seat.client()
                    ),
                    "let the session finish or release that state first",
                    "end it with an error at the switch",
                ));
            }
        }
        findings
    }

    pub async fn prepare(self: &Arc<Self>, next: &Route) {
        self.catalogs.expire();
        // All surveys come first, so that types get the OIDs of the server that clients have seen.
        let sessions = survey(self.sessions_moved_by(next)).await;
        let warm_up = |(handle, change, survey): (Arc<Handle>, Arc<Move>, Option<Survey>)| async move {
            let (frontend, runtime) = (self.clone(), handle.runtime.clone());
            let task = runtime.spawn(async move {
                if let Err(End::Fatal(complaint)) = frontend.warm_up(&handle, &change, survey).await
                {
                    tracing::warn!(
                        "cannot connect early for {}: {}",
                        handle.seat.client(),
                        complaint.message
                    );
                }
            });
            let _ = task.await;
        };
        stream::iter(sessions).for_each_concurrent(LOGINS_AT_ONCE, warm_up).await;
    }

    async fn warm_up(
        &self,
        handle: &Arc<Handle>,
        change: &Move,
        survey: Option<Survey>,
    ) -> Result<(), End> {
        for &database in &change.destinations {
            if survey.as_ref().is_some_and(|survey| survey.connected.contains(&database)) {
                continue;
            }
            let mut link = match handle.take_spare(&change.next, database) {
                Some(spare) => spare,
                None => Link::open(self, handle, &change.next, database).await?,
            };
            self.catalogs.catch_up(&mut link, &change.next.route).await?;
            if let Some(survey) = &survey {
                survey.portable.restore(&mut link).await?;
            }
            handle.leave_spare(link);
        }
        Ok(())
    }

    fn sessions_moved_by(&self, next: &Route) -> Vec<(Arc<Handle>, Arc<Move>)> {
        let route = Arc::new(next.clone());
        let moves = TrafficType::ALL.map(|traffic| {
            let now = self.board.layout(traffic);
            let next = Arc::new(Layout::new(route.clone(), traffic, self.board.cell()));
            let destinations = next.databases_of(next.moved_by(&now.route));
            Arc::new(Move { moved: now.moved_by(&route), next, destinations })
        });
        (lock(&self.handles).values())
            .map(|handle| (handle.clone(), moves[handle.account.traffic as usize].clone()))
            .filter(|(_, change)| !change.moved.is_empty())
            .collect()
    }
}

async fn survey(
    sessions: Vec<(Arc<Handle>, Arc<Move>)>,
) -> Vec<(Arc<Handle>, Arc<Move>, Option<Survey>)> {
    let mut surveys = Vec::new();
    for (handle, change) in sessions {
        surveys.push(async move {
            let survey = handle.survey(change.next.clone()).await;
            (handle, change, survey)
        });
    }
    stream::iter(surveys).buffered(SURVEYS_AT_ONCE).collect().await
}

async fn prove_logins(sessions: &[(Arc<Handle>, Arc<Move>)]) -> Vec<Finding> {
    let mut logins = BTreeMap::new();
    for (handle, change) in sessions {
        let account = &handle.account;
        for server in change.destinations.iter().flat_map(|&it| change.next.servers(it)) {
            // Startup parameters can fail a login too, but the application's name cannot.
            let parameters =
                account.parameters.iter().filter(|(name, _)| name != "application_name");
            logins.insert(
                (&account.user, &account.password, Vec::from_iter(parameters), server),
                account,
            );
        }
    }
    let mut attempts = Vec::new();
    for ((user, .., server), account) in logins {
        attempts.push(async move {
            let complaint = account.log_in(server).await.err()?;
            Some(Finding::new(
                Severity::Blocker,
                format!("login:{user}"),
                format!(
                    "user {user} is connected, but cannot log in to {server}: {}",
                    complaint.message
                ),
                format!("give {user} the same password and the right to connect there"),
            ))
        });
    }
    let outcomes: Vec<_> = stream::iter(attempts).buffered(LOGINS_AT_ONCE).collect().await;
    let mut findings: Vec<_> = outcomes.into_iter().flatten().collect();
    findings.dedup();
    findings
}
