//! A real schema moves under load, with no more than a managed cloud's privileges.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use segue_testkit::postgres::Client;
use segue_testkit::{Database, FENCED, Role, Server, assert_same, eventually};

use crate::shop::count;
use crate::support::Fixture;

/// Touches a sequence, foreign keys, triggers, a partitioned table and a full-text column.
const RENT_A_FILM: &str = "
    WITH rented AS (
        INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id)
        VALUES (clock_timestamp(), 1 + $1 % 4000, 1 + $1 % 500, 1) RETURNING *
    ), paid AS (
        INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date)
        SELECT customer_id, 1, rental_id, 2.99, '2022-01-25'::date + $1 % 150 FROM rented
    ), described AS (
        UPDATE film SET description = 'Rented at step ' || $1 WHERE film_id = 1 + $1 % 1000
    ), recast AS (
        DELETE FROM film_actor WHERE film_id = 1 + $1 % 1000 AND actor_id % 7 = 0
    )
    SELECT rental_id FROM rented";

#[test]
fn pagila_moves_from_13_to_18_under_load() {
    move_pagila(13, 18);
}

#[test]
fn pagila_moves_from_17_to_18_under_load() {
    move_pagila(17, 18);
}

fn move_pagila(from: u32, to: u32) {
    let source = Server::shared(from).database();
    let Some(()) = source.load_pagila() else { return };
    source.execute(
        "REFRESH MATERIALIZED VIEW rental_by_category;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app;
         GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO app",
    );
    let rentals_before = count(&source, "rental");
    let fixture = Fixture::between(source, Server::shared(to).absent_database());
    let (source, target) = (&fixture.source, &fixture.target);

    let clerk = Clerk::start(source);
    let mut worker = fixture.stream(&["--chunk-bytes", "256KiB"]);
    clerk.wait_for_more();
    fixture.verify();
    fixture.run("switch", &[]).ok();
    let mut rentals = clerk.join();
    assert_ready_for_traffic(source, target);

    let clerk = Clerk::start(target);
    clerk.wait_for_more();
    rentals.extend(clerk.stop());
    fixture.wait();
    fixture.complete();
    worker.wait().ok();

    let newest = format!("SELECT rental_id FROM rental ORDER BY 1 OFFSET {rentals_before}");
    assert_eq!(target.column::<i32>(&newest), rentals);
    // Each side last computed the view at another time.
    for database in [source, target] {
        database.execute("REFRESH MATERIALIZED VIEW rental_by_category");
    }
    assert_same(source, target);
    fixture.assert_only_the_fence_is_left();
}

fn assert_ready_for_traffic(source: &Database, target: &Database) {
    let without_statistics = target.column::<String>(
        "SELECT relname::text FROM pg_class
         WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'm')
           AND NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = pg_class.oid)",
    );
    assert_eq!(without_statistics, [""; 0]);
    assert_eq!(count(target, "rental_by_category"), count(source, "rental_by_category"));

    let last_values = "SELECT coalesce(last_value, 0) FROM pg_sequences
                       WHERE schemaname = 'public' ORDER BY sequencename";
    let [old, new] = [source, target].map(|database| database.column::<i64>(last_values));
    assert_eq!(old.len(), new.len());
    assert!(old.iter().zip(&new).all(|(old, new)| new >= old), "{new:?} is behind {old:?}");
}

/// Rents out films until it is stopped or fenced.
struct Clerk {
    shared: Arc<Shared>,
    thread: JoinHandle<Vec<i32>>,
}

#[derive(Default)]
struct Shared {
    rented: AtomicUsize,
    stopping: AtomicBool,
}

impl Clerk {
    fn start(database: &Database) -> Self {
        let (client, shared) = (database.client_as(Role::App), Arc::<Shared>::default());
        Self { shared: Arc::clone(&shared), thread: thread::spawn(move || work(client, &shared)) }
    }

    fn wait_for_more(&self) {
        let rented = || self.shared.rented.load(Ordering::Relaxed);
        let goal = rented() + 50;
        eventually("more films are rented", || rented() >= goal || self.thread.is_finished());
        assert!(rented() >= goal, "the clerk was stopped");
    }

    fn stop(self) -> Vec<i32> {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.join()
    }

    /// Returns the ids of the rentals that were acknowledged.
    fn join(self) -> Vec<i32> {
        eventually("the clerk stops", || self.thread.is_finished());
        self.thread.join().expect("no statement fails")
    }
}

fn work(mut client: Client, shared: &Shared) -> Vec<i32> {
    let mut rentals = Vec::new();
    while !shared.stopping.load(Ordering::Relaxed) {
        match client.query_one(RENT_A_FILM, &[&(rentals.len() as i32)]) {
            Ok(row) => rentals.push(row.get(0)),
            Err(error) if error.code().is_some_and(|state| state.code() == FENCED) => break,
            Err(error) => panic!("the application's statement failed: {error:?}"),
        }
        shared.rented.store(rentals.len(), Ordering::Relaxed);
        // Paces the load, which would otherwise take a whole core from the other tests.
        client.batch_execute("SELECT pg_sleep(0.005)").expect("rest");
    }
    rentals
}
