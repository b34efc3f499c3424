//! What cannot pass between documents and SQL, and what users are told.

use segue_testkit::Engine;
use segue_testkit::mongo::bson::{DateTime, doc, rawdoc};

use super::sql::to_sql;
use super::switchable;
use crate::mapping::SpecFile;
use crate::support::Fixture;

#[test]
fn check_names_what_sql_would_lose() {
    let (fixture, source, target) = to_sql(Engine::Postgres);
    source.command(doc! { "create": "people", "validator": { "age": { "$exists": true } } });
    source.insert("people", [doc! { "_id": 7, "age": "old", "name": "a\0b" }]);
    source.insert_raw("twins", [rawdoc! { "_id": "t", "a": 1, "a": 2 }]);
    let index = doc! { "key": { "name": 1 }, "name": "by_name", "unique": true };
    source.command(doc! { "createIndexes": "people", "indexes": [index] });
    source.command(doc! { "create": "adults", "viewOn": "people", "pipeline": [] });
    let check = |spec: &str| fixture.once("check", &SpecFile::new(spec).options());

    check("tables: {people: {fields: {age: integer}}}")
        .exits(1)
        .says("INDEX people.by_name")
        .says("VALIDATOR OF people")
        .says("VIEW adults")
        .says(r#"people, row _id={"_id":7}, column age"#)
        .says(r#"the document has "old" at age, which is not a number"#)
        .says("nul_characters: strip")
        .says(r#"the document has two fields named "a""#);
    check("tables: {people: {where: age > 1}}").exits(2).says("MongoDB cannot work out");
    check("tables: {people: {fields: {age: {pth: a, type: text}}}}").exits(2).says("pth");
    let backwards = Fixture::with_urls((), (), target.url(), fixture.from.clone());
    backwards.once("check", &[]).exits(1).says("cannot move tables of PostgreSQL to MongoDB");

    let spec = SpecFile::new(
        "nul_characters: strip
tables: {people: {fields: {age: {type: integer, unfit: set-null}, name: text, id: {path: _id, type: bigint}}}}",
    );
    let options = [spec.options(), ["--accept", "untranslated"], ["--exclude-tables", "twins"]];
    fixture.once("copy", &options.concat()).ok();
    assert_eq!(
        target.lines("SELECT id, age, name, document FROM people"),
        [r#"7|NULL|ab|{"age":"old","name":"ab"}"#]
    );
}

#[test]
fn a_column_that_contradicts_its_document_stops_the_way_back() {
    let (fixture, source, target) = to_sql(Engine::Postgres);
    // PostgreSQL stores so much apart from its row, and then logs it only when it changes.
    let filler: String = (0..20_000).map(|n: u64| format!("{:x}", n.pow(3) % 4093)).collect();
    let born = DateTime::from_millis(1500);
    source.insert("people", [doc! { "_id": "ann", "age": 30, "born": born, "filler": &filler }]);
    let spec = SpecFile::new("tables: {people: {fields: {age: integer, born: timestamptz}}}");
    let mut worker = fixture.stream(&spec.options());
    assert_eq!(target.lines("SELECT age, born FROM people"), ["30|1970-01-01 00:00:01.5"]);

    let as_double = "UPDATE people SET document = jsonb_set(document, '{age}', '30.0')";
    target.tamper(&fixture.name, as_double);
    fixture.run("verify", &[]).exits(3).says("_id=ann").says("document");
    fixture.run("verify", &["--repair"]).ok();
    fixture.switch();

    target.execute("UPDATE people SET age = 31");
    worker.wait().exits(1).says("_id=ann, column age").says("it is 31, but the document has 30");
    target.execute("UPDATE people SET document = jsonb_set(document, '{age}', '31')");
    let mut worker = fixture.spawn("run", &["--recopy", "people"], &[]);
    worker.wait_for_log("streaming");
    target.execute("UPDATE people SET _id = 'anne'");
    fixture.wait_on(&mut worker);
    let expected = doc! { "_id": "anne", "age": 31, "born": born, "filler": filler };
    assert!(source.documents("people") == [expected]);
}

#[test]
fn a_collection_moves_under_another_name_with_its_definition() {
    let fixture = switchable();
    let (source, target) = (&fixture.source, &fixture.target);
    source.command(doc! { "create": "people", "validator": { "a": 2 } });
    source.insert("people", [doc! { "_id": 1, "b": 1, "a": 2 }]);
    let index = doc! { "key": { "b": 1 }, "name": "by_b", "unique": true };
    source.command(doc! { "createIndexes": "people", "indexes": [index] });
    let spec = SpecFile::new("tables: {people: {rename: persons}}");
    source.command(doc! { "create": "adults", "viewOn": "people", "pipeline": [] });
    fixture.once("check", &spec.options()).exits(1).says("VIEW adults");
    let _worker = fixture.stream(&[spec.options(), ["--accept", "untranslated"]].concat());
    source.insert("people", [doc! { "_id": 2, "b": 2, "a": 2 }]);
    fixture.switch();
    target.insert("persons", [doc! { "_id": 3, "b": 3, "a": 2 }]);
    assert!(target.collection("persons").insert_one(doc! { "a": 3 }).run().is_err());
    fixture.reverse();
    assert_eq!((target.collections(), source.count("people")), (vec!["persons".to_owned()], 3));
    assert_eq!(source.raw_documents("people"), target.raw_documents("persons"));
    assert_eq!(source.indexes("people"), target.indexes("persons"));
}
