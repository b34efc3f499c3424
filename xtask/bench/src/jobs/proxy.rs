use segue_testkit::{NEWEST, PgBouncer, Process, Role, program};

use super::SEGUE;
use crate::arena::Arena;
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::Proxy;

const PGBOUNCER: &str = "PgBouncer";
const DIRECT: &str = "direct";
const CLIENTS: u32 = 16;
const QUERIES: u32 = 100_000;
/// The contenders are close, and machines are noisy.
const ROUNDS_PER_RUN: u32 = 3;

pub fn measure(arena: &Arena, report: &mut Report) {
    // On a large table each new server process would spend the run mapping its pages, which
    // PgBouncer's pooled ones have done once.
    let source = arena.source.database();
    source.init_pgbench(1);
    let segue = arena.has_segue().then(|| arena.segue());
    let proxy = segue.as_ref().map(|segue| Proxy::start(segue, &source));
    // Session pooling is its fastest mode, and the one that every version has prepared statements in.
    let pooler = PgBouncer::is_installed().then(|| PgBouncer::start(&source, &source, "session"));
    let mut contenders = vec![(DIRECT, source.url())];
    contenders.extend(proxy.as_ref().map(|proxy| (SEGUE, proxy.url.clone())));
    contenders.extend(pooler.as_ref().map(|pooler| (PGBOUNCER, pooler.url(Role::Admin))));

    for protocol in ["simple", "prepared"] {
        let mut samples = Samples::default();
        for run in 0..arena.runs * ROUNDS_PER_RUN {
            for (name, url) in in_turn(&contenders, run) {
                samples.record(name, seconds_for_queries(arena, protocol, url));
            }
        }
        for (peer, required) in [(PGBOUNCER, Some(1.0)), (DIRECT, None)] {
            report.ratio(&format!("proxy, {protocol}"), &samples, [SEGUE, peer], required);
        }
    }
}

fn seconds_for_queries(arena: &Arena, protocol: &str, url: &str) -> f64 {
    let each = arena.scaled(QUERIES / CLIENTS);
    let mut command = program(NEWEST, "pgbench");
    command.args(["--no-vacuum", "--select-only", "--protocol", protocol]);
    command.arg(format!("--client={CLIENTS}")).arg(format!("--transactions={each}")).arg(url);
    let summary = Process::spawn(&mut command).wait().ok().stdout;
    let rate = summary.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next());
    let rate: f64 = rate.and_then(|rate| rate.parse().ok()).expect("a rate in pgbench's summary");
    f64::from(each * CLIENTS) / rate
}
