//! Users' triggers and events act on the open side only, and end up as they were.

use segue_testkit::mysql::{Account, Database, Flavour, assert_same_rows};
use segue_testkit::{AnyDatabase, eventually};

use super::fence::on_each_server;
use super::mysql;

/// `first` is created last, under other settings, and its body is hard to quote.
const PROGRAMS: &[u8] = b"
    CREATE TABLE t (id int PRIMARY KEY, s varchar(40)) CHARACTER SET utf8mb4;
    CREATE TABLE audit (id int, s varchar(40)) CHARACTER SET utf8mb4;
    CREATE TRIGGER second BEFORE INSERT ON t FOR EACH ROW SET NEW.s = concat(NEW.s, '2');
    CREATE TRIGGER audits AFTER INSERT ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.id, NEW.s);
    CREATE EVENT ticks ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM audit WHERE id < 0;
    SET NAMES latin1; SET sql_mode = 'PIPES_AS_CONCAT';
    CREATE TRIGGER first BEFORE INSERT ON t FOR EACH ROW PRECEDES second SET NEW.s = NEW.s || ' it''s \xe9' -- x
    ;";

fn programs(database: &Database) -> Vec<String> {
    let mut lines = database.lines(
        "SELECT trigger_name, action_order, action_statement, definer, sql_mode, character_set_client,
           collation_connection
         FROM information_schema.triggers WHERE trigger_schema = database() ORDER BY 1",
    );
    lines.extend(database.lines(
        "SELECT event_name, event_definition, definer, sql_mode, time_zone, status, starts
         FROM information_schema.events WHERE event_schema = database()",
    ));
    lines
}

#[test]
fn triggers_act_once_on_either_side_and_are_restored() {
    on_each_server(|fixture| {
        let (source, target) = (&fixture.source, &fixture.target);
        source.run_script(Account::Admin, PROGRAMS);
        let (originals, mut worker) = (programs(source), fixture.stream(&[]));
        source.execute("INSERT INTO t VALUES (1, 'a')");
        fixture.switch();
        target.execute("INSERT INTO t VALUES (2, 'b')");
        fixture.reverse();
        source.execute("INSERT INTO t VALUES (3, 'c')");
        fixture.wait();
        let expected = ["1|a it's é2", "2|b it's é2", "3|c it's é2"];
        assert_eq!(target.lines("SELECT * FROM audit ORDER BY id"), expected);
        assert_same_rows(source, target);

        if source.server().flavour() != Flavour::MariaDb {
            crash_while_replacing_audits(source);
            source.execute("INSERT INTO t VALUES (4, 'd')");
            assert_eq!(source.lines("SELECT id FROM audit WHERE id = 4"), ["4"]);
        }
        fixture.run("abort", &["--yes", "--keep-data"]).ok();
        worker.wait().ok();
        assert_eq!(programs(source), originals);
        assert_eq!(programs(target), originals);
    });
}

/// Repeats, from the binlog, the first two of the steps by which the trigger got its guard.
fn crash_while_replacing_audits(database: &Database) {
    let files = database.lines("SHOW BINARY LOGS");
    let events = files.iter().flat_map(|file| {
        database.lines(&format!("SHOW BINLOG EVENTS IN '{}'", file.split('|').next().unwrap()))
    });
    let start = format!("use `{}`; CREATE", database.name());
    let mut statements = events.filter_map(|event| Some(event[event.find(&start)?..].to_owned()));
    let stand_in = statements.find(|sql| sql.contains("standin") && sql.contains("INTO audit"));
    database.execute(&format!("SET NAMES utf8mb4; {}", stand_in.expect("a stand-in was made")));
    database.execute("DROP TRIGGER audits");
}

#[test]
fn an_event_runs_only_on_the_open_side() {
    let fixture = mysql();
    let (source, target) = (&fixture.source, &fixture.target);
    // No fence protects this table, of which each server has its own.
    let outside = source.server().database().name().to_owned();
    target.server().database_named(&outside).create("");
    for database in [source, target] {
        database.execute(&format!("CREATE TABLE {outside}.ticks (n int)"));
    }
    source.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY);
         CREATE EVENT tick ON SCHEDULE EVERY 1 SECOND DO INSERT INTO {outside}.ticks VALUES (1)"
    ));
    let _worker = fixture.stream(&[]);
    let count = format!("SELECT count(*) FROM {outside}.ticks");
    let ticks = |database: &Database| database.scalar::<u32>(&count);
    let ticks_twice = |database: &Database| {
        let before = ticks(database);
        eventually("the event runs twice", || ticks(database) >= before + 2);
    };
    ticks_twice(source);
    assert_eq!(ticks(target), 0);
    fixture.switch();
    fixture.wait();
    ticks_twice(target);
    let stopped_at = ticks(source);
    ticks_twice(target);
    assert_eq!(ticks(source), stopped_at);
    fixture.run("complete", &[]).ok();
    [source, target].iter().for_each(|database| database.execute("DROP EVENT tick"));
}
