mod groups;
mod values;

use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};
use segue_core::WorkflowName;

pub use self::groups::*;
pub use self::values::duration;
use crate::commands::LdesArgs;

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
