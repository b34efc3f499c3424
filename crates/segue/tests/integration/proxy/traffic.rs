//! Types of traffic, cells and replicas.

use segue_testkit::{NEWEST, Role, Server};

use super::{refusal, server_of};
use crate::shop::shop;
use crate::support::Fixture;

#[test]
fn reads_and_writes_switch_and_reverse_in_any_order() {
    let fixture = shop();
    let cells = ["a", "b"].map(|cell| fixture.proxy(&["--cell", cell]));
    let _worker = fixture.stream(&[]);
    let mut clients: Vec<_> = (cells.iter())
        .flat_map(|proxy| ["", "@replica", "@rdonly"].map(|suffix| proxy.client_for(suffix)))
        .collect();
    fixture.run("switch", &["--traffic", "replica"]).exits(1).says("not verified");
    fixture.verify();
    fixture.run("switch", &["--cells", "c"]).exits(1).says("no running proxy is in cell c");

    // Writes, replica reads and rdonly reads in cell a, then the same in cell b.
    for (command, expected, shown) in [
        (
            "switch --traffic replica --cells a",
            "STS SSS",
            "replica reads switched in cell a; writes not switched",
        ),
        ("switch --traffic master", "TTS TSS", "rdonly reads not switched; writes switched"),
        ("switch --traffic rdonly", "TTT TST", "rdonly reads switched; writes switched"),
        ("reverse --traffic primary", "STT SST", "rdonly reads switched; writes not switched"),
        ("reverse --cells b", "STT SSS", "rdonly reads switched except in cell b"),
        ("switch", "TTT TTT", "reads and writes switched"),
        ("reverse --traffic rdonly", "TTS TTS", "rdonly reads not switched"),
        ("reverse", "SSS SSS", "nothing switched"),
    ] {
        let words: Vec<_> = command.split(' ').collect();
        for _ in 0..2 {
            fixture.run(words[0], &words[1..]).ok();
        }
        let side = |port| if port == fixture.target.server().port() { 'T' } else { 'S' };
        let sides: String = clients.iter_mut().map(server_of).map(side).collect();
        assert_eq!(sides, expected.replace(' ', ""), "after {command}");
        fixture.run("show", &[]).ok().says(shown);
    }
}

#[test]
fn a_workflow_cannot_end_while_reads_depend_on_it() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify", "--traffic", "rdonly"]).ok();
    fixture.run("abort", &["--yes"]).exits(1).says("some reads still go to the target");
    fixture.run("switch", &["--traffic", "primary"]).ok();
    fixture.run("complete", &[]).exits(1).says("some reads still go to the source");
    fixture.run("switch", &["--traffic", "primary", "--cells", "a"]).exits(2);
    fixture.switch();
    fixture.complete();
}

#[test]
fn read_traffic_is_read_only() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let mut reader = proxy.client_for("@replica");
    for sql in [
        "DELETE FROM items",
        "SET default_transaction_read_only = off",
        "BEGIN READ WRITE; DELETE FROM items; COMMIT",
        "SELECT set_config('default_transaction_read_only', 'off', false)",
        "RESET ALL; DELETE FROM items",
    ] {
        assert_eq!(refusal(reader.batch_execute(sql)).0, "25006", "{sql}");
    }
    assert_eq!(reader.query("SELECT FROM items", &[]).unwrap().len(), 100);
}

#[test]
fn reads_move_to_the_targets_replica_once_it_has_caught_up() {
    let primary = Server::new(NEWEST);
    let fixture = Fixture::on(&Server::shared(NEWEST), &primary).with_items(1);
    let standby = primary.standby();
    let replica = format!("replica:a={}", fixture.target.url_at(Role::Admin, standby.port()));
    let [a, b] = ["a", "b"].map(|cell| fixture.proxy(&["--cell", cell]));
    let (mut in_a, mut in_b) = (a.client_for("@replica"), b.client_for("@replica"));
    standby.client().batch_execute("SELECT pg_wal_replay_pause()").unwrap();
    let _worker = fixture.stream(&["--target-replica", &replica]);

    fixture.run("switch", &["--verify"]).exits(1).says("behind");
    standby.client().batch_execute("SELECT pg_wal_replay_resume()").unwrap();
    fixture.switch();
    assert_eq!((server_of(&mut in_a), server_of(&mut in_b)), (standby.port(), primary.port()));
}

#[test]
fn a_target_that_is_read_shows_only_states_that_the_source_had() {
    let fixture = Fixture::new().with_items(20_000);
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify", "--traffic", "replica"]).ok();
    let mut reader = proxy.client_for("@replica");

    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..5).for_each(|_| fixture.source.execute("UPDATE items SET stock = stock + 1"))
        });
        segue_testkit::eventually("the last update arrives", || {
            let row = reader.query_one("SELECT min(stock), max(stock) FROM items", &[]).unwrap();
            assert_eq!(row.get::<_, i32>(0), row.get::<_, i32>(1));
            row.get::<_, i32>(0) == 5
        });
    });
}

#[test]
fn reads_return_to_the_sources_replica() {
    let primary = Server::new(NEWEST);
    let fixture = Fixture::on(&primary, &Server::shared(NEWEST)).with_items(1);
    let standby = primary.standby();
    let replica = format!("rdonly={}", fixture.source.url_at(Role::Admin, standby.port()));
    let proxy = fixture.proxy(&["--replica", &replica]);
    let mut reader = proxy.client_for("@rdonly");
    let _worker = fixture.stream(&["--source-replica", &replica]);

    assert_eq!(server_of(&mut reader), standby.port());
    fixture.switch();
    assert_eq!(server_of(&mut reader), fixture.target.server().port());
    fixture.reverse();
    assert_eq!(server_of(&mut reader), standby.port());
}
