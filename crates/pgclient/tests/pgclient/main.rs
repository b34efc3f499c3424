//! The client against real servers.

mod copy;
mod login;
mod replication;
mod statements;
mod tls;

use std::time::Duration;

use segue_pgclient::{Config, Connection, Result};
use segue_testkit::{NEWEST, Server};

/// The test kit blocks, so servers are managed outside the runtime and only the client runs in it.
fn run<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let in_time = async { tokio::time::timeout(Duration::from_secs(60), test).await };
    runtime.block_on(in_time).expect("deadline passed")
}

/// Ignores the developer's own variables and files.
fn config(url: &str) -> Config {
    Config::parse_with(url, &|_| None).unwrap()
}

async fn connect(url: &str) -> Result<Connection> {
    Connection::connect(&config(url), &[]).await
}

/// Runs a test with a connection to a new database, and that database's URL.
fn with_connection(test: impl AsyncFnOnce(Connection, &str)) {
    let database = Server::shared(NEWEST).database();
    let url = database.url();
    run(async { test(connect(&url).await.unwrap(), &url).await });
}

async fn value(connection: &mut Connection, sql: &str) -> String {
    connection.query_one(sql, &[]).await.unwrap().text(0).to_owned()
}
