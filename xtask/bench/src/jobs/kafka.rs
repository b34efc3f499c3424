//! Both contenders send the same messages, with schemas. Only Segue's time includes its start.

use std::time::Instant;

use segue_testkit::debezium::Debezium;
use segue_testkit::kafka::Broker;
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, eventually_within};

use super::SEGUE;
use super::catch_up::time_segue;
use crate::arena::{Arena, PATIENCE};
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::workflow::Workflow;

const DEBEZIUM: &str = "Debezium";
const ROWS_PER_TRANSACTION: u32 = 10;
const TABLE: &str = "CREATE TABLE orders (
    id int PRIMARY KEY, customer bigint NOT NULL, total decimal(12, 2), note varchar(100), day date)";

pub fn measure(arena: &Arena, report: &mut Report) {
    let (broker, mut samples) = (Broker::private(), Samples::default());
    for run in 0..arena.runs {
        let (source, name) = (arena.source.database(), broker.unused_name());
        let peer = Debezium::postgres(&source, &broker, &name);
        race(arena, run, &broker, (&source, "public"), (peer, &name), &mut samples);
        source.execute(&format!("SELECT pg_drop_replication_slot('{name}')"));
    }
    report.ratio("PostgreSQL changes to Kafka", &samples, [SEGUE, DEBEZIUM], Some(3.0));

    let (server, mut samples) = (mysql::Server::new(Flavour::MySql84), Samples::default());
    for run in 0..arena.runs {
        let (source, name) = (server.database(), broker.unused_name());
        let peer = Debezium::mysql(&source, &broker, &name);
        race(arena, run, &broker, (&source, source.name()), (peer, &name), &mut samples);
    }
    report.ratio("MySQL changes to Kafka", &samples, [SEGUE, DEBEZIUM], Some(3.0));
}

fn race(
    arena: &Arena,
    run: u32,
    broker: &Broker,
    (source, schema): (&dyn AnyDatabase, &str),
    (peer, peers_prefix): (Debezium, &str),
    samples: &mut Samples,
) {
    let (mut peer, prefix) = (peer.for_speed(), broker.unused_name());
    let [ours, theirs] = [&prefix, peers_prefix].map(|prefix| format!("{prefix}.{schema}.orders"));
    let peers_count = || broker.offsets(&theirs).first().map_or(0, |held| held.end as u32);
    source.execute(TABLE);
    peer.start();
    // Debezium resumes only from a change that it has sent.
    source.execute("INSERT INTO orders (id, customer) VALUES (-1, 0)");
    eventually_within(PATIENCE, "Debezium has sent a change", || peers_count() == 1);
    peer.stop();
    let mut workflow =
        arena.has_segue().then(|| Workflow::between(arena, &source.url(), &broker.url(&prefix)));
    workflow.iter_mut().for_each(Workflow::stop);
    let expected = 1 + generate(source, arena.scaled(50_000));

    for &contender in in_turn(&[SEGUE, DEBEZIUM], run) {
        if contender == DEBEZIUM {
            arena.checkpoint();
            peer.start();
            let start = Instant::now();
            eventually_within(PATIENCE, "Debezium has caught up", || {
                assert!(peer.is_running(), "Debezium has exited");
                peers_count() >= expected
            });
            samples.record(DEBEZIUM, start.elapsed().as_secs_f64());
            peer.stop();
        } else if let Some(workflow) = &mut workflow {
            samples.record(SEGUE, time_segue(arena, workflow));
            let mut count = 0;
            broker.for_each_message(&ours, |_| count += 1);
            assert_eq!(count, expected);
        }
    }
    workflow.into_iter().for_each(Workflow::abort);
}

/// Inserts rows and then updates them, and returns the number of changes.
fn generate(source: &dyn AnyDatabase, transactions: u32) -> u32 {
    let mut session = source.session();
    for first in (0..transactions).map(|number| number * ROWS_PER_TRANSACTION) {
        let row = |id| format!("({id}, {id} % 977, {id}.25, 'order number {id}', '2027-01-04')");
        let end = first + ROWS_PER_TRANSACTION;
        let rows: Vec<_> = (first..end).map(row).collect();
        let sql = format!(
            "BEGIN; INSERT INTO orders VALUES {};
             UPDATE orders SET total = total + 1 WHERE id >= {first} AND id < {end}; COMMIT",
            rows.join(", ")
        );
        session.run(&sql).expect("generate the backlog");
    }
    2 * transactions * ROWS_PER_TRANSACTION
}
