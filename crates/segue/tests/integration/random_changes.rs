//! Seeded sequences of transactions, with the servers as judges.

use fastrand::Rng;
use segue_testkit::postgres::error::SqlState;
use segue_testkit::{Database, NEWEST, Role};

use crate::running::{Running, SMALL_CHUNKS, filled};
use crate::support::Fixture;

/// Tables with the same columns, and each another way of telling rows apart.
const TABLES: [&str; 7] =
    ["keyed", "coded", "whole_row", "deferred", "keyless", "parted", "numbered"];

const SCHEMA: &str = "
    CREATE TABLE keyless (id int NOT NULL, code int, n int, body text);
    ALTER TABLE keyless ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE keyed (LIKE keyless INCLUDING STORAGE, PRIMARY KEY (id));
    CREATE TABLE coded (LIKE keyed INCLUDING ALL, UNIQUE (code));
    CREATE TABLE whole_row (LIKE coded INCLUDING ALL);
    ALTER TABLE whole_row REPLICA IDENTITY FULL;
    CREATE TABLE deferred (LIKE keyless INCLUDING STORAGE, PRIMARY KEY (id) DEFERRABLE);
    CREATE TABLE parted (LIKE keyed INCLUDING ALL) PARTITION BY HASH (id);
    CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE numbered (LIKE coded INCLUDING ALL, number int GENERATED ALWAYS AS IDENTITY,
      size int GENERATED ALWAYS AS (length(body) + n) STORED);
    CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
      parent int REFERENCES coded ON UPDATE CASCADE ON DELETE SET NULL);
    CREATE TABLE bulk (id int PRIMARY KEY, n int);
    INSERT INTO bulk SELECT n, 0 FROM generate_series(1, 9000) n";

const FILL: &str = "INSERT INTO $t SELECT n, n, 0, repeat(md5(n || '$c'), n % 3 * 50)
    FROM generate_series(0, 39, 2) n";

/// `$a` and `$b` are keys from a small set, so that changes pile up on the same rows.
const CHANGES: [&str; 14] = [
    "INSERT INTO $t VALUES ($a, $b, $c, repeat(md5('$c'), 100))",
    "INSERT INTO $t VALUES ($a, NULL, NULL, 'short')",
    "INSERT INTO $t VALUES ($a, $c, 0, NULL)",
    "UPDATE $t SET n = $c WHERE id BETWEEN $a AND $a + 5",
    "UPDATE $t SET body = repeat(md5('$c'), 100) WHERE id = $a",
    "UPDATE $t SET id = $b WHERE id = $a",
    "UPDATE $t SET code = $b WHERE id = $a",
    "UPDATE $t SET id = -1 WHERE id = $a; UPDATE $t SET id = $a WHERE id = $b;
     UPDATE $t SET id = $b WHERE id = -1",
    "UPDATE $t SET code = -1 WHERE code = $a; UPDATE $t SET code = $a WHERE code = $b;
     UPDATE $t SET code = $b WHERE code = -1",
    "DELETE FROM $t WHERE id = $a",
    "UPDATE deferred SET id = 39 - id",
    "UPDATE numbered SET number = DEFAULT WHERE id = $a",
    "INSERT INTO child (parent) SELECT id FROM coded WHERE id = $a",
    "UPDATE child SET id = DEFAULT WHERE parent = $a",
];

/// Large enough to be divided among lanes.
const BULK_CHANGES: [&str; 3] = [
    "UPDATE bulk SET n = $c",
    "INSERT INTO bulk SELECT (SELECT max(id) FROM bulk) + n, $c FROM generate_series(1, 4500) n",
    "DELETE FROM bulk WHERE id % 40 = $a; UPDATE bulk SET n = $c WHERE id < 5000",
];

fn instantiate(template: &str, table: &str, random: &mut Rng) -> String {
    (template.replace("$t", table))
        .replace("$a", &random.u32(..40).to_string())
        .replace("$b", &random.u32(..40).to_string())
        .replace("$c", &random.u32(100..1_000_000).to_string())
}

fn transaction(random: &mut Rng) -> String {
    let table = TABLES[random.usize(..TABLES.len())];
    let statement = |_| match random.u32(..100) {
        0 => instantiate(&format!("TRUNCATE $t CASCADE; {FILL}"), table, random),
        _ => instantiate(CHANGES[random.usize(..CHANGES.len())], table, random),
    };
    (0..3).map(statement).collect::<Vec<_>>().join(";")
}

/// A transaction that breaks a unique key is rolled back, as an application's would be.
fn write(side: &Database, random: &mut Rng) {
    // The admin of an old server fires no cascades.
    let mut client = side.client_as(Role::Superuser);
    for number in 0..250 {
        let sql = match number {
            125 => instantiate(BULK_CHANGES[random.usize(..BULK_CHANGES.len())], "", random),
            _ => transaction(random),
        };
        if let Err(error) = client.batch_execute(&sql) {
            assert_eq!(error.code(), Some(&SqlState::UNIQUE_VIOLATION), "{error:?} in {sql}");
        }
    }
}

fn assert_random_changes_arrive(version: u32, seed: u64, options: &[&str]) {
    let random = &mut Rng::with_seed(seed);
    let rows = TABLES.map(|table| instantiate(FILL, table, random)).join(";");
    let fixture = filled(Fixture::versions(version, NEWEST), &format!("{SCHEMA}; {rows}"));
    let mut running = Running::held_at(fixture, "copy.chunk.after", random.usize(1..9), options);
    write(&running.source, random);
    running.release();
    write(&running.source, random);
    running.assert_converges();

    for switched in [false, true] {
        if switched {
            running.switch();
        }
        // While the worker is stopped, changes pile up and are then folded together.
        for stopped in [false, true] {
            if stopped {
                running.stop();
            }
            write(if switched { &running.target } else { &running.source }, random);
            if stopped {
                running.resume(&[]);
            }
            running.assert_converges();
        }
    }
    running.reverse();
    write(&running.source, random);
    running.assert_converges();
}

#[test]
fn random_changes_arrive_from_the_oldest_version() {
    assert_random_changes_arrive(13, 1, &["--chunk-bytes", "32KiB"]);
}

#[test]
fn random_changes_arrive_through_one_lane() {
    assert_random_changes_arrive(NEWEST - 1, 2, SMALL_CHUNKS);
}

#[test]
fn random_changes_arrive_through_several_lanes() {
    (3..5).for_each(|seed| assert_random_changes_arrive(NEWEST, seed, &[]));
}
