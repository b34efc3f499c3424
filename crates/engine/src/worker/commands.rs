//! What can be asked of a worker.

use segue_core::{Error, Result, Role, TableName};

use super::{Standing, Worker};
use crate::retry::{self, Backoff};
use crate::state::{self, Built};
use crate::verify::{self, Repaired, TableReport, Verified};
use crate::{Aborted, CompleteOptions, VerifyReport, finish};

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
            copied_at_switch: unstreamed.map(|pair| pair.name().to_string()).collect(),
        })
    }

    pub(super) async fn require_built(&self) -> Result<()> {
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
        if !resumed {
            let _fences = self.fences.lock().await;
            self.settle_traffic(Role::Target).await;
            self.require_no_reads_on(Role::Source).await?;
        }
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
        retry::patiently(|| self.workflow.may_abort(keep_data)).await?;
        if self.workflow.takes_writes(Role::Source).await.unwrap_or(false) {
            let _fences = self.fences.lock().await;
            self.settle_traffic(Role::Source).await;
        }
        self.require_no_reads_on(Role::Target).await?;
        let _suspended = self.suspend().await;
        let _fences = self.fences.lock().await;
        let source = retry::patiently(|| finish::claim_open_source(self, keep_data)).await?;
        committed.await?;
        let aborted = finish::abort(self, source, keep_data).await?;
        self.standing.send_replace(Standing::Finished);
        Ok(aborted)
    }
}

fn reports(tables: &[Verified]) -> Vec<TableReport> {
    tables.iter().map(|table| table.report.clone()).collect()
}
