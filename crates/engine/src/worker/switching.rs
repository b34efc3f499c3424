//! A worker's part in moving traffic.

use std::time::Duration;

use segue_core::{Direction, Error, Result, Role};

use super::Worker;
use crate::state::{self, OwedSlots};
use crate::switch::{admit, prepare, slots};
use crate::{SwitchOptions, SwitchReport, retry};

/// Starting a term keeps both servers busy, so the clients that have waited get a head start.
const CLIENTS_FIRST: Duration = Duration::from_millis(100);

impl Worker {
    /// Fails with the old side writable, or with [`BothFenced`](segue_core::ErrorKind::BothFenced).
    /// Must not be cancelled.
    pub async fn switch(&self, options: &SwitchOptions) -> Result<SwitchReport> {
        let change = &options.change;
        if change.direction == Direction::Forward {
            self.require_built().await?;
        }
        // Joining the writes needs no stream, so it works when the stream has stopped for good.
        if let Some(report) = self.join_writes(options).await? {
            return Ok(report);
        }
        if !change.moves_writes() && self.traffic.is_done(change).await? {
            return Ok(SwitchReport::unmoved(change.direction.from()));
        }
        if options.verify && !self.verify(false).await?.equal {
            let name = &self.workflow.name;
            return Err(Error::failed("no traffic was moved: the two sides differ")
                .hint(format!("see how with segue verify {name}, and mend them with --repair")));
        }
        let prepared = self.in_live_term(|live| async move {
            let fences = self.fences.lock().await;
            if self.workflow.takes_writes(change.direction.to()).await? {
                return Ok(None);
            }
            if !live.is_current() || live.term.direction() != change.direction {
                return Err(Error::transient("the change stream was interrupted"));
            }
            let warnings = admit(&live, &*self.traffic, options).await?;
            let pause = match options.dry_run {
                true => None,
                false => prepare(&live, &self.traffic, options).await?,
            };
            Ok(Some((warnings, pause, fences)))
        });
        let Some((warnings, pause, fences)) = prepared.await? else {
            let report = self.join_writes(options).await?;
            return report
                .ok_or_else(|| Error::failed("another switch is under way").hint("try again"));
        };
        let Some(pause) = pause else {
            if !options.dry_run {
                self.traffic.move_reads(change).await?;
            }
            let unmoved = SwitchReport::unmoved(change.direction.from());
            return Ok(SwitchReport { warnings, switched: !options.dry_run, ..unmoved });
        };
        let pausing = self.pause.lock().await;
        let result = pause.run().await;
        drop((pausing, fences));
        // The next term streams the other way, or settles what this one could not.
        let suspended = self.suspend().await;
        tokio::time::sleep(CLIENTS_FIRST).await;
        drop(suspended);
        result.map(|report| SwitchReport { warnings, ..report })
    }

    /// If the writes are where the traffic is to go, sends the rest after them.
    async fn join_writes(&self, options: &SwitchOptions) -> Result<Option<SwitchReport>> {
        let (change, writable) = (&options.change, options.change.direction.to());
        let fences = self.fences.lock().await;
        if !retry::patiently(|| self.workflow.takes_writes(writable)).await? {
            return Ok(None);
        }
        let owed = state::one::<OwedSlots>(&**self.workflow.database(writable));
        if owed.await?.is_some() {
            drop(fences);
            self.recover().await?;
            return Box::pin(self.join_writes(options)).await;
        }
        let mut report = SwitchReport::unmoved(writable);
        if !options.dry_run {
            report.hook_error = self.traffic.settle(writable).await.err();
        }
        if !self.traffic.is_done(change).await? {
            report.warnings = options.pass(&self.workflow, self.traffic.check(change).await?)?;
            if !options.dry_run {
                options.pass(&self.workflow, self.traffic.prepare(change).await?)?;
                self.traffic.move_reads(change).await?;
                report.switched = true;
            }
        }
        Ok(Some(report))
    }

    /// Settles a switch that left clients waiting. If one side is open, the other is not needed.
    pub async fn recover(&self) -> Result<()> {
        let _suspended = self.suspend().await;
        let _fences = self.fences.lock().await;
        let settle_if_open = async |role| {
            let is_open = || self.workflow.takes_writes(role);
            // Until we have taken over, an earlier worker's commit may still close it.
            if !is_open().await? {
                return Ok(false);
            }
            let side = self.claim.take(&self.workflow, role).await?;
            let open = is_open().await?;
            if open {
                slots::settle(&side).await?;
                self.settle_traffic(role).await;
            }
            Result::<_>::Ok(open)
        };
        for role in [Role::Source, Role::Target] {
            if settle_if_open(role).await.unwrap_or(false) {
                return Ok(());
            }
        }
        self.take_over().await.map(drop)
    }

    pub(super) async fn require_no_reads_on(&self, role: Role) -> Result<()> {
        if !self.traffic.has_reads_on(role).await? {
            return Ok(());
        }
        let command = if role == Role::Source { "switch" } else { "reverse" };
        Err(Error::failed(format!("some reads still go to the {role}"))
            .hint(format!("move them first: segue {command} {}", self.workflow.name)))
    }
}
