//! The client programs in other languages, as `cargo xtask servers` has built them.

use std::process::Command;

use crate::server::{NEWEST, installed, isolated, program};

/// The command for one driver's client. Its last argument is still to be added: a URL.
pub fn driver(name: &str) -> Command {
    let folder = installed("drivers");
    let built = |path: &str| isolated(&folder.join(path));
    let (mut command, arguments): (_, &[&str]) = match name {
        "psql" => (program(NEWEST, "psql"), &["-XqAt", "--set=ON_ERROR_STOP=1", "--file=psql.sql"]),
        "psycopg" => (built("python/.venv/bin/python"), &["python/with_psycopg.py"]),
        "asyncpg" => (built("python/.venv/bin/python"), &["python/with_asyncpg.py"]),
        "jdbc" => (built("java/java"), &["-cp", "java:java/jars/*", "Client"]),
        "connector-j" => (built("java/java"), &["-cp", "java:java/jars/*", "MysqlClient"]),
        "pgx" => (built("go/client"), &[]),
        "node" => (built("node/node"), &["node/client.mjs"]),
        _ => panic!("there is no client for {name}"),
    };
    command.args(arguments).current_dir(folder);
    command
}
