//! What is done for the sessions before a switch: finding what would break, and connecting early.

use std::collections::BTreeMap;
use std::sync::Arc;

use segue_core::{Finding, Route};

use super::handle::{Handle, Listening, Survey};
use super::link::Link;
use super::{End, Frontend};
use crate::clients::Protocol;
use crate::lock;
use crate::traffic::{self, Move, Parts, failed_login, log_in_all, survey_all};

impl Frontend {
    pub async fn inspect(&self, next: &Route) -> Vec<Finding> {
        let sessions = self.sessions_moved_by(next);
        let has_sessions = !sessions.is_empty();
        self.catalogs.expire();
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
                findings.push(ended_session(&handle, &format!("this cannot move: {pins}")));
            }
        }
        let computing = self.catalogs.computing_routines().into_iter().filter(|_| has_sessions);
        findings.extend(computing.map(|name| {
            Finding::choice(
                format!("routine-setting:{name}"),
                format!(
                    "routine {name} sets settings under computed names, which cannot be carried"
                ),
                "spell the names out, or set them for the transaction only",
                "let sessions lose them",
            )
        }));
        findings
    }

    pub async fn prepare(self: &Arc<Self>, next: &Route) -> Vec<Finding> {
        self.catalogs.expire();
        let findings = self.warm_all(self.sessions_moved_by(next)).await;
        if !findings.is_empty() {
            // The server may have run out of connections, which the application needs.
            lock(&self.handles).values().for_each(|handle| handle.spares.clear());
        }
        findings
    }

    /// While writers are held, so that each listener is on the new side before any of them.
    pub async fn prepare_listeners(self: &Arc<Self>, next: &Route) {
        let is_due = |handle: &Handle| match *lock(&handle.listening) {
            Listening::Prepared => handle.spares.is_empty(),
            listening => listening == Listening::Unprepared,
        };
        if lock(&self.handles).values().any(|handle| is_due(handle)) {
            let mut sessions = self.sessions_moved_by(next);
            sessions.retain(|(handle, _)| is_due(handle));
            self.warm_all(sessions).await;
        }
    }

    async fn warm_all(self: &Arc<Self>, sessions: Vec<(Arc<Handle>, Arc<Move>)>) -> Vec<Finding> {
        // All surveys come first, so that types get the OIDs of the server that clients have seen.
        let mut attempts = Vec::new();
        for (handle, change, survey) in survey(sessions).await {
            let (frontend, runtime) = (self.clone(), handle.runtime.clone());
            let attempt = async move {
                let End::Fatal(complaint) =
                    frontend.warm_up(&handle, &change, survey).await.err()?
                else {
                    return None;
                };
                Some(ended_session(
                    &handle,
                    &format!("it cannot be set up there: {}", complaint.message),
                ))
            };
            attempts.push(async move { runtime.spawn(attempt).await.ok()? });
        }
        log_in_all(attempts).await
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
                link.run(&survey.rehearsal).await?;
                if !link.channels.is_empty() {
                    *lock(&handle.listening) = Listening::Prepared;
                }
            }
            handle.spares.leave(link);
        }
        Ok(())
    }

    fn sessions_moved_by(&self, next: &Route) -> Vec<(Arc<Handle>, Arc<Move>)> {
        let moves = self.board.moves(next, |url| Protocol::Postgres.cannot_reach(url).is_none());
        (lock(&self.handles).values())
            .map(|handle| (handle.clone(), moves[handle.account.traffic as usize].clone()))
            .filter(|(_, change)| !change.destinations.is_empty())
            .collect()
    }
}

fn ended_session(handle: &Handle, reason: &str) -> Finding {
    traffic::ended_session(handle.account.peer, &handle.seat, reason)
}

async fn survey(
    sessions: Vec<(Arc<Handle>, Arc<Move>)>,
) -> Vec<(Arc<Handle>, Arc<Move>, Option<Survey>)> {
    let mut surveys = Vec::new();
    for (handle, change) in sessions {
        surveys.push(async move {
            let survey = handle.questions.ask(&handle.seat, change.next.clone()).await;
            (handle, change, survey)
        });
    }
    survey_all(surveys).await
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
            Some(failed_login(user, server, &complaint.message))
        });
    }
    log_in_all(attempts).await
}
