//! Options that commands share, or that belong together.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use segue_core::{Replica, TrafficType, WorkflowName};

use super::values::{cell, chunk_size, duration, replica};

#[derive(Args)]
#[command(next_help_heading = "Routing")]
pub struct RouteArgs {
    /// The route to join [default: the one that serves the source, or a new one named NAME]
    #[arg(long)]
    pub route: Option<WorkflowName>,
    /// A replica of the source, for replica or rdonly traffic
    #[arg(long, value_name = "TYPE[:CELL]=URL", value_parser = replica)]
    pub source_replica: Vec<Replica>,
    /// A replica of the target, for replica or rdonly traffic
    #[arg(long, value_name = "TYPE[:CELL]=URL", value_parser = replica)]
    pub target_replica: Vec<Replica>,
}

#[derive(Args)]
pub struct ProxyArgs {
    pub route: WorkflowName,
    /// The address to listen on, such as 127.0.0.1:6432
    #[arg(long, value_name = "ADDR")]
    pub listen: String,
    /// Create the route, leading to this database, unless it exists
    #[arg(long, value_name = "URL")]
    pub upstream: Option<String>,
    /// A replica of the upstream, for replica or rdonly traffic
    #[arg(long, value_name = "TYPE[:CELL]=URL", value_parser = replica, requires = "upstream")]
    pub replica: Vec<Replica>,
    /// The cell that this proxy's clients are in
    #[arg(long, value_parser = cell)]
    pub cell: Option<String>,
    /// Offer clients TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Lines of "user" "password", for clients that log in with SCRAM or a MySQL scramble
    #[arg(long, value_name = "FILE")]
    pub users: Option<PathBuf>,
}

#[derive(Args)]
pub struct Databases {
    /// The source: postgres://user@host/shop, mysql://…, mongodb://…, kafka://… or sqlite:shop.db
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// The target; the database is created if it does not exist
    #[arg(long, value_name = "URL")]
    pub to: String,
    /// Only these tables: table, schema.table or schema.*, separated by commas
    #[arg(long)]
    pub tables: Vec<String>,
    /// All but these tables
    #[arg(long, value_name = "TABLES")]
    pub exclude_tables: Vec<String>,
    /// A spec that renames, filters and reshapes tables, and has rules for values
    #[arg(long = "file", short = 'f', value_name = "SPEC.yaml")]
    pub spec: Option<PathBuf>,
    /// Accept the consequence of a problem, by the id that its message gives
    #[arg(long, value_name = "ID")]
    pub accept: Vec<String>,
}

#[derive(Args)]
pub struct TuningArgs {
    /// How many chunks, index builds or comparisons run side by side
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub jobs: u8,
    /// How much of a table is copied in one transaction
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = chunk_size)]
    pub chunk_bytes: u64,
}

#[derive(Args)]
#[command(next_help_heading = "Sources without a log")]
pub struct CursorArgs {
    /// Follow this growing field instead of the log; deletes cannot be seen this way
    #[arg(long, value_name = "FIELD")]
    pub cursor: Option<String>,
    /// Read again on this schedule: five cron fields, or six with seconds first [default: once]
    #[arg(long, value_name = "CRON", requires = "cursor")]
    pub schedule: Option<String>,
    /// How many rows are read between two stored positions
    #[arg(long, value_name = "ROWS", default_value_t = 10_000, requires = "cursor")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    pub chunk_size: u64,
}

/// An empty command removes the stored one.
#[derive(Args)]
#[command(next_help_heading = "Hooks, stored with the workflow and run by its worker")]
pub struct HookArgs {
    /// Run before writes pause; if it fails, nothing is switched
    #[arg(long, value_name = "COMMAND")]
    pub before_pause: Option<String>,
    /// Run once the other side takes writes
    #[arg(long, value_name = "COMMAND")]
    pub after_switch: Option<String>,
    /// Run when a switch has been undone
    #[arg(long, value_name = "COMMAND")]
    pub on_undo: Option<String>,
    /// End a hook that takes longer [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub hook_timeout: Option<Duration>,
}

#[derive(Args)]
pub struct SwitchArgs {
    pub name: WorkflowName,
    /// Which of primary, replica and rdonly traffic to move [default: all; with --cells, the reads]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    pub traffic: Vec<TrafficType>,
    /// Move reads only in these cells
    #[arg(long, value_delimiter = ',', value_parser = cell)]
    pub cells: Vec<String>,
    /// Verify first, and refuse if the sides differ
    #[arg(long)]
    pub verify: bool,
    /// Give up the way back: do not stream changes to the side that writes leave
    #[arg(long)]
    pub no_reverse: bool,
    /// Give your word that nothing writes to a side that Segue cannot fence
    #[arg(long)]
    pub writers_stopped: bool,
    /// Give the other side this PostgreSQL slot, starting exactly at the switch
    #[arg(long, value_name = "NAME")]
    pub carry_slot: Vec<String>,
    /// Report what would stop the switch; move nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The longest that writes may pause before the switch is undone
    #[arg(long, default_value = "5s", value_parser = duration)]
    pub timeout: Duration,
    /// Accept the consequence of a problem, by the id that its message gives
    #[arg(long, value_name = "ID")]
    pub accept: Vec<String>,
    #[command(flatten)]
    pub hooks: HookArgs,
}
