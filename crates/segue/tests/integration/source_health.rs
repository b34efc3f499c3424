//! The application does not notice that its database is being moved.

use segue_testkit::{NEWEST, Role, Server, assert_same_table, eventually};

use crate::running::{Running, filled};
use crate::support::{Fixture, assert_no_leftovers};

const TABLES: [&str; 8] = [
    "keyless",
    "deferred",
    "only_unique",
    "nullable_unique",
    "partial_unique",
    "no_identity",
    "lost_identity",
    "leaf",
];
const SCHEMA: &str = "
    CREATE TABLE keyless (id int, n int);
    CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, n int);
    CREATE TABLE only_unique (id int NOT NULL UNIQUE, n int);
    CREATE TABLE nullable_unique (id int UNIQUE, n int);
    CREATE TABLE partial_unique (id int NOT NULL, n int);
    CREATE UNIQUE INDEX ON partial_unique (id) WHERE n < 0;
    CREATE TABLE no_identity (id int PRIMARY KEY, n int);
    ALTER TABLE no_identity REPLICA IDENTITY NOTHING;
    CREATE TABLE lost_identity (id int NOT NULL, n int);
    CREATE UNIQUE INDEX lost ON lost_identity (id);
    ALTER TABLE lost_identity REPLICA IDENTITY USING INDEX lost;
    DROP INDEX lost;
    CREATE TABLE parent (id int, n int) PARTITION BY LIST (id);
    CREATE TABLE leaf PARTITION OF parent DEFAULT;";

fn each_table(sql: &str) -> String {
    TABLES.map(|table| sql.replace("$t", table)).join(";")
}

#[test]
fn updates_keep_working_on_tables_that_have_no_usable_key() {
    let rows = each_table("INSERT INTO $t SELECT n, 0 FROM generate_series(1, 9) n");
    let change = each_table(
        "UPDATE $t SET n = n + 1, id = id + 10; DELETE FROM $t WHERE id = (SELECT min(id) FROM $t)",
    ) + "; UPDATE deferred SET id = id + 1";
    let identities = "SELECT relname || relreplident::text FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relname <> 'lost_identity' ORDER BY 1";
    for version in [13, NEWEST] {
        let fixture = filled(Fixture::versions(version, NEWEST), &format!("{SCHEMA} {rows}"));
        let before: Vec<String> = fixture.source.column(identities);
        let mut running = Running::streaming(fixture, &[]);
        running.source.execute_as(Role::Superuser, &change);
        running.assert_converges();
        running.switch();
        running.target.execute(&change);
        running.assert_converges();
        running.complete();
        running.target.execute(&change);
        assert_eq!(running.source.column::<String>(identities), before);
        assert_eq!(running.target.column::<String>(identities), before);
    }
}

/// Returns once Segue has asked for a lock and given up several times, while `work` went on.
fn work_beside_lock_attempts(server: &Server, mut work: impl FnMut()) {
    let attempts = || server.log().matches("canceling statement due to lock timeout").count();
    let before = attempts();
    eventually("Segue gives way three times", || {
        work();
        attempts() >= before + 3
    });
}

#[test]
fn starting_and_aborting_beside_a_long_transaction_blocks_nobody() {
    let server = Server::new(NEWEST);
    let setup = "CREATE TABLE k (id int, n int); INSERT INTO k VALUES (1, 0), (2, 0)";
    let fixture = filled(Fixture::on(&server, &Server::shared(NEWEST)), setup);
    let (mut long, mut application) = (fixture.source.client(), fixture.source.client());
    // Queued behind a lock that waits for the long transaction, this would never get its turn.
    application.batch_execute("SET statement_timeout = '5s'").unwrap();
    let mut work = || application.batch_execute("UPDATE k SET n = n + 1 WHERE id = 2").unwrap();

    for holding in ["TABLE k", "UPDATE k SET n = n + 1 WHERE id = 1"] {
        long.batch_execute(&format!("BEGIN; {holding}")).unwrap();
        let mut worker = fixture.start_move(&[], &[]);
        work_beside_lock_attempts(&server, &mut work);
        long.batch_execute("COMMIT").unwrap();
        fixture.wait_on(&mut worker);
        assert_same_table(&fixture.source, &fixture.target, "public.k");

        long.batch_execute(&format!("BEGIN; {holding}")).unwrap();
        let mut abort = fixture.spawn("abort", &["--yes"], &[]);
        work_beside_lock_attempts(&server, &mut work);
        long.batch_execute("COMMIT").unwrap();
        abort.wait().ok();
        worker.wait().ok();
        assert_no_leftovers(&fixture.source);
        work();
    }
}

#[test]
fn a_paused_copy_of_a_keyed_table_holds_no_snapshot() {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 20000)";
    let running = Running::mid_copy(filled(Fixture::new(), setup));
    eventually("no transaction is open on the source", || {
        running.source.scalar(
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database()
             AND backend_type = 'client backend' AND application_name LIKE 'segue%'
             AND xact_start IS NOT NULL",
        )
    });
}

#[test]
fn roles_without_any_right_on_segues_objects_keep_writing() {
    let mut running = Running::new(
        "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
         CREATE TABLE t (id int PRIMARY KEY); GRANT INSERT ON t TO app",
    );
    let insert = |id| format!("SET search_path = ''; INSERT INTO public.t VALUES ({id})");
    running.source.execute_as(Role::App, &insert(1));
    running.switch();
    running.target.execute_as(Role::App, &insert(2));
    running.assert_converges();
}

#[test]
fn a_subscriber_to_all_tables_survives_a_move_and_its_way_back() {
    let (server, subscriber) = (Server::new(NEWEST), Server::new(NEWEST).database());
    let table = "CREATE TABLE t (id int PRIMARY KEY)";
    let fixture = filled(Fixture::on(&server, &Server::shared(NEWEST)), table);
    fixture.source.execute_as(Role::Superuser, "CREATE PUBLICATION everything FOR ALL TABLES");
    subscriber.execute(table);
    let url = fixture.source.url_as(Role::Superuser);
    subscriber.execute_as(
        Role::Superuser,
        &format!("CREATE SUBSCRIPTION outside CONNECTION '{url}' PUBLICATION everything"),
    );
    let assert_arrives = |id: i32| {
        eventually("the subscriber has the row", || {
            let log = subscriber.server().log();
            assert!(!log.contains("ERROR"), "the subscriber failed:\n{log}");
            subscriber.scalar(&format!("SELECT EXISTS (SELECT FROM t WHERE id = {id})"))
        });
    };

    let accept = ["--accept=owner", "--accept=skip", "--accept=consumer"];
    let running = Running::streaming(fixture, &accept);
    running.source.execute("INSERT INTO t VALUES (1)");
    assert_arrives(1);
    running.verify();
    let refusal = running.run("switch", &accept).exits(1).stderr;
    let remedy = refusal.lines().find_map(|line| line.split_once("on each subscriber: "));
    subscriber.execute(remedy.expect("a remedy").1);
    running.run("switch", &[&accept[..], &["--accept=all-tables"]].concat()).ok();
    running.target.execute("INSERT INTO t VALUES (2)");
    assert_arrives(2);
    running.reverse();
    running.run("abort", &["--yes"]).ok();
    running.source.execute("INSERT INTO t VALUES (3)");
    assert_arrives(3);
}

#[test]
fn a_copy_that_the_target_holds_up_gives_way_to_the_application() {
    let setup = "CREATE TABLE wide AS SELECT n AS id, repeat('x', 1000) AS filler
                 FROM generate_series(1, 60000) n; ALTER TABLE wide ADD PRIMARY KEY (id)";
    let fixture = filled(Fixture::on(&Server::new(NEWEST), &Server::new(NEWEST)), setup);
    let mut running = Running::held_at(fixture, "copy.begin.after", 1, &[]);
    let mut holder = running.target.client();
    holder.batch_execute("BEGIN; LOCK wide").unwrap();
    running.release();
    eventually("the source's read is stuck", || {
        (running.source)
            .scalar("SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite')")
    });

    running.source.execute("SET lock_timeout = '30s'; TRUNCATE wide; INSERT INTO wide VALUES (1)");
    holder.batch_execute("COMMIT").unwrap();
    running.assert_converges();
}
