//! The fence and counters across switches, and locks and schema changes during a move.

use segue_testkit::mysql::driver::Row;
use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::{Database, Flavour, assert_same_rows, run_all};
use segue_testkit::{AnyDatabase, eventually};

use super::{MySqlFixture, between, mariadb, mysql};
use crate::failpoints::kill_at;

const FENCED: &str = "SG001";

/// Other tests' statements hold raw bytes, on which a query of the process list can fail.
fn is_running(database: &Database, sql: &str) -> bool {
    let processes: Vec<Row> = database.client().query("SHOW FULL PROCESSLIST").unwrap();
    let text = |row: &Row, column: &str| {
        let bytes = row.get::<Option<Vec<u8>>, _>(column).flatten().unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    processes
        .iter()
        .any(|row| text(row, "db") == database.name() && text(row, "Info").contains(sql))
}

pub fn on_each_server(scenario: fn(&MySqlFixture)) {
    let old = Flavour::MySql80.installed().map(|old| between(old, old));
    [Some(mysql()), old, mariadb()].iter().flatten().for_each(scenario);
}

#[test]
fn open_transactions_hold_up_a_switch_and_counters_never_go_back() {
    on_each_server(|fixture| {
        let (source, target) = (&fixture.source, &fixture.target);
        source.execute(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int);
             CREATE TABLE tiny (id tinyint AUTO_INCREMENT PRIMARY KEY, n int NOT NULL CHECK (n > 0));
             CREATE TABLE keyless (n int); INSERT INTO t VALUES (1, 0)",
        );
        let _worker = fixture.stream(&[]);
        fixture.verify();
        for write in [
            "INSERT IGNORE INTO t VALUES (9, 9)",
            "UPDATE IGNORE t SET n = 9",
            "DELETE FROM t",
            "REPLACE INTO t VALUES (1, 9)",
            "INSERT INTO t VALUES (1, 9) ON DUPLICATE KEY UPDATE n = 9",
        ] {
            assert_eq!(target.sqlstate_of(write), FENCED);
        }
        assert_eq!(target.lines("SELECT * FROM t"), ["1|0"]);
        let burn = |database: &Database, last: u32| {
            for table in ["t", "tiny"] {
                database.execute(&format!(
                    "INSERT INTO {table} VALUES ({last}, 1); DELETE FROM {table} WHERE id = {last}"
                ));
            }
        };
        let next_id = |database: &Database, table: &str| {
            database.execute(&format!("INSERT INTO {table} (n) VALUES (1)"));
            database.scalar::<u32>(&format!("SELECT max(id) FROM {table}"))
        };
        burn(source, 100);

        let mut open = source.client();
        run_all(&mut open, "BEGIN; INSERT INTO keyless VALUES (1)").unwrap();
        fixture.run("switch", &["--timeout", "500ms"]).exits(1).says("still open");
        source.execute("INSERT INTO keyless VALUES (2)");
        let mut switch = fixture.spawn("switch", &["--timeout", "60s"], &[]);
        run_all(&mut open, "INSERT INTO keyless VALUES (3); COMMIT").unwrap();
        switch.wait().ok();
        assert_eq!(source.sqlstate_of("INSERT INTO keyless VALUES (0)"), FENCED);
        assert!(next_id(target, "t") > 100);
        assert_eq!(next_id(target, "tiny"), 101);

        target.execute("INSERT INTO keyless VALUES (4); INSERT INTO t VALUES (5000, 0); DELETE FROM t WHERE id = 5000");
        target.execute("INSERT INTO tiny VALUES (120, 1); DELETE FROM tiny WHERE id = 120");
        fixture.reverse();
        assert!(next_id(source, "t") > 5000);
        assert_eq!(next_id(source, "tiny"), 121);
        fixture.wait();
        assert_eq!(source.lines("SELECT n FROM keyless ORDER BY n"), ["1", "2", "3", "4"]);
        assert_same_rows(source, target);
    });
}

#[test]
fn a_switch_that_is_stuck_or_killed_leaves_one_side_writable() {
    on_each_server(|fixture| {
        let (source, target) = (&fixture.source, &fixture.target);
        source.execute("CREATE TABLE t (id int PRIMARY KEY)");
        let mut worker = fixture.stream(&[]);
        fixture.verify();
        let mut locker = target.client();
        run_all(&mut locker, "LOCK TABLES t READ").unwrap();
        source.execute("INSERT INTO t VALUES (1)");
        fixture.run("switch", &["--timeout", "500ms"]).exits(1);
        source.execute("INSERT INTO t VALUES (2)");
        drop(locker);
        worker.kill();

        kill_at("switch.close.before", |rules| fixture.spawn("switch", &[], rules));
        source.execute("INSERT INTO t VALUES (3)");
        assert_eq!(target.sqlstate_of("INSERT INTO t VALUES (0)"), FENCED);
        fixture.run("switch", &[]).ok();
        assert_eq!(target.lines("SELECT id FROM t"), ["1", "2", "3"]);
    });
}

#[test]
fn a_deadlock_with_the_fence_never_ends_the_applications_transaction() {
    on_each_server(|fixture| {
        let source = &fixture.source;
        source.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)");
        let _worker = fixture.stream(&[]);
        fixture.verify();
        let (mut writer, mut locker) = (source.client(), source.client());
        run_all(&mut locker, "BEGIN; SELECT * FROM t WHERE id = 1 FOR UPDATE").unwrap();
        run_all(&mut writer, "BEGIN; INSERT INTO t VALUES (2, 0)").unwrap();
        let mut switch = fixture.spawn("switch", &["--timeout", "60s"], &[]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                run_all(&mut writer, "UPDATE t SET n = n + 1 WHERE id = 1; COMMIT").unwrap()
            });
            eventually("the switch waits for the writer", || {
                is_running(source, "UPDATE t SET") && is_running(source, "id = 1 FOR UPDATE")
            });
            run_all(&mut locker, "UPDATE t SET n = n + 1 WHERE id = 1; COMMIT").unwrap();
        });
        switch.wait().ok();
        assert_eq!(fixture.target.lines("SELECT * FROM t"), ["1|2", "2|0"]);
    });
}

#[test]
fn a_long_read_gives_way_to_a_change_of_its_table() {
    let fixture = mysql();
    let (source, target) = (&fixture.source, &fixture.target);
    for database in [source, target] {
        database.execute("CREATE TABLE t (id int PRIMARY KEY, body longblob)");
    }
    source.execute(
        "INSERT INTO t SELECT n, repeat('x', 1000000) FROM (WITH RECURSIVE d (n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM d WHERE n < 30) SELECT n FROM d) numbers",
    );
    // The copy stalls on this row, with more left to read than the sockets hold.
    let mut holder = target.client();
    run_all(&mut holder, "BEGIN; INSERT INTO t VALUES (1, '')").unwrap();
    let mut copy = fixture.spawn_once("copy", &[], &[]);
    eventually("the table is being read", || is_running(source, "SELECT `id`, `body`"));
    source.execute("SET lock_wait_timeout = 60; ALTER TABLE t COMMENT 'changed'");
    drop(holder);
    copy.wait().ok();
    assert_same_rows(source, target);
}

#[test]
fn a_changed_schema_stops_the_move_until_both_sides_have_it() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        let (source, target) = (&fixture.source, &fixture.target);
        source.execute(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, a int, b int, e enum('x', 'y'),
               s char(3) COLLATE latin1_bin);
             INSERT INTO t VALUES (1, 2, 3, 'x', 's')",
        );
        let mut worker = fixture.stream(&[]);
        let change = "ALTER TABLE t CHANGE a b int, CHANGE b a int, MODIFY e enum('y', 'x')";
        source.execute(&format!("{change}; INSERT INTO t VALUES (NULL, 4, 5, 1, 't')"));
        worker.wait().exits(1).says("make the same change on the target");
        target.execute(change);
        let _worker = fixture.stream(&[]);
        assert_same_rows(source, target);
    }
}
