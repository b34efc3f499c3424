use segue_testkit::{FENCED, NEWEST, Process, Role, Server, Side, Workload, eventually};

use crate::assert_findings;

#[test]
fn the_ledger_survives_restarts_and_notices_tampering() {
    let server = Server::new(NEWEST);
    let database = server.database();
    let workload = Workload::start(&database, &server.absent_database());
    workload.wait_for_more(100);
    server.restart();
    workload.wait_for_more(100);
    server.crash();
    server.start();
    workload.wait_for_more(100);
    let ledger = workload.stop();
    ledger.assert_matches(&database);

    database.execute(
        "DELETE FROM ledger_events WHERE (writer, step) = (0, 1);
         INSERT INTO ledger_events VALUES (1, -1), (1, 1);
         UPDATE ledger_accounts SET balance = balance + 1
             WHERE id = (SELECT min(id) FROM ledger_accounts WHERE writer = 2)",
    );
    let expected = ["step 1 is lost", "never committed", "present 2 times", "instead of"];
    assert_findings(&ledger.differences(&database), &expected);
}

#[test]
fn a_commit_without_a_reply_is_unknown() {
    let server = Server::shared(NEWEST);
    let database = server.database();
    let workload = Workload::start(&database, &server.absent_database());
    database.execute(
        "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON ledger_events INITIALLY DEFERRED
             FOR EACH ROW WHEN (NEW.step % 10 = 0) EXECUTE FUNCTION hang_up()",
    );
    eventually("some outcomes are unknown", || workload.counts().unknown >= 5);
    workload.stop().assert_matches(&database);
}

#[test]
fn writers_follow_the_fence() {
    let [source, target] = [(); 2].map(|()| Server::shared(NEWEST).database());
    let workload = Workload::start(&source, &target);
    let fence = format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN RAISE SQLSTATE ''{FENCED}''; END';
         CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON ledger_accounts
             EXECUTE FUNCTION refuse()"
    );
    workload.wait_for_more(50);

    // Writers wait at the lock while the rows are dumped and restored, then meet the fence.
    let mut switcher = source.client();
    switcher.batch_execute(&format!("BEGIN; {fence}")).unwrap();
    let dump = Process::spawn(&mut source.program(Role::Admin, "pg_dump")).wait().ok().stdout;
    target.run_script(Role::Admin, &dump);
    target.execute("SELECT setval('ledger_accounts_id_seq', 1000000)");
    switcher.batch_execute("COMMIT").unwrap();

    workload.wait_for_more_on(Side::Target, 50);
    let ledger = workload.stop();
    assert!(ledger.counts.refused > 0);
    ledger.assert_matches(&target);
    assert!(!ledger.differences(&source).is_empty());
}
