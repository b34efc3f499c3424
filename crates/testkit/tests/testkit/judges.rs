use segue_testkit::{
    Database, Role, SegueObjects, Server, assert_same, assert_same_table, leftovers,
    row_differences, schema_differences,
};

use crate::assert_findings;

fn twins(versions: [u32; 2], setup: &str) -> [Database; 2] {
    versions.map(|version| {
        let database = Server::shared(version).database();
        database.execute(setup);
        database
    })
}

#[test]
fn pagila_equals_itself_across_versions() {
    let [old, recent, new] = [13, 17, 18].map(|version| Server::shared(version).database());
    for database in [&old, &recent, &new] {
        let Some(()) = database.load_pagila() else { return };
    }
    assert_eq!(old.scalar::<i64>("SELECT count(*) FROM rental"), 16044);
    assert_same(&old, &new);
    assert_same(&recent, &new);
}

#[test]
fn changed_rows_are_named() {
    let [source, target] = twins(
        [18, 18],
        "CREATE TABLE prices (id int, price numeric, at timestamptz DEFAULT '2020-01-01Z');
         INSERT INTO prices VALUES (1, 1.0), (2, 1.0);
         CREATE TABLE twice AS SELECT 1 AS n;
         CREATE MATERIALIZED VIEW sums AS SELECT sum(n) FROM twice;
         SELECT lo_from_bytea(4711, 'one')",
    );
    target.execute(&format!("ALTER DATABASE {} SET TimeZone = 'Asia/Tokyo'", target.name()));
    assert_same(&source, &target);
    assert_same_table(&source, &target, "public.prices");

    target.execute(
        "UPDATE prices SET price = 1.00 WHERE id = 2; INSERT INTO twice VALUES (1);
         REFRESH MATERIALIZED VIEW sums; SELECT lo_put(4711, 0, 'O')",
    );
    let expected = ["+ 2\t1.00", "public.sums", "public.twice: 1 rows against 2", "large objects"];
    assert_findings(&row_differences(&source, &target), &expected);
}

#[test]
fn changed_definitions_are_shown_across_versions() {
    let [source, target] = twins(
        [13, 18],
        "CREATE TABLE items (id int PRIMARY KEY, name text DEFAULT 'a');
         CREATE VIEW names AS SELECT name FROM items;
         ALTER SCHEMA public OWNER TO admin; GRANT ALL ON SCHEMA public TO PUBLIC",
    );
    assert_same(&source, &target);
    target.execute("ALTER TABLE items ALTER name SET DEFAULT 'b'; GRANT SELECT ON names TO app");
    let differences = schema_differences(&source, &target, SegueObjects::Ignore);
    assert_findings(&differences, &["+ GRANT SELECT", "+     name text DEFAULT 'b'"]);
}

#[test]
fn segues_objects_are_listed_and_can_be_ignored() {
    let [source, target] = twins([18, 18], "CREATE TABLE items (id int PRIMARY KEY)");
    assert_findings(&leftovers(&source), &[]);
    source.execute("SELECT pg_create_logical_replication_slot('segue_listed', 'pgoutput')");
    source.execute_as(
        Role::Admin,
        "CREATE SCHEMA _segue; CREATE TABLE _segue.state AS SELECT 1;
         GRANT USAGE ON SCHEMA _segue TO PUBLIC;
         CREATE FUNCTION _segue.fence() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';
         CREATE TRIGGER _segue_fence BEFORE INSERT ON items EXECUTE FUNCTION _segue.fence();
         CREATE PUBLICATION segue_listed FOR TABLE items, _segue.state",
    );
    assert_same(&source, &target);
    assert!(!schema_differences(&source, &target, SegueObjects::Compare).is_empty());
    assert_findings(&leftovers(&source), &["publication", "schema", "slot", "trigger"]);
}
