//! Segue's side of a benchmark.

use segue_testkit::{Database, Output, Process, Role, Segue, eventually_within};

use crate::arena::{Arena, PATIENCE};

const NAME: &str = "bench";

/// Runs `segue copy`, and returns its finished process.
pub fn copy(segue: &Segue, source: &Database, target: &Database) -> Process {
    copy_between(segue, &source.applier_url(), &target.applier_url())
}

pub fn copy_between(segue: &Segue, from: &str, to: &str) -> Process {
    let mut process = segue.spawn(&["copy", "--from", from, "--to", to], &[]);
    process.wait_within(PATIENCE).ok();
    process
}

pub struct Proxy {
    _process: Process,
    pub url: String,
}

impl Proxy {
    pub fn start(segue: &Segue, source: &Database) -> Self {
        let (process, port) = segue.proxy(NAME, &source.url(), &[]);
        Self { _process: process, url: source.url_at(Role::Admin, port) }
    }
}

pub struct Workflow {
    pub segue: Segue,
    pub worker: Process,
}

impl Workflow {
    /// Starts `segue move`, and returns when `segue wait` does.
    pub fn start(arena: &Arena, source: &Database, target: &Database) -> Self {
        Self::between(arena, &source.applier_url(), &target.applier_url())
    }

    pub fn between(arena: &Arena, from: &str, to: &str) -> Self {
        let segue = arena.segue();
        // A peer's publication belongs to the superuser.
        let worker =
            segue.spawn(&["move", NAME, "--from", from, "--to", to, "--accept=owner"], &[]);
        let mut workflow = Self { segue, worker };
        workflow.wait();
        workflow
    }

    pub fn wait(&mut self) {
        let timeout = format!("{}s", PATIENCE.as_secs());
        let mut waiter = self.segue.spawn(&["wait", NAME, "--timeout", &timeout], &[]);
        eventually_within(PATIENCE, "Segue has caught up", || {
            assert!(self.worker.is_running(), "Segue's worker has exited");
            !waiter.is_running()
        });
        waiter.wait().ok();
    }

    pub fn stop(&mut self) {
        self.worker.terminate();
    }

    pub fn resume(&mut self) {
        self.worker = self.segue.spawn(&["run", NAME], &[]);
    }

    /// Runs `segue COMMAND NAME OPTIONS`, which has to succeed.
    pub fn command(&self, command: &str, options: &[&str]) -> Output {
        let arguments = [&[command, NAME], options].concat();
        self.segue.spawn(&arguments, &[]).wait_within(PATIENCE).ok()
    }

    pub fn abort(mut self) {
        self.command("abort", &["--yes"]);
        self.stop();
    }
}
