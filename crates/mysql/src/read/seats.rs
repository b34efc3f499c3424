//! The connections of one snapshot. None can join later, so reads take turns.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use segue_core::{Error, Result};
use tokio::sync::Semaphore;

use super::instant::SAVEPOINT;
use crate::session::Session;

#[derive(Clone)]
pub struct Seats(Arc<Shared>);

struct Shared {
    free: Mutex<Vec<Session>>,
    turns: Semaphore,
    alive: AtomicUsize,
}

pub struct Seat {
    session: Option<Session>,
    of: Option<Seats>,
}

impl Seats {
    pub fn new(sessions: Vec<Session>) -> Self {
        let (turns, alive) = (Semaphore::new(sessions.len()), sessions.len().into());
        Self(Arc::new(Shared { free: Mutex::new(sessions), turns, alive }))
    }

    pub async fn take(&self) -> Result<Seat> {
        let lost = |_| Error::transient("the connections of a snapshot were lost");
        self.0.turns.acquire().await.map_err(lost)?.forget();
        let session = self.0.free.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Ok(Seat { session, of: Some(self.clone()) })
    }
}

impl Seat {
    pub fn alone(session: Session) -> Self {
        Self { session: Some(session), of: None }
    }

    pub fn session(&mut self) -> &mut Session {
        self.session.as_mut().expect("each turn has a session")
    }

    /// Gives up the lock on the table that was read, and keeps the snapshot.
    pub async fn unlock(&mut self) -> Result<()> {
        if self.of.is_some() {
            self.session().run(format!("ROLLBACK TO {SAVEPOINT}")).await?;
        }
        Ok(())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Some(Seats(shared)) = &self.of else { return };
        // One that has left its transaction would show a later instant.
        match self.session.take().filter(|session| session.is_ready() && !session.is_idle()) {
            Some(session) => {
                shared.free.lock().unwrap_or_else(PoisonError::into_inner).push(session);
                shared.turns.add_permits(1);
            }
            None if shared.alive.fetch_sub(1, Ordering::Relaxed) == 1 => shared.turns.close(),
            None => {}
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        for mut session in self.free.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            // Lets it go back to the pool.
            runtime.spawn(async move { session.run("ROLLBACK").await });
        }
    }
}
