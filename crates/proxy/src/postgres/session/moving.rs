//! Between transactions: being held, changing servers, and letting go of old ones.

use std::mem;
use std::task::{Context, Waker};

use segue_core::DatabaseId;

use super::names::Names;
use super::placing::cancelled;
use super::{Session, shutting_down};
use crate::lock;
use crate::postgres::handle::{Listening, Survey};
use crate::postgres::link::Link;
use crate::postgres::state::read_pins;
use crate::postgres::{Complaint, End, code};
use crate::traffic::{Layout, Parts, Question};

const UNNAMED_SETTING: &str = "a setting whose name was computed";

impl Session {
    /// Waits until a transaction on `wanted` may start, and makes its server the active one.
    pub(super) async fn admit(&mut self, mut wanted: Parts) -> Result<(), End> {
        let handle = self.handle.clone();
        let mut cancellation = std::pin::pin!(handle.cancelled.notified());
        loop {
            self.pass.board.freshness.ensure().await;
            if self.renew()? {
                // The waiting statement will be placed again.
                wanted = Parts::NONE;
            }
            let parts = if self.pass.layout.has_scopes() { wanted } else { Parts::REST };
            if self.pass.is_held(parts) {
                // Done now, this overlaps with the switch instead of following it.
                self.read_state(parts.overlaps(Parts::REST)).await?;
                self.answer_questions().await?;
                tokio::select! {
                    () = self.pass.changed() => continue,
                    () = self.pass.seat.rung() => {
                        self.is_wanted = true;
                        continue;
                    }
                    () = &mut cancellation, if self.has_active_link => {
                        self.exchange.refusal = Some(cancelled());
                        return Ok(());
                    }
                }
            }
            self.let_go().await?;
            let layout = &self.pass.layout;
            let current = self.has_active_link.then(|| self.links[0].database);
            self.activate(layout.database_of(parts).or(current).unwrap_or(layout.home())).await?;
            if self.pass.layout.has_scopes() {
                self.frontend.catalogs.ensure(&mut self.links[0], &self.pass.layout.route).await?;
            }
            if mem::take(&mut self.must_spread_listening) {
                self.listen_everywhere().await?;
            }
            if self.pass.try_begin(parts) {
                return Ok(());
            }
        }
    }

    pub(super) async fn attend(&mut self) -> Result<(), End> {
        self.is_wanted = false;
        self.renew()?;
        self.answer_questions().await?;
        if self.is_tidy {
            return Ok(());
        }
        // A listener must hear the new server, and the holder of a lock must learn that it is void.
        let listens = self.watch.listening_changed || !self.portable.channels.is_empty();
        if listens || !lock(&self.handle.suspected_pins).is_empty() {
            return self.tidy().await;
        }
        let delay = self.pass.seat.idle_delay();
        self.tidy_timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(delay)));
        Ok(())
    }

    async fn answer_questions(&mut self) -> Result<(), End> {
        for Question { next, reply } in self.handle.questions.take() {
            let _ = reply.send(self.survey(&next).await?);
        }
        Ok(())
    }

    /// Moves an idle session. Unless it listens or has a spare, it connects only when it has work.
    pub(super) async fn tidy(&mut self) -> Result<(), End> {
        self.let_go().await?;
        self.read_state(false).await?;
        if !self.has_active_link
            && (!self.handle.spares.is_empty() || !self.portable.channels.is_empty())
        {
            self.activate(self.pass.layout.home()).await?;
        }
        self.listen_everywhere().await
    }

    pub(super) fn needs_follow_up(&self) -> bool {
        self.doubts_types
            || self.doubts_routines
            || self.watch.listening_changed && self.pass.layout.is_split()
    }

    pub(super) async fn follow_up(&mut self) -> Result<(), End> {
        if mem::take(&mut self.doubts_routines) && self.has_active_link {
            self.frontend.catalogs.ensure(&mut self.links[0], &self.pass.layout.route).await?;
        }
        if mem::take(&mut self.doubts_types) && self.has_active_link {
            self.frontend.catalogs.recheck(&mut self.links[0], false).await?;
        }
        if self.watch.listening_changed && self.pass.layout.is_split() {
            self.read_state(false).await?;
            self.listen_everywhere().await?;
        }
        Ok(())
    }

    /// The index of the link to `database`, which is opened if need be.
    pub(super) async fn link_to(&mut self, database: DatabaseId) -> Result<usize, End> {
        if let Some(index) = self.links.iter().position(|link| link.database == database) {
            return Ok(index);
        }
        let layout = &self.pass.layout;
        let mut spare = self.handle.take_spare(layout, database);
        spare.take_if(|link| link.poll_unasked(&mut Context::from_waker(Waker::noop())).is_ready());
        let mut link = match spare {
            Some(link) => link,
            None => Link::open(&self.frontend, &self.handle, layout, database).await?,
        };
        link.is_home = database == layout.home();
        self.links.push(link);
        Ok(self.links.len() - 1)
    }

    /// Catches up with the board, and tells whether the layout changed.
    fn renew(&mut self) -> Result<bool, End> {
        let changed = self.pass.renew();
        if changed {
            (self.is_tidy, self.must_spread_listening, self.names) =
                (false, true, Names::default());
        }
        if self.pass.is_closing() { Err(shutting_down()) } else { Ok(changed) }
    }

    async fn activate(&mut self, database: DatabaseId) -> Result<(), End> {
        if self.has_active_link && self.links[0].database == database {
            return Ok(());
        }
        self.read_state(false).await?;
        if self.watch.has_unnamed_setting {
            return Err(stranded(&[UNNAMED_SETTING.to_owned()]));
        }
        let index = self.link_to(database).await?;
        self.links.swap(0, index);
        self.has_active_link = true;
        *lock(&self.handle.canceller) = Some(self.links[0].canceller.clone());
        self.bring_up_to_date(0).await
    }

    async fn bring_up_to_date(&mut self, index: usize) -> Result<(), End> {
        let link = &mut self.links[index];
        self.frontend.catalogs.catch_up(link, &self.pass.layout.route).await?;
        self.portable.restore(link).await
    }

    /// A notification may be raised in any of the databases.
    async fn listen_everywhere(&mut self) -> Result<(), End> {
        self.must_spread_listening = false;
        if !self.pass.layout.is_split() {
            return Ok(());
        }
        self.read_state(false).await?;
        for database in self.pass.layout.databases_of(Parts::ALL) {
            let link = self.links.iter().find(|link| link.database == database);
            if link.map_or(&[][..], |link| &link.channels) != self.portable.channels {
                let index = self.link_to(database).await?;
                self.bring_up_to_date(index).await?;
            }
        }
        Ok(())
    }

    async fn read_state(&mut self, with_pins: bool) -> Result<(), End> {
        if !self.has_active_link {
            return Ok(());
        }
        let user = &self.handle.account.user;
        self.portable.read(&mut self.links[0], &mut self.watch, user, with_pins).await
    }

    /// Closes the links that the layout has no use for, or ends the session if it would lose by that.
    async fn let_go(&mut self) -> Result<(), End> {
        self.tidy_timer = None;
        if self.is_tidy {
            return Ok(());
        }
        let layout = self.pass.layout.clone();
        let pins = self.pins_lost_under(&layout).await?;
        if !pins.is_empty() {
            return Err(stranded(&pins));
        }
        self.deliver_notifications();
        self.has_active_link &= self.links.first().is_some_and(|link| !link.is_obsolete(&layout));
        let obsolete: Vec<_> =
            self.links.extract_if(.., |link| link.is_obsolete(&layout)).collect();
        // A server process that exits is busy for a while, and the pause has only just ended.
        let delay = self.pass.seat.idle_delay();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            drop(obsolete);
        });
        self.links.iter_mut().for_each(|link| link.is_home = link.database == layout.home());
        self.is_tidy = true;
        Ok(())
    }

    /// Also reads all that can move, if the active link would be given up.
    async fn pins_lost_under(&mut self, layout: &Layout) -> Result<Vec<String>, End> {
        let mut pins = Vec::new();
        if self.has_active_link && self.links[0].is_obsolete(layout) {
            self.frontend.catalogs.ensure(&mut self.links[0], &layout.route).await?;
            self.read_state(true).await?;
            pins.extend(self.watch.has_unnamed_setting.then(|| UNNAMED_SETTING.to_owned()));
        }
        for link in self.links.iter_mut().filter(|link| link.is_obsolete(layout)) {
            pins.extend(read_pins(link).await?);
        }
        if self.links.iter().all(|link| link.pins.as_ref().is_some_and(Vec::is_empty)) {
            lock(&self.handle.suspected_pins).clear();
        }
        Ok(pins)
    }

    async fn survey(&mut self, next: &Layout) -> Result<Survey, End> {
        if self.has_active_link {
            self.frontend.catalogs.ensure(&mut self.links[0], &next.route).await?;
        }
        // Here there is time to ask, whatever the statements suggested.
        self.watch.note_reported();
        let mut pins = self.pins_lost_under(next).await?;
        if pins.is_empty() && self.watch.has_unnamed_setting {
            pins.push(UNNAMED_SETTING.to_owned());
        }
        self.read_state(false).await?;
        if self.portable.channels.is_empty() {
            *lock(&self.handle.listening) = Listening::No;
        }
        let kept = self.links.iter().filter(|link| !link.is_obsolete(next));
        let connected = kept.map(|link| link.database).collect();
        Ok(Survey {
            portable: self.portable.clone(),
            rehearsal: self.recent.rehearsal(),
            pins,
            connected,
        })
    }
}

fn stranded(pins: &[String]) -> End {
    let message =
        format!("the database has moved, and this session cannot follow it: {}", pins.join(", "));
    Complaint::new(code::ADMIN_SHUTDOWN, message).hint("Connect again.").into()
}
