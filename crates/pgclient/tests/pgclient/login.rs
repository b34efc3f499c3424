use std::{io::ErrorKind, net::TcpListener};

use segue_pgclient::Error;
use segue_testkit::{NEWEST, Server, VERSIONS, program};

use crate::{config, connect, run, value};

#[test]
fn every_password_method_accepts_only_the_right_password() {
    let methods = [("scram", "scram-sha-256"), ("hashed", "md5"), ("clear", "password")];
    let hba = methods.map(|(user, method)| format!("host all {user} 127.0.0.1/32 {method}"));
    let server = Server::builder(VERSIONS[0]).hba(&hba.join("\n")).start();
    let roles = "CREATE USER scram PASSWORD 'pä ss'; SET password_encryption = 'md5';
                 CREATE USER hashed PASSWORD 'pä ss'; CREATE USER clear PASSWORD 'pä ss'";
    server.client().batch_execute(roles).unwrap();
    for (user, _) in methods {
        let log_in = |password: &str| {
            let url = format!("postgres://{user}:{password}@127.0.0.1:{}/postgres", server.port());
            run(async { connect(&url).await.map(|connection| connection.server_version()) })
        };
        assert_eq!(log_in("p%C3%A4%20ss").unwrap(), VERSIONS[0]);
        assert_eq!(log_in("wrong").unwrap_err().code(), Some("28P01"));
        assert!(matches!(log_in(""), Err(Error::Auth(_))));
    }
}

#[test]
fn hosts_are_tried_until_one_is_of_the_wanted_kind() {
    let read_only = Server::builder(NEWEST).setting("default_transaction_read_only", "on").start();
    let writable = Server::shared(NEWEST);
    let hosts = [&read_only, &read_only, &writable].map(|it| it.socket_folder().to_str().unwrap());
    let port_reached = |kind: &str| {
        let url = format!(
            "postgres://admin@/postgres?host={}&port=1,{},{}&target_session_attrs={kind}",
            hosts.join(","),
            read_only.port(),
            writable.port()
        );
        run(async { Ok::<_, Error>(value(&mut connect(&url).await?, "SHOW port").await) })
    };
    assert_eq!(port_reached("any").unwrap(), read_only.port().to_string());
    assert_eq!(port_reached("prefer-standby").unwrap(), read_only.port().to_string());
    assert_eq!(port_reached("read-write").unwrap(), writable.port().to_string());
    assert!(port_reached("standby").unwrap_err().to_string().contains("not a standby"));
}

#[test]
fn a_silent_server_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://u@{}/d?connect_timeout=1", silent.local_addr().unwrap());
    assert!(matches!(run(connect(&url)), Err(Error::Io(e)) if e.kind() == ErrorKind::TimedOut));
}

#[test]
fn libpq_connects_with_the_child_environment_alone() {
    let database = Server::shared(NEWEST).database();
    let config = config(&format!("{}?options=-c%20work_mem%3D7MB", database.url()));
    let query = "SELECT current_database(), current_user, current_setting('work_mem')";
    let output = program(NEWEST, "psql").envs(config.child_env()).args(["-XwAtc", query]).output();
    let expected = format!("{}|admin|7MB\n", database.name());
    assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), expected);
}
