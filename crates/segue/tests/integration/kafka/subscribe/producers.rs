//! From a database through the topics of real Debezium, or Segue's own, into another.

use segue_testkit::debezium::Debezium;
use segue_testkit::{
    Engine, NEWEST, Role, Server, assert_equal_tables, eventually, table_differences,
};

use super::{Subscriber, database};
use crate::support::Fixture;

const POSTGRES_TABLES: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE TABLE kinds (
      id int PRIMARY KEY, n int, big bigint, yes boolean, single real, double float8,
      fixed numeric(40,3), free numeric, words text, bytes bytea, uuid uuid, document jsonb,
      day date, micros timestamp, millis timestamp(3), instant timestamptz, clock time,
      coarse time(3), bits bit(12), mood mood, numbers int[], texts text[], prices numeric(5,2)[]);
    ALTER TABLE kinds ALTER words SET STORAGE EXTERNAL;
    CREATE TABLE log (n int, line text);
    ALTER TABLE log REPLICA IDENTITY FULL;
    CREATE TABLE emptied (id int PRIMARY KEY);
    INSERT INTO kinds VALUES (1, 0, 9007199254740993, true, 1.1, 1e100,
      -1234567890123456789012345678901234567.891, 0.00001234, repeat(E'"é\\\n😀', 999), '\x00ff',
      'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 12345678901234567890.5, "a": [2]}', '2024-02-29',
      '2024-02-29 12:34:56.789012', '1969-12-31 23:59:59.5', '2024-02-29 12:34:56.7+02',
      '12:34:56.789012', '23:00:00.5', B'101000000011', 'ok', '{1,NULL,3}',
      '{"a b",NULL,"NULL",""}', '{1.5}');
    INSERT INTO kinds (id) VALUES (2), (3);
    INSERT INTO kinds (id, single, double, day, micros, instant)
      VALUES (4, 'NaN', '-Infinity', '0044-03-15 BC', '12345-01-01', 'infinity');
    INSERT INTO log VALUES (1, 'twice'), (1, 'twice'), (2, NULL);
    INSERT INTO emptied VALUES (1), (2), (3), (4), (5), (6)"#;

const MYSQL_TABLES: &str = r#"
    CREATE TABLE kinds (
      id int PRIMARY KEY, n int, tiny tinyint unsigned, big bigint, `double` double,
      fixed decimal(40,3), words text, bytes varbinary(9), document json, day date,
      micros datetime(6), millis datetime, instant timestamp(3) NULL, span time(6), year year,
      bits bit(12), mood enum('sad', 'ok'), letters set('a', 'b', 'c'));
    CREATE TABLE log (n int, line text);
    CREATE TABLE emptied (id int PRIMARY KEY);
    INSERT INTO kinds VALUES (1, 0, 200, 9007199254740993, 1e100,
      -1234567890123456789012345678901234567.891, '"é\\\n😀', x'00ff', '{"b": 1.5, "a": [2]}',
      '2024-02-29', '2024-02-29 12:34:56.789012', '1969-12-31 23:59:59', '2024-02-29 12:34:56.7',
      '-838:59:59', 2024, b'101000000011', 'ok', 'a,c');
    INSERT INTO kinds (id) VALUES (2), (3);
    INSERT INTO log VALUES (1, 'twice'), (1, 'twice'), (2, NULL);
    INSERT INTO emptied VALUES (1), (2), (3), (4), (5), (6)"#;

const CHANGES: &str = "
    UPDATE kinds SET n = 1; UPDATE kinds SET id = 20 WHERE id = 2; DELETE FROM kinds WHERE id = 3;
    INSERT INTO log VALUES (3, 'new'); UPDATE log SET line = 'set' WHERE n = 2;
    DELETE FROM log WHERE n = 1;
    INSERT INTO emptied VALUES (7), (8), (9); TRUNCATE emptied; INSERT INTO emptied VALUES (2), (10)";

#[track_caller]
fn assert_arrives(engine: Engine, tables: &str) {
    let (source, feed) = (&*database(engine), Subscriber::new(engine));
    source.execute(tables);
    let publisher = Fixture::with_urls((), (), source.url(), format!("{}?partitions=3", feed.from));
    let mut publishing = publisher.start_move(&[], &[("SEGUE_PG_DUMP", "/not/needed")]);
    publisher.wait_on(&mut publishing);
    let mut worker = feed.stream(&[]);
    assert_equal_tables(source, &*feed.target);

    worker.kill();
    source.execute(CHANGES);
    publisher.wait_on(&mut publishing);
    let _worker = feed.stream(&[]);
    assert_equal_tables(source, &*feed.target);
    publisher.complete();
}

#[test]
fn postgres_tables_pass_through_topics() {
    assert_arrives(Engine::Postgres, POSTGRES_TABLES);
}

#[test]
fn mysql_tables_pass_through_topics() {
    assert_arrives(Engine::MySql, MYSQL_TABLES);
}

#[test]
fn what_debezium_writes_arrives_with_every_type() {
    let (source, feed) = (Server::shared(NEWEST).database(), Subscriber::new(Engine::Postgres));
    source.execute(POSTGRES_TABLES);
    source.execute(
        "ALTER TABLE kinds ADD span interval, ADD zoned timetz, ADD place point, ADD long bit(70);
         UPDATE kinds SET span = '-100:00:00.5', zoned = '10:00+00', place = '(1.5,2)',
           long = 5::bit(70) WHERE id = 1",
    );
    feed.create("log", 1);
    let mut debezium = Debezium::postgres(&source, &feed.broker, &feed.prefix)
        .set("skipped.operations", "none")
        .set("partitions", "3");
    debezium.start();
    let mut worker = feed.stream(&[]);
    source.execute(CHANGES);
    eventually("the tables are equal", || {
        feed.wait_on(&mut worker);
        table_differences(&source, &*feed.target).is_empty()
    });
    debezium.stop();
    let drop_slot = format!("SELECT pg_drop_replication_slot('{}')", feed.prefix);
    source.execute_as(Role::Superuser, &drop_slot);
}
