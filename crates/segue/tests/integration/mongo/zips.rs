//! The postcodes of the United States move while they are written to.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use segue_testkit::mongo::bson::{Bson, DateTime, Document, doc};
use segue_testkit::mongo::{self, Database};
use segue_testkit::{AnyDatabase, Engine, eventually};

use super::sql::{self, to_sql};
use super::switchable;
use crate::mapping::SpecFile;

const FIELDS: &str = "tables: {zips: {fields: {
    city: text, population: {path: pop, type: integer}, lon: {path: loc.0, type: double precision}}}}";

#[test]
fn postcodes_move_live_to_mongodb() {
    let fixture = switchable();
    let Some(_) = fixture.source.load_zips() else { return };
    let index = doc! { "key": { "state": 1, "pop": -1 }, "name": "by_state" };
    fixture.source.command(doc! { "createIndexes": "zips", "indexes": [index] });
    let mut worker = under_writes(&fixture.source, || {
        let worker = fixture.stream(&[]);
        fixture.verify();
        worker
    });
    fixture.run("switch", &[]).ok();
    mongo::assert_same_documents(&fixture.source, &fixture.target);
    assert_eq!(fixture.source.indexes("zips"), fixture.target.indexes("zips"));
    fixture.complete();
    worker.wait().ok();
}

#[test]
fn postcodes_move_live_to_postgres() {
    let (fixture, source, target) = to_sql(Engine::Postgres);
    let Some(_) = source.load_zips() else { return };
    let spec = SpecFile::new(FIELDS);
    let _worker = under_writes(&source, || {
        let worker = fixture.stream(&spec.options());
        fixture.verify();
        worker
    });
    fixture.run("switch", &[]).ok();
    assert_same_postcodes(&source, &*target);
    let astray = "SELECT count(*) FROM zips WHERE (city, population, lon) IS DISTINCT FROM
        (document->>'city', (document->>'pop')::integer, (document#>>'{loc,0}')::float8)";
    assert_eq!(target.lines(astray), ["0"]);
}

/// Postcodes are inserted, changed, replaced and deleted from before `work` until after it.
pub fn under_writes<T>(source: &Database, work: impl FnOnce() -> T) -> T {
    /// Also stops the writer if `work` panics.
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (is_stopped, rounds) = (AtomicBool::new(false), AtomicU32::new(0));
    std::thread::scope(|scope| {
        let _stop = Stop(&is_stopped);
        let writer = scope.spawn(|| {
            while !is_stopped.load(SeqCst) {
                write_round(source, rounds.load(SeqCst));
                rounds.fetch_add(1, SeqCst);
            }
        });
        let another_round = || {
            let seen = rounds.load(SeqCst);
            eventually("postcodes are written", || {
                rounds.load(SeqCst) > seen || writer.is_finished()
            });
        };
        another_round();
        let result = work();
        another_round();
        result
    })
}

fn write_round(source: &Database, round: u32) {
    let zips = source.collection("zips");
    let near = |step: u32| doc! { "_id": { "$gte": format!("{:05}", round * step % 99_000) } };
    let new = doc! { "city": "NEW", "pop": round, "loc": [-1.0, 2.5], "since": DateTime::now() };
    zips.insert_one(doc! { "_id": format!("{:05}-{round}", round * 31 % 99_000), "was": new })
        .run()
        .unwrap();
    zips.update_one(near(7919), doc! { "$inc": { "pop": 1, "counts.visits": 1_i64 } })
        .run()
        .unwrap();
    zips.replace_one(near(1009), doc! { "city": "MERGED", "loc": [-80.0] }).run().unwrap();
    zips.delete_one(near(523)).run().unwrap();
}

/// Judges by the driver's own reading of Extended JSON.
#[track_caller]
pub fn assert_same_postcodes(source: &Database, target: &dyn AnyDatabase) {
    let mut rows = sql::documents(target, "zips");
    rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let split = |mut document: Document| match document.remove("_id") {
        Some(Bson::String(id)) => (id, document),
        id => panic!("{id:?} is no postcode"),
    };
    let documents: Vec<_> = source.documents("zips").into_iter().map(split).collect();
    assert!(documents.len() > 25_000, "the sample is loaded");
    assert_eq!(documents.iter().zip(&rows).find(|(document, row)| document != row), None);
    assert_eq!(documents.len(), rows.len());
}
