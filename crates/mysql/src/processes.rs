//! The server's connections.

use segue_core::Result;
use segue_mysqlclient::Row;

use crate::session::Session;

pub struct Process {
    pub id: u64,
    pub user: String,
    pub database: String,
    pub seconds: u64,
    pub state: String,
    /// Its first hundred characters.
    pub statement: String,
}

impl Session {
    /// MySQL 9 fails any query on `information_schema.processlist` while some statement in it
    /// holds raw bytes, so that is not used.
    pub async fn processes(&mut self) -> Result<Vec<Process>> {
        let process = |row: &Row| Process {
            id: row.parse(0).unwrap_or(0),
            user: row.text(1).to_owned(),
            database: row.text(3).to_owned(),
            seconds: row.parse(5).unwrap_or(0),
            state: row.text(6).to_owned(),
            statement: row.text(7).to_owned(),
        };
        Ok(self.rows("SHOW PROCESSLIST").await?.iter().map(process).collect())
    }
}
