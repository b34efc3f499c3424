//! Every storage class, in columns of every affinity, through the copy and the stream.

use segue_testkit::sqlite::Database;
use segue_testkit::sqlite::driver::params_from_iter;
use segue_testkit::sqlite::driver::types::{ToSqlOutput, Value, ValueRef};

use super::{assert_only_streamed, assert_same_rows, exact_rows, files};
use crate::shop::SMALL_CHUNKS;

const COLUMNS: &str = "i INTEGER, r REAL, n NUMERIC, t TEXT COLLATE RTRIM, b BLOB, x";

/// Text is bytes here, since SQLite does not insist on UTF-8.
enum Sample {
    Text(Vec<u8>),
    Other(Value),
}

fn sample(random: &mut fastrand::Rng) -> Sample {
    const INTEGERS: [i64; 6] = [0, -1, i64::MIN, i64::MAX, 1 << 53, (1 << 53) + 1];
    const REALS: [f64; 10] = [
        0.0,
        -0.0,
        1.0,
        0.1,
        5e-324,
        f64::MAX,
        f64::MIN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        i64::MAX as f64,
    ];
    const BYTES: [&[u8]; 12] = [
        b"",
        b" ",
        b"'",
        b"x'00'",
        b"a\0b",
        b"\xff\xfe",
        b"12",
        b"1e3",
        b"inf",
        b"n/a",
        b"a ",
        "\u{feff}é😀".as_bytes(),
    ];
    let bytes = |random: &mut fastrand::Rng| match random.u8(..100) {
        0 => vec![b'l'; 20_000],
        1..50 => random.choice(BYTES).unwrap().to_vec(),
        _ => (0..random.u8(..9)).map(|_| random.u8(..)).collect(),
    };
    Sample::Other(match random.u8(..7) {
        0 => Value::Null,
        1 => Value::Integer(random.choice(INTEGERS).unwrap()),
        2 => Value::Integer(random.i64(..) >> random.u8(..64)),
        3 => Value::Real(random.choice(REALS).unwrap()),
        4 => Value::Real(f64::from_bits(random.u64(..))),
        5 => Value::Blob(bytes(random)),
        _ => return Sample::Text(bytes(random)),
    })
}

fn scramble(database: &Database, random: &mut fastrand::Rng) {
    let client = database.client();
    client.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut run = |sql: &str, times| {
        let mut statement = client.prepare(sql).unwrap();
        for _ in 0..times {
            let samples: Vec<_> =
                (0..statement.parameter_count()).map(|_| sample(random)).collect();
            let values = samples.iter().map(|sample| match sample {
                Sample::Text(bytes) => ToSqlOutput::Borrowed(ValueRef::Text(bytes)),
                Sample::Other(value) => ToSqlOutput::Borrowed(value.into()),
            });
            statement.execute(params_from_iter(values)).unwrap();
        }
    };
    for table in ["numbered", "keyless", "keyed_by_value"] {
        run(
            &format!("INSERT OR IGNORE INTO {table} (i, r, n, t, b, x) VALUES (?, ?, ?, ?, ?, ?)"),
            300,
        );
        run(&format!("UPDATE OR IGNORE {table} SET x = ?, r = ? WHERE n IS ?"), 20);
        run(&format!("DELETE FROM {table} WHERE b IS ?"), 10);
    }
    run("INSERT INTO exact (a) VALUES (?)", 100);
    client.execute_batch("COMMIT").unwrap();
}

#[test]
fn values_keep_their_class_and_bits_there_and_back() {
    let fixture = files(&format!(
        "CREATE TABLE numbered (id INTEGER PRIMARY KEY, {COLUMNS});
         CREATE TABLE keyless ({COLUMNS});
         CREATE TABLE keyed_by_value ({COLUMNS}, PRIMARY KEY (i, x, t, r)) WITHOUT ROWID;
         CREATE TABLE exact (id INTEGER PRIMARY KEY, a ANY) STRICT;
         INSERT INTO numbered (id) VALUES (-9223372036854775808), (4611686018427387904)"
    ));
    let mut random = fastrand::Rng::with_seed(45);
    scramble(&fixture.source, &mut random);
    let worker = fixture.stream(&SMALL_CHUNKS);
    assert_same_rows(&fixture);
    scramble(&fixture.source, &mut random);
    fixture.wait();
    assert_same_rows(&fixture);
    assert_only_streamed(&worker);

    fixture.switch();
    scramble(&fixture.target, &mut random);
    fixture.wait();
    assert_same_rows(&fixture);
}

#[test]
fn values_that_disagree_with_their_declared_types_stay_as_they_are() {
    let insert = "INSERT INTO t VALUES ('n/a', 'plain-text', 2.5)";
    let fixture = files(&format!("CREATE TABLE t (i INTEGER, b BLOB, x); {insert}"));
    let _worker = fixture.stream(&[]);
    fixture.source.execute(insert);
    fixture.wait();
    assert_eq!(exact_rows(&fixture.target, "t"), ["text n/a, text plain-text, Real(2.5)"; 2]);

    let blob = "UPDATE t SET b = CAST(b AS BLOB) WHERE rowid = 1";
    segue_testkit::AnyDatabase::tamper(&fixture.target, &fixture.name, blob);
    fixture.run("verify", &[]).exits(3);
}
