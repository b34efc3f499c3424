//! Moves between MySQL and MariaDB servers.

mod binlog;
mod binlog_server;
mod cascade_locks;
mod cascades;
mod check;
mod fence;
mod fidelity;
mod guards;
mod reshaping;
mod sakila;
mod schema;
mod value_samples;
mod values;
mod writes;

use segue_testkit::mysql::{Database, Flavour, Server};

use crate::support::Fixture;

pub type MySqlFixture = Fixture<Database>;

/// Empty databases on the shared servers of MySQL 8.4 and 9.
pub fn mysql() -> MySqlFixture {
    between(Flavour::MySql84, Flavour::MySql9)
}

/// Two empty databases on the shared MariaDB. `None`, and a skipped test, if there is none.
pub fn mariadb() -> Option<MySqlFixture> {
    Flavour::MariaDb.installed().map(|flavour| between(flavour, flavour))
}

pub fn between(source: Flavour, target: Flavour) -> MySqlFixture {
    Fixture::of(Server::shared(source).database(), Server::shared(target).database())
}
