//! What keeps order and loses nothing while processes and brokers fail.

use std::thread;

use segue_testkit::kafka::Broker;
use segue_testkit::{Database, NEWEST, Server, Signal, eventually, temp_folder};

use super::{Publisher, payload};
use crate::support::{Fixture, assert_no_leftovers};

fn counters() -> Database {
    let source = Server::shared(NEWEST).database();
    source.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)");
    source
}

#[test]
fn one_key_keeps_its_order_through_a_restart_of_the_broker_and_a_kill() {
    let source = counters();
    let publisher = Publisher::on(Broker::private(), source.url(), "public", "schemas=false");
    let increment = |times: u32| {
        source.execute(&format!(
            "DO $$ BEGIN FOR i IN 1..{times} LOOP UPDATE t SET n = n + 1; COMMIT; END LOOP; END $$"
        ));
    };
    let mut worker = publisher.stream(&[]);
    increment(3000);
    publisher.broker.kill();
    increment(3000);
    publisher.broker.start();
    publisher.wait_on(&mut worker);
    increment(2000);
    worker.kill();
    increment(2000);
    // Its messages are acknowledged, and its position is not.
    publisher
        .spawn("run", &[], &[("SEGUE_FAILPOINT", "topic.commit.before=kill")])
        .wait()
        .exits(137);
    publisher.wait_on(&mut publisher.spawn("run", &[], &[]));

    let messages = publisher.messages("t");
    assert!(messages.iter().map(|it| payload(it)["after"]["n"].as_i64().unwrap()).eq(0..=10_000));
    publisher.run("abort", &["--yes"]).ok();
    assert_eq!(publisher.broker.topics(), [""; 0]);
    assert_no_leftovers(&source);
}

#[test]
fn a_lone_broker_that_wants_three_replicas_keeps_nobody_waiting() {
    let (source, broker) = (counters(), Broker::short_of_replicas());
    let publisher = Publisher::on(broker.clone(), source.url(), "public", "");
    let mut worker = publisher.stream(&[]);
    worker.wait_for_log("transaction.state.log.replication.factor asks for 3 brokers");
    source.execute("UPDATE t SET n = 1");
    publisher.wait_on(&mut worker);
    assert_eq!(publisher.operations("t"), "ru");
    publisher.run("abort", &["--yes"]).ok();

    let target = Server::shared(NEWEST).database();
    let buffered = Fixture::with_urls((), (), source.url(), target.url());
    let refusal = buffered.start_move(&["--via", &broker.url("")], &[]).wait().exits(1);
    refusal.says("cannot run consumer groups").says("lower offsets.topic.replication.factor");
    assert_eq!(broker.topics(), [""; 0]);
    assert_no_leftovers(&source);

    let mut worker = publisher.stream(&[]);
    broker.kill();
    publisher.run("abort", &["--yes"]).ok().says("the source is free, but the target was not");
    worker.wait().ok().says("was aborted");
    assert_no_leftovers(&source);
}

#[test]
fn a_stalled_twin_sends_nothing_more() {
    let (source, folder) = (counters(), temp_folder());
    let publisher = Publisher::new(source.url(), "public", "");
    publisher.stream(&[]).terminate();
    source.execute("UPDATE t SET n = 1");
    let release = folder.path().join("release");
    let hold = format!("topic.send.before=hold:{}", release.display());
    let mut stalled = publisher.spawn("run", &[], &[("SEGUE_FAILPOINT", &hold)]);
    stalled.wait_for_log("failpoint topic.send.before reached");
    stalled.signal(Signal::Stop);

    let elsewhere = Fixture::with_urls((), (), publisher.from.clone(), publisher.to.clone());
    let elsewhere = Fixture { name: publisher.name.clone(), ..elsewhere };
    source.execute("UPDATE t SET n = 2");
    let mut worker = elsewhere.stream(&[]);
    std::fs::write(release, "").unwrap();
    stalled.signal(Signal::Continue);
    stalled.wait().exits(1).says("another worker has taken over");
    source.execute("UPDATE t SET n = 3");
    elsewhere.wait_on(&mut worker);
    assert_eq!(publisher.operations("t"), "ruuu");
    publisher.assert_never_goes_back("t");
    elsewhere.run("abort", &["--yes"]).ok();
}

#[test]
fn what_does_not_fit_stops_by_name_and_moves_no_position() {
    let (source, folder) = (Server::shared(NEWEST).database(), temp_folder());
    source.execute("CREATE TABLE t (id int PRIMARY KEY, body text, total numeric)");
    let publisher = Publisher::new(source.url(), "public", "transactions=false");
    let mut worker = publisher.stream(&[]);
    source.execute(
        "INSERT INTO t SELECT 7, string_agg(md5(n::text), '') FROM generate_series(1, 100000) n;
         INSERT INTO t VALUES (8, 'after')",
    );
    worker.wait().exits(1).says("public.t, row id=7").says("max.message.bytes");
    assert_eq!(publisher.operations("t"), "");
    publisher.broker.alter_topic(&publisher.topic("t"), &[("max.message.bytes", "4000000")]);
    let mut worker = publisher.spawn("run", &[], &[]);
    publisher.wait_on(&mut worker);
    publisher.assert_holds(&source, "t", &["id", "body"]);

    source.execute("INSERT INTO t VALUES (9, 'odd', 'NaN')");
    worker.wait().exits(1).says("row id=9, column total: 'NaN'").says("unfit: set-null");
    let spec = folder.path().join("spec.yaml");
    std::fs::write(&spec, "tables: {t: {columns: {total: {unfit: set-null}}}}").unwrap();
    let _worker = publisher.stream(&["-f", spec.to_str().unwrap()]);
    assert_eq!(publisher.folded("t", &["id", "total"]), ["7|NULL", "8|NULL", "9|NULL"]);
    publisher.run("abort", &["--yes"]).ok();
}

#[test]
fn a_copy_under_writes_resumes_within_its_table_and_loses_no_large_value() {
    let source = Server::shared(NEWEST).database();
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT id, 0, repeat(md5(id::text), CASE id % 20 WHEN 0 THEN 80 ELSE 1 END)
         FROM generate_series(1, 2000) id; ANALYZE t",
    );
    let publisher = Publisher::new(source.url(), "public", "partitions=3&schemas=false");
    let kill = [("SEGUE_FAILPOINT", "publish.part.after=kill@3")];
    publisher.start_move(&["--chunk-bytes=64KiB"], &kill).wait().exits(137);
    let shown = publisher.show().to_string();
    assert!(shown.contains(r#""state":"copying""#), "{shown}");
    let sent = publisher.messages("t").len();
    assert!((1..2000).contains(&sent));

    // Rows with values that the log leaves out move from what is unsent to what is sent.
    source
        .execute("UPDATE t SET id = -id WHERE id IN (1980, 2000); UPDATE t SET n = 1 WHERE id < 0");
    let mut worker = publisher.spawn("run", &[], &[]);
    thread::scope(|scope| {
        let mut wait = publisher.spawn("wait", &[], &[]);
        let waiting = scope.spawn(move || wait.wait().ok());
        let (mut client, mut random) = (source.client(), fastrand::Rng::with_seed(1));
        eventually("the rows are sent", || {
            let sql = format!("UPDATE t SET n = n + 1 WHERE id % 400 = {}", 10 * random.u16(..40));
            client.batch_execute(&sql).unwrap();
            waiting.is_finished()
        });
    });
    source.execute("UPDATE t SET n = n + 1 WHERE id = 40; UPDATE t SET id = 5000 WHERE id = 20");
    publisher.wait_on(&mut worker);
    publisher.assert_holds(&source, "t", &["id", "n", "body"]);
    publisher.assert_never_goes_back("t");
    let is_first_row = |it: &&_| payload(it)["after"]["id"] == 1;
    assert_eq!(publisher.messages("t").iter().filter(is_first_row).count(), 1);
    publisher.verify();
    publisher.run("abort", &["--yes"]).ok();
}
