use std::fs;
use std::thread;
use std::time::{Duration, SystemTime};

use segue_testkit::{Database, NEWEST, PgBouncer, Process, Signal, program, temp_folder};

use crate::arena::Arena;
use crate::datasets;
use crate::digest::assert_same_rows;
use crate::peers::scripted_switch::ScriptedSwitch;
use crate::report::Report;
use crate::samples::quantile;
use crate::workflow::{Proxy, Workflow};

const SWITCHES: u32 = 20;
const SCRIPTED: &str = "PgBouncer script";
/// Lets the load settle, and covers clients that are slowed only after the command has returned.
const REST: Duration = Duration::from_millis(500);

pub fn measure(arena: &Arena, report: &mut Report) {
    for (name, extra_tables, limits) in [
        ("pause", 0, [Some(25.0), Some(100.0)]),
        ("pause, 1,000 tables", 1000, [Some(100.0), None]),
    ] {
        let source = || {
            let source = datasets::bank(arena);
            for number in 0..arena.scaled(extra_tables) {
                let table = format!("extra_{number}");
                source.execute(&format!(
                    "CREATE TABLE {table} (id serial PRIMARY KEY); INSERT INTO {table} DEFAULT VALUES"
                ));
            }
            source
        };
        let ours = arena.has_segue().then(|| with_segue(arena, &source()));
        let has_peer = PgBouncer::is_installed() && arena.source.version() >= 16;
        let theirs = (has_peer && extra_tables == 0).then(|| with_script(arena, &source()));
        for ((figure, fraction), most) in [("median", 0.5), ("worst", 1.0)].into_iter().zip(limits)
        {
            let of =
                |latencies: &Option<Vec<f64>>| latencies.as_ref().map(|l| quantile(l, fraction));
            let peer = of(&theirs).map(|theirs| (SCRIPTED, theirs));
            report.bounded(&format!("{name}, {figure}"), "ms", of(&ours), peer, most);
        }
    }
}

fn with_segue(arena: &Arena, source: &Database) -> Vec<f64> {
    let target = arena.target.database();
    let mut workflow = Workflow::start(arena, source, &target);
    let proxy = Proxy::start(&workflow.segue, source);
    workflow.command("verify", &[]);
    let mut pauses = Vec::new();
    let latencies = worst_latencies(arena, &proxy.url, |forward| {
        let report = workflow.command(if forward { "switch" } else { "reverse" }, &["--json"]);
        pauses.extend(report.json()["pause_ms"].as_f64());
    });
    eprintln!("  Segue held writes for a median of {:.1} ms", quantile(&pauses, 0.5));
    let undisturbed = worst_latencies(arena, &proxy.url, |_| {});
    eprintln!("  with no switch, the median is {:.1} ms", quantile(&undisturbed, 0.5));
    workflow.wait();
    assert_same_rows(source, &target);
    workflow.abort();
    latencies
}

fn with_script(arena: &Arena, source: &Database) -> Vec<f64> {
    let target = arena.target.database();
    let mut script = ScriptedSwitch::set_up(arena, source, &target);
    let latencies = worst_latencies(arena, &script.url(), |forward| script.switch(forward));
    script.remove();
    assert_same_rows(source, &target);
    latencies
}

/// For each switch, the milliseconds of the slowest transaction, counted from when it was due.
fn worst_latencies(arena: &Arena, url: &str, mut switch: impl FnMut(bool)) -> Vec<f64> {
    arena.checkpoint();
    let logs = temp_folder();
    let mut load = Process::spawn(
        program(NEWEST, "pgbench")
            .args(["--no-vacuum", "--client=8", "--rate=500", "--time=3600", "--log", url])
            .current_dir(logs.path()),
    );
    let now = || SystemTime::UNIX_EPOCH.elapsed().expect("a clock after 1970").as_secs_f64();
    thread::sleep(REST);
    let mut windows = Vec::new();
    for number in 0..arena.scaled(SWITCHES).next_multiple_of(2) {
        let start = now();
        switch(number % 2 == 0);
        thread::sleep(REST);
        windows.push(start..now());
    }
    load.signal(Signal::Alarm);
    load.wait().ok().says("number of failed transactions: 0 ");

    let log = fs::read_dir(logs.path()).expect("list the logs").flatten().next().expect("a log");
    let mut worst = vec![0.0; windows.len()];
    for line in fs::read_to_string(log.path()).expect("read the log").lines() {
        let fields: Vec<f64> = line.split(' ').filter_map(|field| field.parse().ok()).collect();
        let (micros, ended) = (fields[2], fields[4] + fields[5] / 1e6);
        if let Some(index) = windows.iter().position(|window| window.contains(&ended)) {
            worst[index] = f64::max(worst[index], micros / 1000.0);
        }
    }
    eprintln!("  clients saw {worst:.1?}");
    worst
}
