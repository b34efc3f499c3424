use segue_testkit::mysql::{self, Account, Flavour};
use segue_testkit::{AnyDatabase, Failure, NEWEST, Server, Workload, sqlite, table_differences};

fn fill(database: &dyn AnyDatabase, bytes_type: &str, bytes: &str) {
    database.execute(&format!(
        "CREATE TABLE t (id int, price decimal(6, 2), paid boolean, at timestamp(3), note text, raw {bytes_type});
         INSERT INTO t VALUES (1, 10.50, true, '2020-01-02 03:04:05.6', 'é', {bytes}),
                              (2, 100, false, '2020-01-02 03:04:00', NULL, NULL)"
    ));
}

#[test]
fn equal_values_are_equal_across_engines_and_a_changed_letter_is_not() {
    let (postgres, file) = (Server::shared(NEWEST).database(), sqlite::Database::create());
    fill(&postgres, "bytea", r"'\x00ff'");
    fill(&file, "blob", "x'00ff'");
    assert_eq!(table_differences(&postgres, &file), [""; 0]);
    for flavour in Flavour::ALL.into_iter().filter_map(Flavour::installed) {
        let database = mysql::Server::shared(flavour).database();
        fill(&database, "blob", "x'00ff'");
        assert_eq!(table_differences(&database, &postgres), [""; 0]);
        database.execute("UPDATE t SET note = 'É' WHERE id = 1");
        assert_eq!(table_differences(&database, &file).len(), 1);
        assert_eq!(database.leftovers(), [""; 0]);

        let refusal = database.try_execute("DO 1; SIGNAL SQLSTATE 'SG001'");
        assert_eq!(refusal, Err(Failure::Fenced));
        assert_eq!(database.sqlstate_of("SET GLOBAL read_only = 0"), "42000");
    }
}

#[test]
fn the_mysql_judge_sees_a_changed_row_and_a_missing_index() {
    let server = mysql::Server::shared(Flavour::MySql84);
    let [source, target] = [(); 2].map(|()| server.database());
    for database in [&source, &target] {
        database.run_script(
            Account::Admin,
            "CREATE TABLE t (f float, KEY (f)); INSERT INTO t VALUES (1)",
        );
    }
    mysql::assert_same(&source, &target);
    target.execute("UPDATE t SET f = 1.0000001; DROP INDEX f ON t");
    assert_eq!(mysql::row_differences(&source, &target).len(), 1);
    assert_eq!(mysql::schema_differences(&source, &target).len(), 2);
}

#[test]
fn a_killed_mysql_keeps_its_commits() {
    let server = mysql::Server::builder(Flavour::MySql80).tls().option("--sql-mode=").start();
    let database = server.database();
    database.execute("CREATE TABLE t AS SELECT @@sql_mode AS mode");
    server.kill();
    server.start();
    assert_eq!(database.lines("SELECT mode FROM t"), [""]);
}

#[test]
fn the_ledger_holds_in_mysql_and_sqlite_until_a_write_is_lost() {
    let (database, file) =
        (mysql::Server::shared(Flavour::MySql84).database(), sqlite::Database::create());
    for database in [&database as &dyn AnyDatabase, &file] {
        let writers = Workload::start(database, database);
        writers.wait_for_more(100);
        let ledger = writers.stop();
        ledger.assert_matches(database);
        database.execute("DELETE FROM ledger_events WHERE writer = 0 AND step = 1");
        assert_eq!(ledger.differences(database), ["writer 0: step 1 is lost"]);
    }
}
