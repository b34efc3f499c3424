use segue_testkit::Database;

use super::SUBSCRIPTION;
use crate::arena::Arena;
use crate::datasets;
use crate::digest::assert_complete_copy;
use crate::peers::subscription::Subscription;
use crate::peers::{analyze, pgcopydb, pipes};
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::{self, Workflow};

const COPY: &str = "segue copy";
const MOVE: &str = "segue move";
const PGCOPYDB: &str = "pgcopydb";
const PIPES: &str = "hand-piped COPY";

/// Copies the first database into the second, checks the result, and returns the seconds taken.
type Contender = fn(&Arena, &Database, &Database) -> f64;

pub fn measure(arena: &Arena, report: &mut Report) {
    let mut contenders: Vec<(_, Contender)> = vec![(SUBSCRIPTION, subscribe), (PIPES, pipe)];
    if pgcopydb::version().is_some() {
        contenders.push((PGCOPYDB, clone));
    }
    if arena.has_segue() {
        contenders.push((COPY, segue_copy));
        contenders.push((MOVE, segue_move));
    }

    let source = datasets::shop(arena);
    let mut samples = Samples::default();
    for run in 0..arena.runs {
        for (name, contender) in in_turn(&contenders, run) {
            samples.record(name, contender(arena, &source, &arena.target.database()));
        }
    }

    for (job, segue) in [("copy", COPY), ("move, until ready", MOVE)] {
        for (peer, required) in [(PGCOPYDB, Some(1.3)), (SUBSCRIPTION, Some(3.0)), (PIPES, None)] {
            report.ratio(job, &samples, [segue, peer], required);
        }
    }
}

fn segue_copy(arena: &Arena, source: &Database, target: &Database) -> f64 {
    let segue = arena.segue();
    let (seconds, _) = arena.seconds(|| workflow::copy(&segue, source, target));
    assert_complete_copy(source, target);
    seconds
}

fn segue_move(arena: &Arena, source: &Database, target: &Database) -> f64 {
    let (seconds, workflow) = arena.seconds(|| Workflow::start(arena, source, target));
    assert_complete_copy(source, target);
    workflow.abort();
    seconds
}

fn clone(arena: &Arena, source: &Database, target: &Database) -> f64 {
    let (seconds, ()) = arena.seconds(|| pgcopydb::copy(arena, source, target));
    assert_complete_copy(source, target);
    seconds
}

fn pipe(arena: &Arena, source: &Database, target: &Database) -> f64 {
    let (seconds, ()) = arena.seconds(|| pipes::copy(arena, source, target));
    assert_complete_copy(source, target);
    seconds
}

fn subscribe(arena: &Arena, source: &Database, target: &Database) -> f64 {
    let (seconds, subscription) = arena.seconds(|| {
        let subscription = Subscription::start(arena, source, target);
        analyze(arena, target);
        subscription
    });
    assert_complete_copy(source, target);
    subscription.remove();
    seconds
}
