//! Collections that become tables of SQL.

use segue_testkit::mongo::bson::oid::ObjectId;
use segue_testkit::mongo::bson::{Bson, DateTime, Document, doc};
use segue_testkit::mongo::{Database, NEWEST};
use segue_testkit::{AnyDatabase, Engine};

use super::{admin_url, fenceable};
use crate::mapping::{SpecFile, database};
use crate::support::Fixture;

const OBJECT_ID: &str = "0123456789abcdef01234567";

/// In the order in which fields come back.
const EVERY_TYPE: &str = r#"{
    "binary": {"$binary": {"base64": "AP8=", "subType": "80"}},
    "code": {"$code": "f()", "$scope": {"x": 1}},
    "dates": [{"$date": {"$numberLong": "-62135596800001"}}, {"$date": "2027-01-04T10:30:00.25Z"}],
    "decimal": {"$numberDecimal": "1.10"},
    "doubles": [1.0, 0.1, 1e-7, 1e300, 5e-324, {"$numberDouble": "-0.0"}, {"$numberDouble": "NaN"},
        {"$numberDouble": "0.9999999999999999"}, {"$numberDouble": "-124.17861938476562"}],
    "empty": [{}, [], "", null],
    "integers": [1, -2147483648, {"$numberLong": "1"}, {"$numberLong": "9223372036854775807"}],
    "keys": [{"$minKey": 1}, {"$maxKey": 1}, {"$oid": "0123456789abcdef01234567"}],
    "pattern": {"$regularExpression": {"pattern": "^a\\.", "options": "im"}},
    "stamp": {"$timestamp": {"t": 4294967295, "i": 2}},
    "text": "'\"\\ \n é😀"
}"#;

pub fn to_sql(engine: Engine) -> (Fixture<()>, Database, Box<dyn AnyDatabase>) {
    let (source, target) = (fenceable(NEWEST), database(engine));
    (Fixture::with_urls((), (), admin_url(&source), target.url()), source, target)
}

fn parse(json: &str) -> Document {
    let members: serde_json::Map<_, _> = serde_json::from_str(json).unwrap();
    members.try_into().unwrap()
}

pub fn documents(database: &dyn AnyDatabase, table: &str) -> Vec<(String, Document)> {
    let rows = database.rows(&format!("SELECT _id, document FROM {table}"));
    let cell = |cell: &Option<String>| cell.clone().expect("no NULL");
    rows.iter().map(|row| (cell(&row[0]), parse(&cell(&row[1])))).collect()
}

#[test]
fn every_type_goes_to_postgres_and_back() {
    round_trip(Engine::Postgres);
}

#[test]
fn every_type_goes_to_mysql_and_back() {
    round_trip(Engine::MySql);
}

#[test]
fn every_type_goes_to_sqlite_and_back() {
    round_trip(Engine::Sqlite);
}

fn round_trip(engine: Engine) {
    let (fixture, source, target) = to_sql(engine);
    let with_every_type = |id: &str| {
        let mut document = doc! { "_id": id };
        document.extend(parse(EVERY_TYPE));
        document.insert("via", doc! { "$ref": "things", "$id": 5 });
        document.insert("wrapper", doc! { "$date": "only a name" });
        document
    };
    let ids: [Bson; 7] = [
        ObjectId::parse_str(OBJECT_ID).unwrap().into(),
        OBJECT_ID.into(),
        "5".into(),
        5.into(),
        6_i64.into(),
        doc! { "a": 1, "b": 2 }.into(),
        doc! { "b": 2, "a": 1 }.into(),
    ];
    source.insert("things", ids.map(|id| doc! { "_id": id, "n": 1 }));
    let spec = SpecFile::new(
        "tables: {things: {rename: items, fields: {n: integer, cost: {path: decimal, type: 'decimal(5,2)'}}}}",
    );
    let mut worker = fixture.stream(&spec.options());
    source.insert("things", [with_every_type("all")]);
    source
        .collection("things")
        .update_one(doc! { "_id": 5 }, doc! { "$inc": { "n": 1 } })
        .run()
        .unwrap();
    fixture.switch();
    let mut rows = target.lines("SELECT _id, n, cost FROM items");
    rows.sort_unstable();
    let expected = [
        "0123456789abcdef01234567|1|NULL",
        "5|1|NULL",
        "all|NULL|1.1",
        r#"{"_id":"0123456789abcdef01234567"}|1|NULL"#,
        r#"{"_id":5}|2|NULL"#,
        r#"{"_id":{"$numberLong":"6"}}|1|NULL"#,
        r#"{"_id":{"a":1,"b":2}}|1|NULL"#,
        r#"{"_id":{"b":2,"a":1}}|1|NULL"#,
    ];
    assert_eq!(rows, expected);

    target.execute(&format!(
        r#"INSERT INTO items (_id, document, cost) SELECT 'copy', document, cost FROM items WHERE _id = 'all';
           DELETE FROM items WHERE _id LIKE '{{%' AND _id <> '{{"_id":{{"b":2,"a":1}}}}';
           UPDATE items SET _id = 'five' WHERE _id = '5';
           UPDATE items SET n = NULL, document = '{{"_id": {{"$oid": "{OBJECT_ID}"}}, "big": 5000000000,
               "at": {{"$date": "1970-01-01T00:00:01Z"}}}}' WHERE _id = '{OBJECT_ID}'"#
    ));
    fixture.verify();
    fixture.reverse();
    let id = ObjectId::parse_str(OBJECT_ID).unwrap();
    let expected = [
        with_every_type("all"),
        with_every_type("copy"),
        doc! { "_id": "five", "n": 1 },
        doc! { "_id": { "b": 2, "a": 1 }, "n": 1 },
        doc! { "_id": id, "at": DateTime::from_millis(1000), "big": 5_000_000_000_i64 },
    ];
    let found = source.raw_documents("things");
    let found: Vec<_> = found.iter().map(|raw| raw.as_bytes()).collect();
    assert!(found == expected.map(|it| it.to_vec().unwrap()), "{:?}", source.documents("things"));

    fixture.switch();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    let log = worker.wait().ok().to_string();
    assert!(!log.contains("have changed"), "a table was copied again: {log}");
    assert_eq!([source.collections(), source.leftovers(), target.leftovers()].concat(), [""; 0]);
}
