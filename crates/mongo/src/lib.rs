//! MongoDB as a source and a target, on raw BSON and change streams.

mod address;
mod alter;
mod batches;
mod capture;
mod catalog;
mod cursor;
mod design;
mod dialect;
mod error;
mod expiry;
mod fence;
mod helpers;
mod json;
mod planner;
mod privileges;
mod read;
mod row;
mod series;
mod server;
mod session;
mod state;
mod write;

use std::sync::Arc;

use segue_core::{Capture, Database, Fence, Result, Role, Selection, WorkflowName};

use crate::address::Address;
use crate::helpers::Helpers;
pub use crate::planner::MongoPlanner;
pub use crate::series::{MongoSeries, SeriesFields};
use crate::session::Clients;

/// One MongoDB database, as one workflow sees it. Connects only when it is used.
#[derive(Clone)]
pub struct Mongo {
    role: Role,
    selection: Selection,
    address: Arc<Address>,
    helpers: Arc<Helpers>,
    clients: Arc<Clients>,
    urgency: Arc<capture::Urgency>,
    /// Held by whoever reads or changes the fence in this process.
    fence_turn: Arc<tokio::sync::Mutex<()>>,
}

impl Mongo {
    pub fn new(
        url: &str,
        role: Role,
        workflow: &WorkflowName,
        selection: &Selection,
    ) -> Result<Self> {
        Ok(Self {
            role,
            selection: selection.clone(),
            address: Arc::new(Address::parse(url, role)?),
            helpers: Arc::new(Helpers::new(workflow)),
            clients: Arc::default(),
            urgency: Arc::default(),
            fence_turn: Arc::default(),
        })
    }

    fn name(&self) -> &str {
        &self.address.database
    }
}

impl Database for Mongo {
    fn address(&self) -> String {
        self.address.location.clone()
    }

    fn own_name(&self) -> &str {
        self.name()
    }

    fn client_url(&self) -> String {
        self.address.client_url.clone()
    }

    fn capture(&self) -> Option<&dyn Capture> {
        Some(self)
    }

    fn fence(&self) -> Option<&dyn Fence> {
        Some(self)
    }
}
