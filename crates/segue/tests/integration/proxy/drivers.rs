//! The programs in `tests/drivers` write and read an enum with prepared statements until `running`
//! is empty, and then print how many rows they wrote.

use segue_testkit::{Database, Process, Role, assert_same_rows, driver, eventually};

use crate::support::Fixture;

const DRIVERS: [&str; 6] = ["psql", "psycopg", "asyncpg", "jdbc", "pgx", "node"];
const ROUND_TRIPS: usize = 20;

#[test]
fn real_drivers_run_through_twenty_switches_and_reversals() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
         CREATE TABLE diary (
           id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
           driver text NOT NULL DEFAULT current_setting('app.driver'),
           today mood NOT NULL, week mood[] NOT NULL);
         CREATE TABLE running AS SELECT 1 AS flag;
         GRANT ALL ON diary, running TO app",
    );
    let proxy = fixture.proxy(&[]);
    let mut programs = DRIVERS.map(|name| Process::spawn(driver(name).arg(proxy.url(Role::App))));
    let mut all_write = |side: &Database| {
        let before = rows_by_driver(side);
        eventually("every driver has written", || {
            assert!(programs.iter_mut().all(Process::is_running), "a driver has failed");
            rows_by_driver(side).iter().zip(&before).all(|(now, before)| now > before)
        });
    };
    all_write(&fixture.source);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let oid = |side: &Database| side.scalar::<u32>("SELECT 'mood'::regtype::oid");
    assert_ne!(oid(&fixture.source), oid(&fixture.target));

    for _ in 0..ROUND_TRIPS {
        for (command, side) in [("switch", &fixture.target), ("reverse", &fixture.source)] {
            fixture.run(command, &[]).ok();
            all_write(side);
        }
    }

    proxy.client().batch_execute("DELETE FROM running").unwrap();
    let told = programs.map(|mut program| {
        let output = program.wait().ok();
        output.stdout.lines().last().and_then(|count| count.parse::<i64>().ok()).unwrap()
    });
    assert_eq!(rows_by_driver(&fixture.source), told);
    fixture.wait();
    assert_same_rows(&fixture.source, &fixture.target);
}

fn rows_by_driver(side: &Database) -> Vec<i64> {
    side.column(&format!(
        "SELECT (SELECT count(*) FROM diary WHERE driver = name) FROM unnest('{{{}}}'::text[]) name",
        DRIVERS.join(",")
    ))
}
