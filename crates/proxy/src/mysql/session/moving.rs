//! Between transactions: being held, changing servers, and letting go of old ones.

use std::mem;

use segue_core::DatabaseId;
use segue_wire::mysql::Failure;

use super::{Session, Survey, shutting_down};
use crate::lock;
use crate::mysql::Stop;
use crate::mysql::link::Link;
use crate::mysql::names::Names;
use crate::mysql::pins::NAMED_LOCK;
use crate::traffic::{Layout, Parts, Question};

impl Session {
    /// Waits until a transaction may start on the parts that `wanted` finds in the layout, and
    /// makes their server the active one.
    pub(super) async fn admit(&mut self, wanted: impl Fn(&Self) -> Parts) -> Result<Parts, Stop> {
        let parts = wanted(self);
        let is_here =
            self.link.as_ref().is_some_and(|link| link.database == self.destination(parts));
        if is_here && self.is_tidy && !self.is_wanted && self.pass.try_begin(parts) {
            return Ok(parts);
        }
        Box::pin(self.admit_slowly(wanted)).await
    }

    async fn admit_slowly(&mut self, wanted: impl Fn(&Self) -> Parts) -> Result<Parts, Stop> {
        let handle = self.handle.clone();
        let mut cancellation = std::pin::pin!(handle.cancelled.notified());
        loop {
            self.pass.board.freshness.ensure().await;
            self.renew()?;
            self.answer_questions().await?;
            let parts = wanted(self);
            if self.pass.is_held(parts) {
                // Done now, this overlaps with the switch instead of following it.
                self.read_state().await?;
                tokio::select! {
                    () = self.pass.changed() => continue,
                    () = self.pass.seat.rung() => continue,
                    () = &mut cancellation => return Err(interrupted()),
                }
            }
            self.let_go().await?;
            self.activate(self.destination(parts)).await?;
            if self.pass.try_begin(parts) {
                return Ok(parts);
            }
        }
    }

    fn destination(&self, parts: Parts) -> DatabaseId {
        let (layout, current) = (&self.pass.layout, self.link.as_ref().map(|link| link.database));
        layout.database_of(parts).or(current).unwrap_or(layout.home())
    }

    /// What an idle session does when it is due: it answers whoever rang, or else it moves.
    pub(super) async fn attend(&mut self) -> Result<(), Stop> {
        self.renew()?;
        if self.is_wanted {
            return self.answer_questions().await;
        }
        self.let_go().await?;
        match self.activate(self.destination(Parts::NONE)).await {
            Err(Stop::Refused(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Catches up with the board.
    pub(super) fn renew(&mut self) -> Result<(), Stop> {
        if self.pass.renew() {
            (self.is_tidy, self.names) = (false, Names::of(&self.pass.layout.route));
        }
        if self.pass.is_closing() { Err(shutting_down()) } else { Ok(()) }
    }

    async fn answer_questions(&mut self) -> Result<(), Stop> {
        self.is_wanted = false;
        for Question { next, reply } in self.handle.questions.take() {
            self.read_state().await?;
            let loses_home = self.check_pins(&next).await?;
            let kept = self.link.iter().chain(&self.parked).filter(|it| !it.is_obsolete(&next));
            let _ = reply.send(Survey {
                portable: self.portable.clone(),
                pins: if loses_home { self.pins.list() } else { Vec::new() },
                connected: kept.map(|link| link.database).collect(),
            });
        }
        Ok(())
    }

    async fn read_state(&mut self) -> Result<(), Stop> {
        match &mut self.link {
            Some(link) => self.portable.read(link).await,
            None => Ok(()),
        }
    }

    /// Tells whether `layout` has no use for the link that holds what cannot move.
    async fn check_pins(&mut self, layout: &Layout) -> Result<bool, Stop> {
        let mut links = self.link.iter_mut().chain(&mut self.parked);
        let Some(home) = links.find(|link| link.is_home && link.is_obsolete(layout)) else {
            return Ok(false);
        };
        self.pins.check(home).await?;
        *lock(&self.handle.suspected_pins) = self.pins.list();
        Ok(true)
    }

    /// Closes the links that the layout has no use for, or ends the session if it would lose by that.
    async fn let_go(&mut self) -> Result<(), Stop> {
        if mem::replace(&mut self.is_tidy, true) {
            return Ok(());
        }
        let layout = self.pass.layout.clone();
        if self.link.iter().chain(&self.parked).any(|link| link.is_obsolete(&layout)) {
            self.read_state().await?;
        }
        let loses_home = self.check_pins(&layout).await?;
        if let Some(link) = self.link.take_if(|link| link.is_obsolete(&layout)) {
            self.park(link).await?;
        }
        let mut held_lock = false;
        for link in self.parked.iter_mut().filter(|link| link.is_obsolete(&layout)) {
            held_lock |= link.release_locks().await?;
        }
        let mut lost = Vec::new();
        if loses_home {
            self.pins.forget_locks();
            lost = self.pins.list();
        }
        lost.extend(held_lock.then_some(NAMED_LOCK));
        if !lost.is_empty() {
            let lost = lost.join(", ");
            return Err(Stop::ended(format!(
                "the database has moved, and this session cannot follow it: {lost}; connect again"
            )));
        }
        self.drop_old_links();
        for link in self.link.iter_mut().chain(&mut self.parked) {
            link.is_home = link.serves(&layout, layout.home());
        }
        Ok(())
    }

    /// A cursor's rows are already computed, so the old server may still hand them out.
    pub(super) fn drop_old_links(&mut self) {
        let layout = &self.pass.layout;
        self.parked.retain(|link| !link.is_obsolete(layout) || !link.cursors.is_empty());
    }

    async fn park(&mut self, mut link: Link) -> Result<(), Stop> {
        *lock(&self.handle.thread) = None;
        // It has done nothing but what `opening` repeats.
        if link.is_in_transaction() {
            link.run(b"ROLLBACK AND NO CHAIN NO RELEASE").await?;
        }
        self.parked.push(link);
        Ok(())
    }

    async fn activate(&mut self, database: DatabaseId) -> Result<(), Stop> {
        if self.link.as_ref().is_some_and(|link| link.database == database) {
            return Ok(());
        }
        self.read_state().await?;
        let layout = self.pass.layout.clone();
        // An unused link may have outlasted the server's `wait_timeout`.
        self.parked.retain_mut(|link| link.is_home || !link.has_closed());
        let mut link = match self.parked.iter().position(|it| it.serves(&layout, database)) {
            Some(index) => self.parked.swap_remove(index),
            None => self.handle.link_to(&self.frontend, &layout, database).await?,
        };
        link.is_home = database == layout.home();
        self.portable.restore(&mut link).await?;
        for sql in &self.opening {
            link.run(sql).await?;
        }
        if let Some(old) = self.link.take() {
            self.park(old).await?;
        }
        *lock(&self.handle.thread) = Some((link.server.clone(), link.connection.id()));
        self.link = Some(link);
        Ok(())
    }
}

pub(super) fn interrupted() -> Stop {
    Stop::Refused(Failure::new(1317, "70100", "Query execution was interrupted"))
}
