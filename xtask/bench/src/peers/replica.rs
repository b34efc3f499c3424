//! MariaDB's own replication, with parallel appliers. It writes no binary log.

use segue_testkit::AnyDatabase;
use segue_testkit::mysql::{Account, Database, Server};

use crate::arena::{Arena, PATIENCE};

pub struct Replica {
    source: Database,
    /// Has the source's name.
    pub database: Database,
}

impl Replica {
    /// Follows `source` from the start of its log, which must hold no other database.
    pub fn new(arena: &Arena, source: &Database, server: &Server) -> Self {
        server.execute(&format!(
            "SET GLOBAL slave_parallel_threads = {}, GLOBAL slave_parallel_mode = optimistic,
               GLOBAL slave_parallel_max_queued = 4194304, GLOBAL gtid_slave_pos = '',
               GLOBAL replicate_wild_ignore_table = '%.\\_segue%';
             CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'root',
               MASTER_PASSWORD = '{}', MASTER_USE_GTID = slave_pos",
            arena.cores * 4,
            source.server().port(),
            Account::Root.password()
        ));
        Self { source: source.clone(), database: server.database_named(source.name()) }
    }

    /// Runs until it has all that the source has committed.
    pub fn catch_up(&self) {
        let end = self.source.lines("SELECT @@gtid_binlog_pos").remove(0);
        self.database.server().execute("START SLAVE");
        let wait = format!("SELECT MASTER_GTID_WAIT('{end}', {})", PATIENCE.as_secs());
        assert_eq!(self.database.server().database_named("mysql").scalar::<i32>(&wait), 0);
    }

    pub fn stop(&self) {
        self.database.server().execute("STOP SLAVE");
    }
}
