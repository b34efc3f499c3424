//! Every column type, with its extremes and seeded random values, through the copy, the stream and
//! the notes of cascades.

use fastrand::Rng;
use segue_testkit::mysql::{Flavour, assert_same_rows};

use super::between;
use super::binlog::assert_never_copied_again;
use super::value_samples::{Sample, samples};

const ROWS: usize = 40;
const LENIENT: &str = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:45'";

fn rows(samples: &[Sample], random: &mut Rng, first_id: usize) -> String {
    let row = |index: usize| {
        let value = |sample: &Sample| match sample.extremes.get(index) {
            Some(extreme) => extreme.clone(),
            None if random.u8(..8) == 0 => "NULL".to_owned(),
            None => (sample.random)(random),
        };
        let values: Vec<_> = samples.iter().map(value).collect();
        format!("({}, 1, {})", first_id + index, values.join(", "))
    };
    let rows: Vec<_> = (0..ROWS).map(row).collect();
    format!(
        "{LENIENT}; INSERT INTO keyed VALUES {};
         INSERT INTO keyless SELECT * FROM keyed WHERE id >= {first_id}",
        rows.join(",\n")
    )
}

fn every_type_arrives(from: Flavour, to: Flavour) {
    let (it, samples, mut random) = (between(from, to), samples(from), Rng::with_seed(4));
    let columns = samples.iter().enumerate().map(|(n, it)| format!("c{n} {} NULL", it.column_type));
    let columns = columns.collect::<Vec<_>>().join(", ");
    let parent = "FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE";
    it.source.execute(&format!(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
         CREATE TABLE keyed (id int PRIMARY KEY, parent int, {columns}, {parent});
         CREATE TABLE keyless (id int, parent int, {columns}, {parent})"
    ));
    it.source.execute(&rows(&samples, &mut random, 0));
    let mut worker = it.stream(&[]);
    assert_same_rows(&it.source, &it.target);

    // A row without a key is found by all its values, so copy and stream must spell them alike.
    for change in [
        &rows(&samples, &mut random, ROWS),
        "UPDATE keyed SET id = id + 1000; UPDATE keyless SET id = id + 1000",
        "UPDATE parent SET id = 3 WHERE id = 1",
        "UPDATE keyless SET parent = 2 WHERE id % 2; DELETE FROM parent WHERE id = 2",
    ] {
        it.source.execute(&format!("{LENIENT}; {change}"));
        it.wait_on(&mut worker);
        assert_same_rows(&it.source, &it.target);
    }
    it.verify();
    assert_never_copied_again(&worker);
}

#[test]
fn every_type_arrives_from_mysql_8() {
    every_type_arrives(Flavour::MySql84, Flavour::MySql9);
}

#[test]
fn every_type_arrives_from_mysql_9() {
    every_type_arrives(Flavour::MySql9, Flavour::MySql9);
}

#[test]
fn every_type_arrives_from_mariadb() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    every_type_arrives(mariadb, mariadb);
}

/// The log has columns that the catalog does not list, and the catalog spoils some labels.
fn hidden_columns_and_labels_are_read(flavour: Flavour, hiding_index: &str) {
    let it = between(flavour, flavour);
    for side in [&it.source, &it.target] {
        side.execute(&format!(
            "CREATE TABLE odd (id int PRIMARY KEY, twice int AS (id * 2) VIRTUAL, body text,
               secret int INVISIBLE, mood enum('?', '😀'), moods set('😀', 'plain'), {hiding_index});
             CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 3"
        ));
    }
    let mut worker = it.stream(&[]);
    it.source.execute(
        "INSERT INTO odd (id, body, secret, mood, moods) VALUES (1, 'a', 5, 1, 1), (2, 'b', 6, 2, 3);
         UPDATE odd SET id = 3, body = 'c' WHERE id = 1;
         INSERT INTO parts VALUES (1), (2), (3); UPDATE parts SET id = id + 10",
    );
    it.wait_on(&mut worker);
    assert_same_rows(&it.source, &it.target);
    assert_never_copied_again(&worker);
}

#[test]
fn hidden_columns_and_labels_are_read_on_mysql() {
    hidden_columns_and_labels_are_read(Flavour::MySql84, "KEY ((id + 1))");
}

#[test]
fn hidden_columns_and_labels_are_read_on_mariadb() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    hidden_columns_and_labels_are_read(mariadb, "UNIQUE (body)");
}
