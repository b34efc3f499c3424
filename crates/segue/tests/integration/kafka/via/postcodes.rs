use segue_testkit::Engine;

use super::Buffer;
use crate::mongo::sql::to_sql;
use crate::mongo::zips::{assert_same_postcodes, under_writes};

#[test]
fn postcodes_move_live_from_mongodb_to_postgres_through_a_topic() {
    let ((fixture, source, target), buffer) = (to_sql(Engine::Postgres), Buffer::new());
    let Some(_) = source.load_zips() else { return };
    let mut applier = fixture.start_move(&[&buffer.options()[..], &["--role=apply"]].concat(), &[]);
    let _worker = under_writes(&source, || {
        let worker = fixture.stream(&buffer.options());
        fixture.verify();
        worker
    });
    fixture.wait_on(&mut applier);
    fixture.run("switch", &[]).ok();
    assert_same_postcodes(&source, &*target);
    assert!(buffer.sent().iter().sum::<i64>() > 0, "changes have passed through the topic");
}
