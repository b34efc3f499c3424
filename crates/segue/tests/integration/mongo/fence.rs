//! At most one side takes writes, and what the fence replaced comes back.

use std::collections::BTreeSet;

use segue_testkit::mongo::bson::{Document, doc};
use segue_testkit::mongo::{Database, Login, NEWEST, OLDEST, Server, assert_same, error_code};
use segue_testkit::{Side, eventually};

use super::fence_ledger::{INVALID, Ledger, UNAUTHORIZED, by_id};
use super::{MongoFixture, on};
use crate::failpoints::{Gate, failing, kill_at};

/// The roles of the user that `database` is seen by.
fn grants(database: &Database) -> BTreeSet<String> {
    let reply = database.server().command(doc! { "usersInfo": &database.login().name });
    let user = reply.get_array("users").unwrap()[0].as_document().unwrap();
    user.get_array("roles").unwrap().iter().map(ToString::to_string).collect()
}

fn options(database: &Database, collection: &str) -> Document {
    database.description(collection).get_document("options").unwrap().clone()
}

#[track_caller]
fn assert_closed(owner: &Database) {
    let orders = owner.collection("orders");
    let refusal = orders.insert_one(doc! { "qty": 1 }).run().unwrap_err();
    assert_eq!(error_code(&refusal), Some(INVALID));
    let bypassing = orders.insert_one(doc! { "qty": 1 }).bypass_document_validation(true).run();
    assert_eq!(error_code(&bypassing.unwrap_err()), Some(UNAUTHORIZED));
    assert_eq!(error_code(&orders.delete_many(doc! {}).run().unwrap_err()), Some(UNAUTHORIZED));
    assert!(orders.find_one(doc! {}).run().is_ok());
}

/// The process dies with a change begun, with both sides closed, and with the target opened.
fn switch_through_kills(fixture: &MongoFixture, ledger: &Ledger, options: &[&str]) {
    for point in ["switch.catch_up.before", "switch.close.after", "switch.open.after"] {
        kill_at(point, |rules| fixture.spawn("switch", options, rules));
        let _worker = fixture.spawn("run", &[], &[]);
        ledger.wait_for_more_on(if point.contains("open") { Side::Target } else { Side::Source });
    }
}

#[test]
fn no_write_is_lost_across_switches_and_kills_and_all_rights_come_back() {
    let server = Server::shared_without_superuser(NEWEST);
    let fixture = on(&server, &server);
    let sides = [&fixture.source, &fixture.target];
    let [owner, target_owner] = sides.map(|side| side.as_new_user(&["dbOwner"]));
    owner.command(doc! {
        "create": "orders",
        "validator": { "qty": { "$gt": 0 } },
        "validationLevel": "moderate",
        "validationAction": "error",
    });
    owner.insert("notes", (0..2).map(by_id));
    let ledger = Ledger::start(sides.map(|side| side.as_new_user(&["readWrite"])), true);
    let (own_grants, own_options) =
        ([&owner, &target_owner].map(grants), options(&owner, "orders"));

    let mut worker = fixture.stream(&["--exclude-tables", "notes"]);
    assert_closed(&target_owner);
    fixture.switch();
    ledger.wait_for_more_on(Side::Target);
    assert_closed(&owner);
    assert!(target_owner.collection("orders").insert_one(doc! { "qty": 0 }).run().is_err());
    assert_eq!(owner.collection("notes").delete_one(by_id(0)).run().unwrap().deleted_count, 1);
    fixture.reverse();
    ledger.wait_for_more_on(Side::Source);
    worker.kill();

    switch_through_kills(&fixture, &ledger, &[]);
    fixture.reverse();
    ledger.wait_for_more_on(Side::Source);
    let _worker = fixture.spawn("run", &[], &[]);
    ledger.assert_nothing_lost(|| fixture.wait(), &sides);

    fixture.run("abort", &["--keep-data", "--yes"]).ok();
    assert_eq!([&owner, &target_owner].map(grants), own_grants);
    assert_eq!(
        [options(&owner, "orders"), options(&target_owner, "orders")],
        [(); 2].map(|()| own_options.clone())
    );
    assert_eq!([owner.leftovers(), target_owner.leftovers()].concat(), [""; 0]);
}

#[test]
fn without_access_control_a_switch_needs_the_users_word_and_loses_no_insert_or_update() {
    let server = Server::builder(OLDEST).without_access_control().start();
    let fixture = on(&server, &server);
    let ledger = Ledger::start([fixture.source.clone(), fixture.target.clone()], false);
    let mut worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify"]).exits(1).says("no access control").says("deletes");
    worker.kill();

    switch_through_kills(&fixture, &ledger, &["--writers-stopped"]);
    let _worker = fixture.spawn("run", &[], &[]);
    fixture.run("reverse", &["--writers-stopped"]).ok();
    ledger.wait_for_more_on(Side::Source);
    ledger.assert_nothing_lost(|| fixture.wait(), &[&fixture.source, &fixture.target]);
    fixture.run("abort", &["--keep-data", "--yes"]).ok();
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn a_switch_names_what_would_pass_the_fence_or_keeps_it_from_closing() {
    let server = Server::without_superuser(NEWEST);
    let fixture = on(&server, &server);
    let application = fixture.source.as_new_user(&["readWrite"]);
    application.insert("orders", (0..50).map(by_id));
    fixture.stream(&[]).kill();
    fixture.verify();
    let refused = || fixture.run("switch", &["--timeout", "500ms"]).exits(1);

    let everywhere = Login { name: "everywhere".to_owned() };
    server.create_user(&everywhere, vec!["readWriteAnyDatabase".into()]);
    refused().says("everywhere@admin (role readWriteAnyDatabase)").says("--writers-stopped");
    server.command(doc! { "dropUser": "everywhere" });

    // No worker is left to undo what the command began.
    let failure = failing("switch.catch_up.before=error");
    fixture.spawn("switch", &[], &failure).wait().exits(1).says("was undone");
    application.insert("orders", [by_id(50)]);
    application.collection("orders").delete_one(by_id(50)).run().unwrap();

    // Neither has finished, and both began before the fence could refuse them.
    let mut session = server.client_as(application.login()).start_session().run().unwrap();
    let orders = application.collection("orders");
    session.start_transaction().run().unwrap();
    orders.delete_one(by_id(0)).session(&mut session).run().unwrap();
    refused().says("still open");
    session.commit_transaction().run().unwrap();
    let gate = Gate::at("switch.counters.after");
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &["--timeout", "60s"], rules));
    std::thread::scope(|scope| {
        let slowly = doc! { "_id": { "$lt": 40 }, "$where": "sleep(20) || true" };
        let deletion = scope.spawn(|| orders.delete_many(slowly).run().unwrap());
        eventually("the deletion has begun", || application.count("orders") < 49);
        gate.open();
        switch.wait().ok();
        assert_eq!(deletion.join().unwrap().deleted_count, 39);
    });
    assert_eq!(fixture.target.count("orders"), 10);

    fixture.target.collection("orders").find_one(doc! {}).run().unwrap();
    fixture.run("reverse", &[]).exits(1).says("uses the same account as Segue");
}
