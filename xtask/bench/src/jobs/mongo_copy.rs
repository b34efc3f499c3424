//! A copy between two MongoDB replica sets, with indexes.

use std::process::Command;

use segue_testkit::mongo::bson::oid::ObjectId;
use segue_testkit::mongo::bson::{DateTime, doc, rawdoc};
use segue_testkit::mongo::{Database, NEWEST, Server, assert_same_schema, program};

use super::SEGUE;
use super::engines::race;
use crate::arena::Arena;
use crate::report::Report;
use crate::workflow;

const PIPE: &str = "mongodump | mongorestore";

pub fn measure(arena: &Arena, report: &mut Report) {
    let start = |()| Server::builder(NEWEST).option("--wiredTigerCacheSizeGB=2").start();
    let [from, to] = [(); 2].map(start);
    let source = from.database();
    fill(arena, &source);
    let expected = digest(&source);
    let samples = race(arena, PIPE, |contender| {
        let target = to.database();
        for server in [&from, &to] {
            server.command(doc! { "fsync": 1 });
        }
        let (seconds, ()) = arena.seconds(|| match contender {
            SEGUE => drop(workflow::copy_between(&arena.segue(), &source.url(), &target.url())),
            _ => dump_and_restore(arena, &source, &target),
        });
        assert!(digest(&target) == expected, "{contender} has copied other documents");
        assert_same_schema(&source, &target);
        target.as_root().command(doc! { "dropDatabase": 1 });
        seconds
    });
    report.ratio("copy, MongoDB to MongoDB", &samples, [SEGUE, PIPE], Some(1.3));
}

fn fill(arena: &Arena, source: &Database) {
    let order = |number: u32| {
        let mixed = i64::from(number.wrapping_mul(2_654_435_761));
        rawdoc! {
            "_id": ObjectId::new(),
            "customer": (mixed % 200_000),
            "placed": DateTime::from_millis(1_700_000_000_000 + i64::from(number) * 1000),
            "note": format!("{mixed:x} ").repeat(12),
            "lines": [{ "item": (mixed % 5000), "price": 9.5 }, { "item": 7, "price": 120.25 }],
        }
    };
    let customer = |number: u32| {
        rawdoc! { "_id": i64::from(number), "email": format!("{number}@example.org"), "tags": ["a", "b"] }
    };
    source.insert_raw("orders", (0..arena.scaled(1_800_000)).map(order));
    source.insert_raw("customers", (0..arena.scaled(200_000)).map(customer));
    source.command(doc! { "createIndexes": "orders", "indexes": [
        { "name": "customer", "key": { "customer": 1 } },
        { "name": "placed", "key": { "placed": -1 } },
    ]});
    let email = doc! { "name": "email", "key": { "email": 1 }, "unique": true };
    source.command(doc! { "createIndexes": "customers", "indexes": [email] });
}

/// The server's own hash of all documents.
fn digest(database: &Database) -> String {
    let hash = database.as_root().command(doc! { "dbHash": 1 });
    hash.get("collections").expect("a hash for each collection").to_string()
}

fn dump_and_restore(arena: &Arena, source: &Database, target: &Database) {
    let script = r#""$1" --quiet --uri="$3" --archive |
        "$2" --quiet --uri="$4" --archive --nsFrom="$5.*" --nsTo="$6.*""#;
    let mut command = Command::new("bash");
    command.args(["-e", "-o", "pipefail", "-c", script, "pipe"]);
    command.args(["mongodump", "mongorestore"].map(|it| program(it).get_program().to_owned()));
    // A database in mongorestore's URL would be taken for the one to pick from the archive.
    let server = target.url().replace(&format!("/{}?", target.name()), "/?");
    arena.run(command.args([&source.url(), &server]).args([source.name(), target.name()]));
}
