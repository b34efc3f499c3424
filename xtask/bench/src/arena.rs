//! The conditions that all contenders share.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use segue_testkit::{Process, Segue, Server, search_path};

/// How long any one step may take.
pub const PATIENCE: Duration = Duration::from_secs(3600);

const SETTINGS: &[(&str, &str)] = &[
    ("fsync", "on"),
    ("shared_buffers", "1GB"),
    ("maintenance_work_mem", "256MB"),
    ("max_wal_size", "8GB"),
    ("checkpoint_timeout", "30min"),
    ("max_worker_processes", "32"),
    ("max_logical_replication_workers", "16"),
    ("max_sync_workers_per_subscription", "8"),
    // Otherwise a subscription's workers idle for up to five seconds before they start.
    ("wal_retrieve_retry_interval", "20ms"),
    // It would work off one contender's rows in another's time.
    ("autovacuum", "off"),
];

pub struct Arena {
    pub source: Server,
    pub target: Server,
    pub runs: u32,
    pub cores: usize,
    scale: f64,
    binary: Option<PathBuf>,
}

impl Arena {
    pub fn new(version: u32, runs: u32, scale: f64, binary: Option<PathBuf>) -> Self {
        let start = || {
            let builder = Server::builder(version);
            SETTINGS
                .iter()
                .fold(builder, |builder, (name, value)| builder.setting(name, value))
                .start()
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { source: start(), target: start(), runs, cores, scale, binary }
    }

    pub fn describe(&self) -> String {
        let version: String = self.source.database().scalar("SHOW server_version");
        let Self { cores, scale, runs, .. } = self;
        format!("PostgreSQL {version}, fsync on, {cores} cores, scale {scale}, medians of {runs}")
    }

    pub fn has_segue(&self) -> bool {
        self.binary.is_some()
    }

    /// Segue with a fresh control store.
    pub fn segue(&self) -> Segue {
        Segue::new(self.binary.as_ref().expect("Segue takes part"))
    }

    pub fn scaled(&self, full_size: u32) -> u32 {
        (f64::from(full_size) * self.scale).ceil() as u32
    }

    /// Writes out what earlier work left dirty, so that the next contender does not pay for it.
    pub fn checkpoint(&self) {
        for server in [&self.source, &self.target] {
            server.client().batch_execute("CHECKPOINT").expect("checkpoint");
        }
    }

    /// Times `work` after a checkpoint. Its result is returned, so no clean-up is timed.
    pub fn seconds<T>(&self, work: impl FnOnce() -> T) -> (f64, T) {
        self.checkpoint();
        let start = Instant::now();
        let result = work();
        (start.elapsed().as_secs_f64(), result)
    }

    /// Runs a command that finds the servers' own version of the client programs.
    pub fn run(&self, command: &mut Command) {
        command.env("PATH", search_path(self.source.version()));
        Process::spawn(command).wait_within(PATIENCE).ok();
    }

    pub fn shell(&self, script: &str) {
        self.run(Command::new("bash").args(["-e", "-o", "pipefail", "-c", script]));
    }
}
