use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use segue_core::{Replica, TrafficType, WorkflowName};

use crate::commands::LdesArgs;

const MIN_CHUNK: ByteSize = ByteSize::kib(8);
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Moves live data without downtime: copy, stream, verify, switch, keep the way back.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON: one object, or one a line from commands that keep running
    #[arg(long, global = true, help_heading = "General options")]
    pub json: bool,
    /// The folder of the control store [default: segue in the user's state directory]
    #[arg(long, global = true, env = "SEGUE_CONTROL", hide_env_values = true)]
    #[arg(value_name = "PATH", help_heading = "General options")]
    pub control: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report every problem and the plan of a move; change nothing
    Check {
        #[command(flatten)]
        databases: Databases,
        #[command(flatten)]
        cursor: CursorArgs,
        /// Check this broker too, as the buffer of a move
        #[arg(long, value_name = "URL", conflicts_with_all = ["copy", "cursor"])]
        via: Option<String>,
        /// Check for `copy`, which needs only read access on the source
        #[arg(long)]
        copy: bool,
    },
    /// Make one consistent copy, then exit
    Copy {
        #[command(flatten)]
        databases: Databases,
        #[command(flatten)]
        tuning: TuningArgs,
    },
    /// Check, copy, then stream changes; stays in the foreground
    Move {
        name: WorkflowName,
        #[command(flatten)]
        databases: Databases,
        #[command(flatten)]
        tuning: TuningArgs,
        #[command(flatten)]
        cursor: CursorArgs,
        /// Pass the changes through a topic, to appliers that run apart: kafka://host:9092
        #[arg(long, value_name = "URL", conflicts_with = "cursor")]
        via: Option<String>,
        /// With --via, which part this process plays
        #[arg(long, value_enum, default_value_t)]
        role: ProcessRole,
        #[command(flatten)]
        route: RouteArgs,
        #[command(flatten)]
        hooks: HookArgs,
    },
    /// Resume a stored workflow; stays in the foreground
    Run {
        name: WorkflowName,
        /// For a workflow with --via, which part this process plays
        #[arg(long, value_enum, default_value_t, conflicts_with_all = ["recopy", "accept"])]
        role: ProcessRole,
        /// Copy these tables again
        #[arg(long, value_name = "TABLES")]
        recopy: Vec<String>,
        /// Accept a problem, by the id that its message gives, until this process ends
        #[arg(long, value_name = "ID")]
        accept: Vec<String>,
    },
    /// Show state, progress, lag, traffic and what may be done next
    Show {
        name: Option<WorkflowName>,
        /// Keep showing, every two seconds
        #[arg(long)]
        watch: bool,
    },
    /// Wait until the other side holds all that was committed before the call
    Wait {
        name: WorkflowName,
        /// Give up after this long; 0 waits without limit
        #[arg(long, default_value = "60s", value_parser = duration)]
        timeout: Duration,
    },
    /// Compare both sides exactly, while writes go on
    Verify {
        name: WorkflowName,
        /// Copy the differing rows again from the side that takes writes
        #[arg(long)]
        repair: bool,
    },
    /// Move traffic to the target, and stream its changes back
    Switch(SwitchArgs),
    /// Move traffic back to the source
    Reverse(SwitchArgs),
    /// End a workflow whose traffic is switched, and clean up
    Complete {
        name: WorkflowName,
        /// Drop the moved tables from the source
        #[arg(long)]
        drop_source: bool,
        /// The source no longer exists; clean up only the target
        #[arg(long, conflicts_with = "drop_source")]
        source_gone: bool,
        /// Accept the consequence of a problem, by the id that its message gives
        #[arg(long, value_name = "ID")]
        accept: Vec<String>,
        /// Do not ask before dropping
        #[arg(long, short)]
        yes: bool,
    },
    /// End a workflow whose traffic is not switched, and drop what it created
    Abort {
        name: WorkflowName,
        /// Keep the tables and rows on the target
        #[arg(long)]
        keep_data: bool,
        /// Do not ask before dropping
        #[arg(long, short)]
        yes: bool,
    },
    /// Serve a route to PostgreSQL clients, and hold them during a switch
    Proxy(ProxyArgs),
    /// Send an LDES Server's members from MongoDB to Kafka, as the LDES Data Migrator does
    Ldes(LdesArgs),
    /// Move a generated SQLite shop while it takes orders; needs no server
    Demo,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ProcessRole {
    /// Copy, send the changes, and serve the other commands
    #[default]
    Worker,
    /// Write a share of the topic's changes to the target
    Apply,
}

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

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = humantime::parse_duration(text).ok().filter(|parsed| *parsed <= LONGEST_DURATION);
    parsed.ok_or_else(|| "write up to a year with its unit, such as 500ms, 30s or 2h".to_owned())
}

fn chunk_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= MIN_CHUNK);
    size.map(|size| size.0).ok_or_else(|| format!("write at least {MIN_CHUNK}, such as 64MiB"))
}

fn cell(text: &str) -> Result<String, String> {
    text.trim().parse::<WorkflowName>().map(|name| name.to_string()).map_err(|error| error.message)
}

fn replica(text: &str) -> Result<Replica, String> {
    let form = || "write replica=URL or rdonly=URL, with a cell as in replica:a=URL".to_owned();
    let (label, url) = text.split_once('=').ok_or_else(form)?;
    let (traffic, in_cell) = label.split_once(':').map_or((label, None), |(t, c)| (t, Some(c)));
    let traffic = traffic.parse().ok().filter(|traffic| *traffic != TrafficType::Primary);
    Ok(Replica {
        traffic: traffic.ok_or_else(form)?,
        cell: in_cell.map(cell).transpose()?,
        url: url.to_owned(),
    })
}
