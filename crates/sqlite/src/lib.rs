//! Segue's SQLite connector. Other processes, with any build of SQLite, may use the file meanwhile.

mod capture;
mod catalog;
mod cell;
mod design;
mod dialect;
mod error;
mod fence;
mod helpers;
mod journal;
mod lexer;
mod planner;
mod read;
mod session;
mod sql;
mod state;
mod triggers;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use segue_core::{Capture, Database, Error, Fence, Result, Role, Selection, WorkflowName};
use tokio::sync::watch;

use crate::helpers::Helpers;
pub use crate::planner::SqlitePlanner;
use crate::session::Pool;

/// One SQLite file, as one workflow sees it. Opens it only when it is used, and never creates it.
#[derive(Clone)]
pub struct Sqlite {
    role: Role,
    selection: Selection,
    helpers: Arc<Helpers>,
    pool: Arc<Pool>,
    /// Tells the stream that somebody waits for it to reach the end of the log.
    marks: watch::Sender<()>,
}

impl Sqlite {
    pub fn new(
        url: &str,
        role: Role,
        workflow: &WorkflowName,
        selection: &Selection,
    ) -> Result<Self> {
        Ok(Self {
            role,
            selection: selection.clone(),
            helpers: Arc::new(Helpers::new(workflow)),
            pool: Pool::new(Self::absolute_path(url, role)?, role),
            marks: watch::Sender::new(()),
        })
    }

    fn absolute_path(url: &str, role: Role) -> Result<PathBuf> {
        let path = url.strip_prefix("sqlite:").map(|rest| rest.strip_prefix("//").unwrap_or(rest));
        (path.filter(|path| *path != ":memory:"))
            .and_then(|path| std::path::absolute(path).ok())
            .ok_or_else(|| {
                Error::usage(format!("the {role}'s URL names no file"))
                    .hint("write it as sqlite:shop.db or sqlite:/var/lib/shop.db")
            })
    }

    fn path(&self) -> &Path {
        &self.pool.path
    }
}

impl Database for Sqlite {
    fn address(&self) -> String {
        format!("sqlite:{}", self.path().display())
    }

    fn own_name(&self) -> &str {
        "main"
    }

    fn client_url(&self) -> String {
        self.address()
    }

    fn capture(&self) -> Option<&dyn Capture> {
        Some(self)
    }

    fn fence(&self) -> Option<&dyn Fence> {
        Some(self)
    }
}
