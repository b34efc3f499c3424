//! Clients that reach their database through `segue proxy`.

mod drivers;
mod login;
mod outages;
mod packets;
mod pgbench;
mod raw;
mod sessions;
mod tables;
mod traffic;

use segue_testkit::postgres::{Client, Error, NoTls};
use segue_testkit::{Process, Role};

use crate::support::Fixture;

pub struct Proxy {
    pub process: Process,
    pub port: u16,
    database: String,
}

impl Fixture {
    /// Starts a proxy for the route that the workflow joins.
    #[track_caller]
    pub fn proxy(&self, options: &[&str]) -> Proxy {
        let (process, port) = self.segue.proxy(&self.name, &self.from, options);
        Proxy { process, port, database: self.source.name().to_owned() }
    }
}

impl Proxy {
    pub fn url(&self, role: Role) -> String {
        let (user, password) = (role.name(), role.password());
        format!("postgres://{user}:{password}@127.0.0.1:{}/{}", self.port, self.database)
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        self.client_for("")
    }

    /// `suffix` picks the type of traffic, as in `@replica`.
    #[track_caller]
    pub fn client_for(&self, suffix: &str) -> Client {
        connect(&(self.url(Role::Admin) + &suffix.replace('@', "%40"))).unwrap()
    }
}

fn connect(url: &str) -> Result<Client, Error> {
    Client::connect(url, NoTls)
}

#[track_caller]
fn text(client: &mut Client, sql: &str) -> String {
    client.query_one(&format!("SELECT ({sql})::text"), &[]).unwrap().get(0)
}

/// The port of the server that answers.
#[track_caller]
fn server_of(client: &mut Client) -> u16 {
    text(client, "inet_server_port()").parse().unwrap()
}

/// The SQLSTATE and message with which something must have failed.
#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> (String, String) {
    let error = result.err().expect("a refusal");
    let error = error.as_db_error().unwrap_or_else(|| panic!("no SQLSTATE in {error:?}"));
    (error.code().code().to_owned(), error.message().to_owned())
}
