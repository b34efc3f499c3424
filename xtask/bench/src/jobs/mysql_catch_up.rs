use std::process::Command;

use segue_testkit::mysql::{Account, Database};

use super::SEGUE;
use super::catch_up::time_segue;
use crate::arena::Arena;
use crate::mariadb;
use crate::peers::replica::Replica;
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::Workflow;

const REPLICA: &str = "parallel replica";
const TABLES: u32 = 4;

pub fn measure(arena: &Arena, report: &mut Report) {
    let Some([from, to]) = mariadb::servers(&["sysbench"]) else { return };
    let (source, target) = (from.database(), to.database());
    // Only the catching up is timed, so the backlog may be written in a hurry.
    from.execute("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0");
    sysbench(arena, &source, "prepare");
    let replica = Replica::new(arena, &source, &to);
    replica.catch_up();
    replica.stop();
    let mut workflow =
        arena.has_segue().then(|| Workflow::between(arena, &source.url(), &target.url()));
    workflow.iter_mut().for_each(Workflow::stop);
    // What Segue has installed on the source is no part of the backlog.
    replica.catch_up();
    replica.stop();

    let mut samples = Samples::default();
    for run in 0..arena.runs {
        sysbench(arena, &source, "run");
        for &contender in in_turn(&[SEGUE, REPLICA], run) {
            if contender == REPLICA {
                samples.record(REPLICA, arena.seconds(|| replica.catch_up()).0);
                replica.stop();
                mariadb::assert_same(&source, &replica.database);
            } else if let Some(workflow) = &mut workflow {
                samples.record(SEGUE, time_segue(arena, workflow));
                mariadb::assert_same(&source, &target);
            }
        }
    }
    report.ratio("catch-up, oltp_write_only", &samples, [SEGUE, REPLICA], Some(2.0));
}

fn sysbench(arena: &Arena, source: &Database, command: &str) {
    let mut sysbench = Command::new("sysbench");
    sysbench.args(["oltp_write_only", "--mysql-host=127.0.0.1", "--mysql-user=root"]).args([
        format!("--mysql-password={}", Account::Root.password()),
        format!("--mysql-port={}", source.server().port()),
        format!("--mysql-db={}", source.name()),
        format!("--tables={TABLES}"),
        format!("--table-size={}", arena.scaled(100_000)),
        format!("--events={}", arena.scaled(40_000)),
    ]);
    arena.run(sysbench.args(["--threads=4", "--time=0", command]));
}
