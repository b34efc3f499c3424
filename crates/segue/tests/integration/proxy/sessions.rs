//! What a session has, and does, across a switch.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::thread;

use segue_testkit::postgres::fallible_iterator::FallibleIterator;
use segue_testkit::postgres::types::{FromSql, Type};
use segue_testkit::postgres::{Client, Config, NoTls};
use segue_testkit::{DEADLINE, Database, Role, eventually};

use super::raw::{Raw, extended, message};
use super::{connect, refusal, server_of, text};
use crate::failpoints::Gate;
use crate::shop::{count, shop};

#[test]
fn settings_and_prepared_statements_move_with_the_session() {
    let fixture = shop();
    fixture.source.execute(
        "CREATE FUNCTION enter(who text) RETURNS text
         LANGUAGE sql AS $$ SELECT set_config('app.who', who, false) $$",
    );
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let mut client = proxy.client();
    for sql in [
        "SET TIME ZONE 'Asia/Tokyo'; SET search_path = 'a;b', public; SET app.tenant = 'it''s 7'",
        "SELECT set_config('work_mem', '9MB', false), enter('ann')",
        "BEGIN; SET statement_timeout = '99s'; ROLLBACK",
        "BEGIN; SET LOCAL lock_timeout = '98s'; COMMIT",
        "PREPARE stock_of(int) AS SELECT stock FROM items WHERE id = $1",
    ] {
        client.batch_execute(sql).unwrap();
    }
    let restock = client.prepare("UPDATE items SET stock = stock + 1 WHERE id = $1").unwrap();
    let settings = "SELECT string_agg(current_setting(name), '|') FROM unnest(ARRAY['TimeZone',
        'search_path', 'app.tenant', 'work_mem', 'app.who', 'statement_timeout', 'lock_timeout']) name";

    fixture.verify();
    for (round, command, side) in [(1, "switch", &fixture.target), (2, "reverse", &fixture.source)]
    {
        fixture.run(command, &[]).ok();
        assert_eq!(client.execute(&restock, &[&5]).unwrap(), 1);
        assert_eq!(server_of(&mut client), side.server().port());
        assert_eq!(text(&mut client, settings), "Asia/Tokyo|\"a;b\", public|it's 7|9MB|ann|0|0");
        assert_eq!(client.query_one("EXECUTE stock_of(5)", &[]).unwrap().get::<_, i32>(0), round);
    }
}

#[test]
fn an_idle_listener_hears_the_new_side() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let (mut listener, mut speaker) = (proxy.client(), proxy.client());
    listener.batch_execute(r#"LISTEN "Ne""ws""#).unwrap();
    speaker.batch_execute(r#"NOTIFY "Ne""ws", 'before'"#).unwrap();

    fixture.switch();
    speaker.batch_execute(r#"NOTIFY "Ne""ws", 'after'"#).unwrap();
    let mut notifications = listener.notifications();
    let heard = notifications.timeout_iter(DEADLINE).take(2);
    let heard: Vec<_> = heard.map(|it| Ok(it.payload().to_owned())).collect().unwrap();
    assert_eq!(heard, ["before", "after"]);
}

#[test]
fn state_that_cannot_move_is_listed_and_never_lost_silently() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let mut pinned = [
        "CREATE TEMP TABLE scratch (n int)",
        "SELECT pg_advisory_lock(42)",
        "DECLARE pages CURSOR WITH HOLD FOR SELECT 1",
    ]
    .map(|sql| {
        let mut client = proxy.client();
        client.batch_execute(sql).unwrap();
        client
    });
    let mut released = proxy.client();
    released.batch_execute("SELECT pg_advisory_lock(7), pg_advisory_unlock(7)").unwrap();

    for options in [&["--dry-run"][..], &[]] {
        let output = fixture.run("switch", options).exits(1).says("3 problems");
        output.says("temporary table scratch").says("advisory lock 42").says("held cursor pages");
    }
    fixture.run("switch", &["--accept", "session-state"]).ok();
    for client in &mut pinned {
        assert!(client.batch_execute("SELECT 1").is_err());
    }
    assert_eq!(server_of(&mut released), fixture.target.server().port());
}

#[test]
fn copy_notices_and_cancellation_pass_on_both_sides() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let (notify, notices) = mpsc::channel();
    let mut config: Config = proxy.url(Role::Admin).parse().unwrap();
    config.notice_callback(move |notice| notify.send(notice.message().to_owned()).unwrap());
    let mut client = config.connect(NoTls).unwrap();
    let rows: String = (0..50_000).map(|n| format!("{n}\n")).collect();

    for side in [&fixture.source, &fixture.target] {
        client.batch_execute("TRUNCATE visits; DO $$ BEGIN RAISE NOTICE 'hi'; END $$").unwrap();
        assert_eq!(notices.try_recv().unwrap(), "hi");

        let mut failing = client.copy_in("COPY visits FROM STDIN").unwrap();
        failing.write_all(format!("one\n{rows}").as_bytes()).unwrap();
        assert_eq!(refusal(failing.finish()).0, "22P02");
        let mut writer = client.copy_in("COPY visits FROM STDIN").unwrap();
        writer.write_all(rows.as_bytes()).unwrap();
        assert_eq!(writer.finish().unwrap(), 50_000);
        let mut read = String::new();
        client.copy_out("COPY visits TO STDOUT").unwrap().read_to_string(&mut read).unwrap();
        assert!(read == rows);

        let token = client.cancel_token();
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| refusal(client.batch_execute("SELECT pg_sleep(600)")));
            eventually("the statement runs", || {
                side.scalar(
                    "SELECT EXISTS (SELECT FROM pg_stat_activity
                     WHERE datname = current_database() AND wait_event = 'PgSleep')",
                )
            });
            token.cancel_query(NoTls).unwrap();
            assert_eq!(sleeper.join().unwrap().0, "57014");
        });
        fixture.switch();
    }
}

#[test]
fn a_pipeline_that_never_rests_is_moved_between_its_transactions() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let mut raw = Raw::log_in(&proxy);
    let insert = extended("INSERT INTO visits VALUES (txid_current() % 1000000) RETURNING 1");
    let batch = [&insert[..], &insert, &message(b'S', b"")].concat();

    let mut switch = fixture.spawn("switch", &["--verify"], &[]);
    let mut batches = 10;
    raw.send(&batch.repeat(10));
    while switch.is_running() {
        assert_eq!(raw.until_ready(), 2);
        raw.send(&batch);
        batches += 1;
    }
    switch.wait().ok();
    (0..10).for_each(|_| assert_eq!(raw.until_ready(), 2));
    assert_eq!(count(&fixture.target, "visits"), 2 * batches);
}

#[test]
fn new_connections_wait_out_the_pause() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let gate = Gate::at("switch.open.before");
    fixture.stream(&[]).terminate().ok();
    let options = ["--verify", "--timeout", "60s"];
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &options, rules));

    thread::scope(|scope| {
        let newcomers = [(); 5].map(|()| scope.spawn(|| server_of(&mut proxy.client())));
        gate.open();
        for newcomer in newcomers {
            assert_eq!(newcomer.join().unwrap(), fixture.target.server().port());
        }
    });
    switch.wait().ok();
}

#[test]
fn an_open_transaction_is_named_and_stalls_nobody_for_long() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let (mut blocker, mut other) = (proxy.client(), proxy.client());
    blocker.batch_execute("SET application_name = 'report'").unwrap();
    blocker.batch_execute("BEGIN; INSERT INTO visits VALUES (0)").unwrap();

    // The hook shows when the tries begin, so that each write after it falls between two.
    let began = fixture.segue.control().join("began");
    let hook = format!("touch {}", began.display());
    let mut switch = fixture.spawn("switch", &["--timeout", "3s", "--before-pause", &hook], &[]);
    eventually("the switch tries", || began.exists());
    let mut writes = 0;
    while switch.is_running() {
        other.batch_execute("INSERT INTO visits VALUES (1)").unwrap();
        writes += 1;
    }
    switch.wait().exits(1).says("report").says("the source takes writes");
    assert!(writes > 10, "only {writes} writes passed");

    let mut switch = fixture.spawn("switch", &["--timeout", "60s"], &[]);
    blocker.batch_execute("COMMIT").unwrap();
    switch.wait().ok();
    assert_eq!(count(&fixture.target, "visits"), writes + 1);
}

#[test]
fn the_proxy_serves_on_after_complete_and_joins_the_next_move() {
    let mut fixture = shop();
    let proxy = fixture.proxy(&[]);
    let mut client = proxy.client();
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.complete();
    worker.wait().ok();
    client.batch_execute("INSERT INTO visits VALUES (1)").unwrap();
    assert_eq!(server_of(&mut fixture.proxy(&[]).client()), fixture.target.server().port());

    let third = fixture.source.server().database();
    fixture.name += "_again";
    (fixture.from, fixture.to) = (fixture.target.url(), third.url());
    let _worker = fixture.stream(&[]);
    fixture.switch();
    client.batch_execute("INSERT INTO visits VALUES (2)").unwrap();
    assert_eq!([&fixture.source, &fixture.target, &third].map(|it| count(it, "visits")), [0, 1, 2]);
}

#[test]
fn inside_the_pause_an_id_can_be_recalled_and_a_held_statement_cancelled() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    fixture.stream(&[]).terminate().ok();
    let mut client = proxy.client();
    client.batch_execute("INSERT INTO items DEFAULT VALUES").unwrap();
    let gate = Gate::at("switch.open.before");
    let options = ["--verify", "--timeout", "60s"];
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &options, rules));

    assert_eq!(client.query_one("SELECT lastval()", &[]).unwrap().get::<_, i64>(0), 101);
    let token = client.cancel_token();
    thread::scope(|scope| {
        let held = scope.spawn(|| refusal(client.batch_execute("DELETE FROM items")));
        eventually("it is cancelled", || token.cancel_query(NoTls).is_ok() && held.is_finished());
        assert_eq!(held.join().unwrap().0, "57014");
    });
    gate.open();
    switch.wait().ok();
    assert_eq!(text(&mut client, "SELECT count(*) FROM items"), "101");
}

#[test]
fn a_session_that_the_target_cannot_take_stops_a_switch_but_never_the_way_back() {
    let fixture = shop();
    let routine = "CREATE FUNCTION enter(key text) RETURNS text
                   LANGUAGE sql AS $$ SELECT set_config('app.' || key, 'on', false) $$";
    fixture.source.execute(routine);
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let _clients = [(); 2].map(|()| connect(&proxy.url(Role::App)).unwrap());
    fixture.run("switch", &["--verify"]).exits(1).says("routine enter sets settings");

    let limit = |side: &Database, count: i32| {
        side.execute(&format!("ALTER DATABASE {} CONNECTION LIMIT {count}", side.name()));
    };
    let used = fixture.target.scalar::<i32>(
        "SELECT count(*)::int FROM pg_stat_activity WHERE datname = current_database()",
    );
    limit(&fixture.target, used + 30);
    let crowd: Vec<_> = (0..60).map(|_| connect(&proxy.url(Role::App)).unwrap()).collect();
    fixture.run("switch", &["--accept=routine-setting"]).exits(1).says("too many connections");
    drop(crowd);
    limit(&fixture.target, -1);
    fixture.run("switch", &["--accept=routine-setting"]).ok();

    let mut pinned = proxy.client();
    pinned.batch_execute("SELECT pg_advisory_lock(1)").unwrap();
    fixture.run("reverse", &[]).ok().says("advisory lock 1");
}

#[test]
fn types_keep_their_ids_for_old_clients_and_through_a_new_proxy() {
    let fixture = shop();
    fixture.source.execute(
        "CREATE EXTENSION citext; CREATE DOMAIN code AS text; CREATE TYPE pair AS (a code, b citext);
         CREATE TABLE t (codes code[], pairs pair[], name citext);
         INSERT INTO t VALUES ('{a}', '{\"(b,C)\"}', 'd')",
    );
    let mut proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let read = |client: &mut Client| {
        let row = client.query_one("TABLE t", &[]).unwrap();
        let cell =
            |index: usize| (row.columns()[index].type_().oid(), row.get::<_, Binary>(index).0);
        [0, 1, 2].map(cell)
    };
    let mut client = proxy.client();
    let before = read(&mut client);

    fixture.switch();
    assert_eq!(read(&mut client), before);
    assert_ne!(read(&mut fixture.target.client()), before);
    proxy.process.kill();
    assert_eq!(read(&mut fixture.proxy(&[]).client()), before);
}

/// A value as it is sent, with the OIDs inside it.
struct Binary(Vec<u8>);

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
