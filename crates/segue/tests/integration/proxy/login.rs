use std::fs;

use segue_testkit::{NEWEST, Output, Process, Role, Server, program};

use super::{connect, refusal, text};
use crate::shop::shop;
use crate::support::Fixture;

fn psql(url: &str, sql: &str) -> Output {
    let options = ["--no-psqlrc", "--no-password", "--tuples-only", "--command", sql, url];
    Process::spawn(program(NEWEST, "psql").args(options)).wait()
}

#[test]
fn clients_get_their_own_rights_and_never_the_workflows() {
    let fixture = shop();
    let mut proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let mut app = connect(&proxy.url(Role::App)).unwrap();

    for _ in 0..2 {
        assert_eq!(text(&mut app, "current_user"), "app");
        assert_eq!(refusal(app.batch_execute("SELECT FROM items")).0, "42501");
        for wrong in ["wrong", Role::App.password()] {
            let url = proxy.url(Role::Admin).replace(Role::Admin.password(), wrong);
            assert_eq!(refusal(connect(&url)).0, "28P01");
        }
        let without = proxy.url(Role::Admin).replace(Role::Admin.password(), "");
        assert!(connect(&without).is_err());
        assert_eq!(refusal(connect(&(proxy.url(Role::App) + "_other"))).0, "3D000");
        fixture.switch();
    }
    let output = proxy.process.terminate().ok();
    assert!(!(output.stdout + &output.stderr).contains("hunter2"));
}

#[test]
fn a_user_who_cannot_log_in_to_the_target_stops_the_switch() {
    let fixture = Fixture::on(&Server::shared(NEWEST), &Server::new(NEWEST)).with_items(1);
    let proxy = fixture.proxy(&[]);
    let _worker = fixture.stream(&[]);
    let mut app = connect(&proxy.url(Role::App)).unwrap();
    fixture.target.execute_as(Role::Superuser, "ALTER ROLE app PASSWORD 'another'");

    let output = fixture.run("switch", &["--verify"]).exits(1);
    output.says("user app is connected, but cannot log in");
    let mend = format!("ALTER ROLE app PASSWORD '{}'", Role::App.password());
    fixture.target.execute_as(Role::Superuser, &mend);
    fixture.switch();
    assert_eq!(text(&mut app, "current_database()"), fixture.target.name());
}

#[test]
fn listed_users_log_in_with_scram_from_a_file_that_any_editor_saved() {
    let fixture = shop();
    let file = fixture.segue.control().join("users.txt");
    let line = format!("\"app\" \"{}\"", Role::App.password());
    for text in [format!("{line}\n"), format!("\u{feff}; staff\r\n\r\n {line} \r\n"), line] {
        fs::write(&file, text).unwrap();
        let proxy = fixture.proxy(&["--users", file.to_str().unwrap()]);
        let url = proxy.url(Role::App) + "?require_auth=scram-sha-256";
        psql(&url, "SELECT current_user").ok().says("app");
        let wrong = url.replace(Role::App.password(), "wrong");
        psql(&wrong, "SELECT 1").exits(2).says("password authentication failed");
    }

    fs::write(&file, "\"app\" \"x\"\napp hunter2\n").unwrap();
    let options = ["--listen", "127.0.0.1:0", "--users", file.to_str().unwrap()];
    let output = fixture.run("proxy", &options).exits(2).says("line 2");
    assert!(!output.stderr.contains("hunter2"));
}

#[test]
fn tls_is_verified_on_both_sides() {
    let server = Server::builder(NEWEST).tls().hba("hostssl all all 127.0.0.1/32 scram-sha-256");
    let server = server.start();
    let mut fixture = Fixture::on(&server, &server).with_items(1);
    let verified = |url: &str| {
        let (url, root) = (url.replace("127.0.0.1", "localhost"), server.root_certificate());
        format!("{url}?sslmode=verify-full&sslrootcert={}", root.display())
    };
    (fixture.from, fixture.to) = (verified(&fixture.from), verified(&fixture.to));
    let [chain, key] = ["server.crt", "server.key"]
        .map(|name| server.data_folder().join(name).display().to_string());
    let proxy = fixture.proxy(&["--tls-cert", &chain, "--tls-key", &key]);
    let _worker = fixture.stream(&[]);
    fixture.switch();

    let sql = "SELECT current_database() FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl";
    for negotiation in ["postgres", "direct"] {
        let url = format!("{}&sslnegotiation={negotiation}", verified(&proxy.url(Role::App)));
        psql(&url, sql).ok().says(fixture.target.name());
    }
}
