//! Sakila has cascades, triggers, routines, views, and spatial and full-text indexes.

use segue_testkit::mysql::{Flavour, assert_same, assert_same_rows};
use segue_testkit::{AnyDatabase, Side, Workload};

use super::binlog::assert_never_copied_again;
use super::{MySqlFixture, between, mysql};

#[test]
fn moves_live_from_mysql_8_4_to_9_and_back() {
    round_trip(&mysql());
}

#[test]
fn moves_live_from_mariadb_to_mysql_and_back() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    round_trip(&between(mariadb, Flavour::MySql84));
}

fn round_trip(fixture: &MySqlFixture) {
    let (source, target) = (&fixture.source, &fixture.target);
    let Some(()) = source.load_sakila() else { return };
    let writers = Workload::start(source, target);
    let mut worker = fixture.start_move(&[], &[]);
    do_business(source, 1);
    fixture.wait_on(&mut worker);
    do_business(source, 2);

    fixture.switch();
    writers.wait_for_more_on(Side::Target, 20);
    do_business(target, 3);
    fixture.reverse();
    writers.wait_for_more_on(Side::Source, 20);
    do_business(source, 4);

    fixture.switch();
    let ledger = writers.stop();
    fixture.wait();
    ledger.assert_matches(source);
    ledger.assert_matches(target);
    assert_same_rows(source, target);

    assert_never_copied_again(&worker);
    fixture.complete();
    worker.wait().ok();
    assert_eq!(target.leftovers(), [""; 0]);
    for query in ["SELECT count(*) FROM actor_info", "SELECT inventory_in_stock(9)"] {
        assert_eq!(source.lines(query), target.lines(query));
    }
    assert_same(source, target);
}

/// Fires triggers that write to their own table and to another, and both kinds of cascade.
fn do_business(database: &dyn AnyDatabase, round: u32) {
    database.execute(&format!(
        "INSERT INTO film (title, language_id, special_features) VALUES ('SEQUEL {round}', 1, 'Trailers');
         UPDATE film SET title = 'REMAKE {round}' WHERE film_id = {round};
         INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id) VALUES (now(), {round}, 9, 1);
         UPDATE address SET location = point({round}, 1.5) WHERE address_id = {round};
         UPDATE actor SET actor_id = 1000 + {round} WHERE actor_id = {round};
         DELETE FROM rental WHERE rental_id = 100 + {round}"
    ));
}
