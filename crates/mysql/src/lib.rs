//! Segue's connector for MySQL 8.0 and MariaDB 10.6, and later versions.

mod capture;
mod catalog;
mod design;
mod dialect;
mod error;
mod fence;
mod helpers;
mod lexer;
mod planner;
mod polite;
mod processes;
mod programs;
mod read;
mod script;
mod session;
mod sql;
mod state;
mod write;

use std::sync::Arc;

use segue_core::{Capture, Database, Error, Fence, Lull, Result, Role, Selection, WorkflowName};
use segue_mysqlclient::Config;

use crate::error::Classify;
use crate::helpers::Helpers;
pub use crate::planner::MySqlPlanner;
use crate::session::{Pool, Purpose};

/// One MySQL or MariaDB database, as one workflow sees it. Connects only when it is used.
#[derive(Clone)]
pub struct MySql {
    config: Config,
    role: Role,
    selection: Selection,
    helpers: Arc<Helpers>,
    readers: Arc<Pool>,
    writers: Arc<Pool>,
    bookmarks: Arc<capture::Bookmarks>,
    /// Has an open stream say where it is, even if the log is quiet.
    marks: tokio::sync::watch::Sender<()>,
}

impl MySql {
    pub fn new(
        url: &str,
        role: Role,
        workflow: &WorkflowName,
        selection: &Selection,
    ) -> Result<Self> {
        let config = Config::parse(url).classify(role)?;
        if config.database().is_none() {
            return Err(Error::usage(format!("the {role}'s URL names no database"))
                .hint("write it as mysql://USER@HOST/DATABASE"));
        }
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
        let (bookmarks, marks) = Default::default();
        Self { config, role, selection, helpers, readers, writers, bookmarks, marks }
    }

    /// The name of the database.
    fn name(&self) -> &str {
        self.config.database().unwrap_or_default()
    }
}

impl Database for MySql {
    fn address(&self) -> String {
        self.config.redacted()
    }

    fn own_name(&self) -> &str {
        self.name()
    }

    fn client_url(&self) -> String {
        self.config.anonymous_url()
    }

    fn use_lull(&self, lull: Arc<dyn Lull>) {
        for pool in [&self.readers, &self.writers] {
            pool.lull.get_or_init(|| lull.clone());
        }
    }

    fn capture(&self) -> Option<&dyn Capture> {
        Some(self)
    }

    fn fence(&self) -> Option<&dyn Fence> {
        Some(self)
    }
}
