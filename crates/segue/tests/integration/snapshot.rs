//! What the first copy must not miss or alter.

use segue_testkit::{NEWEST, Role, Server, Workload, assert_same, assert_same_rows};

use crate::running::{Running, SMALL_CHUNKS, filled};
use crate::support::Fixture;

const SECRETS: &str = "
    CREATE TABLE secrets (id int PRIMARY KEY, note text);
    INSERT INTO secrets SELECT n, 'hidden' FROM generate_series(1, 10) n;";
const HIDE: &str = "ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY";

#[test]
fn row_security_that_hides_rows_is_refused() {
    let fixture = filled(Fixture::new(), &format!("{SECRETS} {HIDE}"));
    fixture.start_move(&[], &[]).wait().exits(1).says("secrets");
    fixture.once("copy", &[]).exits(1).says("secrets");
}

#[test]
fn row_security_is_refused_for_a_reader_who_is_not_the_owner() {
    let mut fixture = filled(Fixture::new(), SECRETS);
    fixture
        .source
        .execute("ALTER TABLE secrets ENABLE ROW LEVEL SECURITY; GRANT SELECT ON secrets TO app");
    fixture.from = fixture.source.url_as(Role::App);
    fixture.once("copy", &[]).exits(1).says("secrets");
}

#[test]
fn row_security_that_the_owner_passes_hides_nothing() {
    let mut running = Running::new(&format!(
        "{SECRETS} ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
         CREATE POLICY few ON secrets USING (id < 3)"
    ));
    running.assert_follows(&["UPDATE secrets SET note = 'changed'"]);
}

#[test]
fn verification_does_not_pass_on_rows_that_both_sides_hide() {
    let running = Running::new(SECRETS);
    running.tamper(&running.target, &format!("DELETE FROM secrets; {HIDE}"));
    running.source.execute(HIDE);
    running.run("verify", &[]).exits(1).says("secrets");
}

#[test]
fn writes_from_before_the_start_until_after_the_copy_arrive_once() {
    for version in [13, NEWEST] {
        let fixture = Fixture::versions(version, NEWEST);
        let workload = Workload::start(&fixture.source, &fixture.target);
        workload.wait_for_more(100);
        let mut running = Running::streaming(fixture, &["--chunk-bytes", "8KiB"]);
        workload.wait_for_more(50);
        let ledger = workload.stop();
        running.assert_converges();
        ledger.assert_matches(&running.target);
    }
}

#[test]
fn writes_at_each_step_of_the_start_arrive_once() {
    let insert = "INSERT INTO keyed DEFAULT VALUES; INSERT INTO keyless DEFAULT VALUES;
                  UPDATE keyed SET n = n + 1; UPDATE keyless SET n = n + 1";
    for step in [
        "setup.publish.after",
        "setup.retain.after",
        "copy.begin.after",
        "settle.table.after",
        "steps.index.after",
        "load.built.before",
        "backlog.clear.before",
    ] {
        let setup = format!(
            "CREATE TABLE keyed (id serial PRIMARY KEY, n int DEFAULT 0);
             CREATE TABLE keyless (id serial, n int DEFAULT 0); {insert}"
        );
        let mut running = Running::held_at(filled(Fixture::new(), &setup), step, 1, &[]);
        running.source.execute(insert);
        running.release();
        running.assert_converges();
    }
}

#[test]
fn a_transaction_that_is_open_at_the_start_arrives_whole() {
    let fixture = Fixture::on(&Server::new(NEWEST), &Server::shared(NEWEST));
    let fixture = filled(fixture, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE k (n int)");
    let mut running = Running::held_at(fixture, "setup.publish.after", 1, &[]);
    let mut early = running.source.client();
    early.batch_execute("BEGIN; INSERT INTO t VALUES (1); INSERT INTO k VALUES (1)").unwrap();
    running.release();
    running.worker.wait_for_log("waiting for open transactions");
    early.batch_execute("INSERT INTO t VALUES (2); INSERT INTO k VALUES (2); COMMIT").unwrap();
    running.assert_converges();
}

#[test]
fn rows_move_between_partitions_of_any_depth_and_column_order() {
    let mut running = Running::new(
        "CREATE TABLE p (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (100);
         CREATE TABLE high PARTITION OF p FOR VALUES FROM (100) TO (200) PARTITION BY HASH (id);
         CREATE TABLE even PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE odd PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         CREATE TABLE rest (gone int, note text, id int NOT NULL);
         ALTER TABLE rest DROP gone;
         ALTER TABLE p ATTACH PARTITION rest DEFAULT;
         INSERT INTO p SELECT n, 'row ' || n FROM generate_series(0, 290, 10) n",
    );
    running.assert_follows(&[
        "UPDATE p SET id = (id + 101) % 300",
        "DELETE FROM p WHERE id % 3 = 0",
        "TRUNCATE high; INSERT INTO p VALUES (150, 'again')",
        "TRUNCATE p",
    ]);
}

#[test]
fn generated_columns_are_recomputed_in_both_directions() {
    for version in [13, NEWEST] {
        let setup = "
            CREATE TABLE t (id int PRIMARY KEY, b int GENERATED ALWAYS AS (a * 2) STORED, a int);
            CREATE TABLE keyless (a int, b int GENERATED ALWAYS AS (a * 2) STORED);
            CREATE TABLE by_generated (a int, b int GENERATED ALWAYS AS (a * 2) STORED PRIMARY KEY);
            INSERT INTO t (id, a) VALUES (1, 1), (2, NULL);
            INSERT INTO keyless VALUES (1), (NULL); INSERT INTO by_generated VALUES (1), (5)";
        let change = "UPDATE t SET a = a + 1; UPDATE keyless SET a = a + 1;
                      UPDATE by_generated SET a = a + 1";
        let mut running =
            Running::streaming(filled(Fixture::versions(version, NEWEST), setup), &[]);
        running.assert_follows(&[change]);
        running.switch();
        running.target.execute(change);
        running.assert_converges();
    }
}

#[test]
fn virtual_columns_do_not_break_the_applications_updates() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) VIRTUAL);
        INSERT INTO t VALUES (1, 1)";
    let mut running = Running::streaming(filled(Fixture::versions(NEWEST, NEWEST), setup), &[]);
    running.assert_follows(&["UPDATE t SET a = 2"]);
    running.verify();

    // The server cannot publish updates of such a table, so the only safe answer is a refusal.
    let setup = "CREATE TABLE keyless (a int, b int GENERATED ALWAYS AS (a * 2) VIRTUAL)";
    let fixture = filled(Fixture::versions(NEWEST, NEWEST), setup);
    fixture.once("check", &[]).exits(1).says("keyless");
}

#[test]
fn inherited_rows_stay_in_their_own_tables() {
    let mut running = Running::new(
        "CREATE TABLE parent (id int PRIMARY KEY, n int);
         CREATE TABLE child (extra text) INHERITS (parent);
         CREATE TABLE other (flag bool DEFAULT true);
         CREATE TABLE both_of_them (PRIMARY KEY (id)) INHERITS (child, other);
         INSERT INTO parent VALUES (1, 1), (2, 2);
         INSERT INTO child VALUES (1, 1, 'same key'), (3, 3, NULL);
         INSERT INTO both_of_them VALUES (1, 1, 'again')",
    );
    running.assert_follows(&[
        "UPDATE ONLY parent SET n = 7",
        "UPDATE parent SET id = id + 10",
        "DELETE FROM ONLY parent WHERE id = 11",
        "TRUNCATE ONLY parent",
    ]);
    running.verify();
    running.assert_follows(&["TRUNCATE parent"]);
}

#[test]
fn odd_names_are_moved_and_moved_back() {
    let tables = [
        r#""Odd ""Schema"".x"."a.b""#,
        r#""Odd ""Schema"".x"."it's; -- \ $$ %s""#,
        r#"public."таблица 表 🙂""#,
        r#"public."select""#,
        "public.\"line\nbreak\"",
        "public.t",
        "public.u",
        "public.gone",
    ];
    let each = |sql: &str| tables.map(|table| sql.replace("TABLE_NAME", table)).join(";");
    let setup = each(
        r#"CREATE TABLE TABLE_NAME ("Key ""1""" serial PRIMARY KEY, t text, u int UNIQUE, "é.$1" int,
             k0 int, c0 int, kept int, place int, tile int, "from" text DEFAULT repeat('x', 100));
           INSERT INTO TABLE_NAME (t, u) SELECT 'v', n FROM generate_series(1, 300) n"#,
    );
    let keyless = "CREATE TABLE matches (t int, u int, place int, copies int, number int, k0 int);
                   INSERT INTO matches (t, u) VALUES (1, 1), (1, 1), (2, 2)";
    let setup = format!(r#"CREATE SCHEMA "Odd ""Schema"".x"; {setup}; {keyless}"#);
    let change = each(
        r#"UPDATE TABLE_NAME SET "é.$1" = u, t = t || 'w' WHERE u < 50;
           UPDATE TABLE_NAME SET "Key ""1""" = -"Key ""1""" WHERE u % 40 = 0;
           DELETE FROM TABLE_NAME WHERE u = (SELECT max(u) FROM TABLE_NAME)"#,
    ) + "; UPDATE matches SET u = u + 1";
    for version in [13, NEWEST] {
        let fixture = filled(Fixture::versions(version, NEWEST), &setup);
        let mut running =
            Running::held_at(fixture, "copy.chunk.after", 3, &["--chunk-bytes", "32KiB"]);
        running.source.execute(&change);
        running.release();
        running.catch_up();
        running.assert_follows(&[&change]);
        running.switch();
        running.target.execute(&change);
        running.assert_converges();
    }
}

#[test]
fn a_table_without_columns_keeps_its_number_of_rows() {
    let mut running =
        Running::new("CREATE TABLE bare (); INSERT INTO bare SELECT FROM generate_series(1, 5)");
    running.assert_follows(&[
        "INSERT INTO bare SELECT FROM generate_series(1, 3)",
        "DELETE FROM bare WHERE ctid IN (SELECT ctid FROM bare LIMIT 2)",
    ]);
    running.verify();
    running.tamper(&running.target, "INSERT INTO bare DEFAULT VALUES");
    running.run("verify", &[]).exits(3).says("bare");
}

#[test]
fn tables_of_the_greatest_width_are_streamed_and_verified() {
    let columns: Vec<_> = (2..=1600).map(|n| format!("c{n} smallint")).collect();
    let values: Vec<_> = (2..=1600).map(|n| n.to_string()).collect();
    let (columns, values) = (columns.join(", "), values.join(", "));
    let mut running = Running::new(&format!(
        "CREATE TABLE keyed (id int PRIMARY KEY, {columns}); CREATE TABLE keyless (id int, {columns});
         INSERT INTO keyed SELECT generate_series(1, 3), {values}; INSERT INTO keyless TABLE keyed"
    ));
    for table in ["keyed", "keyless"] {
        running.assert_follows(&[&format!(
            "UPDATE {table} SET c1600 = NULL WHERE id = 1; UPDATE {table} SET id = 9 WHERE id = 2;
             DELETE FROM {table} WHERE id = 3; INSERT INTO {table} VALUES (4)"
        )]);
    }
    running.verify();
    running.tamper(&running.target, "UPDATE keyed SET c1599 = 0; UPDATE keyless SET c1599 = 0");
    running.run("verify", &[]).exits(3).says("column c1599 differs").says("keyless");
}

#[test]
fn every_byte_survives_in_databases_that_are_not_utf8() {
    for (encoding, version) in [("LATIN1", 13), ("SQL_ASCII", 13), ("SQL_ASCII", NEWEST)] {
        let source = Server::shared(version).absent_database();
        source.create(&format!("TEMPLATE template0 ENCODING '{encoding}'"));
        let target = Server::shared(NEWEST).absent_database();
        source.execute(&format!(
            "CREATE TABLE keyed (k text PRIMARY KEY, n int, filler text DEFAULT repeat('x', 1000));
             CREATE TABLE keyless (k text, n int);
             INSERT INTO keyed SELECT convert_from(set_byte('a_z', 1, n), '{encoding}'), n
               FROM generate_series(1, 255) n;
             INSERT INTO keyless SELECT k, n FROM keyed"
        ));
        let change = "UPDATE keyed SET k = k || k WHERE n % 2 = 0; UPDATE keyless SET k = k || k";
        let mut running = Running::mid_copy(Fixture::between(source, target));
        running.source.execute(change);
        running.release();
        running.catch_up();
        running.source.execute(change);
        running.catch_up();
        running.tamper(&running.target, "DELETE FROM keyed WHERE n > 250");
        running.run("verify", &["--repair"]).ok();

        let bytes = format!(
            "SELECT n || ' ' || encode(convert_to(k, '{encoding}'), 'hex')
             FROM (SELECT k, n FROM keyed UNION ALL TABLE keyless) rows ORDER BY 1"
        );
        assert_eq!(
            running.source.column::<String>(&bytes),
            running.target.column::<String>(&bytes)
        );
    }
}

#[test]
fn a_copy_under_writes_shows_one_instant() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler text);
         INSERT INTO accounts SELECT n, 0, repeat('x', 100) FROM generate_series(1, 3000) n",
    );
    let before = Server::shared(NEWEST).database();
    fixture.segue.run(&["copy", "--from", &fixture.from, "--to", &before.url()]).ok();
    assert_same(&fixture.source, &before);

    let release = fixture.segue.control().join("release");
    let rule = format!("copy.chunk.after=hold:{}@2", release.display());
    let mut copy = fixture.spawn_once("copy", SMALL_CHUNKS, &[("SEGUE_FAILPOINT", &rule)]);
    copy.wait_for_log("failpoint copy.chunk.after reached");
    fixture.source.execute("UPDATE accounts SET balance = 1");
    std::fs::write(release, "").unwrap();
    copy.wait().ok();
    assert_same_rows(&before, &fixture.target);
}
