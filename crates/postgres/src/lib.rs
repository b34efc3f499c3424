//! Segue's PostgreSQL connector, for versions 13 to 18.

mod capture;
mod catalog;
mod design;
mod dialect;
mod dump;
mod error;
mod fence;
mod helpers;
mod keys;
mod planner;
mod read;
mod session;
mod sql;
mod state;
mod visibility;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use segue_core::{Capture, Database, Definitions, Fence, Result, Role, Selection, WorkflowName};
use segue_pgclient::Config;

use crate::error::Classify;
use crate::helpers::Helpers;
pub use crate::planner::PostgresPlanner;
use crate::session::{Pool, Purpose};

/// One PostgreSQL database, as one workflow sees it. Connects only when it is used.
#[derive(Clone)]
pub struct Postgres {
    config: Config,
    role: Role,
    selection: Selection,
    helpers: Arc<Helpers>,
    readers: Arc<Pool>,
    writers: Arc<Pool>,
    bulk_has_failed: Arc<AtomicBool>,
    /// With the stamp from before they were read.
    last_definitions: Arc<tokio::sync::Mutex<Option<(String, Definitions)>>>,
}

impl Postgres {
    pub fn new(
        url: &str,
        role: Role,
        workflow: &WorkflowName,
        selection: &Selection,
    ) -> Result<Self> {
        let config = Config::parse(url).classify(role)?;
        Ok(Self::from_config(config, role, Arc::new(Helpers::new(workflow)), selection.clone()))
    }

    fn from_config(
        config: Config,
        role: Role,
        helpers: Arc<Helpers>,
        selection: Selection,
    ) -> Self {
        let pool = |purpose| Pool::new(config.clone(), role, helpers.clone(), purpose);
        let (readers, writers) = (pool(Purpose::General), pool(Purpose::Writing));
        Self {
            config,
            role,
            selection,
            helpers,
            readers,
            writers,
            bulk_has_failed: Arc::default(),
            last_definitions: Arc::default(),
        }
    }

    /// Another database on the same server, reached with the same account.
    fn sibling(&self, database: &str) -> Self {
        let config = self.config.with_database(database);
        Self::from_config(config, self.role, self.helpers.clone(), self.selection.clone())
    }
}

impl Database for Postgres {
    fn address(&self) -> String {
        self.config.redacted()
    }

    fn own_name(&self) -> &str {
        self.config.database()
    }

    fn client_url(&self) -> String {
        self.config.anonymous_url()
    }

    fn capture(&self) -> Option<&dyn Capture> {
        Some(self)
    }

    fn fence(&self) -> Option<&dyn Fence> {
        Some(self)
    }
}
