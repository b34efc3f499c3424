//! A database that needs every step of a load, in SQL that all engines take.

use std::ops::Deref;

use segue_testkit::{AnyDatabase, Failure, Side, Workload, assert_equal_tables};

use crate::support::Fixture;

pub struct Shop<D>(Fixture<D>);

impl<D: AnyDatabase> Shop<D> {
    /// `visits` has no key, and a trigger fills `audit`, so a doubled write shows in either.
    pub fn open(fixture: Fixture<D>) -> Self {
        let items: Vec<_> = (1..=3000).map(|id| format!("({id}, 0, '{id:040}')")).collect();
        fixture.source.execute(&format!(
            "CREATE TABLE items (id integer PRIMARY KEY, stock int NOT NULL, name varchar(40));
             INSERT INTO items VALUES {};
             CREATE UNIQUE INDEX items_name ON items (name);
             CREATE TABLE visits (item int);
             CREATE TABLE audit (item int);
             CREATE TABLE reviews (
                 id integer PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES items (id)
             );
             INSERT INTO reviews SELECT id, id FROM items WHERE id <= 10;
             CREATE VIEW reviewed AS SELECT item FROM reviews;
             CREATE TRIGGER audited AFTER UPDATE ON reviews FOR EACH ROW
             BEGIN INSERT INTO audit VALUES (new.item); END",
            items.join(", ")
        ));
        Self(fixture)
    }

    pub fn start_writers(&self) -> Workload {
        Workload::start(&self.source, &self.target)
    }

    /// Touches more keys than one round of settling holds, and more rows than one lane takes.
    pub fn write_in_bulk(&self) {
        self.source.execute(
            "BEGIN; UPDATE items SET stock = stock + 1; UPDATE reviews SET item = item + 1;
             INSERT INTO visits SELECT id FROM items; COMMIT",
        );
    }

    /// The side that takes writes. Fails if both do.
    #[track_caller]
    pub fn writable(&self) -> Option<Side> {
        match [&self.source, &self.target].map(takes_writes) {
            [true, true] => panic!("both sides take writes"),
            [true, false] => Some(Side::Source),
            [false, true] => Some(Side::Target),
            [false, false] => None,
        }
    }

    /// Stops the writers, and holds both sides to their ledger and to each other.
    #[track_caller]
    pub fn assert_nothing_lost(&self, writers: Workload) {
        let ledger = writers.stop();
        self.wait();
        ledger.assert_matches(&self.source);
        ledger.assert_matches(&self.target);
        assert_equal_tables(&self.source, &self.target);
    }
}

impl<D> Deref for Shop<D> {
    type Target = Fixture<D>;

    fn deref(&self) -> &Fixture<D> {
        &self.0
    }
}

#[track_caller]
pub fn takes_writes(database: &impl AnyDatabase) -> bool {
    match database.try_execute("BEGIN; INSERT INTO visits VALUES (0); ROLLBACK") {
        Ok(()) => true,
        Err(Failure::Fenced) => false,
        Err(failure) => panic!("expected success or the fence, but got {failure:?}"),
    }
}
