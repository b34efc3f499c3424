//! Documents arrive byte for byte, whatever their ids, and whenever the copy is interrupted.

use segue_testkit::mongo::bson::oid::ObjectId;
use segue_testkit::mongo::bson::spec::BinarySubtype;
use segue_testkit::mongo::bson::{Binary, Bson, DateTime, Document, Timestamp, doc, rawdoc};
use segue_testkit::mongo::{Database, NEWEST, Server, assert_same, assert_same_documents};

use super::{mongo, on};
use crate::failpoints::kill_at;

const SMALL_CHUNKS: [&str; 2] = ["--chunk-bytes", "64KiB"];

fn ids_of_every_type(each: i32) -> impl Iterator<Item = Document> {
    let binary = Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 255] };
    let single = [
        Bson::MinKey,
        Bson::Null,
        1.5.into(),
        f64::NAN.into(),
        i64::MAX.into(),
        doc! { "a": 1 }.into(),
        doc! { "$ref": "other", "$id": 1 }.into(),
        binary.into(),
        true.into(),
        DateTime::MAX.into(),
        Bson::MaxKey,
    ];
    let many = (0..each).flat_map(|n| {
        let text = format!("{}{n}", ["a", "B"][n as usize % 2]);
        [n.into(), text.into(), Bson::from(ObjectId::new())]
    });
    single.into_iter().chain(many).map(|id| doc! { "_id": id, "note": "x".repeat(40) })
}

/// Writes `document` as it is, which neither an insert nor a replacement would.
pub fn put_exactly(database: &Database, collection: &str, document: Document) {
    let (id, stage) =
        (document.get("_id").cloned(), doc! { "$replaceWith": { "$literal": document } });
    let update = doc! { "q": { "_id": id }, "u": [stage], "upsert": true };
    database.command(doc! { "update": collection, "updates": [update] });
}

pub fn odd_document(id: i32) -> Document {
    let zero = Timestamp { time: 0, increment: 0 };
    doc! { "_id": id, "z": zero, "$set": { "$b": -0.0 }, "a.b": 1_i64, "": [zero], "a": 1.0 }
}

#[test]
fn a_copy_carries_every_id_and_every_byte() {
    let fixture = mongo();
    let source = &fixture.source;
    let collation = doc! { "locale": "en", "strength": 2 };
    source.command(doc! { "create": "collated", "collation": collation });
    let clustered = doc! { "key": { "_id": 1 }, "unique": true };
    source.command(doc! { "create": "clustered", "clusteredIndex": clustered });
    for collection in ["plain", "collated", "clustered"] {
        source.insert(collection, ids_of_every_type(800));
    }
    put_exactly(source, "odd", odd_document(1));
    source.insert_raw("odd", [rawdoc! { "_id": 2, "twice": 1, "twice": "again" }]);
    let largest = rawdoc! { "_id": 3, "text": "x".repeat((16 << 20) - 25) };
    assert_eq!(largest.as_bytes().len(), 16 << 20);
    source.insert_raw("odd", [largest]);

    kill_at("copy.chunk.before@4", |rules| fixture.spawn_once("copy", &SMALL_CHUNKS, rules));
    fixture.once("copy", &SMALL_CHUNKS).ok();
    assert_same(source, &fixture.target);
    assert_eq!([source.leftovers(), fixture.target.leftovers()].concat(), [""; 0]);
}

#[test]
fn an_interrupted_move_resumes_among_ids_of_every_type() {
    let fixture = mongo();
    let source = &fixture.source;
    source.insert("mixed", ids_of_every_type(5000));
    kill_at("copy.chunk.after@5", |rules| fixture.start_move(&SMALL_CHUNKS, rules));
    assert!((1..source.count("mixed")).contains(&fixture.target.count("mixed")));
    source.collection("mixed").delete_many(doc! { "_id": { "$lt": 100 } }).run().unwrap();
    let _worker = fixture.stream(&SMALL_CHUNKS);
    assert_same_documents(source, &fixture.target);
    fixture.verify();
}

#[test]
fn a_chunk_that_was_partly_written_is_written_again() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    source.insert("large", (0..14).map(|n| doc! { "_id": n, "text": "x".repeat(1 << 20) }));
    let options = ["--chunk-bytes", "12MiB", "--jobs", "1"];
    kill_at("copy.chunk.before", |rules| fixture.start_move(&options, rules));
    assert!(target.count("large") > 0);
    source.collection("large").delete_one(doc! { "_id": 0 }).run().unwrap();
    let _worker = fixture.stream(&options);
    assert_same_documents(source, target);

    fixture.run("abort", &["--yes"]).ok();
    let left = [source.leftovers(), target.leftovers(), target.collections()];
    assert_eq!(left.concat(), [""; 0]);
}

#[test]
fn a_standalone_server_is_copied_once_that_is_accepted() {
    let server = Server::builder(NEWEST).standalone().without_access_control().start();
    let fixture = on(&server, &server);
    fixture.source.insert("mixed", ids_of_every_type(500));
    fixture.start_move(&[], &[]).wait().exits(1).says("rs.initiate()");
    fixture.once("copy", &[]).exits(1).says("--accept no-snapshot");
    fixture.once("copy", &["--accept", "no-snapshot", SMALL_CHUNKS[0], SMALL_CHUNKS[1]]).ok();
    assert_same(&fixture.source, &fixture.target);
    assert_eq!(fixture.target.leftovers(), [""; 0]);
}

#[test]
fn large_documents_pass_a_full_cache_in_bounded_memory() {
    let server = Server::builder(NEWEST).without_access_control().start();
    let fixture = on(&server, &server);
    let text = "x".repeat(12 << 20);
    for (collection, id) in ["a", "b", "c", "d"].into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        fixture.source.insert_raw(collection, [rawdoc! { "_id": id, "text": text.as_str() }]);
    }
    // What the server answers while its cache is full.
    let namespace = format!("{}.a", fixture.target.name());
    let data = doc! { "failCommands": ["insert"], "errorCode": 365, "namespace": namespace };
    server.command(
        doc! { "configureFailPoint": "failCommand", "mode": { "times": 2 }, "data": data },
    );
    let mut worker = fixture.stream(&["--tables", "a,b,c,d"]);
    fixture.run("switch", &["--verify", "--writers-stopped"]).ok();
    let peak = worker.peak_rss_bytes() >> 20;
    assert!(peak < 256 + 12, "the worker took {peak} MB");
    fixture.run("complete", &[]).ok().says("tables are kept, closed to writes, but deletes");
    assert_same_documents(&fixture.source, &fixture.target);
}
