//! Which database a statement reaches: by its type of traffic, its tables, and the route's engine.

use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::run_all;

use super::{Proxy, assert_on, assert_refused, value, with_items};
use crate::mysql::mysql;
use crate::support::segue;

#[test]
fn reads_switch_by_themselves_and_stay_read_only() {
    let fixture = with_items(mysql());
    let proxy = Proxy::start(&fixture, &[]);
    let (mut reader, mut writer) = (proxy.client_for("@replica"), proxy.client());
    reader.query_drop("SET SESSION TRANSACTION READ WRITE").unwrap();
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify", "--traffic", "replica"]).ok();

    assert_on(&mut reader, &fixture.target);
    assert_on(&mut writer, &fixture.source);
    assert_refused(reader.query_drop("DELETE FROM items"), "25006", "READ ONLY");
    assert_refused(reader.query_drop("START TRANSACTION READ WRITE"), "25006", "read-only");
    assert_refused(writer.query_drop("USE elsewhere"), "42000", "not served");
}

#[test]
fn statements_follow_their_tables() {
    let fixture = with_items(mysql());
    fixture.source.execute("CREATE TABLE visits (item int PRIMARY KEY)");
    let proxy = Proxy::start(&fixture, &[]);
    let mut client = proxy.client();
    let add = client.prep("INSERT INTO items (name) VALUES (?)").unwrap();
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.verify();
    let join = "SELECT * FROM items JOIN visits ON item = id WHERE name = 'a secret'";
    client.query_drop(join).unwrap();
    let listed =
        fixture.run("switch", &["--dry-run"]).says("JOIN visits ON item = id WHERE name = ?");
    assert_ne!(listed.code, 0);
    fixture.run("switch", &["--accept", "split-statement"]).ok();

    client.exec_drop(&add, ("d",)).unwrap();
    client.query_drop("INSERT INTO visits VALUES (LAST_INSERT_ID())").unwrap();
    let added = fixture.target.scalar::<u32>("SELECT id FROM items WHERE name = 'd'");
    assert_eq!(fixture.source.scalar::<u32>("SELECT item FROM visits"), added);
    assert_refused(client.query_drop(join), "0A000", "this statement needs");

    // The transaction begins on the source, where the session last was.
    run_all(&mut client, "BEGIN").unwrap();
    client.query_drop("DELETE FROM items").unwrap();
    assert_refused(client.query_drop("DELETE FROM visits"), "0A000", "this transaction needs");
    client.query_drop("ROLLBACK").unwrap();
    assert_eq!(value::<u32>(&mut client, "count(*) FROM items"), 4);
}

#[test]
fn sqlite_cannot_be_proxied() {
    let arguments = ["proxy", "shop", "--listen=127.0.0.1:0", "--upstream=sqlite:shop.db"];
    segue().run(&arguments).exits(2).says("cannot be proxied");
}
