//! Changes are applied exactly once, although the server's transactions are small.

use segue_testkit::Signal;
use segue_testkit::mongo::bson::{Document, doc};
use segue_testkit::mongo::{Database, assert_same_documents};

use super::copy::{odd_document, put_exactly};
use super::mongo;
use crate::failpoints::{Gate, kill_at};
use crate::support::segue;

fn in_one_transaction(database: &Database, commands: impl IntoIterator<Item = Document>) {
    let client = database.client();
    let mut session = database.server().client_as(database.login()).start_session().run().unwrap();
    session.start_transaction().run().unwrap();
    for command in commands {
        let reply = client.run_command(command).session(&mut session).run().unwrap();
        assert!(!reply.contains_key("writeErrors"), "{reply}");
    }
    session.commit_transaction().run().unwrap();
}

fn set(collection: &str, id: i32, fields: Document) -> Document {
    doc! { "update": collection, "updates": [{ "q": { "_id": id }, "u": { "$set": fields } }] }
}

#[test]
fn values_move_between_rows_and_a_missing_row_stops_the_stream() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    source.insert("seats", [doc! { "_id": 1, "seat": 1 }, doc! { "_id": 2, "seat": 2 }]);
    let index = doc! { "name": "seat", "key": { "seat": 1 }, "unique": true };
    source.command(doc! { "createIndexes": "seats", "indexes": [index] });
    source.insert("notes", (1..4).map(|id| doc! { "_id": id }));
    let mut worker = fixture.stream(&[]);

    let swap = [(1, 0), (2, 1), (1, 2)].map(|(id, seat)| set("seats", id, doc! { "seat": seat }));
    in_one_transaction(source, swap);
    put_exactly(source, "notes", odd_document(1));
    put_exactly(source, "notes", odd_document(9));
    fixture.wait_on(&mut worker);
    assert_same_documents(source, target);

    target.as_root().collection("notes").delete_one(doc! { "_id": 3 }).run().unwrap();
    in_one_transaction(source, [2, 3].map(|id| set("notes", id, doc! { "n": 1 })));
    worker.wait().exits(1).says("notes has no document with _id=3");
    let mut worker = fixture.spawn("run", &["--recopy", "notes"], &[]);
    worker.wait_for_log("streaming from the source");
    fixture.wait_on(&mut worker);
    assert_same_documents(source, target);
}

#[test]
fn a_transaction_that_was_written_in_part_is_taken_back() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    source.insert("large", [doc! { "_id": -2 }, doc! { "_id": -1 }]);
    fixture.stream(&[]).terminate().ok();
    let insert =
        |id| doc! { "insert": "large", "documents": [{ "_id": id, "text": "x".repeat(1 << 20) }] };
    let delete = doc! { "delete": "large", "deletes": [{ "q": { "_id": -2 }, "limit": 1 }] };
    let changes = [delete, set("large", -1, doc! { "n": 1 })];
    in_one_transaction(source, changes.into_iter().chain((0..14).map(insert)));
    kill_at("apply.batch.before", |rules| fixture.spawn("run", &[], rules));
    assert!((3..15).contains(&target.count("large")));

    // Folded with their inserts, these deletions leave nothing to write.
    source.collection("large").delete_many(doc! { "_id": { "$gte": 0 } }).run().unwrap();
    let _worker = fixture.stream(&[]);
    assert_same_documents(source, target);
}

#[test]
fn a_stalled_twin_writes_nothing_after_a_take_over() {
    let mut fixture = mongo();
    fixture.source.insert("counts", [doc! { "_id": 1, "n": 0 }]);
    fixture.stream(&[]).terminate().ok();
    fixture.source.command(set("counts", 1, doc! { "n": 1 }));
    // Its first batch gives it a seat, and it stalls before its second commits.
    let gate = Gate::at("apply.batch.before@2");
    let mut twin = gate.hold(|rules| {
        let twin = fixture.spawn("run", &[], rules);
        fixture.wait();
        fixture.source.command(set("counts", 1, doc! { "n": 2 }));
        twin
    });
    twin.signal(Signal::Stop);

    let _its_store = std::mem::replace(&mut fixture.segue, segue());
    fixture.source.command(set("counts", 1, doc! { "n": 3 }));
    let _worker = fixture.stream(&[]);
    gate.open();
    twin.signal(Signal::Continue);
    twin.wait().exits(1).says("another worker has taken over");
    assert_same_documents(&fixture.source, &fixture.target);
}
