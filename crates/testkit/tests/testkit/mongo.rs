use segue_testkit::mongo::bson::doc;
use segue_testkit::mongo::{self, NEWEST, OLDEST, Server, error_code};

const UNAUTHORIZED: i32 = 13;

#[test]
fn the_mongo_judge_sees_types_field_order_indexes_and_helpers() {
    let [source, target] = [OLDEST, NEWEST].map(|version| Server::new(version).database());
    for database in [&source, &target] {
        database.insert("notes", [doc! { "_id": 1, "a": 1, "b": 2 }]);
    }
    mongo::assert_same(&source, &target);

    for other in [doc! { "b": 2, "a": 1 }, doc! { "a": 1_i64, "b": 2 }] {
        target.collection("notes").replace_one(doc! {}, other).run().unwrap();
        assert_eq!(mongo::document_differences(&source, &target).len(), 1);
    }
    target.command(
        doc! { "createIndexes": "notes", "indexes": [{ "key": { "a": 1 }, "name": "a" }] },
    );
    assert_eq!(mongo::schema_differences(&source, &target).len(), 1);
    target.command(doc! { "create": "_segue_state" });
    assert_eq!(target.leftovers(), ["collection _segue_state"]);

    let refusal = source.as_new_user(&["read"]).collection("notes").delete_many(doc! {}).run();
    assert_eq!(error_code(&refusal.unwrap_err()), Some(UNAUTHORIZED));
    target.server().restart();
    assert_eq!(target.count("notes"), 1);
}
