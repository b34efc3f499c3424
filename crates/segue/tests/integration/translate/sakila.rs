//! Sakila has enums, sets, years, geometry, cascades, triggers and views.

use segue_testkit::Engine::{MySql, Postgres};
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, NEWEST, Server, Side, Workload, assert_equal_tables};

use super::{ACCEPT, report, stopping};
use crate::mapping::AnyFixture;
use crate::support::Fixture;

#[test]
fn moves_live_from_mysql_to_postgres_and_back() {
    let source = mysql::Server::shared(Flavour::MySql84).database();
    let Some(()) = source.load_sakila() else { return };
    let fixture: AnyFixture =
        Fixture::of(Box::new(source), Box::new(Server::shared(NEWEST).database()));
    let (source, target) = (&fixture.source, &fixture.target);
    assert_eq!([source.engine(), target.engine()], [MySql, Postgres]);
    let report = report(&fixture, &[]);
    let lost = stopping(&report);
    assert!(lost.iter().all(|id| id.starts_with("untranslated:")), "{lost:?}");
    for object in [
        "TRIGGER ins_film",
        "FUNCTION inventory_in_stock",
        "VIEW actor_info",
        "INDEX film_text.idx_title_description",
    ] {
        assert!(lost.contains(&&*format!("untranslated:{object}")), "{object} in {lost:?}");
    }

    let writers = Workload::start(source, target);
    let mut worker = fixture.start_move(&ACCEPT, &[]);
    do_business(source, 1);
    fixture.wait_on(&mut worker);
    target.execute("GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC");
    do_business(source, 2);
    fixture.switch();
    writers.wait_for_more_on(Side::Target, 20);
    do_business(target, 3);
    fixture.reverse();
    writers.wait_for_more_on(Side::Source, 20);
    do_business(source, 4);
    let ledger = writers.stop();
    fixture.wait();
    ledger.assert_matches(source);
    ledger.assert_matches(target);
    assert_equal_tables(source, target);
    for view in ["customer_list", "staff_list", "sales_by_film_category"] {
        let [mut ours, mut theirs] =
            [source, target].map(|it| it.lines(&format!("SELECT * FROM {view}")));
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{view}");
    }
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok();
    assert_eq!(target.tables(), [""; 0]);
    assert_eq!(
        target.lines("SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace"),
        ["0"]
    );
}

fn do_business(database: &dyn AnyDatabase, round: u32) {
    database.execute(&format!(
        "INSERT INTO film (title, language_id, release_year, rating, special_features)
         VALUES ('SEQUEL {round}', 1, 2027, 'PG-13', 'Trailers,Deleted Scenes');
         UPDATE film SET title = 'REMAKE {round}' WHERE film_id = {round};
         INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id)
         VALUES ('2027-01-04 10:00:00', {round}, 9, 1);
         UPDATE actor SET actor_id = 1000 + {round} WHERE actor_id = {round};
         DELETE FROM rental WHERE rental_id = 100 + {round}"
    ));
}
