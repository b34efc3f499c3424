//! Collections arrive with their options, indexes and views.

use segue_testkit::eventually;
use segue_testkit::mongo::bson::{Bson, DateTime, Regex, doc};
use segue_testkit::mongo::{Database, assert_same, assert_same_documents, schema_differences};

use super::mongo;

fn define(source: &Database) {
    let pattern = Regex { pattern: "^a".try_into().unwrap(), options: "i".try_into().unwrap() };
    source.insert("people", [doc! { "_id": 1, "name": "zoe", "email": "z@x" }]);
    source.command(doc! {
        "collMod": "people",
        "validator": { "name": pattern, "age": { "$type": "int", "$lt": 200_i64 } },
        "validationLevel": "moderate",
    });
    source.command(doc! { "createIndexes": "people", "indexes": [
        { "name": "email", "key": { "email": 1 }, "unique": true, "sparse": true },
        { "name": "order", "key": { "z": -1, "a": 1 }, "partialFilterExpression": { "a": { "$gt": 1.5 } } },
        { "name": "words", "key": { "name": "text" }, "weights": { "name": 3 }, "default_language": "german" },
        { "name": "place", "key": { "place": "2dsphere" } },
        { "name": "hash", "key": { "name": "hashed" }, "hidden": true },
        { "name": "rest", "key": { "$**": 1 }, "wildcardProjection": { "extra": 1 } },
        { "name": "seen", "key": { "seen": 1 }, "expireAfterSeconds": 3600 },
    ]});
    source.command(doc! { "create": "Odd name.ü", "collation": { "locale": "de", "strength": 1 } });
    source.command(doc! { "createIndexes": "Odd name.ü", "indexes": [
        { "name": "inherited", "key": { "a": 1 } },
        { "name": "binary", "key": { "b": 1 }, "collation": { "locale": "simple" } },
    ]});
    let clustered = doc! { "key": { "_id": 1 }, "unique": true, "name": "by id" };
    source.command(
        doc! { "create": "events", "clusteredIndex": clustered, "expireAfterSeconds": 60 },
    );
    let pipeline =
        [doc! { "$match": { "age": { "$gte": 18 } } }, doc! { "$sort": { "z": 1, "a": 1 } }];
    source.command(doc! { "create": "adults", "viewOn": "people", "pipeline": pipeline.to_vec() });
}

/// Of the index `seen` and of the collection `events`.
fn expiries(database: &Database) -> [String; 2] {
    let indexes = database.indexes("people");
    let index = indexes.iter().find(|it| it.get_str("name").unwrap() == "seen").unwrap();
    let options = database.description("events").get_document("options").unwrap().clone();
    [index, &options].map(|it| it.get("expireAfterSeconds").map(Bson::to_string).unwrap())
}

#[test]
fn a_copy_has_the_same_definitions() {
    let fixture = mongo();
    define(&fixture.source);
    fixture.once("copy", &[]).ok();
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn only_the_side_that_takes_writes_expires_documents() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    define(source);
    let (owners, parked) = (expiries(source), ["1500000001"; 2]);
    let _worker = fixture.stream(&[]);
    assert_eq!(expiries(target), parked);
    assert_eq!(expiries(source), owners);

    // As if the target had expired it before it was parked, while the source renews it.
    source.insert("people", [doc! { "_id": 2, "name": "al", "age": 3 }]);
    fixture.wait();
    target.as_root().collection("people").delete_one(doc! { "_id": 2 }).run().unwrap();
    let renew = doc! { "$set": { "seen": DateTime::now() } };
    source.collection("people").update_one(doc! { "_id": 2 }, renew).run().unwrap();
    fixture.wait();
    assert_same_documents(source, target);

    fixture.run("switch", &["--verify", "--writers-stopped"]).ok();
    eventually("the expiry changes sides", || {
        expiries(source) == parked && expiries(target) == owners
    });
    fixture.wait();
    fixture.complete();
    assert_eq!(expiries(source), owners);
    assert_eq!(target.leftovers(), [""; 0]);
    let differences = schema_differences(source, target);
    assert!(differences.iter().all(|line| line.contains(": validat")), "{differences:?}");
}

#[test]
fn a_supplied_collection_keeps_its_definition_and_the_source_can_be_dropped() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    define(source);
    let own = doc! { "name": "own", "key": { "name": 1 }, "unique": true };
    target.command(doc! { "createIndexes": "people", "indexes": [own] });
    fixture.once("check", &[]).ok().says("INDEX people.email differs or is missing");
    let _worker = fixture.stream(&[]);
    assert_same_documents(source, target);
    assert_eq!(target.indexes("people").len(), 2);

    fixture.run("switch", &["--verify", "--writers-stopped"]).ok();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    let left = [source.collections(), source.leftovers(), target.leftovers()];
    assert_eq!(left.concat(), [""; 0]);
}
