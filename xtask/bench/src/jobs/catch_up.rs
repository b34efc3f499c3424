use std::time::Instant;

use segue_testkit::Database;

use super::{SEGUE, SUBSCRIPTION};
use crate::arena::Arena;
use crate::datasets;
use crate::digest::assert_same_rows;
use crate::peers::subscription::Subscription;
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::Workflow;

const UPDATE: &str =
    "UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;";
const REST_OF_TPCB: &str = "
    UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
    UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
    INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());";

pub fn measure(arena: &Arena, report: &mut Report) {
    for (job, transactions, statements) in [
        ("catch-up, TPC-B", 200_000, format!("{UPDATE}{REST_OF_TPCB}")),
        ("catch-up, uniform updates", 500_000, UPDATE.to_owned()),
    ] {
        let mut samples = Samples::default();
        for run in 0..arena.runs {
            let backlog = |source: &_| generate(source, arena.scaled(transactions), &statements);
            race(arena, run, backlog, &mut samples);
        }
        report.ratio(job, &samples, [SEGUE, SUBSCRIPTION], Some(2.0));
    }
}

/// Every run has new slots, since an old one may decode an earlier run's backlog again.
fn race(arena: &Arena, run: u32, backlog: impl Fn(&Database), samples: &mut Samples) {
    let source = datasets::bank(arena);
    let (native_target, segue_target) = (arena.target.database(), arena.target.database());
    let mut subscription = Subscription::start(arena, &source, &native_target);
    subscription.disable();
    let mut workflow = arena.has_segue().then(|| Workflow::start(arena, &source, &segue_target));
    workflow.iter_mut().for_each(Workflow::stop);
    backlog(&source);

    for &contender in in_turn(&[SEGUE, SUBSCRIPTION], run) {
        if contender == SUBSCRIPTION {
            samples.record(SUBSCRIPTION, time_subscription(arena, &mut subscription));
            assert_same_rows(&source, &native_target);
        } else if let Some(workflow) = &mut workflow {
            samples.record(SEGUE, time_segue(arena, workflow));
            assert_same_rows(&source, &segue_target);
        }
    }
    subscription.remove();
    workflow.into_iter().for_each(Workflow::abort);
}

pub fn time_segue(arena: &Arena, workflow: &mut Workflow) -> f64 {
    let (seconds, ()) = arena.seconds(|| {
        workflow.resume();
        workflow.wait();
    });
    workflow.stop();
    seconds
}

fn time_subscription(arena: &Arena, subscription: &mut Subscription) -> f64 {
    arena.checkpoint();
    subscription.enable();
    let start = Instant::now();
    subscription.wait_until("tick = 1 FROM marker");
    let seconds = start.elapsed().as_secs_f64();
    subscription.disable();
    seconds
}

/// Commits within the server, which writes the same log as pgbench in a fraction of the time.
fn generate(source: &Database, transactions: u32, statements: &str) {
    let mut client = source.client();
    client.batch_execute("SET synchronous_commit = off; SELECT setseed(0)").expect("set up");
    let block = format!(
        "DO $$ DECLARE
             branches int := (SELECT count(*) FROM pgbench_branches);
             branch int; teller int; account int; amount int;
         BEGIN
             FOR n IN 1..{transactions} LOOP
                 branch := 1 + floor(random() * branches);
                 teller := 1 + floor(random() * branches * 10);
                 account := 1 + floor(random() * branches * 100000);
                 amount := floor(random() * 10001) - 5000;
                 {statements}
                 COMMIT;
             END LOOP;
         END $$"
    );
    client.batch_execute(&block).expect("generate the backlog");
    source.execute("UPDATE marker SET tick = 1");
}
