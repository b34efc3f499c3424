use std::thread;
use std::time::{Duration, Instant};

use segue_testkit::{DEADLINE, Database, Process, Role};

use super::{SEGUE, SUBSCRIPTION};
use crate::arena::Arena;
use crate::datasets;
use crate::digest::assert_same_rows;
use crate::peers::subscription::Subscription;
use crate::report::Report;
use crate::samples::{Samples, in_turn, quantile};
use crate::workflow::Workflow;

const LOAD_SECONDS: u32 = 20;
const PROBE_EVERY: Duration = Duration::from_millis(10);
const POLL_EVERY: Duration = Duration::from_micros(500);

pub fn measure(arena: &Arena, report: &mut Report) {
    let contenders: &[_] = if arena.has_segue() { &[SEGUE, SUBSCRIPTION] } else { &[SUBSCRIPTION] };
    let (mut p50, mut p99) = (Samples::default(), Samples::default());
    for run in 0..arena.runs {
        for &contender in in_turn(contenders, run) {
            let (source, target) = (datasets::bank(arena), arena.target.database());
            let lags_ms;
            if contender == SEGUE {
                let mut workflow = Workflow::start(arena, &source, &target);
                lags_ms = probe_under_load(arena, &source, &target);
                workflow.wait();
                assert_same_rows(&source, &target);
                workflow.abort();
            } else {
                let subscription = Subscription::start(arena, &source, &target);
                lags_ms = probe_under_load(arena, &source, &target);
                assert_same_rows(&source, &target);
                subscription.remove();
            }
            p50.record(contender, quantile(&lags_ms, 0.5));
            p99.record(contender, quantile(&lags_ms, 0.99));
        }
    }
    for (job, samples, most) in [("lag, p50", p50, None), ("lag, p99", p99, Some(50.0))] {
        let peer = samples.median(SUBSCRIPTION).map(|theirs| (SUBSCRIPTION, theirs));
        report.bounded(job, "ms", samples.median(SEGUE), peer, most);
    }
}

/// Milliseconds from each probe's commit until the target shows it. Probes keep their schedule
/// during a stall, so a stall weighs by its length.
fn probe_under_load(arena: &Arena, source: &Database, target: &Database) -> Vec<f64> {
    arena.checkpoint();
    let mut load = Process::spawn(
        source
            .program(Role::Admin, "pgbench")
            .args(["--no-vacuum", "--protocol=prepared", "--client=8", "--rate=1000"])
            .arg(format!("--time={}", arena.scaled(LOAD_SECONDS))),
    );
    let (mut writer, mut reader) = (source.client(), target.client_as(Role::Superuser));
    let read = reader.prepare("SELECT tick FROM marker").expect("prepare the probe");
    let mut commits = Vec::<Instant>::new();
    let mut lags_ms = Vec::new();
    let mut is_loaded = true;
    while is_loaded || lags_ms.len() < commits.len() {
        if is_loaded && commits.last().is_none_or(|last| last.elapsed() >= PROBE_EVERY) {
            // Asked first, so that the last probe follows the whole load.
            is_loaded = load.is_running();
            writer.batch_execute("UPDATE marker SET tick = tick + 1").expect("write a probe");
            commits.push(Instant::now());
        }
        if let Some(oldest) = commits.get(lags_ms.len()) {
            assert!(oldest.elapsed() < DEADLINE, "a probe never reached the target");
            let tick: i32 = reader.query_one(&read, &[]).expect("read the probe").get(0);
            let arrived = &commits[lags_ms.len()..tick as usize];
            lags_ms.extend(arrived.iter().map(|commit| commit.elapsed().as_secs_f64() * 1000.0));
        }
        thread::sleep(POLL_EVERY);
    }

    let summary = load.wait().ok().stdout;
    eprintln!("  {}", summary.lines().find(|line| line.starts_with("tps")).unwrap_or_default());
    lags_ms
}
