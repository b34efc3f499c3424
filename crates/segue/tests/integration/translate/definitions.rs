//! One schema, written for each engine, has to behave alike wherever it is taken.

use segue_testkit::Engine::{MySql, Postgres, Sqlite};
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, Engine, assert_equal_tables};

use super::refusal;
use crate::mapping::{AnyFixture, engines};

const POSTGRES: &str = "
    CREATE TYPE state AS ENUM ('new', 'paid');
    CREATE TABLE shops (id smallint PRIMARY KEY, name text NOT NULL UNIQUE);
    CREATE TABLE orders (
      id bigserial PRIMARY KEY,
      shop int NOT NULL REFERENCES shops ON DELETE CASCADE,
      code varchar(20) NOT NULL DEFAULT 'it''s \\ é' CHECK (code <> ''),
      size varchar(5) CHECK (size IN ('s', 'm')),
      state state NOT NULL DEFAULT 'new',
      gift boolean NOT NULL DEFAULT false,
      amount int NOT NULL DEFAULT -1 CHECK (amount BETWEEN -1 AND 100),
      price numeric(8,2) DEFAULT 4.50,
      twice bigint GENERATED ALWAYS AS (amount * 2) STORED,
      placed timestamptz NOT NULL DEFAULT now(),
      note text DEFAULT 'none',
      UNIQUE (shop, code));
    CREATE INDEX by_note ON orders (note, placed DESC);
    COMMENT ON COLUMN orders.amount IS 'How many';";

const MYSQL: &str = "
    CREATE TABLE shops (id smallint unsigned PRIMARY KEY, name varchar(50) NOT NULL, UNIQUE KEY code (name));
    CREATE TABLE orders (
      id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
      shop smallint unsigned NOT NULL,
      code varchar(20) NOT NULL DEFAULT 'it''s \\\\ é' CHECK (code <> ''),
      size varchar(5) CHECK (size IN ('s', 'm')),
      state enum('new', 'paid') NOT NULL DEFAULT 'new',
      gift boolean NOT NULL DEFAULT false,
      amount int NOT NULL DEFAULT -1 COMMENT 'How many' CHECK (amount BETWEEN -1 AND 100),
      price decimal(8,2) DEFAULT 4.50,
      twice bigint AS (amount * 2) STORED,
      placed timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
      note text DEFAULT ('none'),
      UNIQUE KEY code (shop, code), KEY by_note (note(10), placed DESC),
      FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE);";

const SQLITE: &str = "
    CREATE TABLE shops (id int PRIMARY KEY, name text NOT NULL UNIQUE);
    CREATE TABLE orders (
      id integer PRIMARY KEY AUTOINCREMENT,
      shop int NOT NULL REFERENCES SHOPS ON DELETE CASCADE,
      code varchar(20) NOT NULL DEFAULT 'it''s \\ é' CHECK (code <> ''),
      size varchar(5) CHECK (size IN ('s', 'm')),
      state text NOT NULL DEFAULT \"new\" CONSTRAINT known CHECK (state IN ('new', 'paid')),
      gift boolean NOT NULL DEFAULT 0,
      amount int NOT NULL DEFAULT -1 CHECK (amount BETWEEN -1 AND 100),
      price numeric(8,2) DEFAULT 4.50,
      twice bigint AS (amount * 2) STORED,
      placed datetime NOT NULL DEFAULT CURRENT_TIMESTAMP,
      note text DEFAULT 'none',
      UNIQUE (shop, code));
    CREATE INDEX by_note ON orders (note, placed DESC);";

const REST: &str = "
    CREATE VIEW totals AS SELECT s.name, count(*) AS orders, sum(o.amount) AS amount
      FROM shops s JOIN orders o ON o.shop = s.id WHERE o.state = 'new' GROUP BY s.name;
    CREATE VIEW busy AS SELECT name FROM totals WHERE orders > 1;
    INSERT INTO shops VALUES (1, 'North'), (2, 'South');
    INSERT INTO orders (shop, code, amount, placed) VALUES (1, 'a', 3, '2020-01-02 03:04:05'),
      (1, 'b', 4, '2020-01-02 03:04:05'), (2, 'c', 5, '2020-01-02 03:04:05'), (2, 'd', 6, '2020-01-02 03:04:05');
    DELETE FROM orders WHERE code = 'd'";

#[test]
fn from_postgres() {
    [MySql, Sqlite].into_iter().for_each(|target| observe(&engines(Postgres, target)));
}

#[test]
fn from_mysql() {
    [Postgres, Sqlite].into_iter().for_each(|target| observe(&engines(MySql, target)));
}

#[test]
fn from_sqlite() {
    [Postgres, MySql].into_iter().for_each(|target| observe(&engines(Sqlite, target)));
}

#[test]
fn from_and_to_mariadb() {
    let Some(flavour) = Flavour::MariaDb.installed() else { return };
    let mariadb = || Box::new(mysql::Server::shared(flavour).database());
    observe(&AnyFixture::of(mariadb(), engines(Postgres, Sqlite).source));
    observe(&AnyFixture::of(engines(Postgres, Sqlite).source, mariadb()));
}

#[test]
fn names_labels_and_comments_stay_text() {
    let fixture = engines(Postgres, MySql);
    let sql = r#"CREATE TYPE e AS ENUM ('it''s', 'a\b');
        CREATE TABLE "t`'; --" ("i""d" serial PRIMARY KEY, "e\" e DEFAULT 'a\b', flag boolean);
        COMMENT ON TABLE "t`'; --" IS '\'' */'; INSERT INTO "t`'; --" DEFAULT VALUES"#;
    fixture.source.execute(sql);
    let _worker = fixture.stream(&[]);
    assert_equal_tables(&fixture.source, &fixture.target);
    let comments = "SELECT table_comment FROM information_schema.tables
                    WHERE table_schema = DATABASE() AND table_name LIKE 't%'";
    assert_eq!(fixture.target.lines(comments), [r"\' */"]);
}

fn observe(fixture: &AnyFixture) {
    let (source, target) = (&fixture.source, &fixture.target);
    let schema = match source.engine() {
        Postgres => POSTGRES,
        MySql => MYSQL,
        Sqlite => SQLITE,
    };
    source.execute(&format!("{schema}{REST}"));
    fixture.once("copy", &[]).ok();
    assert_equal_tables(source, target);
    assert_eq!(target.leftovers(), [""; 0]);
    assert_eq!(target.lines("SELECT * FROM totals ORDER BY 1"), ["North|2|7", "South|1|5"]);
    assert_eq!(target.lines("SELECT * FROM busy"), ["North"]);

    target.execute("INSERT INTO orders (shop) VALUES (2)");
    let newest = "SELECT code, state, gift, amount, price, twice, note FROM orders
                  WHERE id > 4 AND placed > '2026-01-01'";
    assert_eq!(target.lines(newest), ["it's \\ é|new|0|-1|4.5|-2|none"]);
    // Keys that differ only in case or in a trailing space are different keys.
    target.execute("INSERT INTO shops VALUES (3, 'north'), (4, 'North ')");
    let enforce = if target.engine() == Sqlite { "PRAGMA foreign_keys = ON;" } else { "" };
    for change in [
        "INSERT INTO shops VALUES (1, 'East')",
        "INSERT INTO shops VALUES (9, 'North')",
        "UPDATE orders SET code = 'a' WHERE code = 'b'",
        "UPDATE orders SET code = '' WHERE id = 1",
        "UPDATE orders SET code = NULL WHERE id = 1",
        "UPDATE orders SET size = 'xl'",
        "UPDATE orders SET state = 'lost'",
        "UPDATE orders SET amount = 101",
        "UPDATE orders SET shop = 77 WHERE id = 1",
    ] {
        refusal(target, &format!("{enforce} {change}"));
    }
    target.execute(&format!(
        "{enforce} DELETE FROM shops WHERE id = 2; UPDATE orders SET amount = 9, size = 'm' WHERE id = 1;
         UPDATE orders SET amount = 4 WHERE id = 2"
    ));
    assert_eq!(target.lines("SELECT id, twice FROM orders ORDER BY id"), ["1|18", "2|8"]);
    let stamped = target.lines("SELECT id FROM orders WHERE placed > '2026-01-01'");
    assert_eq!(stamped, if source.engine() == MySql { &["1"][..] } else { &[] });
    assert_catalog(target, source.engine());
}

fn assert_catalog(target: &dyn AnyDatabase, source: Engine) {
    let (indexes, comments) = match target.engine() {
        Postgres => (
            "SELECT indexname FROM pg_indexes WHERE tablename = 'orders'",
            "SELECT col_description('orders'::regclass, 7)",
        ),
        MySql => (
            "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE()",
            "SELECT column_comment FROM information_schema.columns WHERE table_schema = DATABASE()",
        ),
        Sqlite => ("SELECT name FROM pragma_index_list('orders')", "SELECT sql FROM sqlite_schema"),
    };
    assert!(target.lines(indexes).contains(&"by_note".to_owned()));
    assert_eq!(target.lines(comments).concat().contains("How many"), source != Sqlite);
}
