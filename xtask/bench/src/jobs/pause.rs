use std::time::Duration;

use segue_testkit::{Side, WorkloadBuilder};

use crate::arena::Arena;
use crate::report::Report;
use crate::samples::quantile;
use crate::workflow::Workflow;

const SWITCHES: u32 = 20;

/// pgbench gives up at a fence, so the load is the ledger workload, which follows it.
pub fn measure(arena: &Arena, report: &mut Report) {
    let (source, target) = (arena.source.database(), arena.target.database());
    let five_hundred_a_second =
        WorkloadBuilder { writers: 10, interval: Duration::from_millis(20), ..Default::default() };
    let workload = five_hundred_a_second.start(&source, &target);
    let mut workflow = Workflow::start(arena, &source, &target);
    workflow.command("verify", &[]);
    arena.checkpoint();

    let mut pauses_ms = Vec::new();
    for _ in 0..arena.scaled(SWITCHES) {
        workload.wait_for_more_on(Side::Source, 250);
        let outcome = workflow.command("switch", &["--json"]).json();
        pauses_ms.push(outcome["pause_ms"].as_f64().expect("pause_ms in the output of switch"));
        workload.wait_for_more_on(Side::Target, 250);
        workflow.command("reverse", &[]);
    }

    let ledger = workload.stop();
    workflow.wait();
    ledger.assert_matches(&source);
    ledger.assert_matches(&target);
    workflow.abort();
    for (job, fraction, most) in [("pause, median", 0.5, 25.0), ("pause, worst", 1.0, 100.0)] {
        report.bounded(job, "ms", Some(quantile(&pauses_ms, fraction)), None, Some(most));
    }
}
