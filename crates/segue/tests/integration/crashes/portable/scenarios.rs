use segue_testkit::{AnyDatabase, Side};

use super::shop::{Shop, takes_writes};
use crate::crashes::{ending, loading, switching};
use crate::failpoints::{around, kill_at};
use crate::shop::SMALL_CHUNKS;

/// Only PostgreSQL has unlogged tables and materialized views. Lanes depend on the engine.
const NOT_EVERYWHERE: [&str; 3] = ["copy.unstreamed", "steps.refresh", "apply.lane"];

pub fn a_load_killed_at_every_commit_loses_nothing(shop: &Shop<impl AnyDatabase>) {
    let writers = shop.start_writers();
    for commit in loading::COMMITS.iter().filter(|commit| !NOT_EVERYWHERE.contains(commit)) {
        if *commit == "settle.batch" {
            shop.write_in_bulk();
        }
        for point in around(commit) {
            writers.wait_for_more(3);
            kill_at(&point, |rules| shop.start_move(&SMALL_CHUNKS, rules));
        }
    }
    let _worker = shop.stream(&SMALL_CHUNKS);
    assert_eq!(shop.writable(), Some(Side::Source));
    shop.write_in_bulk();
    shop.assert_nothing_lost(writers);
}

pub fn a_stream_and_a_repair_killed_at_every_commit_lose_nothing(shop: &Shop<impl AnyDatabase>) {
    let writers = shop.start_writers();
    shop.stream(&[]).kill();
    for point in around("apply.batch") {
        shop.write_in_bulk();
        kill_at(&point, |rules| shop.spawn("run", &[], rules));
    }
    shop.stream(&[]).kill();
    shop.target.tamper(&shop.name, "UPDATE items SET stock = -1 WHERE id = 7");
    for point in ["verify.store", "verify.repair"].into_iter().flat_map(around) {
        kill_at(&point, |rules| shop.spawn("verify", &["--repair"], rules));
    }
    let _worker = shop.stream(&[]);
    shop.assert_nothing_lost(writers);
}

pub fn a_switch_and_its_recovery_killed_at_every_commit_lose_nothing(
    shop: &Shop<impl AnyDatabase>,
) {
    let writers = shop.start_writers();
    shop.stream(&[]).kill();
    shop.verify();
    for point in switching::COMMITS.iter().copied().flat_map(around) {
        kill_at(&point, |rules| shop.spawn("switch", &[], rules));
        let expected = switching::writable_after(&point, Side::Source, Side::Target);
        assert_eq!(shop.writable(), expected, "after {point}");
        if expected.is_none() {
            for point in switching::RECOVERY.into_iter().flat_map(around) {
                kill_at(&point, |rules| shop.spawn("run", &[], rules));
            }
        }
        writers.wait_for_more_on(expected.unwrap_or(Side::Source), 5);
        if expected == Some(Side::Target) {
            shop.reverse();
        }
    }
    shop.run("switch", &[]).ok();
    kill_at("switch.open.after", |rules| shop.spawn("reverse", &[], rules));
    writers.wait_for_more_on(Side::Source, 5);
    let _worker = shop.stream(&[]);
    shop.assert_nothing_lost(writers);
}

pub fn complete_killed_at_every_commit_drops_the_source(shop: &Shop<impl AnyDatabase>) {
    let writers = shop.start_writers();
    shop.stream(&[]).kill();
    shop.switch();
    writers.wait_for_more_on(Side::Target, 20);
    let options = ["--drop-source", "--yes"];
    // Where a drop commits by itself, nothing is left to do after the first death around it.
    let points = ending::COMPLETE.iter().copied().flat_map(around);
    for point in points.filter(|point| point != "finish.source.after") {
        kill_at(&point, |rules| shop.spawn("complete", &options, rules));
        assert!(takes_writes(&shop.target), "after {point}");
    }
    shop.run("complete", &options).ok();
    writers.stop().assert_matches(&shop.target);
    assert_eq!(shop.source.tables(), [""; 0]);
    assert_eq!([shop.source.leftovers(), shop.target.leftovers()].concat(), [""; 0]);
    shop.target.execute("UPDATE reviews SET item = 99 WHERE id = 1");
    assert_eq!(shop.target.lines("SELECT item FROM audit"), ["99"]);
}

pub fn abort_killed_at_every_commit_leaves_nothing(shop: &Shop<impl AnyDatabase>) {
    let writers = shop.start_writers();
    shop.stream(&[]).kill();
    for point in ending::ABORT.iter().copied().flat_map(around) {
        kill_at(&point, |rules| shop.spawn("abort", &["--yes"], rules));
        assert!(takes_writes(&shop.source), "after {point}");
    }
    shop.run("run", &[]).ok().says("aborted");
    writers.stop().assert_matches(&shop.source);
    assert_eq!([shop.source.leftovers(), shop.target.leftovers()].concat(), [""; 0]);
    assert_eq!(shop.target.tables(), [""; 0]);
}
