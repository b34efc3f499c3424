//! `switch --carry-slot`, judged by what the slots themselves deliver.

use segue_testkit::debezium::Debezium;
use segue_testkit::kafka::{Broker, Message};
use segue_testkit::{Database, NEWEST, Role, Server, eventually};

use crate::support::Fixture;

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, secret text)";

fn fixture() -> Fixture {
    let fixture = Fixture::on(&Server::shared(NEWEST - 1), &Server::shared(NEWEST));
    fixture.source.execute(ORDERS);
    fixture
}

fn create_slot(database: &Database, plugin: &str) -> String {
    let name = format!("{plugin}_{}", database.name());
    database.execute(&format!("SELECT pg_create_logical_replication_slot('{name}', '{plugin}')"));
    name
}

fn inserted_ids(database: &Database, slot: &str) -> Vec<i32> {
    database.column(&format!(
        r"SELECT substring(data, 'id\[integer\]:(\d+)')::int
          FROM pg_logical_slot_get_changes('{slot}', NULL, NULL) WHERE data LIKE '%orders: INSERT%'"
    ))
}

/// The tables that `pgoutput` describes, and the number of inserts that it sends.
fn published(database: &Database, slot: &str, publication: &str) -> (String, usize) {
    let messages: Vec<Vec<u8>> = database.column(&format!(
        "SELECT data FROM pg_logical_slot_peek_binary_changes('{slot}', NULL, NULL,
           'proto_version', '1', 'publication_names', '{publication}')"
    ));
    let of_kind = |kind| messages.iter().filter(move |message| message[0] == kind);
    let described = of_kind(b'R').map(|message| String::from_utf8_lossy(&message[5..]));
    (described.collect(), of_kind(b'I').count())
}

#[test]
fn a_carried_slot_starts_exactly_at_the_switch() {
    let fixture = fixture();
    let (source, target) = (&fixture.source, &fixture.target);
    let mut worker = fixture.stream(&["--tables", "orders"]);
    source.execute("CREATE PUBLICATION odd FOR TABLE orders (id) WHERE (id % 2 = 1)");
    source.execute_as(Role::Superuser, "CREATE PUBLICATION everything FOR ALL TABLES");
    let [text, binary] = ["test_decoding", "pgoutput"].map(|plugin| create_slot(source, plugin));
    source.execute("INSERT INTO orders SELECT generate_series(1, 4), 'hidden'");
    fixture.verify();

    fixture.run("switch", &[]).exits(1).says(&format!("--carry-slot {text}"));
    fixture.run("switch", &["--carry-slot", "it's"]).exits(1).says("no consumer's slot it's");
    worker.terminate().ok();

    let options = ["--carry-slot", &text, "--carry-slot", &binary, "--accept", "all-tables"];
    let slots = || {
        target.scalar::<i64>(&format!(
            "SELECT count(*) FROM pg_replication_slots WHERE slot_name IN ('{text}', '{binary}')"
        ))
    };
    let switch = |rule| fixture.spawn("switch", &options, &[("SEGUE_FAILPOINT", rule)]).wait();
    switch("switch.open.before=error").exits(1).says("undone");
    assert_eq!(slots(), 0, "an undone switch left a slot");
    source.execute("INSERT INTO orders VALUES (5, 'hidden')");

    switch("switch.slot.after=kill").exits(137);
    assert_eq!(inserted_ids(source, &text), [1, 2, 3, 4, 5]);
    target.execute("INSERT INTO orders SELECT generate_series(6, 9), 'hidden'");
    fixture.run("switch", &options).ok();
    fixture.verify();

    assert_eq!(inserted_ids(target, &text), [6, 7, 8, 9]);
    let (tables, inserts) = published(target, &binary, "everything");
    assert!(tables.contains("orders") && !tables.contains("_segue"), "{tables}");
    assert_eq!(inserts, 4);
    let (tables, inserts) = published(target, &binary, "odd");
    assert!(!tables.contains("secret"), "{tables}");
    assert_eq!(inserts, 2);

    fixture.complete();
    assert_eq!(slots(), 2);
    for database in [source, target] {
        database.execute(&format!(
            "SELECT pg_drop_replication_slot('{text}'), pg_drop_replication_slot('{binary}')"
        ));
    }
}

#[test]
fn a_publication_for_all_tables_leaves_out_segues_own_until_the_end() {
    let mut fixture = fixture();
    fixture.to = fixture.target.url_as(Role::Superuser);
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute_as(Role::Superuser, "CREATE PUBLICATION everything FOR ALL TABLES");
    let slot = create_slot(source, "pgoutput");
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify", "--no-reverse", "--carry-slot", &slot]).ok();
    target.execute("INSERT INTO orders VALUES (1, 'a')");
    let own = "SELECT count(*) FROM pg_replication_slots
               WHERE database = current_database() AND slot_name LIKE 'segue%'";
    assert_eq!(target.scalar::<i64>(own), 0, "nobody reads this slot, so it holds the log");

    fixture.complete();
    target.execute("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)");
    let (tables, inserts) = published(target, &slot, "everything");
    assert!(tables.contains("later") && !tables.contains("_segue"), "{tables}");
    assert_eq!(inserts, 2);
    for database in [source, target] {
        database.execute(&format!("SELECT pg_drop_replication_slot('{slot}')"));
    }
}

#[test]
fn debezium_goes_on_from_a_carried_slot_with_no_gap() {
    let (fixture, broker) = (fixture(), Broker::shared());
    let (source, target) = (&fixture.source, &fixture.target);
    let prefix = format!("carried_{}", source.name());
    let insert = |database: &Database, id: i64| {
        database.execute(&format!("INSERT INTO orders VALUES ({id}, 'a')"));
    };
    let ids = || -> Vec<i64> {
        let messages = broker.messages(&format!("{prefix}.public.orders"));
        let id = |message: &Message| message.json_value()["payload"]["after"]["id"].as_i64();
        messages.iter().map(|message| id(message).expect("an insert")).collect()
    };
    insert(source, 1);
    let mut before =
        Debezium::postgres(source, &broker, &prefix).set("schema.exclude.list", "_segue");
    before.start();
    let _worker = fixture.stream(&["--accept", "skip", "--accept", "owner"]);
    insert(source, 2);
    fixture.run("switch", &["--verify", "--carry-slot", &prefix, "--accept", "all-tables"]).ok();
    eventually("Debezium has read the source up to the switch", || ids() == [1, 2]);
    before.stop();

    insert(target, 3);
    // This stores its result on the target.
    fixture.verify();
    insert(target, 4);
    let mut after = Debezium::postgres(target, &broker, &prefix).set("snapshot.mode", "no_data");
    after.start();
    insert(target, 5);
    eventually("Debezium has read the target", || ids().contains(&5));
    assert_eq!(ids(), [1, 2, 3, 4, 5]);
    let topics: Vec<_> =
        broker.topics().into_iter().filter(|it| it.starts_with(&format!("{prefix}."))).collect();
    assert_eq!(topics, [format!("{prefix}.public.orders")]);
    after.stop();
    for database in [source, target] {
        let drop = format!("SELECT pg_drop_replication_slot('{prefix}')");
        eventually("the slot is free", || database.client().batch_execute(&drop).is_ok());
    }
}
