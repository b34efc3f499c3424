//! Moves from and to MongoDB.

mod check;
mod copy;
mod fence;
mod fence_ledger;
mod read_only;
mod schema;
pub mod sql;
mod sql_limits;
mod stream;
mod writes;
pub mod zips;

use segue_testkit::mongo::{Database, Login, NEWEST, OLDEST, Server};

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

/// An empty database as its application sees it, where the fence holds for every user but `admin`.
pub fn fenceable(version: u32) -> Database {
    Server::shared_without_superuser(version).database().as_new_user(&["readWrite"])
}

/// Two [`fenceable`] databases, of MongoDB 6 and 8, which switch without `--writers-stopped`.
pub fn switchable() -> MongoFixture {
    let [source, target] = [OLDEST, NEWEST].map(fenceable);
    let [from, to] = [&source, &target].map(admin_url);
    Fixture::with_urls(source, target, from, to)
}

pub fn admin_url(database: &Database) -> String {
    database.as_login(Login::admin()).url()
}
