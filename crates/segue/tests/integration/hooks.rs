//! The user's commands around a switch.

use std::fs;

use segue_testkit::{Process, Side, TempDir, eventually, temp_folder};

use crate::failpoints::{failing, kill_at};
use crate::shop::shop;
use crate::support::Fixture;

/// A verified workflow whose hooks note their calls, and fail while a file named like them exists.
struct Hooked {
    fixture: Fixture,
    folder: TempDir,
}

impl Hooked {
    fn start() -> (Self, Process) {
        let (fixture, folder) = (shop(), temp_folder());
        let hook = format!(
            "cd '{}' && env > environment && echo $SEGUE_HOOK $SEGUE_DIRECTION >> calls \
             && test ! -e $SEGUE_HOOK",
            folder.path().display()
        );
        let worker =
            fixture.stream(&["--before-pause", &hook, "--after-switch", &hook, "--on-undo", &hook]);
        fixture.verify();
        (Self { fixture, folder }, worker)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }

    /// The calls since this was last asked.
    fn calls(&self) -> Vec<String> {
        let calls = self.read("calls").lines().map(str::to_owned).collect();
        fs::write(self.folder.path().join("calls"), "").unwrap();
        calls
    }

    fn break_hook(&self, hook: &str) {
        fs::write(self.folder.path().join(hook), "").unwrap();
    }

    fn mend_hook(&self, hook: &str) {
        fs::remove_file(self.folder.path().join(hook)).unwrap();
    }
}

#[test]
fn hooks_run_once_in_order_and_are_told_the_direction() {
    let (hooked, _worker) = Hooked::start();
    let fixture = &hooked.fixture;
    fixture.run("switch", &["--dry-run"]).ok();
    for (command, direction, from, to) in [
        ("switch", "forward", &fixture.source, &fixture.target),
        ("reverse", "reverse", &fixture.target, &fixture.source),
    ] {
        fixture.run(command, &[]).ok();
        fixture.run(command, &[]).ok();
        let expected = ["before-pause", "after-switch"].map(|hook| format!("{hook} {direction}"));
        assert_eq!(hooked.calls(), expected);

        let environment = hooked.read("environment");
        let value = |name| environment.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        assert_eq!(value("SEGUE_WORKFLOW="), fixture.name);
        assert!(value("SEGUE_FROM=").ends_with(from.name()), "{environment}");
        assert!(value("SEGUE_TO=").ends_with(to.name()), "{environment}");
        assert!(!environment.contains("hunter2"), "a hook was given a password");
    }
}

#[test]
fn the_first_hook_sees_the_old_side_open_and_the_second_the_new() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    let visit = |url| format!("psql '{url}' --command 'INSERT INTO visits VALUES (1)'");
    let (before, after) = (visit(&fixture.from), visit(&fixture.to));
    let options = ["--verify", "--json", "--before-pause", &before, "--after-switch", &after];
    // What a hook prints must not get into the result.
    assert_eq!(fixture.run("switch", &options).ok().json()["switched"], true);
    assert_eq!(crate::shop::count(&fixture.target, "visits"), 2);
}

#[test]
fn a_failure_before_the_pause_switches_nothing_and_is_undone() {
    let (hooked, _worker) = Hooked::start();
    hooked.break_hook("before-pause");
    hooked.fixture.run("switch", &[]).exits(1).says("the before-pause hook failed");
    assert_eq!(hooked.calls(), ["before-pause forward", "on-undo forward"]);
    assert_eq!(hooked.fixture.writable(), Some(Side::Source));
}

#[test]
fn a_hook_that_outlasts_its_timeout_is_ended() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    let options = ["--verify", "--before-pause", "sleep 600", "--hook-timeout", "100ms"];
    fixture.run("switch", &options).exits(1).says("did not end within 100ms");
    assert_eq!(fixture.writable(), Some(Side::Source));
    fixture.run("switch", &["--before-pause", ""]).ok();
}

#[test]
fn a_failure_after_the_switch_exits_4_until_a_rerun_succeeds() {
    let (hooked, _worker) = Hooked::start();
    let fixture = &hooked.fixture;
    hooked.break_hook("after-switch");
    fixture.run("switch", &[]).exits(4).says("the after-switch hook failed");
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.wait();
    assert_eq!(fixture.show()["hook_owed"], true);
    fixture.run("switch", &[]).exits(4);

    hooked.mend_hook("after-switch");
    hooked.calls();
    fixture.run("switch", &[]).ok();
    assert_eq!(hooked.calls(), ["after-switch forward"]);
    assert_eq!(fixture.show()["hook_owed"], false);
}

#[test]
fn a_switch_that_is_undone_runs_the_undo_hook() {
    let (hooked, mut worker) = Hooked::start();
    worker.kill();
    hooked.fixture.spawn("switch", &[], &failing("switch.open.before=error")).wait().exits(1);
    assert_eq!(hooked.calls(), ["before-pause forward", "on-undo forward"]);
}

#[test]
fn recovery_runs_the_hook_that_a_crash_left_owed() {
    let (hooked, mut worker) = Hooked::start();
    let fixture = &hooked.fixture;
    for (point, owed) in [
        ("switch.catch_up.before", "on-undo forward"),
        ("switch.close.after", "on-undo forward"),
        ("switch.open.after", "after-switch forward"),
    ] {
        worker.kill();
        kill_at(point, |rules| fixture.spawn("switch", &[], rules));
        worker = fixture.spawn("run", &[], &[]);
        eventually("no hook is owed", || fixture.show()["hook_owed"] == false);
        assert_eq!(hooked.calls(), ["before-pause forward", owed], "after {point}");
    }
}

#[test]
fn an_interrupted_switch_says_that_it_goes_on_and_reports_its_outcome() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    let release = fixture.segue.control().join("release");
    let hook = format!("until test -e {}; do sleep 0.05; done", release.display());
    let mut switch = fixture.spawn("switch", &["--verify", "--before-pause", &hook], &[]);
    eventually("the hook runs", || fixture.show()["switching"] == true);

    switch.signal(segue_testkit::Signal::Interrupt);
    switch.wait_for_log("waiting for its outcome");
    std::fs::write(release, "").unwrap();
    switch.wait().ok().says("the target takes writes now");
}
