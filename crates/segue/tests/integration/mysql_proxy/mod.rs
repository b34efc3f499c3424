//! MySQL clients that reach their database through `segue proxy`.

mod drivers;
mod engines;
mod login;
mod sessions;
mod traffic;

use segue_testkit::Process;
use segue_testkit::mysql::driver::prelude::{FromValue, Queryable};
use segue_testkit::mysql::driver::{Conn, Error, Opts, OptsBuilder};
use segue_testkit::mysql::{Account, Database};

use crate::mysql::MySqlFixture;

struct Proxy {
    process: Process,
    port: u16,
    database: Database,
}

impl Proxy {
    /// Serves the route that the fixture's workflow joins.
    #[track_caller]
    fn start(fixture: &MySqlFixture, options: &[&str]) -> Self {
        let (process, port) = fixture.segue.proxy(&fixture.name, &fixture.from, options);
        Self { process, port, database: fixture.source.clone() }
    }

    /// `suffix` picks the type of traffic, as in `@replica`.
    fn connect(&self, user: &str, password: &str, suffix: &str) -> Result<Conn, Error> {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(self.port)
            .prefer_socket(false)
            .user(Some(user))
            .pass(Some(password))
            .db_name(Some(format!("{}{suffix}", self.database.name())));
        Conn::new(Opts::from(options))
    }

    #[track_caller]
    fn client_for(&self, suffix: &str) -> Conn {
        self.connect(Account::Admin.name(), Account::Admin.password(), suffix).unwrap()
    }

    #[track_caller]
    fn client(&self) -> Conn {
        self.client_for("")
    }
}

fn with_items(fixture: MySqlFixture) -> MySqlFixture {
    fixture.source.execute(
        "CREATE TABLE items (id int AUTO_INCREMENT PRIMARY KEY, name longtext);
         INSERT INTO items (name) VALUES ('a'), ('b'), ('c')",
    );
    fixture
}

#[track_caller]
fn value<T: FromValue>(client: &mut Conn, expression: &str) -> T {
    client.query_first(format!("SELECT {expression}")).unwrap().unwrap()
}

#[track_caller]
fn assert_on(client: &mut Conn, side: &Database) {
    assert_eq!(value::<String>(client, "DATABASE()"), side.name());
}

/// Expects an error with this SQLSTATE, whose message has `text`.
#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, state: &str, text: &str) {
    match result.map(drop) {
        Err(Error::MySqlError(error)) if error.state == state && error.message.contains(text) => {}
        other => panic!("expected {state} and {text:?}, but got {other:?}"),
    }
}
