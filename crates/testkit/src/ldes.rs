//! Generated members, stored as an LDES Server 2.x stores them.

use bson::{DateTime, doc, rawdoc};

use crate::mongo::Database;

pub const MEMBERS: &str = "ingest_ldesmember";
const MEMBERS_PER_INSERT: usize = 10_000;

/// Creates the collection of members, with the server's indexes.
pub fn create(database: &Database) {
    let indexes = vec![
        doc! { "name": "by_collection", "key": { "collectionName": 1 } },
        doc! { "name": "by_number", "key": { "collectionName": 1, "sequenceNr": 1 } },
    ];
    database.command(doc! { "createIndexes": MEMBERS, "indexes": indexes });
}

pub fn id(collection: &str, number: i64) -> String {
    format!("{collection}/https://example.org/{collection}/{number}")
}

/// About 500 bytes of N-Quads.
pub fn model(collection: &str, number: i64) -> String {
    let quad = |sensor: i64| {
        let (subject, reading) =
            (format!("example.org/{collection}/{number}"), number * 7919 + sensor);
        format!(
            "<https://{subject}> <https://example.org/ns#sensor{sensor}> \"{reading} °C\"@nl .\n"
        )
    };
    (0..5).map(quad).collect()
}

pub fn insert(database: &Database, collection: &str, numbers: impl IntoIterator<Item = i64>) {
    let member = |number: &i64| {
        rawdoc! {
            "_id": id(collection, *number),
            "collectionName": collection,
            "versionOf": "https://example.org/station",
            "timestamp": DateTime::from_millis(number * 1000),
            "sequenceNr": *number,
            "transactionId": "generated",
            "model": model(collection, *number),
        }
    };
    for numbers in Vec::from_iter(numbers).chunks(MEMBERS_PER_INSERT) {
        database.insert_raw(MEMBERS, numbers.iter().map(member));
    }
}
