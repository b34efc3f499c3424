//! What the binary log holds besides plain rows.

use segue_testkit::Process;
use segue_testkit::mysql::{Account, Database, Flavour, assert_same_rows};

use super::{MySqlFixture, between, mariadb, mysql};

const DOUBT: &str = "the log does not tell all changes to";

/// Copying a table again would hide a change that the stream got wrong.
#[track_caller]
pub fn assert_never_copied_again(worker: &Process) {
    let log = worker.stderr();
    assert!(!log.contains(DOUBT) && !log.contains("has changed"), "{log}");
}

/// Runs each of `changes` in a session of its own, and compares the sides after each.
#[track_caller]
pub fn assert_streams(it: &MySqlFixture, worker: &mut Process, changes: &[&str]) {
    for change in changes {
        it.source.execute_as(Account::Root, change);
        it.wait_on(worker);
        assert_same_rows(&it.source, &it.target);
    }
}

#[track_caller]
pub fn assert_copied_again(worker: &Process, table: &str, reason: &str) {
    let log = worker.stderr();
    assert!(log.contains(&format!("{DOUBT} {table}: {reason}")), "{log}");
}

pub fn create_notes(database: &Database) {
    database.execute(
        r#"CREATE TABLE notes (id int PRIMARY KEY, a int DEFAULT 5, b int, body text, document json);
           INSERT INTO notes VALUES (1, 1, 2, 'one', '{"a": 1}'), (2, 3, 4, 'two', NULL)"#,
    );
}

fn reduced_images_savepoints_and_statements(it: &MySqlFixture) {
    create_notes(&it.source);
    let other = it.source.server().database();
    create_notes(&other);
    let other = other.name();
    let mut worker = it.stream(&[]);
    let changes = [
        "SET binlog_row_image = NOBLOB; UPDATE notes SET a = a + 1;
         SET binlog_row_image = MINIMAL; UPDATE notes SET b = 9, id = id + 10;
         DELETE FROM notes WHERE id = 12",
        // The server logs a rollback only if the transaction has done what cannot be undone.
        "BEGIN; INSERT INTO notes (id) VALUES (20); SAVEPOINT one;
             INSERT INTO notes (id) VALUES (21); SAVEPOINT two; CREATE TEMPORARY TABLE scratch (n int);
             DELETE FROM notes; ROLLBACK TO ONE; INSERT INTO notes (id) VALUES (22); COMMIT",
        &format!(
            "DELETE FROM {other}.notes WHERE id = 1; TRUNCATE {other}.notes; FLUSH BINARY LOGS;
             ALTER TABLE {other}.notes DROP b; ALTER TABLE notes FORCE; ANALYZE TABLE notes"
        ),
        "TRUNCATE notes; INSERT INTO notes (id) VALUES (1)",
    ];
    assert_streams(it, &mut worker, &changes);
    assert_never_copied_again(&worker);

    let changes = [
        "SET binlog_row_image = MINIMAL; INSERT INTO notes (id) VALUES (2)",
        "SET binlog_format = STATEMENT; UPDATE notes SET b = id * 7",
    ];
    assert_streams(it, &mut worker, &changes);
    assert_copied_again(&worker, "notes", "a session's binlog_row_image is not FULL");
    assert_copied_again(&worker, "notes", "a session's binlog_format is not ROW");

    // The table ends as it began, so only the log shows that its values were cut.
    worker.terminate().ok();
    it.source.execute(
        "INSERT INTO notes (id, a, b, body) VALUES (3, 1, 2, 'padded  ');
         ALTER TABLE notes MODIFY b int AFTER id; INSERT INTO notes (id, a, b) VALUES (4, 1, 2);
         ALTER TABLE notes MODIFY b int AFTER a, MODIFY body char(20);
         ALTER TABLE notes MODIFY body text",
    );
    let mut worker = it.stream(&[]);
    assert_same_rows(&it.source, &it.target);

    worker.terminate().ok();
    it.source.execute("INSERT INTO notes (id, a, b) VALUES (5, 1, 2)");
    for side in [&it.source, &it.target] {
        side.execute("ALTER TABLE notes MODIFY b int AFTER id");
    }
    it.source.execute("INSERT INTO notes (id, a, b) VALUES (6, 1, 2)");
    let _worker = it.stream(&[]);
    assert_same_rows(&it.source, &it.target);
}

#[test]
fn mysql_streams_reduced_images_savepoints_and_statements() {
    reduced_images_savepoints_and_statements(&between(Flavour::MySql80, Flavour::MySql80));
}

#[test]
fn mariadb_streams_reduced_images_savepoints_and_statements() {
    mariadb().iter().for_each(reduced_images_savepoints_and_statements);
}

#[test]
fn compressed_tagged_and_partial_transactions_arrive() {
    let it = mysql();
    create_notes(&it.source);
    it.source.execute(
        r#"UPDATE notes SET document = JSON_OBJECT('a', 1, 'b c', JSON_ARRAY(1, 2, 3, 4), 'gone', 'soon',
             'text', REPEAT('x', 5000), 'deep', JSON_OBJECT('q"', 'long enough'))"#,
    );
    let mut worker = it.stream(&[]);
    let changes = [
        "SET binlog_transaction_compression = ON;
         BEGIN; INSERT INTO notes (id, body) VALUES (3, REPEAT('z', 60000)); UPDATE notes SET a = 0; COMMIT",
        r#"SET binlog_row_value_options = PARTIAL_JSON;
           UPDATE notes SET document = JSON_SET(document, '$.a', 2, '$.deep."q\\""', 'short'), b = 9;
           UPDATE notes SET document = JSON_REMOVE(document, '$.gone', '$."b c"[1]');
           UPDATE notes SET document = JSON_REPLACE(document, '$."b c"[last]', 7);
           UPDATE notes SET document = JSON_SET(document, '$.new', 1, '$."b c"[9]', 8)"#,
        "SET gtid_next = 'AUTOMATIC:batch'; INSERT INTO notes (id) VALUES (4); FLUSH BINARY LOGS",
    ];
    assert_streams(&it, &mut worker, &changes);
    assert_never_copied_again(&worker);

    worker.terminate().ok();
    let mut worker = it.spawn("run", &[], &[]);
    let change = "SET gtid_next = 'AUTOMATIC:batch'; INSERT INTO notes (id) VALUES (5)";
    assert_streams(&it, &mut worker, &[change]);
    assert_never_copied_again(&worker);
}

#[test]
fn the_target_prints_a_streamed_document_as_the_source_does() {
    let it = mysql();
    it.source.execute("CREATE TABLE documents (id int PRIMARY KEY, document json)");
    let mut worker = it.stream(&[]);
    it.source.execute(
        "INSERT INTO documents VALUES
           (1, JSON_OBJECT('f', 3e0, 'd', 2.50, 'n', -0.001, 't', TIME'00:00:00', 'm', TIME'-800:01:02.5')),
           (2, JSON_ARRAY(DATE'2020-02-29', TIMESTAMP'2021-03-04 05:06:07.08', X'00ff', b'101')),
           (3, JSON_ARRAY(CAST(REPEAT('ab', 57) AS BINARY), CAST(REPEAT('c', 58) AS BINARY))),
           (4, JSON_ARRAY(1e15, 999999999999999e0, 1e-15, 9e-16, -0e0, 1.2345678901234567e-15, 1e22))",
    );
    it.wait_on(&mut worker);
    let printed = |side: &Database| {
        side.column::<String>("SELECT CAST(document AS CHAR) FROM documents ORDER BY id")
    };
    assert_eq!(printed(&it.target), printed(&it.source));
    assert_never_copied_again(&worker);
}

fn truncating_the_closed_side_stops_the_workflow(it: &MySqlFixture) {
    create_notes(&it.source);
    it.source.execute(
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
         INSERT INTO parts VALUES (1), (2)",
    );
    let spare = it.target.server().database();
    spare.execute("CREATE TABLE spare (id int PRIMARY KEY)");
    let exchange =
        format!("ALTER TABLE parts EXCHANGE PARTITION p1 WITH TABLE {}.spare", spare.name());
    for (table, statement) in [
        ("notes", "TRUNCATE notes"),
        ("parts", "ALTER TABLE parts TRUNCATE PARTITION p0"),
        ("parts", &exchange),
    ] {
        let mut worker = it.stream(&[]);
        it.target.execute(statement);
        worker.wait().exits(1).says(&format!("{table} was truncated on the target"));
    }
    let mut worker = it.stream(&[]);
    assert_same_rows(&it.source, &it.target);

    it.switch();
    it.target.execute("TRUNCATE notes; INSERT INTO notes (id) VALUES (7)");
    it.wait_on(&mut worker);
    worker.terminate().ok();
    it.source.execute("TRUNCATE notes");
    it.run("reverse", &[]).exits(1).says("notes was truncated on the source");
    let _worker = it.stream(&[]);
    it.reverse();
    assert_eq!(it.source.column::<u32>("SELECT id FROM notes"), [7]);
}

#[test]
fn truncating_a_closed_mysql_stops_the_workflow() {
    truncating_the_closed_side_stops_the_workflow(&mysql());
}

#[test]
fn truncating_a_closed_mariadb_stops_the_workflow() {
    mariadb().iter().for_each(truncating_the_closed_side_stops_the_workflow);
}

/// The log has these rows in a thousandth of their size.
#[test]
fn a_huge_transaction_takes_bounded_memory() {
    let Some(it) = mariadb() else { return };
    it.source.execute("CREATE TABLE pages (id int PRIMARY KEY, body longblob COMPRESSED)");
    let mut worker = it.stream(&[]);
    it.source.execute(
        "BEGIN; SAVEPOINT start;
         INSERT INTO pages SELECT seq, REPEAT('x', 1 << 20) FROM seq_1_to_300; COMMIT",
    );
    it.wait_on(&mut worker);
    assert_eq!(it.target.scalar::<u64>("SELECT sum(length(body)) FROM pages"), 300 << 20);
    assert!(worker.peak_rss_bytes() < 256 << 20, "{} bytes", worker.peak_rss_bytes());
    assert_never_copied_again(&worker);
}
