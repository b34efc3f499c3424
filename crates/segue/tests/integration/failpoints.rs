//! Stopping the binary at a chosen commit.

use std::fs;

use segue_testkit::{Process, TempDir, temp_folder};

const KILLED: i32 = 137;

pub fn failing(rules: &str) -> [(&str, &str); 1] {
    [("SEGUE_FAILPOINT", rules)]
}

/// The rule for a point written as `NAME.before` or `NAME.after`, with `@N` for its Nth time.
pub fn rule(point: &str, action: &str) -> String {
    match point.split_once('@') {
        Some((point, nth)) => format!("{point}={action}@{nth}"),
        None => format!("{point}={action}"),
    }
}

/// What the binary logs when a rule for this point acts.
pub fn reached(point: &str) -> String {
    format!("failpoint {} reached", point.split('@').next().unwrap_or(point))
}

/// The points before and after a commit, which may end in `@N`.
pub fn around(commit: &str) -> [String; 2] {
    let (name, nth) = commit.split_at(commit.find('@').unwrap_or(commit.len()));
    ["before", "after"].map(|moment| format!("{name}.{moment}{nth}"))
}

/// Asserts that the process which `start` spawns dies at `point`.
#[track_caller]
pub fn kill_at(point: &str, start: impl FnOnce(&[(&str, &str)]) -> Process) {
    println!("killing at {point}");
    start(&failing(&rule(point, "kill"))).wait().exits(KILLED).says(&reached(point));
}

/// Holds a process at a point until it is opened.
pub struct Gate {
    point: String,
    rule: String,
    folder: TempDir,
}

impl Gate {
    pub fn at(point: &str) -> Self {
        let folder = temp_folder();
        let rule = rule(point, &format!("hold:{}", folder.path().join("open").display()));
        Self { point: point.to_owned(), rule, folder }
    }

    /// Returns the process that `start` spawns, once it waits at the gate.
    #[track_caller]
    pub fn hold(&self, start: impl FnOnce(&[(&str, &str)]) -> Process) -> Process {
        let mut process = start(&failing(&self.rule));
        process.wait_for_log(&reached(&self.point));
        process
    }

    pub fn open(&self) {
        fs::write(self.folder.path().join("open"), "").expect("open the gate");
    }
}
