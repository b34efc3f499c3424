//! Every type arrives exactly, by every path, whatever the databases' settings.

use segue_testkit::{Database, NEWEST, Role, assert_same_rows};

use crate::running::Running;
use crate::support::Fixture;
use crate::value_samples::{Samples, USER_TYPES, samples};

const SOURCE_SETTINGS: &[&str] = &[
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "TimeZone = 'Europe/Amsterdam'",
    "extra_float_digits = -10",
    "bytea_output = escape",
    "search_path = nowhere",
    "array_nulls = off",
    "xmloption = document",
    "standard_conforming_strings = off",
    "client_encoding = LATIN1",
];
const TARGET_SETTINGS: &[&str] = &[
    "DateStyle = 'Postgres, MDY'",
    "IntervalStyle = iso_8601",
    "TimeZone = 'Asia/Kathmandu'",
    "extra_float_digits = -3",
    "search_path = public, pg_catalog",
];
/// The test's own statements must mean the same on both sides.
const PLAIN_SETTINGS: &str = "SET search_path = public; SET array_nulls = on;
    SET IntervalStyle = postgres; SET xmloption = content;";

/// Statements for the tables that hold a type as a value, without a key, and as the key.
type Step = [&'static str; 3];

const CREATE: Step = [
    "CREATE TABLE $t (id serial PRIMARY KEY, v $type, list $type[])",
    "CREATE TABLE $t (v $type, n int)",
    "CREATE TABLE $t (v $type PRIMARY KEY, n int)",
];
const INSERT: Step = [
    "INSERT INTO $t (v, list) SELECT v, ARRAY[v] FROM $samples",
    "INSERT INTO $t SELECT v, n / 2 FROM $samples, generate_series(1, 2)",
    "INSERT INTO $t SELECT v, n FROM $samples WHERE n > 0 ON CONFLICT DO NOTHING",
];
const UPDATE: Step = [
    "UPDATE $t t SET v = next.v, list = next.list FROM $t next WHERE next.id = t.id + 1",
    "UPDATE $t SET n = n + 1",
    "UPDATE $t SET n = n + 1",
];
const DELETE: Step = [
    "DELETE FROM $t WHERE id % 3 = 0; UPDATE $t SET id = -id WHERE id % 3 = 1",
    "DELETE FROM $t WHERE ctid IN (SELECT min(ctid) FROM $t GROUP BY n)",
    "WITH gone AS (DELETE FROM $t WHERE n % 2 = 0 RETURNING *)
     UPDATE $t t SET v = gone.v FROM gone WHERE gone.n = t.n + 1",
];

struct Tables(Vec<Samples>);

impl Tables {
    fn statements(&self, step: Step) -> Vec<String> {
        let mut statements = Vec::new();
        for (number, Samples { type_name, can_be_key, values }) in self.0.iter().enumerate() {
            let row = |(value, n)| format!(", ($v${value}$v$::{type_name}, {n})");
            let rows: String = values.iter().zip(1..).map(row).collect();
            let samples = format!("(VALUES (NULL::{type_name}, 0){rows}) samples (v, n)");
            let kinds =
                ["values", "keyless", "keys"].into_iter().take(2 + usize::from(*can_be_key));
            statements.extend(kinds.zip(step).map(|(kind, sql)| {
                let sql =
                    sql.replace("$type", type_name).replace("$t", &format!("{kind}_{number}"));
                sql.replace("$samples", &samples)
            }));
        }
        statements
    }

    #[track_caller]
    fn run(&self, side: &Database, step: Step) {
        let mut client = side.client();
        client.batch_execute(PLAIN_SETTINGS).unwrap();
        for sql in self.statements(step) {
            client.batch_execute(&sql).unwrap_or_else(|error| panic!("{error:?} in {sql}"));
        }
    }

    fn create(version: u32) -> (Self, Fixture) {
        let (tables, fixture) = (Self(samples(version, 1)), Fixture::versions(version, NEWEST));
        fixture.source.execute(USER_TYPES);
        tables.run(&fixture.source, CREATE);
        tables.run(&fixture.source, INSERT);
        (tables, fixture)
    }
}

fn configure(side: &Database, scope: &str, settings: &[&str]) {
    let alter = |setting| format!("ALTER {scope} {} SET {setting};", side.name());
    side.execute_as(Role::Superuser, &settings.iter().map(alter).collect::<String>());
}

fn assert_every_type_arrives(version: u32) {
    let (tables, fixture) = Tables::create(version);
    configure(&fixture.source, "DATABASE", SOURCE_SETTINGS);
    configure(&fixture.target, "ROLE admin IN DATABASE", TARGET_SETTINGS);

    // Once every table is copied, changed rows must be found again by their keys.
    let chunks = tables.statements(CREATE).len();
    let mut running = Running::held_at(fixture, "copy.chunk.after", chunks, &["--jobs", "1"]);
    assert_same_rows(&running.source, &running.target);
    tables.run(&running.source, UPDATE);
    running.release();
    running.assert_converges();

    for step in [DELETE, INSERT, UPDATE] {
        tables.run(&running.source, step);
        running.assert_converges();
    }
    running.switch();
    for step in [INSERT, UPDATE] {
        tables.run(&running.target, step);
        running.assert_converges();
    }
}

#[test]
fn every_type_arrives_exactly_from_the_oldest_version() {
    assert_every_type_arrives(13);
}

#[test]
fn every_type_arrives_exactly_within_the_newest_version() {
    assert_every_type_arrives(NEWEST);
}

#[test]
fn verification_tells_the_closest_values_of_every_type_apart() {
    let (tables, fixture) = Tables::create(NEWEST - 1);
    let running = Running::streaming(fixture, &[]);
    let shift = "UPDATE $t t SET v = next.v FROM $t next WHERE next.id = t.id + 1";
    running.tamper(&running.target, &tables.statements([shift, "", ""]).join(";"));

    let report = running.run("verify", &["--json"]).exits(3).json();
    let reports = report["tables"].as_array().unwrap();
    for (number, Samples { type_name, values, .. }) in tables.0.iter().enumerate() {
        let name = format!("public.values_{number}");
        let report = reports.iter().find(|report| report["table"] == name).unwrap();
        assert_eq!(report["differences"], values.len(), "for {type_name}: {report}");
    }
}
