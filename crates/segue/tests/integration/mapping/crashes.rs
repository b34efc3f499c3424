//! A move between engines loses no acknowledged write, wherever its worker dies.

use segue_testkit::Engine::{self, MySql, Postgres, Sqlite};
use segue_testkit::{AnyDatabase, Side, Workload, assert_equal_tables};

use super::engines;
use crate::failpoints::kill_at;

fn a_killed_move_loses_nothing(source: Engine, target: Engine) {
    let fixture = engines(source, target);
    let writers = Workload::start(&fixture.source, &fixture.target);
    writers.wait_for_more(20);
    let options = ["--accept", "untranslated"];
    for point in [
        "steps.tables.before",
        "copy.chunk.before",
        "copy.chunk.after",
        "settle.table.after",
        "apply.batch.before",
        "apply.batch.after",
    ] {
        kill_at(point, |rules| fixture.start_move(&options, rules));
    }
    fixture.stream(&options).kill();
    if target == Postgres {
        fixture.target.execute("GRANT ALL ON ALL TABLES IN SCHEMA public TO app");
    }
    kill_at("switch.open.after", |rules| fixture.spawn("switch", &["--verify"], rules));
    let _worker = fixture.stream(&options);
    writers.wait_for_more_on(Side::Target, 20);
    fixture.reverse();
    writers.wait_for_more_on(Side::Source, 20);

    let ledger = writers.stop();
    fixture.wait();
    ledger.assert_matches(&fixture.source);
    ledger.assert_matches(&fixture.target);
    assert_equal_tables(&fixture.source, &fixture.target);
}

#[test]
fn from_mysql_to_postgres() {
    a_killed_move_loses_nothing(MySql, Postgres);
}

#[test]
fn from_postgres_to_sqlite() {
    a_killed_move_loses_nothing(Postgres, Sqlite);
}

#[test]
fn from_sqlite_to_mysql() {
    a_killed_move_loses_nothing(Sqlite, MySql);
}
