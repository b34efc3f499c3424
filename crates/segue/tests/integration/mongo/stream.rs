//! What the change stream carries, and what stops it.

use segue_testkit::eventually;
use segue_testkit::mongo::bson::doc;
use segue_testkit::mongo::{NEWEST, Server, assert_same, assert_same_documents};

use super::fence_ledger::by_id;
use super::{mongo, on};

const IMAGES: &str = "changeStreamPreAndPostImages";

#[test]
fn every_kind_of_change_arrives_and_the_source_gets_its_settings_back() {
    let fixture = mongo();
    let (source, items) = (&fixture.source, fixture.source.collection("items"));
    source.command(doc! { "create": "audited", IMAGES: { "enabled": true } });
    source.insert("items", (0..5).map(by_id));
    source.insert("replaced", (0..5).map(by_id));
    let has_images =
        |name| source.description(name).get_document("options").unwrap().contains_key(IMAGES);
    fixture.stream(&[]).kill();
    assert!(has_images("items"));

    items.update_one(by_id(0), doc! { "$set": { "a": 1 } }).run().unwrap();
    items.delete_one(by_id(0)).run().unwrap();
    // With its description, this event would hold the text twice.
    items.update_one(by_id(1), doc! { "$set": { "text": "x".repeat(10 << 20) } }).run().unwrap();
    items.replace_one(by_id(2), doc! { "b": [1, 2] }).run().unwrap();
    items.update_one(by_id(2), doc! { "$push": { "b": 3 } }).run().unwrap();
    // These ids are equal to the old ones, but of another type.
    items.replace_one(by_id(3), doc! { "_id": 3.0 }).run().unwrap();
    items.delete_one(by_id(3)).run().unwrap();
    items.replace_one(by_id(4), doc! { "_id": 4_i32 }).run().unwrap();
    items.update_one(by_id(4), doc! { "$set": { "a": 1 } }).run().unwrap();
    let mut session = source.server().client_as(source.login()).start_session().run().unwrap();
    session.start_transaction().run().unwrap();
    items.insert_many((10..4500).map(by_id)).session(&mut session).run().unwrap();
    items.delete_one(by_id(10)).session(&mut session).run().unwrap();
    session.commit_transaction().run().unwrap();
    let mut worker = fixture.spawn("run", &[], &[]);
    fixture.wait_on(&mut worker);
    assert_same_documents(source, &fixture.target);

    // No event names the documents that go or come this way.
    source
        .collection("replaced")
        .aggregate([doc! { "$limit": 2 }, doc! { "$out": "replaced" }])
        .run()
        .unwrap();
    eventually("it is copied again", || fixture.target.count("replaced") == 2);
    let [from, to] = ["replaced", "renamed"].map(|name| format!("{}.{name}", source.name()));
    source.server().command(doc! { "renameCollection": from, "to": to });
    worker.wait().exits(1).says("replaced was dropped");

    fixture.run("abort", &["--yes"]).ok();
    assert!(has_images("audited") && !has_images("items"));
    assert_eq!(source.leftovers(), [""; 0]);
}

#[test]
fn a_quiet_database_keeps_up_with_the_oplog_and_lost_history_stops_the_move() {
    // The oplog is cut only at checkpoints.
    let server = Server::builder(NEWEST).option("--oplogSize=1").option("--syncdelay=1").start();
    let fixture = on(&server, &Server::shared(NEWEST));
    let (neighbour, local) = (server.database(), server.database_named("local").as_root());
    let oplog = local.collection("oplog.rs");
    let end = |direction: i32| {
        let entry = oplog.find_one(doc! {}).sort(doc! { "$natural": direction }).run();
        entry.ok().flatten().and_then(|entry| entry.get_timestamp("ts").ok())
    };
    let outdate_the_oplog = |meanwhile: &dyn Fn()| {
        let newest = end(-1);
        eventually("the oplog has turned over", || {
            neighbour.insert("noise", [doc! { "text": "x".repeat(150_000) }]);
            meanwhile();
            end(1) > newest
        });
    };
    fixture.source.insert("items", [by_id(0)]);
    let mut worker = fixture.stream(&[]);
    outdate_the_oplog(&|| fixture.wait());
    let stored = || fixture.target.documents(&format!("_segue_state_{}", fixture.name));
    let before = stored();
    eventually("a later position is stored", || {
        neighbour.insert("noise", [doc! {}]);
        stored() != before
    });
    worker.kill();
    fixture.source.insert("items", [by_id(1)]);
    fixture.stream(&[]).kill();

    outdate_the_oplog(&|| _ = server.command(doc! { "fsync": 1 }));
    fixture.run("run", &[]).exits(1).says("oplog no longer holds").says("must be copied again");
    fixture.run("abort", &["--keep-data", "--yes"]).ok();
    assert_same(&fixture.source, &fixture.target);
}
