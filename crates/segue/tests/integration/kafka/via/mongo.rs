//! MongoDB has no lock that ends with its holder, so the next applier takes it away.

use segue_testkit::mongo::assert_same_documents;
use segue_testkit::mongo::bson::doc;

use super::Buffer;
use crate::failpoints::kill_at;
use crate::mongo::mongo;

#[test]
fn an_applier_takes_over_the_partition_that_a_dead_one_had_locked() {
    let (fixture, buffer) = (mongo(), Buffer::new());
    fixture.source.insert("visits", [doc! { "_id": 0 }]);
    let _worker = fixture.stream(&buffer.options());
    fixture.source.insert("visits", (1..50).map(|id| doc! { "_id": id }));
    kill_at("via.apply.before", |failing| fixture.start_applier(failing));
    let mut applier = fixture.start_applier(&[]);
    fixture.wait_on(&mut applier);
    assert_same_documents(&fixture.source, &fixture.target);
}
