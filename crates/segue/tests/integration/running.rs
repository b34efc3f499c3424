//! A fixture together with its worker, for tests that judge the rows.

use std::ops::Deref;
use std::path::PathBuf;

use segue_testkit::{Database, Output, Process, assert_same_rows};

use crate::support::Fixture;

/// Makes a table of a few thousand rows take many chunks, which are copied in order.
pub const SMALL_CHUNKS: &[&str] = &["--jobs", "1", "--chunk-bytes", "64KiB"];

// The worker comes first, so that it ends before its databases are dropped.
pub struct Running {
    pub worker: Process,
    fixture: Fixture,
}

impl Running {
    /// Moves a new database that `setup` fills, and returns once it streams.
    #[track_caller]
    pub fn new(setup: &str) -> Self {
        Self::streaming(filled(Fixture::new(), setup), &[])
    }

    #[track_caller]
    pub fn streaming(fixture: Fixture, options: &[&str]) -> Self {
        Self { worker: fixture.stream(options), fixture }
    }

    /// Returns once the worker stands at the failpoint for the `nth` time.
    #[track_caller]
    pub fn held_at(fixture: Fixture, failpoint: &str, nth: usize, options: &[&str]) -> Self {
        let rule = format!("{failpoint}=hold:{}@{nth}", release_file(&fixture).display());
        let mut worker = fixture.start_move(options, &[("SEGUE_FAILPOINT", &rule)]);
        worker.wait_for_log(&format!("failpoint {failpoint} reached"));
        Self { worker, fixture }
    }

    /// Returns with three small chunks copied.
    #[track_caller]
    pub fn mid_copy(fixture: Fixture) -> Self {
        Self::held_at(fixture, "copy.chunk.after", 3, SMALL_CHUNKS)
    }

    pub fn release(&self) {
        std::fs::write(release_file(&self.fixture), "").expect("release the worker");
    }

    #[track_caller]
    pub fn catch_up(&mut self) {
        self.fixture.wait_on(&mut self.worker);
    }

    #[track_caller]
    pub fn assert_converges(&mut self) {
        self.catch_up();
        assert_same_rows(&self.source, &self.target);
    }

    /// Commits each transaction on the source, and compares both sides after each.
    #[track_caller]
    pub fn assert_follows(&mut self, transactions: &[&str]) {
        for transaction in transactions {
            self.source.execute(transaction);
            self.assert_converges();
        }
    }

    /// Waits until the worker gives up, and returns what it said.
    #[track_caller]
    pub fn assert_stops(&mut self) -> Output {
        let waited = self.run("wait", &[]);
        assert!(waited.code == 1, "the workflow did not stop: {waited}");
        self.worker.wait().exits(1)
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.worker.terminate().ok();
    }

    pub fn resume(&mut self, options: &[&str]) {
        self.worker = self.spawn("run", options, &[]);
    }

    #[track_caller]
    pub fn resume_held_at(&mut self, failpoint: &str) {
        let rule = format!("{failpoint}=hold:{}", release_file(&self.fixture).display());
        self.worker = self.spawn("run", &[], &[("SEGUE_FAILPOINT", &rule)]);
        self.worker.wait_for_log(&format!("failpoint {failpoint} reached"));
    }

    /// Resumes with a failpoint, and returns once that has killed the worker.
    #[track_caller]
    pub fn resume_until_killed(&mut self, failpoint: &str) {
        let rule = format!("{failpoint}=kill");
        self.spawn("run", &[], &[("SEGUE_FAILPOINT", &rule)]).wait().exits(137);
    }

    /// Writes to a closed side, past its fence.
    #[track_caller]
    pub fn tamper(&self, side: &Database, sql: &str) {
        side.execute(&format!("SET segue.writer = '{}'; {sql}", self.name));
    }
}

impl Deref for Running {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

#[track_caller]
pub fn filled(fixture: Fixture, setup: &str) -> Fixture {
    fixture.source.execute(setup);
    fixture
}

fn release_file(fixture: &Fixture) -> PathBuf {
    fixture.segue.control().join("release")
}
