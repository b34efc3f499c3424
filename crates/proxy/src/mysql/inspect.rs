//! What is done for the sessions before a switch: finding what would break, and connecting early.

use std::collections::BTreeMap;
use std::sync::Arc;

use segue_core::{Finding, Route};

use super::session::{Handle, Survey};
use super::{Frontend, Stop};
use crate::clients::Protocol;
use crate::lock;
use crate::traffic::{Move, Parts, ended_session, failed_login, log_in_all, survey_all};

/// A session that a route would move. A busy one gives no survey.
type Surveyed = (Arc<Handle>, Arc<Move>, Option<Survey>);

impl Frontend {
    pub async fn inspect(&self, next: &Route) -> Vec<Finding> {
        let sessions = self.survey(next).await;
        let mut findings = prove_logins(&sessions).await;
        for (handle, change, survey) in sessions {
            let pins = match survey {
                Some(survey) => survey.pins.join(", "),
                None if change.moved.overlaps(Parts::REST) => {
                    let suspected = lock(&handle.suspected_pins);
                    Vec::from_iter(suspected.iter().map(|pin| format!("probably {pin}"))).join(", ")
                }
                None => continue,
            };
            if !pins.is_empty() {
                let reason = format!("this cannot move: {pins}");
                findings.push(ended_session(handle.account.peer, &handle.seat, &reason));
            }
        }
        findings
    }

    pub async fn prepare(self: &Arc<Self>, next: &Route) -> Vec<Finding> {
        let mut attempts = Vec::new();
        for (handle, change, survey) in self.survey(next).await {
            let (frontend, runtime) = (self.clone(), handle.runtime.clone());
            let attempt = async move {
                let stop = frontend.warm_up(&handle, &change, survey).await.err()?;
                let reason = format!("it cannot be set up there: {}", stop.message());
                Some(ended_session(handle.account.peer, &handle.seat, &reason))
            };
            attempts.push(async move { runtime.spawn(attempt).await.ok()? });
        }
        let findings = log_in_all(attempts).await;
        if !findings.is_empty() {
            // The server may have run out of connections, which the application needs.
            lock(&self.handles).values().for_each(|handle| handle.spares.clear());
        }
        findings
    }

    async fn warm_up(
        &self,
        handle: &Handle,
        change: &Move,
        survey: Option<Survey>,
    ) -> Result<(), Stop> {
        for &database in &change.destinations {
            if survey.as_ref().is_some_and(|survey| survey.connected.contains(&database)) {
                continue;
            }
            let mut link = handle.link_to(self, &change.next, database).await?;
            if let Some(survey) = &survey {
                survey.portable.restore(&mut link).await?;
            }
            handle.spares.leave(link);
        }
        Ok(())
    }

    async fn survey(&self, next: &Route) -> Vec<Surveyed> {
        let moves = self.board.moves(next, |url| Protocol::MySql.cannot_reach(url).is_none());
        let mut surveys = Vec::new();
        for handle in lock(&self.handles).values().cloned() {
            let change = moves[handle.account.traffic as usize].clone();
            if !change.destinations.is_empty() {
                surveys.push(async move {
                    let survey = handle.questions.ask(&handle.seat, change.next.clone()).await;
                    (handle, change, survey)
                });
            }
        }
        survey_all(surveys).await
    }
}

async fn prove_logins(sessions: &[Surveyed]) -> Vec<Finding> {
    let mut logins = BTreeMap::new();
    for (handle, change, _) in sessions {
        let account = &handle.account;
        for server in change.destinations.iter().flat_map(|&it| change.next.servers(it)) {
            logins.insert(
                (&account.user, &account.password, account.selected.name(""), server),
                account,
            );
        }
    }
    let mut attempts = Vec::new();
    for ((user, .., server), account) in logins {
        attempts.push(async move {
            match account.log_in(server).await {
                Ok((connection, _)) => connection.close().await,
                Err(stop) => return Some(failed_login(user, server, stop.message())),
            }
            None
        });
    }
    log_in_all(attempts).await
}
