//! What can be asked of a worker.

use segue_core::{Direction, Error, Result, Role, TableName};

use super::{Standing, Worker};
use crate::retry::{self, Backoff};
use crate::state::{self, Built};
use crate::switch::{prepare, read_fence};
use crate::verify::{self, Repaired, TableReport, Verified};
use crate::{Aborted, CompleteOptions, SwitchOptions, SwitchReport, VerifyReport, finish};

impl Worker {
    /// Returns once the receiving side is fully built and holds all that was committed before.
    pub async fn wait(&self) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let live = self.live(None).await?;
            match tokio::try_join!(live.schema.check(), live.link.catch_up()) {
                Err(error) if error.is_transient() => backoff.rest().await,
                result => return result.map(drop),
            }
        }
    }

    pub async fn verify(&self, repair: bool) -> Result<VerifyReport> {
        self.require_built().await?;
        let compare = async |only: Option<&[TableName]>| {
            let wanted = |name: &TableName| only.is_none_or(|only| only.contains(name));
            self.in_live_term(|live| async move { verify::verify(&live, wanted).await }).await
        };
        let (differing, mut results): (Vec<_>, Vec<_>) =
            compare(None).await?.into_iter().partition(|table| table.report.differences > 0);
        let mut repaired = Vec::new();
        if repair && !differing.is_empty() {
            let differing = &differing;
            let mend =
                self.in_live_term(|live| async move { verify::repair(&live, differing).await });
            if mend.await? == Repaired::InNextTerm {
                drop(self.suspend().await);
            }
            let names: Vec<_> = differing.iter().map(|table| table.name.clone()).collect();
            results.extend(compare(Some(&names)).await?);
            repaired = reports(differing);
        } else {
            results.extend(differing);
        }
        results.sort_by(|a, b| a.name.cmp(&b.name));

        let live = self.live(Some(retry::PATIENCE)).await?;
        let unstreamed = live.pairs.iter().filter(|pair| !pair.from.streamed);
        Ok(VerifyReport {
            equal: results.iter().all(|table| table.report.differences == 0),
            tables: reports(&results),
            repaired,
            copied_at_switch: unstreamed.map(|pair| pair.from.name.to_string()).collect(),
        })
    }

    /// Fails with the old side writable, or with [`BothFenced`](segue_core::ErrorKind::BothFenced).
    /// Must not be cancelled.
    pub async fn switch(&self, options: &SwitchOptions) -> Result<SwitchReport> {
        let direction = options.direction;
        if direction == Direction::Forward {
            self.require_built().await?;
        }
        if let Some(report) = self.already_switched(options).await? {
            return Ok(report);
        }
        if options.verify && !self.verify(false).await?.equal {
            let name = &self.workflow.name;
            return Err(Error::failed("no traffic was moved: the two sides differ")
                .hint(format!("see how with segue verify {name}, and mend them with --repair")));
        }
        let prepared = self.in_live_term(|live| async move {
            let fences = self.fences.lock().await;
            if !live.is_current() {
                return Err(Error::transient("the change stream was interrupted"));
            }
            if live.term.direction() != direction
                || read_fence(&self.workflow, direction.to()).await?.state.open
            {
                return Ok(None);
            }
            Ok(Some((prepare(&live, options).await?, fences)))
        });
        let Some(((warnings, pause), fences)) = prepared.await? else {
            let report = self.already_switched(options).await?;
            return report.ok_or_else(|| Error::failed("another switch is under way"));
        };
        let Some(pause) = pause else {
            return Ok(SwitchReport { warnings, ..SwitchReport::unmoved(direction.from()) });
        };
        let pausing = self.pause.lock().await;
        let result = pause.run(&*self.traffic).await;
        drop((pausing, fences));
        // The next term streams the other way, or settles what this one could not.
        drop(self.suspend().await);
        result.map(|report| SwitchReport { warnings, ..report })
    }

    async fn already_switched(&self, options: &SwitchOptions) -> Result<Option<SwitchReport>> {
        let writable = options.direction.to();
        let _fences = self.fences.lock().await;
        if !retry::patiently(|| read_fence(&self.workflow, writable)).await?.state.open {
            return Ok(None);
        }
        let hook_error = match options.dry_run {
            true => None,
            false => self.traffic.settle(writable).await.err(),
        };
        Ok(Some(SwitchReport { hook_error, ..SwitchReport::unmoved(writable) }))
    }

    async fn require_built(&self) -> Result<()> {
        let target = &**self.workflow.database(Role::Target);
        let built =
            || async { Ok(target.exists().await? && state::one::<Built>(target).await?.is_some()) };
        if retry::patiently(built).await? {
            return Ok(());
        }
        let name = &self.workflow.name;
        Err(Error::failed("the copy has not finished")
            .hint(format!("wait for it: segue wait {name}")))
    }

    /// `committed` is awaited once the workflow can only end this way; `resumed` says that it was.
    pub async fn complete(
        &self,
        options: CompleteOptions,
        resumed: bool,
        committed: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        retry::patiently(|| self.workflow.may_complete(options, resumed)).await?;
        let _suspended = self.suspend().await;
        let _fences = self.fences.lock().await;
        retry::patiently(|| self.workflow.may_complete(options, resumed)).await?;
        committed.await?;
        retry::patiently(|| finish::complete(self, options)).await?;
        self.standing.send_replace(Standing::Finished);
        Ok(())
    }

    /// `committed` is awaited once the workflow can only end this way.
    pub async fn abort(
        &self,
        keep_data: bool,
        committed: impl Future<Output = Result<()>>,
    ) -> Result<Aborted> {
        retry::patiently(|| self.workflow.may_abort()).await?;
        let _suspended = self.suspend().await;
        let _fences = self.fences.lock().await;
        let source = retry::patiently(|| finish::claim_open_source(self)).await?;
        committed.await?;
        let aborted = finish::abort(self, source, keep_data).await?;
        self.standing.send_replace(Standing::Finished);
        Ok(aborted)
    }
}

fn reports(tables: &[Verified]) -> Vec<TableReport> {
    tables.iter().map(|table| table.report.clone()).collect()
}
