//! Routing by table, when only some tables move.

use segue_testkit::postgres::Client;

use super::raw::{Raw, extended, message};
use super::{refusal, text};
use crate::shop::{count, shop};

fn database_of(client: &mut Client, table: &str) -> String {
    text(client, &format!("SELECT current_database() FROM {table} LIMIT 1"))
}

#[test]
fn statements_follow_the_tables_that_they_name() {
    let fixture = shop();
    fixture.source.execute(
        "INSERT INTO visits VALUES (1);
         CREATE SCHEMA old; CREATE TABLE old.items AS SELECT 1 AS id",
    );
    let proxy = fixture.proxy(&[]);
    let mut client = proxy.client();
    let add = client.prepare("INSERT INTO items (name) VALUES ($1)").unwrap();
    let mut worker = fixture.stream(&["--tables", "public.items"]);
    fixture.switch();
    let (source, target) = (fixture.source.name(), fixture.target.name());

    for (table, database) in [
        ("items", target),
        (r#"PUBLIC . "items" /* visits */"#, target),
        ("(SELECT 'visits' FROM items) AS visits", target),
        ("visits", source),
        ("old.items", source),
        ("(WITH items AS (SELECT FROM visits) SELECT FROM items) x", source),
    ] {
        assert_eq!(database_of(&mut client, table), database, "{table}");
    }
    client.batch_execute("SET search_path = old, public").unwrap();
    assert_eq!(database_of(&mut client, "items"), source);
    client.batch_execute("RESET search_path").unwrap();

    database_of(&mut client, "visits");
    client.batch_execute("BEGIN ISOLATION LEVEL SERIALIZABLE").unwrap();
    client.batch_execute("SET LOCAL app.tenant = 'x'").unwrap();
    client.execute(&add, &[&"new"]).unwrap();
    let settings = "current_setting('transaction_isolation') || current_setting('app.tenant')";
    assert_eq!(text(&mut client, settings), "serializablex");
    client.batch_execute("COMMIT").unwrap();

    fixture.complete();
    worker.wait().ok();
    client.execute(&add, &[&"newer"]).unwrap();
    assert_eq!(count(&fixture.target, "items"), 102);
    assert_eq!(database_of(&mut client, "visits"), source);
}

#[test]
fn what_needs_both_databases_is_listed_beforehand_and_refused_afterwards() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.verify();
    let join = "SELECT FROM items JOIN visits ON item = id WHERE name = 'a secret'";
    let writes = ["BEGIN", "UPDATE items SET stock = stock + 1", "INSERT INTO visits VALUES (1)"];
    let mut client = proxy.client();
    segue_testkit::eventually("the proxy knows of the move", || {
        client.batch_execute(join).unwrap();
        fixture.run("switch", &["--dry-run"]).code == 1
    });
    writes.iter().chain(&["COMMIT"]).for_each(|sql| client.batch_execute(sql).unwrap());

    let output = fixture.run("switch", &["--dry-run"]).exits(1);
    let output = output.says("JOIN visits ON item = id WHERE name = ?");
    assert!(!output.says("when it reaches: INSERT INTO visits").stderr.contains("secret"));
    fixture.run("switch", &["--accept", "split-statement"]).ok();

    let (code, message) = refusal(client.batch_execute(join));
    assert_eq!(code, "0A000");
    assert!(message.contains("different databases"), "{message}");
    writes[..2].iter().for_each(|sql| client.batch_execute(sql).unwrap());
    assert_eq!(refusal(client.batch_execute(writes[2])).0, "0A000");
    client.batch_execute("COMMIT").unwrap();
    assert_eq!(text(&mut client, "SELECT max(stock) FROM items"), "1");
    assert_eq!(count(&fixture.source, "visits"), 1);

    fixture.reverse();
    client.batch_execute(join).unwrap();
}

#[test]
fn a_call_goes_where_its_routine_has_its_tables() {
    let fixture = shop();
    fixture.source.execute(
        "CREATE FUNCTION home() RETURNS text LANGUAGE plpgsql SET search_path = public
         AS $$ BEGIN RETURN (SELECT current_database() FROM items LIMIT 1); END $$;
         CREATE FUNCTION outer_home() RETURNS text LANGUAGE sql RETURN home();
         CREATE PROCEDURE visit_all() LANGUAGE sql AS 'INSERT INTO visits SELECT id FROM items'",
    );
    let proxy = fixture.proxy(&[]);
    let mut client = proxy.client();
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.switch();

    for call in ["home()", "public.outer_home()", "SELECT * FROM home()"] {
        assert_eq!(text(&mut client, call), fixture.target.name(), "{call}");
    }
    assert_eq!(refusal(client.batch_execute("CALL visit_all()")).0, "0A000");
}

#[test]
fn a_batch_keeps_its_local_settings_and_an_id_is_recalled_where_it_was_drawn() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.switch();

    let set = extended("SELECT set_config('app.item', '7', true)");
    let read = extended("SELECT FROM items WHERE id::text = current_setting('app.item', true)");
    let mut raw = Raw::log_in(&proxy);
    raw.send(&[set, read, message(b'S', b"")].concat());
    assert_eq!(raw.until_ready(), 2);

    let mut client = proxy.client();
    let id: i32 =
        client.query_one("INSERT INTO items DEFAULT VALUES RETURNING id", &[]).unwrap().get(0);
    client.batch_execute("TABLE visits").unwrap();
    assert_eq!(client.query_one("SELECT lastval()", &[]).unwrap().get::<_, i64>(0), i64::from(id));
}

#[test]
fn sequences_named_by_parameters_and_relations_made_later_are_found() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.switch();
    fixture.complete();
    let mut client = proxy.client();

    for (call, name) in [
        ("nextval($1::text)", "items_id_seq"),
        ("nextval(pg_get_serial_sequence($1, 'id'))", "items"),
    ] {
        let drawn: i64 = client.query_one(&format!("SELECT {call}"), &[&name]).unwrap().get(0);
        assert_eq!(drawn, fixture.target.scalar::<i64>("SELECT last_value FROM items_id_seq"));
    }
    assert_eq!(refusal(client.batch_execute("SELECT nextval('items' || '_id_seq')")).0, "0A000");

    assert_eq!(refusal(client.batch_execute("TABLE goods")).0, "42P01");
    for sql in [
        "CREATE INDEX by_name ON items (name)",
        "ALTER TABLE items RENAME TO goods",
        "DROP INDEX by_name",
        "CREATE TABLE notes AS SELECT 1",
    ] {
        proxy.client().batch_execute(sql).unwrap();
    }
    for table in ["goods", "public.goods"] {
        assert_eq!(database_of(&mut client, table), fixture.target.name());
    }
    assert_eq!(database_of(&mut client, "notes"), fixture.source.name());
}
