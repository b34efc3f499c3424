use segue_testkit::Role;

use super::SEGUE;
use crate::arena::Arena;
use crate::datasets;
use crate::digest::assert_same_rows;
use crate::peers::pipes;
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::Workflow;

const MD5: &str = "md5(row::text)";

pub fn measure(arena: &Arena, report: &mut Report) {
    let (source, target) = (datasets::shop(arena), arena.target.database());
    let workflow = arena.has_segue().then(|| Workflow::start(arena, &source, &target));
    if workflow.is_none() {
        pipes::copy(arena, &source, &target);
    }
    // Or the first contender to read would set the hint bits for the other.
    target.execute_as(Role::Superuser, "VACUUM (FREEZE)");

    let mut samples = Samples::default();
    for run in 0..arena.runs {
        for &contender in in_turn(&[SEGUE, MD5], run) {
            if contender == MD5 {
                samples.record(MD5, arena.seconds(|| assert_same_rows(&source, &target)).0);
            } else if let Some(workflow) = &workflow {
                samples.record(SEGUE, arena.seconds(|| workflow.command("verify", &[])).0);
            }
        }
    }
    report.ratio("verify", &samples, [SEGUE, MD5], Some(2.0));
    workflow.into_iter().for_each(Workflow::abort);
}
