//! The benchmarks.

mod catch_up;
mod copy;
mod engines;
mod kafka;
mod lag;
mod ldes;
mod memory;
mod mongo_copy;
mod mysql_catch_up;
mod pause;
mod proxy;
mod verify;

use crate::arena::Arena;
use crate::report::Report;

const SEGUE: &str = "Segue";
const SUBSCRIPTION: &str = "subscription";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Job {
    /// Five million rows, with indexes and statistics
    Copy,
    /// Backlogs of TPC-B transactions and of single-row updates
    CatchUp,
    /// From a commit to its arrival, at 1,000 transactions a second
    Lag,
    /// Comparing five million rows
    Verify,
    /// Segue's peak memory in a copy and in one huge transaction
    Memory,
    /// A client's worst latency in a switch, at 500 transactions a second
    Pause,
    /// Single-row reads through the proxy
    Proxy,
    /// Two million rows from MySQL to PostgreSQL
    MysqlToPostgres,
    /// Two million rows from SQLite to PostgreSQL
    SqliteToPostgres,
    /// Two million rows from MySQL to MySQL
    MysqlCopy,
    /// A backlog of sysbench's oltp_write_only
    MysqlCatchUp,
    /// Backlogs of changes in PostgreSQL and MySQL, to Kafka
    Kafka,
    /// Two million documents from MongoDB to MongoDB, with indexes
    MongoCopy,
    /// 300,000 LDES members from MongoDB to Kafka
    Ldes,
}

impl Job {
    pub fn measure(self, arena: &Arena, report: &mut Report) {
        eprintln!("{self:?}");
        match self {
            Self::Copy => copy::measure(arena, report),
            Self::CatchUp => catch_up::measure(arena, report),
            Self::Lag => lag::measure(arena, report),
            Self::Verify => verify::measure(arena, report),
            Self::Memory if !arena.has_segue() => eprintln!("  has no peer; skipped"),
            Self::Memory => memory::measure(arena, report),
            Self::Pause => pause::measure(arena, report),
            Self::Proxy => proxy::measure(arena, report),
            Self::MysqlToPostgres => engines::mysql_to_postgres(arena, report),
            Self::SqliteToPostgres => engines::sqlite_to_postgres(arena, report),
            Self::MysqlCopy => engines::mysql_to_mysql(arena, report),
            Self::MongoCopy => mongo_copy::measure(arena, report),
            Self::Kafka => kafka::measure(arena, report),
            Self::MysqlCatchUp => mysql_catch_up::measure(arena, report),
            Self::Ldes => ldes::measure(arena, report),
        }
    }
}
