//! What `check` and `switch` find in MySQL and MariaDB.

use segue_testkit::mysql::{Account, Database, Flavour, Server, assert_same, assert_same_rows};
use segue_testkit::{AnyDatabase, Output};

use super::{between, mysql};
use crate::support::Fixture;

/// The ids of the findings that stop the work, in order.
pub fn stopping(output: &Output) -> Vec<String> {
    let json = output.json();
    let findings = json["findings"].as_array().expect("findings").iter();
    let stopping = findings.filter(|finding| finding["severity"] != "warning");
    let mut ids: Vec<_> = stopping.map(|it| it["id"].as_str().expect("an id").to_owned()).collect();
    ids.sort();
    ids
}

/// The URL of a new account, named like the database, with these privileges on it.
fn account_with(database: &Database, privileges: &str) -> String {
    let (name, port) = (database.name(), database.server().port());
    database.server().execute(&format!(
        "CREATE USER {name} IDENTIFIED BY 'secret'; GRANT {privileges} ON {name}.* TO {name}"
    ));
    format!("mysql://{name}:secret@127.0.0.1:{port}/{name}")
}

#[test]
fn every_problem_is_reported_at_once_and_nothing_is_left() {
    let fixture = mysql();
    let (source, target) = (&fixture.source, &fixture.target);
    let name = source.name();
    source.execute(&format!(
        "CREATE TABLE loose (id int PRIMARY KEY) ENGINE = MyISAM;
         CREATE TABLE filled (id int PRIMARY KEY); CREATE TABLE narrow (id int PRIMARY KEY, a int);
         CREATE TABLE unkeyed (id int PRIMARY KEY);
         CREATE PROCEDURE purge_all() PREPARE s FROM 'DELETE FROM {name}.filled';
         CREATE TABLE gone (id int); CREATE VIEW broken AS SELECT id FROM gone; DROP TABLE gone"
    ));
    source.execute_as(Account::Root, "CREATE VIEW roots AS SELECT 1");
    target.execute(
        "CREATE TABLE filled (id int PRIMARY KEY); INSERT INTO filled VALUES (1);
         CREATE TABLE narrow (id int PRIMARY KEY); CREATE TABLE unkeyed (id int NOT NULL)",
    );
    let output = fixture.once("check", &["--json"]).exits(1);
    assert_eq!(
        stopping(&output),
        [
            "columns:narrow",
            "database-name:purge_all",
            "definer:root@%",
            "key:unkeyed",
            "rows:filled",
            "skip:broken",
            "storage-engine:loose",
        ]
    );
    output.says("ALTER TABLE `loose` ENGINE = InnoDB;").says("GRANT SET_ANY_DEFINER ON *.*");
    assert_eq!([source.leftovers(), target.leftovers()].concat(), [""; 0]);
    assert_eq!(target.lines("SHOW TABLES"), ["filled", "narrow", "unkeyed"]);
}

#[test]
fn urls_that_lead_nowhere_or_to_one_database_are_told_apart() {
    let mut fixture = mysql();
    fixture.to = fixture.source.url_as(Account::Root);
    assert_eq!(stopping(&fixture.once("check", &["--json"]).exits(1)), ["same-database"]);

    fixture.from = fixture.source.server().absent_database().url();
    fixture.to = fixture.target.url().replace("hunter2", "hunter3");
    let output = fixture.once("check", &["--json"]).exits(1);
    assert_eq!(stopping(&output), ["database:source", "login:target"]);
    assert!(!(output.stdout + &output.stderr).contains("hunter"));
}

#[test]
fn a_reader_can_copy_into_a_database_that_its_writer_owns_and_hears_what_it_cannot_see() {
    for flavour in [Flavour::MySql84, Flavour::MariaDb].into_iter().filter_map(Flavour::installed) {
        let mut fixture = between(flavour, flavour);
        fixture.source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        fixture.from = account_with(&fixture.source, "SELECT");
        fixture.to = account_with(&fixture.target, "ALL");
        let output = fixture.once("check", &["--copy", "--json"]).exits(1).says("unrehearsed");
        assert_eq!(stopping(&output), ["hidden:events", "hidden:routines", "hidden:triggers"]);
        fixture.once("check", &["--json"]).exits(1).says("helpers:source");

        fixture.once("copy", &["--accept=hidden"]).ok();
        assert_same_rows(&fixture.source, &fixture.target);
    }
}

#[test]
fn a_collation_that_mariadb_lacks_is_replaced_only_on_request() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    let fixture = between(Flavour::MySql84, mariadb);
    fixture.source.execute("CREATE TABLE t (name char(3) PRIMARY KEY); INSERT INTO t VALUES ('é')");
    fixture.once("copy", &[]).exits(1).says("--accept collation:utf8mb4_0900_ai_ci");
    fixture.once("copy", &["--accept=collation"]).ok();
    assert_eq!(fixture.target.lines("SELECT name FROM t WHERE name = 'E'"), ["é"]);
}

#[test]
fn what_mariadb_cannot_hand_over_is_reported() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    let fixture = between(mariadb, Flavour::MySql9);
    fixture.source.execute(
        "CREATE TABLE ids (id uuid PRIMARY KEY); CREATE VIEW all_ids AS SELECT id FROM ids;
         CREATE TABLE raw (id int PRIMARY KEY, mark char(1) DEFAULT '😀');
         CREATE TABLE prices (id int PRIMARY KEY) WITH SYSTEM VERSIONING; CREATE SEQUENCE numbers",
    );
    assert_eq!(
        stopping(&fixture.once("check", &["--copy", "--json"]).exits(1)),
        ["create:ids", "create:prices", "misprinted:raw", "skip:numbers", "versioned:prices"]
    );
}

#[test]
fn a_definer_is_kept_where_the_account_may_name_it() {
    let mut fixture = mysql();
    fixture.source.execute_as(Account::Root, "CREATE VIEW who AS SELECT current_user() AS name");
    // As a check that was killed leaves it.
    let abandoned = fixture.target.server().database_named("_segue_check_0123456789abcdef");
    abandoned.create("");
    fixture.once("copy", &["--accept=definer"]).ok();
    assert_eq!(fixture.target.scalar::<String>("SELECT name FROM who"), "admin@%");
    assert!(!abandoned.exists());

    fixture.target = fixture.target.server().absent_database();
    fixture.to = fixture.target.url_as(Account::Root);
    fixture.once("copy", &[]).ok();
    assert_eq!(fixture.target.lines("SELECT name FROM who"), ["root@%"]);
}

#[test]
fn a_targets_settings_change_no_name_and_add_no_default() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    let target = Server::builder(mariadb).option("--lower-case-table-names=1");
    let target = target.option("--explicit-defaults-for-timestamp=OFF").start();
    let fixture = Fixture::of(Server::shared(mariadb).database(), target.database());
    fixture.source.execute("CREATE TABLE Stamps (id int PRIMARY KEY, at timestamp NOT NULL)");
    assert_eq!(stopping(&fixture.once("check", &["--json"]).exits(1)), ["name-case"]);

    fixture.source.execute("RENAME TABLE Stamps TO stamps");
    fixture.once("copy", &[]).ok();
    assert_same(&fixture.source, &fixture.target);
}

/// Its source is its own, since it takes a privilege from `admin`.
#[test]
fn a_switch_is_refused_without_a_way_back_or_with_an_account_left_behind() {
    let source = Server::new(Flavour::MySql80).database();
    let fixture = Fixture::of(source, Server::shared(Flavour::MySql9).database());
    let (source, name) = (&fixture.source, fixture.source.name());
    source.execute("CREATE TABLE t (id int PRIMARY KEY)");
    let application = account_with(source, "SELECT, INSERT");
    fixture.once("check", &[]).ok().says(&format!("CREATE USER IF NOT EXISTS `{name}`@`%`"));
    let _worker = fixture.stream(&[]);
    fixture.verify();

    source.server().execute("REVOKE DELETE ON *.* FROM admin");
    let _connected = segue_testkit::mysql::driver::Conn::new(application.as_str()).expect("log in");
    let refusal = fixture.run("switch", &[]).exits(1);
    refusal.says("no way back").says("cannot write to t").says(&format!("lockout:{name}@%"));
    source.execute("INSERT INTO t VALUES (1)");

    source.server().execute("GRANT DELETE ON *.* TO admin");
    fixture.run("switch", &["--accept=lockout"]).ok();
    assert_same_rows(source, &fixture.target);
}
