//! Changes that triggers do not see as they are, or at all.

use std::process::Command;

use segue_testkit::{
    AnyDatabase, Engine, Process, assert_equal_tables, eventually, skip, system_program,
};

use super::{assert_only_streamed, assert_same_rows, files};
use crate::failpoints::{Gate, kill_at};
use crate::mapping::engines;
use crate::shop::SMALL_CHUNKS;

/// Every table has the columns `k`, `u` and `v`, and its own ways for rows to get in each other's way.
const TANGLED: &str = "
    CREATE TABLE plain (k INTEGER PRIMARY KEY, u UNIQUE, v);
    CREATE TABLE cased (k TEXT NOT NULL PRIMARY KEY COLLATE NOCASE, u UNIQUE ON CONFLICT REPLACE, v);
    CREATE TABLE clustered (k, u, v NOT NULL DEFAULT 3 UNIQUE, PRIMARY KEY (u DESC, k)) WITHOUT ROWID;
    CREATE TABLE derived (k INTEGER PRIMARY KEY, u, v, g AS (u || v) UNIQUE);
    CREATE UNIQUE INDEX lowered ON derived (lower(u) DESC, abs(k) % 2) WHERE derived.v > 2;
    CREATE TABLE new (k, u UNIQUE, v);
    CREATE TABLE child (k REFERENCES plain ON DELETE CASCADE ON UPDATE CASCADE, u, v);
    CREATE TABLE tree (k INTEGER PRIMARY KEY, u,
      v REFERENCES tree ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE busy (k INTEGER PRIMARY KEY, u UNIQUE, v);
    CREATE TRIGGER touch AFTER INSERT ON busy BEGIN
      UPDATE busy SET v = 'touched' WHERE k = NEW.k AND v = 1;
      DELETE FROM busy WHERE k = NEW.k AND v = 2;
      SELECT RAISE(IGNORE) WHERE NEW.v = 3;
      SELECT RAISE(FAIL, 'constraint of the user') WHERE NEW.v = 4;
      INSERT INTO new VALUES (NEW.k, NULL, NEW.v);
    END;
    CREATE TRIGGER obstruct BEFORE UPDATE ON busy WHEN NEW.v = 5 BEGIN
      INSERT INTO busy (u, v) VALUES (NEW.u, 0);
    END";
const TABLES: [&str; 8] =
    ["plain", "cased", "clustered", "derived", "new", "child", "tree", "busy"];

fn random_statement(random: &mut fastrand::Rng) -> String {
    let mut pick = |choices: &[&str]| random.choice(choices).unwrap().to_string();
    let table = pick(&TABLES);
    let numbers = ["1", "2", "3", "4", "5", "6"];
    let keys = if table == "cased" { ["'a'", "'A'", "'b'", "'B'", "1", "2"] } else { numbers };
    let [k, other] = [(); 2].map(|()| pick(&keys));
    let u = pick(&["'x'", "'X'", "'y'", "1", "1.0", "2", "0.0", "-0.0", "NULL"]);
    let v = pick(&["1", "2", "3", "4", "5", "NULL"]);
    let or = pick(&["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"]);
    pick(&[
        &format!("INSERT {or} INTO {table} VALUES ({k}, {u}, {v})"),
        &format!("INSERT {or} INTO {table} VALUES ({k}, 'z', 1), ({other}, {u}, {v})"),
        &format!("INSERT {or} INTO {table} (u, v) VALUES ({u}, {v})"),
        &format!("INSERT INTO {table} VALUES ({k}, {u}, {v}) ON CONFLICT DO UPDATE SET v = {v}"),
        &format!("UPDATE {or} {table} SET u = {u} WHERE k = {k}"),
        &format!("UPDATE {or} {table} SET v = {v}, u = {u} WHERE k >= {k}"),
        &format!("UPDATE {or} {table} SET v = {v} WHERE k = {k}"),
        &format!("UPDATE {or} {table} SET k = {other} WHERE k = {k}"),
        &format!("DELETE FROM {table} WHERE k = {k} OR v = {v}"),
    ])
}

#[test]
fn conflicts_cascades_and_the_users_triggers_arrive_as_they_turned_out() {
    let fixture = files(TANGLED);
    let worker = fixture.stream(&[]);
    let (client, mut random) = (fixture.source.client(), fastrand::Rng::with_seed(1));
    for round in 0..24 {
        client.pragma_update(None, "recursive_triggers", round % 3 == 2).unwrap();
        for _ in 0..200 {
            let sql = random_statement(&mut random);
            if let Err(error) = client.execute_batch(&sql) {
                let is_ours = error.to_string().contains("segue");
                let is_expected =
                    ["constraint", "recursion"].iter().any(|it| error.to_string().contains(it));
                assert!(is_expected && !is_ours, "{sql}: {error}");
            }
        }
        fixture.wait();
        assert_same_rows(&fixture);
    }
    assert_only_streamed(&worker);
}

#[test]
fn another_build_of_sqlite_can_write() {
    let Some(shell) = system_program("sqlite3") else { return skip("sqlite3 is not installed") };
    let fixture = files(TANGLED);
    let worker = fixture.stream(&[]);
    let mut random = fastrand::Rng::with_seed(2);
    let script: Vec<_> = (0..1500).map(|_| random_statement(&mut random) + ";\n").collect();
    let file = fixture.source.path().with_extension("sql");
    let setup = ".timeout 60000\nPRAGMA foreign_keys = ON; PRAGMA synchronous = OFF;\n";
    std::fs::write(&file, setup.to_owned() + &script.concat()).unwrap();
    let read = format!(".read {}", file.display());
    let output = Process::spawn(Command::new(shell).arg(fixture.source.path()).arg(read)).wait();
    assert!(output.stderr.lines().all(|line| line.contains("constraint")), "{output}");
    fixture.wait();
    assert!(fixture.target.scalar::<u32>("SELECT count(*) FROM new") > 0);
    assert_same_rows(&fixture);
    assert_only_streamed(&worker);
}

#[test]
fn the_application_sees_its_own_rowids_and_counts_and_the_log_is_pruned() {
    let fixture = files("CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    let _worker = fixture.stream(&[]);
    let client = fixture.source.client();
    let many = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)
                INSERT INTO t (v) SELECT i FROM n";
    assert_eq!((client.execute(many, []), client.last_insert_rowid()), (Ok(30000), 30000));
    assert_eq!(client.execute("UPDATE t SET v = 0 WHERE id <= 7", []), Ok(7));
    assert_eq!(client.last_insert_rowid(), 30000);
    fixture.wait();
    assert_same_rows(&fixture);
    let entries = format!("SELECT count(*) FROM _segue_log_{}", fixture.name);
    eventually("the log is pruned", || fixture.source.scalar::<u32>(&entries) < 100);
}

#[test]
fn unique_values_and_keys_that_move_between_chunks_settle() {
    let fixture = files(
        "CREATE TABLE seats (id INTEGER PRIMARY KEY, holder UNIQUE, padding);
         CREATE TABLE words (word TEXT PRIMARY KEY, padding);
         CREATE TABLE heap (number, padding);
         WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000)
         INSERT INTO seats SELECT i * i, i, zeroblob(100) FROM n;
         INSERT INTO words SELECT printf('%04d', holder), padding FROM seats;
         INSERT INTO heap SELECT holder % 7, padding FROM seats",
    );
    let gate = Gate::at("copy.chunk.after@7");
    let options = [SMALL_CHUNKS[0], SMALL_CHUNKS[1], "--jobs", "1"];
    let mut worker = gate.hold(|rules| fixture.start_move(&options, rules));
    fixture.source.execute(
        "UPDATE seats SET holder = -holder; UPDATE seats SET holder = 2001 + holder;
         REPLACE INTO words SELECT word, 'again' FROM words WHERE word % 3 = 0;
         DELETE FROM heap WHERE rowid % 5 = 0",
    );
    gate.open();
    fixture.wait_on(&mut worker);
    fixture
        .source
        .execute("UPDATE seats SET holder = -holder; UPDATE seats SET holder = 2001 + holder");
    fixture.wait();
    assert_same_rows(&fixture);
    assert_only_streamed(&worker);
}

#[test]
fn changes_that_the_log_has_missed_cause_a_new_copy() {
    let fixture = files(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 1), (2, 2);
         CREATE TABLE heap (v); INSERT INTO heap VALUES (1), (2), (3), (4)",
    );
    fixture.stream(&[]).terminate();
    let log = format!("_segue_log_{}", fixture.name);
    let [name, definition] = ["name", "sql"].map(|column| {
        fixture.source.scalar::<String>(&format!(
            "SELECT {column} FROM sqlite_schema WHERE tbl_name = 't' AND sql LIKE '%BEFORE UPDATE%{log}%'"
        ))
    });
    for mischief in [
        format!("DROP TRIGGER {name}; UPDATE t SET v = 'unseen'"),
        format!("DROP TRIGGER {name}; UPDATE t SET v = 'hidden'; {definition}"),
        format!(
            "UPDATE t SET v = v || id; DELETE FROM {log} WHERE id = (SELECT max(id) - 1 FROM {log})"
        ),
        // The log knows these rows by rowids that now mean others.
        "DELETE FROM heap WHERE v = 1; UPDATE heap SET v = 20 WHERE v = 2; VACUUM".to_owned(),
    ] {
        fixture.source.execute(&mischief);
        fixture.stream(&[]).terminate();
        assert_same_rows(&fixture);
    }
}

#[test]
fn a_null_in_a_key_stops_the_move_until_the_row_has_one() {
    let fixture =
        files("CREATE TABLE t (name TEXT PRIMARY KEY, v); INSERT INTO t VALUES (NULL, 1)");
    fixture.once("check", &[]).exits(1).says("NULL in column name of its primary key");
    fixture.source.execute("UPDATE t SET name = 'first'");
    let mut worker = fixture.stream(&[]);
    fixture.source.execute("INSERT INTO t VALUES (NULL, 'nameless')");
    worker.wait_for_log("row name=NULL, v='nameless'");
    worker.kill();
    fixture.source.execute("UPDATE t SET name = 'second' WHERE name IS NULL");
    let _worker = fixture.stream(&[]);
    assert_same_rows(&fixture);
    assert_eq!(fixture.target.lines("SELECT name FROM t ORDER BY 1"), ["first", "second"]);
}

#[test]
fn a_new_copy_can_begin_in_the_middle_of_a_transaction_that_is_written_in_pieces() {
    let fixture = files("CREATE TABLE t (name TEXT PRIMARY KEY, v)");
    let mut worker = fixture.stream(&[]);
    fixture.source.execute(
        "BEGIN IMMEDIATE;
         WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20)
         INSERT INTO t SELECT i, zeroblob(1000000) FROM n;
         INSERT INTO t VALUES (NULL, 'brief'); DELETE FROM t WHERE name IS NULL; COMMIT",
    );
    worker.wait_for_log("t was replaced, or its columns have changed");
    fixture.wait_on(&mut worker);
    assert_eq!(fixture.target.lines("SELECT count(*), sum(length(v)) FROM t"), ["20|20000000"]);
}

#[test]
fn a_batch_that_lanes_have_begun_is_read_the_same_after_its_rows_have_changed_again() {
    let fixture = engines(Engine::Sqlite, Engine::Postgres);
    fixture.source.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)");
    fixture.stream(&[]).terminate();
    fixture.source.execute(
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000)
         INSERT INTO t SELECT i, i FROM n",
    );
    kill_at("apply.lane.after", |rules| fixture.start_move(&[], rules));
    fixture
        .source
        .execute("DELETE FROM t WHERE id % 3 = 0; UPDATE t SET id = -id WHERE id % 5 = 0");
    let _worker = fixture.stream(&[]);
    assert_equal_tables(&fixture.source, &fixture.target);
}

#[test]
fn values_that_the_other_log_leaves_out_are_kept() {
    let fixture = engines(Engine::Postgres, Engine::Sqlite);
    fixture.source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body text, v int); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT n, repeat(n::text, 9000), 0 FROM generate_series(1, 2) n",
    );
    let _worker = fixture.stream(&[]);
    fixture.source.execute("UPDATE t SET v = 1; UPDATE t SET id = 3 WHERE id = 2");
    fixture.wait();
    assert_equal_tables(&fixture.source, &fixture.target);
}
