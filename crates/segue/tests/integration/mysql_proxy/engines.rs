//! A route that leads to another engine refuses old clients, and serves them again on the way back.

use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::{Account, Flavour, Server};
use segue_testkit::postgres::{Client, Error, NoTls};
use segue_testkit::{AnyDatabase, NEWEST, Role};

use super::{Proxy, assert_refused, value};
use crate::support::Fixture;

#[track_caller]
fn assert_sent_to_mysql<T>(result: Result<T, Error>) {
    let error = result.err().expect("a refusal");
    let refusal = error.as_db_error().unwrap_or_else(|| panic!("no SQLSTATE in {error:?}"));
    assert_eq!(refusal.code().code(), "0A000");
    assert!(refusal.message().contains("leads to MySQL"), "{refusal}");
}

#[test]
fn each_proxy_serves_only_while_its_engine_has_the_writes() {
    let source = Server::shared(Flavour::MySql84).database();
    let target = segue_testkit::Server::shared(NEWEST).database();
    let name = target.name().to_owned();
    source.execute("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    let fixture = Fixture::<Box<dyn AnyDatabase>>::of(Box::new(source.clone()), Box::new(target));
    let (process, port) = fixture.segue.proxy(&fixture.name, &fixture.from, &[]);
    let old = Proxy { process, port, database: source };
    let mut old_client = old.client();
    old_client.query_drop("SET @kept = 7").unwrap();
    let _worker = fixture.stream(&[]);
    let (_process, port) = fixture.segue.proxy(&fixture.name, &fixture.to, &[]);
    let url = format!("postgres://admin:{}@127.0.0.1:{port}/{name}", Role::Admin.password());
    assert_sent_to_mysql(Client::connect(&url, NoTls));

    fixture.run("switch", &["--verify"]).ok().says("will refuse its clients");
    assert_refused(old_client.query_drop("SELECT * FROM items"), "0A000", "leads to PostgreSQL");
    assert_refused(
        old.connect("admin", Account::Admin.password(), ""),
        "0A000",
        "leads to PostgreSQL",
    );
    let mut ported_client = Client::connect(&url, NoTls).unwrap();
    ported_client.batch_execute("INSERT INTO items VALUES (2)").unwrap();

    fixture.reverse();
    assert!(ported_client.batch_execute("SELECT 1").is_err());
    assert_sent_to_mysql(Client::connect(&url, NoTls));
    assert_eq!(value::<u32>(&mut old_client, "@kept + count(*) FROM items"), 9);
}
