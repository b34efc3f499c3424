use segue_testkit::{Side, assert_same};

use super::Buffer;
use crate::failpoints::kill_at;
use crate::shop::{count, shop};
use crate::support::{Fixture, assert_no_leftovers, segue};

#[test]
fn three_appliers_carry_a_live_move_through_kills_a_switch_and_its_reversal() {
    let (fixture, buffer) = (shop(), Buffer::new());
    let writers = fixture.start_writers();
    // One applier starts first, on a machine whose control store knows nothing.
    let (elsewhere, urls) = (segue(), ["--from", &fixture.from, "--to", &fixture.to]);
    let arguments = [&["move", &fixture.name, "--role=apply"][..], &urls, &buffer.options()];
    let mut first = elsewhere.spawn(&arguments.concat(), &[]);
    let mut second = fixture.start_applier(&[]);
    let mut worker = fixture.stream(&buffer.options());
    let mut doomed = fixture.start_applier(&[]);
    buffer.wait_for_appliers(3);
    doomed.wait_for_log("applying partitions");
    writers.wait_for_more(30);
    doomed.kill();
    kill_at("via.apply.after@3", |failing| fixture.start_applier(failing));
    let mut added = fixture.start_applier(&[]);
    worker.kill();
    for point in ["via.confirm.before@3", "via.confirm.after@2"] {
        kill_at(point, |failing| fixture.spawn("run", &[], failing));
    }
    let mut worker = fixture.spawn("run", &[], &[]);
    fixture.wait_on(&mut worker);
    buffer.wait_for_appliers(3);
    fixture.verify();
    assert_eq!(fixture.show()["via"]["appliers"], 3);
    assert!(buffer.sent().iter().all(|count| *count > 0), "the rows are spread");

    fixture.run("switch", &["--traffic", "replica"]).exits(1).says("only together with writes");
    fixture.run("switch", &[]).ok();
    writers.wait_for_more_on(Side::Target, 20);
    fixture.wait();
    let sent_before = buffer.sent();
    fixture.reverse();
    writers.wait_for_more_on(Side::Source, 20);
    fixture.assert_nothing_lost(writers);
    assert_ne!(buffer.sent(), sent_before, "the topic is used again");

    fixture.run("switch", &[]).ok();
    fixture.complete();
    for process in [&mut worker, &mut first, &mut second, &mut added] {
        process.wait().ok();
    }
    fixture.assert_only_the_fence_is_left();
    assert!(!buffer.broker.topics().contains(&buffer.topic));
    assert_eq!(buffer.broker.group_members(&buffer.topic), None);
    fixture.start_applier(&[]).wait().ok().says("has ended");
}

#[test]
fn changes_that_span_partitions_or_messages_arrive_in_order() {
    let (fixture, buffer) = (Fixture::new().with_items(300), Buffer::new());
    buffer.broker.create_topic(&buffer.topic, 4, &[("max.message.bytes", "20000")]);
    fixture.source.execute(
        "ALTER TABLE items ADD manual text, ALTER manual SET STORAGE EXTERNAL;
         CREATE TABLE seats (id int PRIMARY KEY, number int UNIQUE);
         INSERT INTO seats SELECT n, n FROM generate_series(1, 20) n;
         CREATE TABLE prices (amount numeric PRIMARY KEY);
         INSERT INTO prices SELECT generate_series(1, 20)",
    );
    let mut worker = fixture.stream(&buffer.options());
    // While no applier runs, each of these waits in a batch of its own.
    let changes = [
        "UPDATE items SET stock = 1",
        "UPDATE items SET stock = 2",
        "TRUNCATE items",
        "INSERT INTO items SELECT n, n, 'again' FROM generate_series(1, 300) n",
        "UPDATE items SET manual = (SELECT string_agg(md5(id || '/' || n), '')
                                    FROM generate_series(1, 2000) n) WHERE id <= 8",
        "UPDATE items SET id = -id WHERE id <= 8",
        "UPDATE items SET id = id + 1000 WHERE id > 200; UPDATE items SET stock = 7 WHERE id < 0",
        "DELETE FROM seats; DELETE FROM prices; INSERT INTO visits VALUES (1), (1), (2)",
        "INSERT INTO seats SELECT n + 20, n FROM generate_series(1, 20) n;
         INSERT INTO prices SELECT generate_series(1, 20) * 1.0; DELETE FROM visits WHERE item = 2",
    ];
    for sql in changes {
        let before = buffer.sent();
        fixture.source.execute(sql);
        segue_testkit::eventually("the change is sent", || buffer.sent() != before);
    }
    let mut refused = [["wait", "--timeout=1s"], ["verify", "--json"], ["switch", "--dry-run"]]
        .map(|[command, option]| fixture.spawn(command, &[option], &[]));
    let via = &fixture.show()["via"];
    assert_eq!(via["appliers"], 0);
    assert!(via["waiting"].as_array().unwrap().iter().any(|count| count != 0), "{via}");
    for command in &mut refused {
        command.wait().exits(1).says("no applier is running").says("--role apply");
    }
    assert_eq!(count(&fixture.target, "visits"), 0);

    let mut applier = fixture.start_applier(&[]);
    fixture.wait_on(&mut applier);
    assert_same(&fixture.source, &fixture.target);

    // A table is copied again, around changes that wait in the topic.
    applier.terminate().ok();
    fixture.source.execute("UPDATE items SET stock = 8; DELETE FROM seats WHERE id = 21");
    fixture.target.execute("ALTER TABLE seats ADD side text DEFAULT 'left'");
    fixture.source.execute(
        "ALTER TABLE seats ADD side text DEFAULT 'left'; UPDATE seats SET side = 'right' WHERE id > 30;
         UPDATE items SET stock = stock + 1",
    );
    worker.wait_for_log("will be copied again");
    let mut applier = fixture.start_applier(&[]);
    fixture.wait_on(&mut applier);
    fixture.source.execute("UPDATE seats SET side = 'middle' WHERE id < 25");
    fixture.wait_on(&mut applier);
    assert_same(&fixture.source, &fixture.target);

    fixture.run("abort", &["--yes"]).ok();
    for process in [&mut worker, &mut applier] {
        process.wait().ok();
    }
    assert_no_leftovers(&fixture.target);
    assert!(buffer.broker.topics().contains(&buffer.topic), "the topic is the user's");
}

#[test]
fn a_direct_move_takes_no_applier_and_no_topic() {
    let fixture = shop();
    fixture.start_move(&["--role=apply"], &[]).wait().exits(2).says("has no topic to apply");
    let _worker = fixture.stream(&[]);
    fixture.start_applier(&[]).wait().exits(2).says("started with --via");
    let via = Buffer::new();
    fixture.start_move(&via.options(), &[]).wait().exits(1).says("other arguments");
}
