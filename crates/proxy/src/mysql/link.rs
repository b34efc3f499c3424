//! A session's connection to one server.

use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use segue_core::{DatabaseId, TrafficType};
use segue_mysqlclient::{Connection, Packets};
use segue_wire::mysql::{Done, Failure, command, status, tag};

use super::account::Account;
use super::{Frontend, Stop};
use crate::traffic::Layout;

pub struct Link {
    pub connection: Connection,
    pub database: DatabaseId,
    pub server: String,
    /// What the route's database is called here.
    pub name: String,
    /// Whether it has the tables of no scope, and so what the session has that cannot move.
    pub is_home: bool,
    /// As of the last reply to the client.
    pub status: u16,
    /// The server's ids of prepared statements, by the client's.
    pub prepared: HashMap<u32, u32>,
    /// The client's statements that have an open cursor here.
    pub cursors: HashSet<u32>,
}

impl Link {
    /// Logs in to the first of the database's servers that answers.
    pub async fn open(
        frontend: &Frontend,
        account: &Account,
        layout: &Layout,
        database: DatabaseId,
        turn: u64,
    ) -> Result<Self, Stop> {
        let mut stop = Stop::Gone;
        for server in layout.servers_in_turn(database, turn) {
            match account.log_in(server).await {
                Ok((connection, name)) => {
                    frontend.door.remember(account, server, connection.greeting());
                    let (status, server) = (connection.status(), server.to_owned());
                    let (prepared, cursors) = Default::default();
                    let mut link = Self {
                        connection,
                        database,
                        server,
                        name,
                        is_home: false,
                        status,
                        prepared,
                        cursors,
                    };
                    link.guard(account).await?;
                    return Ok(link);
                }
                Err(error) => stop = error,
            }
        }
        Err(stop)
    }

    /// Makes the session read-only, unless its traffic is the primary's.
    pub async fn guard(&mut self, account: &Account) -> Result<(), Stop> {
        if account.traffic != TrafficType::Primary {
            self.run(b"SET SESSION TRANSACTION READ ONLY").await?;
        }
        Ok(())
    }

    pub fn packets(&mut self) -> &mut Packets {
        self.connection.packets()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.status & status::IN_TRANSACTION != 0
    }

    pub fn serves(&self, layout: &Layout, database: DatabaseId) -> bool {
        self.database == database && layout.uses(database, &self.server)
    }

    pub fn is_obsolete(&self, layout: &Layout) -> bool {
        !layout.uses(self.database, &self.server)
    }

    /// A server speaks unasked only to say goodbye.
    pub fn has_closed(&mut self) -> bool {
        self.packets().fill().now_or_never().is_some()
    }

    pub async fn run(&mut self, sql: &[u8]) -> Result<(), Stop> {
        self.connection.batch(sql).await?;
        self.status = self.connection.status();
        Ok(())
    }

    /// Runs a command that is answered by one packet.
    pub async fn command(&mut self, parts: &[&[u8]]) -> Result<(), Stop> {
        self.packets().queue_command(parts);
        self.packets().flush().await?;
        let reply = self.packets().read().await?;
        if reply.first() == Some(&tag::ERROR) {
            return Err(Stop::Fatal(Failure::decode(&reply)?));
        }
        self.status = Done::decode(&reply)?.status;
        Ok(())
    }

    /// Tells whether the session held any named lock, whichever statement or routine took it.
    pub async fn release_locks(&mut self) -> Result<bool, Stop> {
        if self.has_closed() {
            return Ok(false);
        }
        let rows = self.connection.query("SELECT RELEASE_ALL_LOCKS() LIMIT 1").await?;
        Ok(rows.iter().any(|row| row.text(0) != "0"))
    }

    /// The server does not answer this. If writing fails, the next read finds out why.
    pub async fn close_statement(&mut self, id: u32) {
        self.cursors.remove(&id);
        if let Some(own) = self.prepared.remove(&id) {
            self.packets().queue_command(&[&[command::CLOSE], &own.to_le_bytes()]);
            let _ = self.packets().flush().await;
        }
    }
}

/// Without a goodbye the server counts, and may log, an aborted connection.
impl Drop for Link {
    fn drop(&mut self) {
        self.packets().queue_command(&[&[command::QUIT]]);
        let _ = self.packets().flush().now_or_never();
    }
}
