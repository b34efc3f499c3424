//! What others leave with a session before a switch: questions, and connections to the new side.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Layout, Seat};
use crate::lock;

/// A session answers between transactions, so one that takes longer is in a long one.
const SURVEY_WAIT: Duration = Duration::from_millis(250);
const SPARE_LIFE: Duration = Duration::from_secs(60);

/// Asks what a session would need, and would lose, under another layout.
pub struct Question<S> {
    pub next: Arc<Layout>,
    pub reply: oneshot::Sender<S>,
}

pub struct Questions<S>(Mutex<Vec<Question<S>>>);

impl<S> Questions<S> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// `None` if the session is busy or gone.
    pub async fn ask(&self, seat: &Seat, next: Arc<Layout>) -> Option<S> {
        let (reply, answer) = oneshot::channel();
        {
            let mut questions = lock(&self.0);
            questions.retain(|question| !question.reply.is_closed());
            questions.push(Question { next, reply });
        }
        seat.ring();
        let mut answer = std::pin::pin!(answer);
        if let Ok(answer) = tokio::time::timeout(SURVEY_WAIT, &mut answer).await {
            return answer.ok();
        }
        // A session that has taken the question is only waiting for its server.
        if self.is_empty() { answer.await.ok() } else { None }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// Those whose answer someone still waits for.
    pub fn take(&self) -> Vec<Question<S>> {
        lock(&self.0).drain(..).filter(|question| !question.reply.is_closed()).collect()
    }
}

/// Connections that were opened early. One that is not taken in time is closed.
pub struct Spares<L>(Arc<Mutex<Vec<(Instant, L)>>>);

impl<L: Send + 'static> Spares<L> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn leave(&self, link: L) {
        let expiry = Instant::now() + SPARE_LIFE;
        lock(&self.0).push((expiry, link));
        let spares = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            tokio::time::sleep_until(expiry).await;
            if let Some(spares) = spares.upgrade() {
                lock(&spares).retain(|(other, _)| *other > expiry);
            }
        });
    }

    pub fn take(&self, fits: impl Fn(&L) -> bool) -> Option<L> {
        let mut spares = lock(&self.0);
        let index = spares.iter().position(|(_, link)| fits(link))?;
        Some(spares.swap_remove(index).1)
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
