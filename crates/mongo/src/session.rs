//! Running commands. All go to the primary, whatever the URL prefers.

use std::time::Duration;

use bson::{Document, RawDocumentBuf, doc};
use mongodb::options::ClientOptions;
use mongodb::{Client, ClientSession};
use segue_core::Role;
use tokio::sync::{Mutex, OnceCell};

use crate::Mongo;
use crate::error::{Fault, Outcome};
use crate::server::Server;

/// How the server lists Segue's connections, unless the URL gives another name.
pub const APPLICATION: &str = "segue";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A batch is copied several times on its way, and can weigh 16 MB however few documents are asked
/// for. So jobs take turns with those above this size, which also spares the server's cache.
pub const LARGE_BYTES: usize = 3 << 20;

#[derive(Default)]
pub struct Clients {
    general: OnceCell<Client>,
    /// Apart, since a take-over kills writers' sessions, and a client reuses its sessions.
    writing: OnceCell<Client>,
    pub server: OnceCell<Server>,
    pub is_read_only: OnceCell<bool>,
    /// Held while a batch of [`LARGE_BYTES`] is read.
    pub large_read: Mutex<()>,
    /// Held while such a batch is written.
    pub large_write: Mutex<()>,
}

/// Commands that run one after another, maybe in a transaction. Dropping it undoes that.
pub struct Session {
    pub driver: ClientSession,
    database: mongodb::Database,
    role: Role,
}

impl Session {
    /// Fails also if the reply reports a refused write or an unmet write concern.
    pub async fn run_raw(&mut self, command: RawDocumentBuf) -> Outcome<RawDocumentBuf> {
        let reply = self.database.run_raw_command(command).session(&mut self.driver).as_raw().await;
        checked(reply, self.role)
    }

    pub async fn run(&mut self, command: Document) -> Outcome<Document> {
        Ok(self.run_raw(command.try_into()?).await?.try_into()?)
    }
}

fn checked(reply: mongodb::error::Result<RawDocumentBuf>, role: Role) -> Outcome<RawDocumentBuf> {
    let reply = reply.map_err(|error| Fault::of_driver(&error, role))?;
    Fault::in_reply(&reply, role).map_or(Ok(reply), Err)
}

/// `command` such that no failover undoes it once it has returned.
pub fn durably(mut command: Document) -> Document {
    command.insert("writeConcern", doc! { "w": "majority", "j": true });
    command
}

impl Mongo {
    pub(crate) fn fault(&self, error: &mongodb::error::Error) -> Fault {
        Fault::of_driver(error, self.role)
    }

    async fn connect(&self) -> Outcome<Client> {
        let options = ClientOptions::parse(self.address.settings.clone()).await;
        let mut options = options.map_err(|error| self.fault(&error))?;
        options.app_name.get_or_insert_with(|| APPLICATION.to_owned());
        options.connect_timeout.get_or_insert(CONNECT_TIMEOUT);
        options.server_selection_timeout.get_or_insert(CONNECT_TIMEOUT);
        options.retry_writes = Some(true);
        options.max_pool_size = Some(200);
        (options.selection_criteria, options.read_concern, options.write_concern) =
            (None, None, None);
        Client::with_options(options).map_err(|error| self.fault(&error))
    }

    pub(crate) async fn client(&self) -> Outcome<&Client> {
        self.clients.general.get_or_try_init(|| self.connect()).await
    }

    pub(crate) async fn session(&self) -> Outcome<Session> {
        self.session_of(self.client().await?).await
    }

    pub(crate) async fn writing_session(&self) -> Outcome<Session> {
        self.session_of(self.clients.writing.get_or_try_init(|| self.connect()).await?).await
    }

    async fn session_of(&self, client: &Client) -> Outcome<Session> {
        let driver = client.start_session().causal_consistency(false).await;
        let driver = driver.map_err(|error| self.fault(&error))?;
        Ok(Session { driver, database: client.database(self.name()), role: self.role })
    }

    /// Runs `command` in the moved database. See [`Session::run_raw`].
    pub(crate) async fn run(&self, command: Document) -> Outcome<Document> {
        self.run_in(self.name(), command).await
    }

    pub(crate) async fn run_admin(&self, command: Document) -> Outcome<Document> {
        self.run_in("admin", command).await
    }

    pub(crate) async fn run_in(&self, database: &str, command: Document) -> Outcome<Document> {
        let database = self.client().await?.database(database);
        Ok(checked(database.run_command(command).as_raw().await, self.role)?.try_into()?)
    }
}
