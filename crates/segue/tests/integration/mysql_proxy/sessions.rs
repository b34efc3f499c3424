//! What a session keeps when it moves, and what stops it.

use std::io::Write;

use segue_testkit::eventually;
use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::driver::{LocalInfileHandler, Row};
use segue_testkit::mysql::{Flavour, run_all};

use super::{Proxy, assert_on, assert_refused, value, with_items};
use crate::mysql::{MySqlFixture, between, mariadb, mysql};

#[test]
fn a_session_keeps_its_state_on_mysql() {
    keeps_its_state(between(Flavour::MySql84, Flavour::MySql9));
}

#[test]
fn a_session_keeps_its_state_on_mariadb() {
    mariadb().into_iter().for_each(keeps_its_state);
}

fn keeps_its_state(fixture: MySqlFixture) {
    let fixture = with_items(fixture);
    let proxy = Proxy::start(&fixture, &[]);
    let (mut client, mut counter) = (proxy.client(), proxy.client());
    let setup = r"SET NAMES latin1 COLLATE latin1_bin, time_zone = '+03:00', sql_mode = 'ANSI_QUOTES';
        SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SET timestamp = 1000;
        SET @text = 'it''s\\', @bytes = X'00ff', @big = 18446744073709551615, @exact = 1.50,
            @real = 0.1e0 + 0.2e0, @none = NULL;
        SELECT name INTO @`two words` FROM items WHERE id = 2;
        PREPARE named FROM 'SELECT name FROM items WHERE id = 3';
        INSERT INTO items (name) VALUES ('d'); SET autocommit = 0, sql_select_limit = 7";
    run_all(&mut client, setup).unwrap();
    assert_refused(client.query_drop("SET no_such_variable = 1"), "HY000", "no_such_variable");
    let state = "SELECT @@collation_connection, @@time_zone, @@sql_mode, NOW(), @text, \
        COLLATION(@text), @bytes, @big, @exact / 7, @real / 7, @none, @`two words`, \
        LAST_INSERT_ID(), @@autocommit, @@sql_select_limit";
    let before = client.query_first::<Row, _>(state).unwrap().unwrap().unwrap();
    let add = client.prep("INSERT INTO items (name) VALUES (?)").unwrap();
    counter.query_drop("SELECT SQL_CALC_FOUND_ROWS * FROM items LIMIT 1").unwrap();
    let _worker = fixture.stream(&[]);
    fixture.switch();

    assert_eq!(value::<u32>(&mut counter, "FOUND_ROWS()"), 4);
    assert_on(&mut client, &fixture.target);
    assert_eq!(client.query_first::<Row, _>(state).unwrap().unwrap().unwrap(), before);
    let isolation = "SHOW VARIABLES WHERE Variable_name LIKE 't%isolation'";
    assert_eq!(
        client.query_first::<(String, String), _>(isolation).unwrap().unwrap().1,
        "READ-COMMITTED"
    );
    assert_eq!(client.query_first("EXECUTE named").unwrap(), Some("c".to_owned()));
    client.exec_drop(&add, ("e",)).unwrap();
    assert_eq!(fixture.target.scalar::<u32>("SELECT count(*) FROM items"), 4);
    client.query_drop("COMMIT").unwrap();

    // The database has another name there, which the client need not know.
    let old_name = fixture.source.name();
    client.query_drop(format!("USE {old_name}")).unwrap();
    client.set_local_infile_handler(Some(LocalInfileHandler::new(|_, file| {
        file.write_all(b"f\ng\n")
    })));
    let load = format!("LOAD DATA LOCAL INFILE 'names' INTO TABLE {old_name}.items (name); COMMIT");
    run_all(&mut client, &load).unwrap();
    assert_eq!(fixture.target.scalar::<u32>("SELECT count(*) FROM items"), 7);

    client.reset().unwrap();
    fixture.reverse();
    assert_on(&mut client, &fixture.source);
    assert_eq!(value::<Option<String>>(&mut client, "@text"), None);
}

#[test]
fn what_cannot_move_is_listed_and_never_lost_silently() {
    let fixture = with_items(mysql());
    let proxy = Proxy::start(&fixture, &[]);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let session = |sql: &str| {
        let mut client = proxy.client();
        run_all(&mut client, sql).unwrap();
        client
    };
    let lock = format!("GET_LOCK('{}', 0)", fixture.source.name());
    let mut tidy = session(&format!(
        "CREATE TEMPORARY TABLE gone (id int); DROP TABLE gone; DO {lock}, RELEASE_ALL_LOCKS()"
    ));
    fixture.run("switch", &["--dry-run"]).ok();

    let mut with_table = session("CREATE TEMPORARY TABLE scratch (id int)");
    let mut with_lock = session(&format!("SELECT {lock}"));
    let mut locker = session("LOCK TABLES items READ");
    let listed = fixture.run("switch", &["--dry-run"]);
    assert_ne!(listed.code, 0);
    listed.says("a temporary table").says("a lock from GET_LOCK").says("LOCK TABLES");
    locker.query_drop("UNLOCK TABLES").unwrap();

    fixture.run("switch", &["--accept", "session-state"]).ok();
    assert_refused(with_table.query_drop("DO 1"), "08S01", "a temporary table");
    assert_refused(with_lock.query_drop("DO 1"), "08S01", "GET_LOCK");
    assert_on(&mut tidy, &fixture.target);
    assert_on(&mut locker, &fixture.target);

    // The id in the greeting still names a session that has moved.
    let id = tidy.connection_id();
    let sleeper = std::thread::spawn(move || tidy.query_first::<u8, _>("SELECT SLEEP(600)"));
    let is_sleeping = |process: &Row| {
        let text = |column| process.get::<Option<String>, _>(column).flatten().unwrap_or_default();
        text("db") == fixture.target.name() && text("State") == "User sleep"
    };
    eventually("the query runs", || {
        locker.query("SHOW PROCESSLIST").unwrap().iter().any(is_sleeping)
    });
    locker.query_drop(format!("KILL QUERY {id}")).unwrap();
    assert_eq!(sleeper.join().unwrap().unwrap(), Some(1), "an interrupted SLEEP returns 1");

    let length = 17 << 20;
    let large: String = value(&mut locker, &format!("'{}'", "x".repeat(length)));
    assert_eq!(large.len(), length);
}
