//! Where the fence cannot refuse `TRUNCATE`, the closed side is watched for it.

use std::convert::Infallible;
use std::time::Duration;

use segue_core::{Error, Result, Truncated};

use crate::pair::Pair;
use crate::state::{self, Record, Watched};
use crate::term::Term;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct TruncationWatch {
    term: Term,
    pairs: Vec<Pair>,
}

impl TruncationWatch {
    pub fn new(term: &Term, pairs: &[Pair]) -> Self {
        Self { term: term.clone(), pairs: pairs.to_vec() }
    }

    /// At the start of a term: stops once, and has the next run copy the emptied tables again.
    pub async fn start(&self) -> Result<()> {
        let found = self.look().await?;
        self.store(&found).await?;
        self.report(&found).map_err(|error| {
            let name = &self.term.workflow.name;
            Error::failed(error.message)
                .hint(format!("stop the client that does it, then copy again: segue run {name}"))
        })
    }

    /// Returns once there is a truncation, which is left to the next term, or an error.
    pub async fn run(&self) -> Result<Infallible> {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let found = self.look().await?;
            self.report(&found)?;
            self.store(&found).await?;
        }
    }

    pub async fn check(&self) -> Result<()> {
        self.report(&self.look().await?)
    }

    async fn look(&self) -> Result<Truncated> {
        let to = &self.term.to;
        let Some(truncations) = to.capture()?.truncations() else {
            return Ok(Truncated::default());
        };
        let watched = state::one::<Watched>(&*to.database).await?;
        let watched = watched.filter(|it| it.version == self.term.fence.state.version);
        let tables: Vec<_> = self.pairs.iter().map(|pair| pair.to.name.clone()).collect();
        truncations.since(watched.as_ref().map(|it| it.cursor.as_str()), &tables).await
    }

    async fn store(&self, found: &Truncated) -> Result<()> {
        let Some(cursor) = found.cursor.clone() else { return Ok(()) };
        let mut writer = self.term.to.writer().await?;
        for pair in self.pairs.iter().filter(|pair| found.tables.contains(&pair.to.name)) {
            pair.record.mark_for_copy(&mut *writer);
        }
        Watched { version: self.term.fence.state.version, cursor }.put(&mut *writer);
        writer.commit().await
    }

    fn report(&self, found: &Truncated) -> Result<()> {
        if found.tables.is_empty() {
            return Ok(());
        }
        let tables: Vec<_> = found.tables.iter().map(ToString::to_string).collect();
        let (tables, role) = (tables.join(", "), self.term.to.role);
        Err(Error::transient(format!(
            "{tables} was truncated on the {role}, which is closed to writes"
        )))
    }
}
