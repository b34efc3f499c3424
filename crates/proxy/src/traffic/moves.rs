//! What a new route means for sessions, and how that is reported.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use segue_core::{DatabaseId, Finding, Route, TrafficType};

use super::{Board, Layout, Parts, Seat};

/// Each login costs a server a process and both sides a key derivation, and the application is
/// still at work. So only a crowd is served side by side.
const SESSIONS_PER_LANE: usize = 16;
const MOST_LOGINS_AT_ONCE: usize = 8;
const SURVEYS_AT_ONCE: usize = 64;

/// What a new route means for one type of traffic.
pub struct Move {
    pub next: Arc<Layout>,
    pub moved: Parts,
    /// The databases to which something moves, and to which sessions can follow.
    pub destinations: Vec<DatabaseId>,
    /// One to which they cannot.
    pub dead_end: Option<DatabaseId>,
}

impl Board {
    /// By traffic type. `can_follow` judges a database's URL.
    pub fn moves(&self, next: &Route, can_follow: impl Fn(&str) -> bool) -> [Arc<Move>; 3] {
        let route = Arc::new(next.clone());
        TrafficType::ALL.map(|traffic| {
            let now = self.layout(traffic);
            let next = Arc::new(Layout::new(route.clone(), traffic, self.cell()));
            let (destinations, mut others): (Vec<_>, Vec<_>) =
                (next.databases_of(next.moved_by(&now.route)).into_iter())
                    .partition(|&database| can_follow(&route.databases[database].url));
            Arc::new(Move {
                moved: now.moved_by(&route),
                next,
                destinations,
                dead_end: others.pop(),
            })
        })
    }
}

pub async fn survey_all<T>(surveys: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(surveys).buffered(SURVEYS_AT_ONCE).collect().await
}

/// Runs attempts that each take a login, and gathers their findings.
pub async fn log_in_all(attempts: Vec<impl Future<Output = Option<Finding>>>) -> Vec<Finding> {
    let lanes = attempts.len().div_ceil(SESSIONS_PER_LANE).clamp(1, MOST_LOGINS_AT_ONCE);
    let outcomes: Vec<_> = stream::iter(attempts).buffered(lanes).collect().await;
    let mut findings: Vec<_> = outcomes.into_iter().flatten().collect();
    findings.dedup();
    findings
}

pub fn ended_session(peer: SocketAddr, seat: &Seat, reason: &str) -> Finding {
    Finding::choice(
        format!("session-state:{peer}"),
        format!("the session of {} would be ended, since {reason}", seat.client()),
        "remove the cause, or let the session finish",
        "end it with an error at the switch",
    )
}

pub fn failed_login(user: &str, server: &str, reason: &str) -> Finding {
    Finding::choice(
        format!("login:{user}"),
        format!("user {user} is connected, but cannot log in to {server}: {reason}"),
        format!("give {user} the same password and the right to connect there"),
        "end its sessions at the switch",
    )
}
