//! Filters and expressions, on which copy, stream and verify must agree.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use fastrand::Rng;
use segue_testkit::Engine::{self, MySql, Postgres, Sqlite};
use segue_testkit::{AnyDatabase, eventually};

use crate::mapping::{SpecFile, engines};
use crate::shop::SMALL_CHUNKS;

/// Runs `work` while another session runs one `statement` after another, from before until after.
fn under_load<T>(
    database: &dyn AnyDatabase,
    statement: impl Fn(&mut Rng) -> String + Sync,
    work: impl FnOnce() -> T,
) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (connect, stopped, count) =
        (database.connector(), AtomicBool::new(false), AtomicU32::new(0));
    let some_more = || {
        let before = count.load(Ordering::Relaxed);
        eventually("the writer goes on", || count.load(Ordering::Relaxed) > before + 50);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut session, mut rng) = (connect().expect("connect"), Rng::with_seed(2));
            while !stopped.load(Ordering::Relaxed) {
                session.run(&statement(&mut rng)).expect("the source takes writes");
                count.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let _stop = Stop(&stopped);
        some_more();
        let result = work();
        some_more();
        result
    })
}

fn values(count: u32, row: impl Fn(u32) -> String) -> String {
    (1..=count).map(|id| format!("({})", row(id))).collect::<Vec<_>>().join(", ")
}

#[test]
fn invalid_labels_become_null_in_a_supplied_definition() {
    let fixture = engines(MySql, MySql);
    let labels = |id: u32| {
        format!(
            "'{}', '{}'",
            ["bad", "user", "team"][id as usize % 3],
            ["bad", "view"][id as usize % 2]
        )
    };
    fixture.source.execute(&format!(
        "CREATE TABLE activities (id bigint AUTO_INCREMENT PRIMARY KEY,
             scope enum('user','team') NOT NULL, action enum('view','edit') NOT NULL, note text);
         SET sql_mode = ''; INSERT INTO activities VALUES {}; ANALYZE TABLE activities",
        values(2000, |id| format!("{id}, {}, 'first'", labels(id)))
    ));
    let spec = SpecFile::new(
        "tables:
           activities:
             select: |
               id,
               CASE scope WHEN '' THEN NULL ELSE scope END AS scope,
               CASE action WHEN '' THEN NULL ELSE action END AS action,
               note
             create: |
               CREATE TABLE activities (id bigint AUTO_INCREMENT PRIMARY KEY, scope enum('team','user'),
                 action enum('view','edit'), note text, actor varchar(40))",
    );
    let statement = |rng: &mut Rng| {
        let id = rng.u32(1..2000);
        let change = match rng.u8(..4) {
            0 => format!("INSERT INTO activities VALUES (NULL, {}, 'new')", labels(id)),
            1 => format!("DELETE FROM activities WHERE id = {id}"),
            _ => format!(
                "UPDATE activities SET scope = {}, note = '{id}' WHERE id = {id}",
                rng.u8(..3)
            ),
        };
        format!("SET sql_mode = ''; {change}")
    };
    let _worker = under_load(&fixture.source, statement, || {
        let worker = fixture.stream(&[&spec.options()[..], &SMALL_CHUNKS].concat());
        fixture.verify();
        worker
    });
    fixture.verify();
    let expected = fixture.source.lines(
        "SELECT id, if(scope + 0 = 0, NULL, scope), if(action + 0 = 0, NULL, action), note, NULL FROM activities ORDER BY id",
    );
    assert!(expected.iter().any(|row| row.contains("|NULL|NULL|new")));
    assert!(fixture.target.lines("SELECT * FROM activities ORDER BY id") == expected);
}

fn rows_enter_and_leave_a_filter(source: Engine, target: Engine) {
    let fixture = engines(source, target);
    let rows = values(1500, |id| {
        format!("{id}, '{}', {}, 'secret'", ["eu", "us"][id as usize % 2], id % 100)
    });
    fixture.source.execute(&format!(
        "CREATE TABLE orders (id integer PRIMARY KEY, region varchar(9), amount integer, card varchar(9));
         CREATE TABLE visits (id integer, region varchar(9), amount integer, card varchar(9));
         INSERT INTO orders VALUES {rows}; INSERT INTO visits SELECT * FROM orders WHERE id < 200"
    ));
    let spec = SpecFile::new(
        "tables:
           orders:
             rename: eu_orders
             where: region = 'eu' AND amount > 10 -- the others stay
             select: id AS number, upper(region) AS region, amount * 2 + 1 AS odd
           visits:
             where: region = 'eu'
             select: '*, amount + 1 AS amount'",
    );
    let statement = |rng: &mut Rng| {
        let (id, table) = (rng.u32(1..200), ["orders", "visits"][rng.usize(..2)]);
        let change = match rng.u8(..6) {
            0 => "region = 'eu'",
            1 => "region = 'us'",
            2 => "region = NULL",
            3 => "amount = 100 - amount",
            4 => "card = 'other'",
            _ => "id = -id",
        };
        format!("UPDATE {table} SET {change} WHERE id IN ({id}, -{id})")
    };
    let _worker = under_load(&fixture.source, statement, || {
        let worker = fixture.stream(&[&spec.options()[..], &SMALL_CHUNKS].concat());
        fixture.verify();
        worker
    });
    fixture.source.execute("DELETE FROM orders WHERE id > 1400; INSERT INTO orders VALUES (2000, 'eu', 50, 'x'), (2001, 'us', 50, 'x')");
    let assert_reshaped = || {
        let orders = "SELECT id, 'EU', amount * 2 + 1 FROM orders WHERE region = 'eu' AND amount > 10 ORDER BY id";
        assert_eq!(
            fixture.target.lines("SELECT * FROM eu_orders ORDER BY 1"),
            fixture.source.lines(orders)
        );
        let visits =
            "SELECT id, region, amount + 1, card FROM visits WHERE region = 'eu' ORDER BY id";
        assert_eq!(
            fixture.target.lines("SELECT * FROM visits ORDER BY 1"),
            fixture.source.lines(visits)
        );
    };
    fixture.wait();
    assert_reshaped();

    fixture.target.tamper(&fixture.name, "UPDATE eu_orders SET odd = 0 WHERE number = 2000; INSERT INTO eu_orders VALUES (2001, 'US', 101)");
    fixture.run("verify", &[]).exits(3).says("id=2000").says("odd").says("id=2001");
    fixture.run("verify", &["--repair"]).ok();
    assert_reshaped();

    fixture.run("switch", &[]).exits(1).says("cannot be reversed").says("--no-reverse");
    fixture.run("switch", &["--no-reverse"]).ok();
    fixture.complete();
    assert_eq!(fixture.target.leftovers(), [""; 0]);
    fixture.target.execute("INSERT INTO eu_orders VALUES (3000, 'EU', 1)");
}

#[test]
fn rows_enter_and_leave_a_filter_within_postgres() {
    rows_enter_and_leave_a_filter(Postgres, Postgres);
}

#[test]
fn rows_enter_and_leave_a_filter_from_mysql_to_sqlite() {
    rows_enter_and_leave_a_filter(MySql, Sqlite);
}

#[test]
fn rows_enter_and_leave_a_filter_from_sqlite_to_postgres() {
    rows_enter_and_leave_a_filter(Sqlite, Postgres);
}

#[test]
fn a_row_that_enters_a_filter_brings_the_large_value_that_its_change_left_alone() {
    let fixture = engines(Postgres, Postgres);
    fixture.source.execute(
        "CREATE TABLE papers (id int PRIMARY KEY, version int, body text, twice int GENERATED ALWAYS AS (version * 2) STORED);
         ALTER TABLE papers ALTER body SET STORAGE EXTERNAL;
         INSERT INTO papers VALUES (1, 0, repeat('x', 50000))",
    );
    let spec = SpecFile::new("tables: {papers: {where: twice > 0}}");
    let _worker = fixture.stream(&spec.options());
    fixture.source.execute("UPDATE papers SET version = 1");
    fixture.verify();
    assert_eq!(fixture.target.lines("SELECT length(body), twice FROM papers"), ["50000|2"]);
    fixture.run("abort", &["--yes"]).ok();
    let identity = "SELECT relreplident::text FROM pg_class WHERE relname = 'papers'";
    assert_eq!(fixture.source.lines(identity), ["d"]);
}

#[test]
fn a_generated_column_arrives_where_its_expression_cannot() {
    for (source, expression) in
        [(Postgres, "md5(word)"), (MySql, "md5(word)"), (Sqlite, "hex(word)")]
    {
        let fixture = engines(source, if source == Sqlite { Postgres } else { Sqlite });
        fixture.source.execute(&format!(
            "CREATE TABLE words (id integer PRIMARY KEY, word varchar(9), code varchar(40) GENERATED ALWAYS AS ({expression}) STORED);
             INSERT INTO words (id, word) VALUES (1, 'copied')"
        ));
        let _worker = fixture.stream(&["--accept", "untranslated"]);
        fixture.source.execute("INSERT INTO words (id, word) VALUES (2, 'streamed')");
        fixture.switch();
        segue_testkit::assert_equal_tables(&fixture.source, &fixture.target);
        fixture.target.execute("INSERT INTO words (id, word) VALUES (3, 'back')");
        fixture.reverse();
        assert_eq!(
            fixture.source.lines("SELECT word FROM words WHERE id = 3 AND code IS NOT NULL"),
            ["back"]
        );
    }
}
