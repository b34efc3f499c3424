//! Workflows that run one way and move no traffic, because one end is Kafka or has no log.

mod cursor;
mod feeder;
mod ldes;
mod publish;
mod schedule;
mod subscribe;
pub mod topic_writer;
mod upsert;

use async_trait::async_trait;
use segue_core::{Plan, Result};

pub use self::cursor::{Follow, Following};
pub use self::feeder::Feeder;
pub use self::ldes::Ldes;
pub use self::publish::Publish;
pub use self::schedule::Schedule;
pub use self::subscribe::Subscribe;
use crate::{Activity, Status, VerifyReport};

/// The caller retries transient errors, and holds the workflow's lease for all that writes.
#[async_trait]
pub trait Feed: Send + Sync {
    /// Of the source and the target, without any secret.
    fn addresses(&self) -> [String; 2];

    fn activity(&self) -> &Activity;

    /// Reports every problem, unreachable servers too, and changes nothing.
    async fn check(&self) -> Result<Plan>;

    /// Whether either end holds progress of this workflow, so that it needs no check.
    async fn has_started(&self) -> Result<bool>;

    /// Starts or resumes. Returns when a single run is done, and may be dropped at any time.
    async fn run(&self) -> Result<()>;

    /// Returns once the target holds all that was committed before the call, while `run` runs.
    async fn wait(&self) -> Result<()>;

    /// Compares both ends while `run` runs, or fails and says why they cannot be compared.
    async fn verify(&self, repair: bool) -> Result<VerifyReport>;

    /// Only reads.
    async fn status(&self) -> Status;

    /// The tables or topics that this workflow created. Asks only the target.
    async fn created(&self) -> Result<Vec<String>>;

    /// Removes what it keeps on the source, without asking the target. Can be repeated.
    async fn free_source(&self) -> Result<()> {
        Ok(())
    }

    /// Removes the progress, and what was `created` too unless `keep_data`.
    /// Can be repeated. Returns what had to stay, each with the reason.
    async fn end(&self, keep_data: bool) -> Result<Vec<String>>;
}
