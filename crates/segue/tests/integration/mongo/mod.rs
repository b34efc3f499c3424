//! Moves from and to MongoDB.

mod check;
mod copy;
mod fence;
mod fence_ledger;
mod read_only;
mod schema;
mod stream;
mod writes;

use segue_testkit::mongo::{Database, NEWEST, OLDEST, Server};

use crate::support::Fixture;

pub type MongoFixture = Fixture<Database>;

/// Empty databases on the shared servers of MongoDB 6 and 8.
pub fn mongo() -> MongoFixture {
    on(&Server::shared(OLDEST), &Server::shared(NEWEST))
}

pub fn on(source: &Server, target: &Server) -> MongoFixture {
    between(source.database(), target.database())
}

/// Segue logs in as the users that these are seen by.
pub fn between(source: Database, target: Database) -> MongoFixture {
    let (from, to) = (source.url(), target.url());
    Fixture::with_urls(source, target, from, to)
}
