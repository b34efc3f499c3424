use segue_core::Result;
use segue_mysqlclient::Outcome;

use crate::script::Script;
use crate::session::Session;

/// One transaction after another. Statements wait here until something needs an answer.
pub struct Transaction {
    pub session: Session,
    /// The statement that checks the epoch.
    guard: String,
    queued: Script,
    is_open: bool,
}

impl Transaction {
    pub fn new(session: Session, guard: String) -> Self {
        Self { queued: Script::new(&session), session, guard, is_open: false }
    }

    /// The queued statements, with the start of a transaction if none is open.
    pub fn script(&mut self) -> &mut Script {
        if !std::mem::replace(&mut self.is_open, true) {
            self.queued.begin("BEGIN").begin(&self.guard);
        }
        &mut self.queued
    }

    pub fn take_script(&mut self) -> Script {
        std::mem::replace(&mut self.queued, Script::new(&self.session))
    }

    pub async fn flush(&mut self) -> Result<Vec<Outcome>> {
        let script = self.take_script();
        if script.statements() == 0 { Ok(Vec::new()) } else { script.send(&mut self.session).await }
    }

    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.script().begin(sql);
        self.flush().await.map(drop)
    }

    /// Only Segue's own statements may still be queued: a warning would come too late.
    pub async fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").await?;
        self.is_open = false;
        Ok(())
    }

    /// Commits, as a definition would, and checks the epoch. A later take-over ends the connection.
    pub async fn outside(&mut self) -> Result<&mut Session> {
        self.commit().await?;
        Ok(&mut self.session)
    }
}
