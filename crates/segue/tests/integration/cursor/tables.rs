//! From one SQL database to another.

use segue_testkit::mysql::{self, Account, Flavour};
use segue_testkit::{
    AnyDatabase, NEWEST, Role, Server, assert_equal_tables, eventually, sqlite, table_differences,
};

use super::run_once;
use crate::support::{Fixture, segue};

type AnyFixture = Fixture<Box<dyn AnyDatabase>>;

/// Five rows share each time, and every tenth has none.
fn create_events(source: &dyn AnyDatabase, time_type: &str) {
    let row = |id: u32| match id % 10 {
        0 => format!("({id}, NULL, 'first')"),
        _ => format!("({id}, '2027-01-01 00:00:{:02}', 'first')", id / 5),
    };
    source.execute(&format!(
        "CREATE TABLE events (id bigint PRIMARY KEY, changed {time_type}, note varchar(20));
         CREATE INDEX by_change ON events (changed);
         INSERT INTO events VALUES {}",
        (1..=100).map(row).collect::<Vec<_>>().join(", ")
    ));
}

fn assert_nothing_is_lost(fixture: &AnyFixture) {
    let (source, target) = (&fixture.source, &fixture.target);
    let kill = [("SEGUE_FAILPOINT", "cursor.chunk.before=kill@4")];
    // MySQL does not show its triggers and programs to an account that can only read.
    let options = ["--cursor=changed", "--chunk-size=7", "--accept=hidden"];
    fixture.start_move(&options, &kill).wait().exits(137);
    assert_eq!(target.lines("SELECT count(*) FROM events"), ["28"]);
    run_once(fixture, "changed").says("deletes cannot be seen");
    assert_equal_tables(source, target);

    source.execute(
        "INSERT INTO events VALUES (101, '2027-01-01 00:00:19', 'a tie'),
           (102, '2026-01-01 00:00:00', 'very late'), (103, NULL, 'no time'),
           (104, '2027-01-02 00:00:00', 'new');
         UPDATE events SET note = 'in the same second' WHERE id = 99;
         UPDATE events SET note = 'later', changed = '2027-01-03 00:00:00' WHERE id IN (1, 10)",
    );
    run_once(fixture, "changed");
    assert_equal_tables(source, target);

    source.execute("DELETE FROM events WHERE id = 2");
    let report = fixture.run("verify", &["--json"]).exits(3).json();
    assert_eq!(report["tables"][0]["examples"][0]["kind"], "extra", "{report}");
    fixture.run("verify", &["--repair"]).ok();
    fixture.complete();
    assert_equal_tables(source, target);
    assert_eq!([source.leftovers(), target.leftovers()].concat(), [""; 0]);
}

#[test]
fn postgres_is_followed_with_only_the_right_to_read() {
    let Fixture { source, target, .. } = Fixture::new();
    create_events(&source, "timestamptz");
    source.execute("GRANT SELECT ON events TO app");
    let (from, to) = (source.url_as(Role::App), target.url());
    assert_nothing_is_lost(&Fixture::with_urls(Box::new(source), Box::new(target), from, to));
}

#[test]
fn mysql_is_followed_into_postgres_with_only_the_right_to_read() {
    let source = mysql::Server::shared(Flavour::MySql84).database();
    create_events(&source, "datetime");
    source.execute_as(Account::Root, &format!("GRANT SELECT ON {}.* TO app", source.name()));
    let target = Server::shared(NEWEST).database();
    let (from, to) = (source.url_as(Account::App), target.url());
    assert_nothing_is_lost(&Fixture::with_urls(Box::new(source), Box::new(target), from, to));
}

#[test]
fn sqlite_is_followed() {
    let (source, target) = (sqlite::Database::create(), sqlite::Database::absent());
    create_events(&source, "text");
    assert_nothing_is_lost(&Fixture::of(Box::new(source), Box::new(target)));
}

#[test]
fn another_machine_resumes_only_with_the_same_field() {
    let mut fixture = Fixture::of(sqlite::Database::create(), sqlite::Database::absent());
    create_events(&fixture.source, "text");
    run_once(&fixture, "changed");
    fixture.segue = segue();
    for options in [&["--cursor=id"][..], &[]] {
        fixture.start_move(options, &[]).wait().exits(1).says("the target has a workflow");
    }
    fixture.source.execute("INSERT INTO events VALUES (101, '2026', 'late')");
    run_once(&fixture, "changed");
    assert_equal_tables(&fixture.source, &fixture.target);
}

#[test]
fn a_schedule_and_wait_carry_a_commit_that_comes_after_higher_numbers() {
    let fixture = Fixture::new();
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute(
        "CREATE TABLE parents (id serial PRIMARY KEY, note text);
         CREATE TABLE children (id serial PRIMARY KEY, parent int REFERENCES parents);
         INSERT INTO parents SELECT FROM generate_series(1, 25000)",
    );
    let mut slow = source.client();
    slow.batch_execute("BEGIN; INSERT INTO parents (note) VALUES ('late')").unwrap();
    source.execute(
        "INSERT INTO parents (note) VALUES ('early'); INSERT INTO children (parent) VALUES (1)",
    );
    let mut yearly = fixture.stream(&["--cursor=id", "--schedule=0 0 1 1 *"]);
    assert_eq!(target.scalar::<i64>("SELECT count(*) FROM parents"), 25_001);
    slow.batch_execute("COMMIT").unwrap();
    // More than a range's sketch can name, in an old range and in the last.
    source
        .execute("UPDATE parents SET note = 'many' WHERE id < 1000 OR id BETWEEN 24000 AND 25000");
    fixture.wait_on(&mut yearly);
    segue_testkit::assert_same(source, target);

    let mut standby = fixture.start_move(&["--cursor=id", "--schedule=* * * * * *"], &[]);
    standby.wait_for_log("waiting as a standby");
    yearly.kill();
    fixture.wait_on(&mut standby);
    source.execute(
        "INSERT INTO parents DEFAULT VALUES; INSERT INTO children (parent) VALUES (25003)",
    );
    eventually("the schedule has carried it", || table_differences(source, target).is_empty());
    fixture.run("abort", &["--yes"]).ok();
    standby.wait().ok();
    assert_eq!([target.tables(), AnyDatabase::leftovers(target)].concat(), [""; 0]);
}

#[test]
fn a_run_ends_although_rows_come_faster_than_its_chunks_go() {
    let fixture = Fixture::new();
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute("CREATE TABLE events (id int PRIMARY KEY)");
    let fill = |last: i64| {
        let rows = format!("SELECT generate_series(1, {last})");
        source.execute(&format!("INSERT INTO events {rows} ON CONFLICT DO NOTHING"));
    };
    fill(100);
    let mut run = fixture.start_move(&["--cursor=id", "--chunk-size=1"], &[]);
    run.wait_for_log("following id; deletes");
    eventually("the run ends", || {
        fill(100 + target.scalar::<i64>("SELECT count(*) FROM events"));
        !run.is_running()
    });
    run.wait().ok();
    assert!(target.scalar::<bool>("SELECT count(*) = max(id) AND max(id) >= 100 FROM events"));
}

#[test]
fn check_names_each_table_that_cannot_be_followed() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TABLE fieldless (id int PRIMARY KEY);
         CREATE TABLE keyless (changed int);
         CREATE TABLE unsorted (id int PRIMARY KEY, changed json);
         CREATE TABLE unindexed (id int PRIMARY KEY, changed int)",
    );
    fixture
        .once("check", &["--cursor=changed"])
        .exits(1)
        .says("public.fieldless has no column changed")
        .says("public.keyless has no key")
        .says("public.unsorted cannot be sorted by changed")
        .says(r#"CREATE INDEX CONCURRENTLY ON "public"."unindexed" ("changed")"#)
        .says("deletes cannot be seen");
    fixture.start_move(&["--cursor=changed"], &[]).wait().exits(1).says("3 problems");
    let never = ["--cursor=changed", "--schedule=0 0 30 2 *"];
    fixture.start_move(&never, &[]).wait().exits(2).says("is never due");
    assert_eq!(fixture.target.tables(), [""; 0]);
}
