//! A source that Segue may only read and watch.

use segue_testkit::mongo::bson::doc;
use segue_testkit::mongo::{NEWEST, OLDEST, Server, assert_same};

use super::between;
use super::fence_ledger::{Ledger, by_id};

#[test]
fn updates_are_looked_up_as_of_their_time_and_nothing_is_written_to_the_source() {
    let (source, target) = (Server::shared(NEWEST).database(), Server::shared(OLDEST).database());
    let fixture = between(source.as_new_user(&["read"]), target);
    let items = source.collection("items");
    let set = |id, change| items.update_one(by_id(id), doc! { "$set": change }).run().unwrap();
    let index = doc! { "name": "seat", "key": { "seat": 1 }, "unique": true };
    source.command(doc! { "createIndexes": "items", "indexes": [index] });
    source.insert("items", (0..5_i64).map(|id| doc! { "_id": id, "seat": id }));
    // The documents of both updates are more than is looked up at once.
    (3..5).for_each(|id| _ = set(id, doc! { "text": "x".repeat(9 << 20) }));
    let ledger = Ledger::start([source.clone(), source.clone()], true);
    fixture.stream(&[]).kill();

    set(0, doc! { "a": 1 });
    items.delete_one(by_id(0)).run().unwrap();
    (3..5).for_each(|id| _ = set(id, doc! { "a": 1 }));
    for (id, seat) in [(1, 9), (2, 1), (1, 2)] {
        set(id, doc! { "seat": seat });
    }
    let mut session = source.server().client_as(source.login()).start_session().run().unwrap();
    session.start_transaction().run().unwrap();
    items.update_one(by_id(2), doc! { "$set": { "a": 1 } }).session(&mut session).run().unwrap();
    items.delete_one(by_id(2)).session(&mut session).run().unwrap();
    session.commit_transaction().run().unwrap();
    let mut worker = fixture.spawn("run", &[], &[]);
    fixture.wait_on(&mut worker);
    // The totals change all the time, so an image that is newer than its event would differ.
    fixture.verify();
    ledger.assert_nothing_lost(|| fixture.wait(), &[&fixture.target]);

    fixture.run("switch", &["--no-reverse"]).exits(1).says("can only read");
    fixture.run("switch", &["--no-reverse", "--writers-stopped"]).ok();
    assert_eq!(source.leftovers(), [""; 0]);
    fixture.run("complete", &[]).ok().says("still takes writes");
    assert_same(&source, &fixture.target);
}
