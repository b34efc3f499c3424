//! From a standalone MongoDB, where a field can have any type.

use segue_testkit::mongo::bson::{Bson, DateTime, bson, doc};
use segue_testkit::mongo::{NEWEST, OLDEST, Server, assert_same};

use super::run_once;
use crate::mongo::between;
use crate::support::Fixture;

fn values(number: i32) -> [Bson; 9] {
    [
        bson!(number / 3),
        bson!(f64::from(number) / 2.0),
        bson!(format!("$text {number}")),
        bson!(DateTime::from_millis(number.into())),
        bson!({ "inner": number }),
        bson!([number, -number]),
        Bson::Null,
        Bson::MinKey,
        Bson::MaxKey,
    ]
}

#[test]
fn documents_are_followed_whatever_the_type_of_their_field() {
    let source = Server::builder(OLDEST).standalone().start().database();
    let insert = |numbers: std::ops::Range<i32>| {
        let documents = numbers.flat_map(values).map(|value| doc! { "meta": { "seen": value } });
        source.insert("events", documents.chain([doc! { "without": "the field" }]));
    };
    insert(10..20);
    let index = doc! { "name": "seen", "key": { "meta.seen": 1 } };
    source.command(doc! { "createIndexes": "events", "indexes": [index] });
    let fixture = between(source.as_new_user(&["read"]), Server::shared(NEWEST).database());

    let misspelled = fixture.once("check", &["--cursor", "meta.sen"]);
    misspelled.says("no row of events has a value in meta.sen");
    let output = run_once(&fixture, "meta.seen");
    assert!(
        !output.stderr.contains("has no index") && !output.stderr.contains("no row"),
        "{output}"
    );
    assert_same(&source, &fixture.target);
    insert(0..12);
    run_once(&fixture, "meta.seen");
    assert_same(&source, &fixture.target);

    let tables = segue_testkit::Server::shared(segue_testkit::NEWEST).database();
    let to_postgres = Fixture::with_urls((), (), fixture.from.clone(), tables.url());
    source.collection("events").delete_many(doc! { "meta": { "$exists": true } }).run().unwrap();
    source.command(doc! { "dropIndexes": "events", "index": "seen" });
    for count in [2, 3] {
        run_once(&to_postgres, "_id");
        assert_eq!(tables.scalar::<i64>("SELECT count(*) FROM events"), count);
        source.insert("events", [doc! { "_id": -count }]);
    }
}
