use segue_testkit::{Database, Process};

use crate::arena::Arena;
use crate::datasets;
use crate::digest::{assert_complete_copy, assert_same_rows};
use crate::report::Report;
use crate::samples::Samples;
use crate::workflow::{self, Workflow};

const COPY: &str = "memory, copy";
const MOVE: &str = "memory, move";
const TRANSACTION: &str = "memory, one huge transaction";

pub fn measure(arena: &Arena, report: &mut Report) {
    let shop = datasets::shop(arena);
    let mut samples = Samples::default();
    for _ in 0..arena.runs {
        samples.record(COPY, in_copy(arena, &shop));
        samples.record(MOVE, in_move(arena, &shop));
        samples.record(TRANSACTION, in_huge_transaction(arena));
    }
    for job in [COPY, MOVE, TRANSACTION] {
        report.bounded(job, "MB", samples.median(job), None, Some(256.0));
    }
}

fn in_copy(arena: &Arena, source: &Database) -> f64 {
    let target = arena.target.database();
    let peak = peak_megabytes(&mut workflow::copy(&arena.segue(), source, &target));
    assert_complete_copy(source, &target);
    peak
}

fn in_move(arena: &Arena, source: &Database) -> f64 {
    let target = arena.target.database();
    finish(Workflow::start(arena, source, &target), source, &target)
}

fn in_huge_transaction(arena: &Arena) -> f64 {
    let (source, target) = (arena.source.database(), arena.target.database());
    source.execute("CREATE TABLE documents (id int PRIMARY KEY, body text)");
    let mut workflow = Workflow::start(arena, &source, &target);
    source.execute(&format!(
        "INSERT INTO documents SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, {}) AS n",
        arena.scaled(2_000_000)
    ));
    workflow.wait();
    finish(workflow, &source, &target)
}

fn finish(mut workflow: Workflow, source: &Database, target: &Database) -> f64 {
    let peak = peak_megabytes(&mut workflow.worker);
    assert_same_rows(source, target);
    workflow.abort();
    peak
}

fn peak_megabytes(process: &mut Process) -> f64 {
    let bytes = process.peak_rss_bytes();
    assert!(bytes > 0, "peak memory can be read on Linux only");
    bytes as f64 / 1e6
}
