//! How much work a crash costs.

use segue_testkit::{Side, assert_same};

use crate::failpoints::{failing, kill_at, reached};
use crate::shop::{SMALL_CHUNKS, shop};
use crate::support::{Fixture, assert_no_leftovers, segue};

const ONE_JOB: [&str; 6] = ["--chunk-bytes", "64KiB", "--jobs", "1", "--tables", "items"];

#[test]
fn a_copy_by_key_ranges_killed_near_its_end_redoes_only_unfinished_chunks() {
    kill_at_nine_tenths(Fixture::versions(13, 18));
}

#[test]
fn a_copy_by_page_ranges_killed_near_its_end_redoes_only_unfinished_chunks() {
    kill_at_nine_tenths(Fixture::versions(14, 18));
}

fn kill_at_nine_tenths(fixture: Fixture) {
    let fixture = fixture.with_items(20_000);
    fixture.source.execute("DROP TABLE visits");
    kill_at("copy.chunk.before", |rules| fixture.start_move(&ONE_JOB, rules));
    let chunks = fixture.show()["tables"][0]["chunks"].as_u64().expect("a count") as usize;
    assert!(chunks >= 20, "only {chunks} chunks");

    let done = chunks * 9 / 10;
    kill_at(&format!("copy.chunk.after@{done}"), |rules| fixture.start_move(&ONE_JOB, rules));
    // A row that is written again gets another transaction id.
    let versions = || fixture.target.column::<String>("SELECT id || ' ' || xmin FROM items");
    let kept = versions();
    assert!(kept.len() > 15_000, "only {} rows were kept", kept.len());

    let mut worker = fixture.start_move(&ONE_JOB, &failing("trace"));
    fixture.wait_on(&mut worker);
    assert_eq!(worker.stderr().matches(&reached("copy.chunk.after")).count(), chunks - done);
    let now: std::collections::HashSet<_> = versions().into_iter().collect();
    assert!(kept.iter().all(|row| now.contains(row)), "finished chunks were written again");
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn a_killed_one_time_copy_starts_over() {
    let fixture = Fixture::new().with_items(3000);
    for point in
        ["setup.plan.after", "copy.chunk.after@3", "steps.index.after", "finish.undo.after"]
    {
        kill_at(point, |rules| fixture.spawn_once("copy", &SMALL_CHUNKS, rules));
        fixture.source.execute("UPDATE items SET stock = stock + 1; INSERT INTO visits VALUES (1)");
    }
    fixture.once("copy", &SMALL_CHUNKS).ok();
    assert_same(&fixture.source, &fixture.target);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
}

#[test]
fn a_machine_with_an_empty_control_store_resumes_at_any_stage() {
    let mut fixture = shop();
    let writers = fixture.start_writers();
    kill_at("settle.table.after", |rules| fixture.start_move(&[], rules));

    fixture.segue = segue();
    fixture.run("run", &[]).exits(1).says("repeat the segue move command");
    fixture.stream(&[]).kill();
    kill_at("switch.close.after", |rules| fixture.spawn("switch", &["--verify"], rules));

    fixture.segue = segue();
    fixture.stream(&[]).kill();
    writers.wait_for_more_on(Side::Source, 10);
    fixture.run("switch", &[]).ok();
    writers.wait_for_more_on(Side::Target, 10);

    fixture.segue = segue();
    let _worker = fixture.stream(&[]);
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.assert_nothing_lost(writers);
}
