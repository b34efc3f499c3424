//! Clients log in with their own accounts, on both sides.

use segue_testkit::mysql::{Account, Flavour, Server};
use segue_testkit::{Process, temp_folder};

use super::{Proxy, assert_on, assert_refused, value, with_items};
use crate::mysql::mysql;
use crate::support::Fixture;

#[test]
fn a_login_is_the_clients_own_and_is_proved_before_the_switch() {
    let fixture = with_items(mysql());
    let user = format!("user_{}", fixture.source.name());
    let create =
        format!("CREATE USER {user} IDENTIFIED BY 'hunter2'; GRANT SELECT ON *.* TO {user}");
    fixture.source.execute_as(Account::Root, &create);
    let proxy = Proxy::start(&fixture, &[]);
    let _worker = fixture.stream(&["--accept", "account"]);
    fixture.verify();

    // The second login is by the remembered password.
    let mut clients = [(); 2].map(|()| proxy.connect(&user, "hunter2", "").unwrap());
    for password in ["wrong", ""] {
        assert_refused(proxy.connect(&user, password, ""), "28000", "Access denied");
    }
    assert_refused(proxy.connect(&user, "hunter2", "@nowhere"), "42000", "not served");
    let listed = fixture.run("switch", &["--dry-run"]).says(&format!("login:{user}"));
    assert_ne!(listed.code, 0);

    fixture.target.execute_as(Account::Root, &create);
    fixture.run("switch", &[]).ok();
    for client in &mut clients {
        assert_on(client, &fixture.target);
        assert_eq!(value::<String>(client, "CURRENT_USER()"), format!("{user}@%"));
    }
    assert!(!(proxy.process.stderr() + &listed.stdout + &listed.stderr).contains("hunter2"));
}

#[test]
fn tls_is_verified_on_both_sides_and_listed_users_may_scramble() {
    let server = Server::builder(Flavour::MySql84).tls().start();
    let mut fixture = Fixture::of(server.database(), server.database());
    let (root, by_address) = (server.root_certificate(), fixture.from.clone());
    let verified = format!("?ssl-mode=VERIFY_IDENTITY&ssl-ca={}", root.display());
    fixture.from = by_address.replace("127.0.0.1", "localhost") + &verified;
    let folder = temp_folder();
    let users = folder.path().join("users");
    std::fs::write(&users, format!("\"admin\" \"{}\"", Account::Admin.password())).unwrap();
    let [chain, key] = ["server.crt", "server.key"].map(|name| server.data_folder().join(name));
    let [users, chain, key] = [&users, &chain, &key].map(|path| path.to_str().unwrap());
    let proxy = Proxy::start(&fixture, &["--tls-cert", chain, "--tls-key", key, "--users", users]);

    let run = |port: u16, user: &str, password: &str, options: &[&str]| {
        let mut command = Flavour::MySql84.program("mysql");
        command.args([
            "--protocol=tcp",
            "--host=localhost",
            "-e",
            "SHOW STATUS LIKE 'Ssl_version'",
        ]);
        command.args([format!("--port={port}"), format!("--user={user}")]).args(options);
        Process::spawn(command.env("MYSQL_PWD", password)).wait()
    };
    let authority = format!("--ssl-ca={}", root.display());
    let tls = ["--ssl-mode=VERIFY_IDENTITY", &authority];
    run(proxy.port, "app", Account::App.password(), &tls).ok().says("TLSv1");
    for plugin in ["mysql_native_password", "caching_sha2_password"] {
        let options = ["--ssl-mode=DISABLED", &format!("--default-auth={plugin}")];
        run(proxy.port, "admin", Account::Admin.password(), &options).ok().says("TLSv1");
        run(proxy.port, "admin", "wrong", &options).exits(1).says("Access denied");
    }

    let (_misnamed, port) = fixture.segue.proxy("misnamed", &(by_address + &verified), &[]);
    let refused = run(port, "app", Account::App.password(), &["--get-server-public-key"]);
    refused.exits(1).says("certificate is not for 127.0.0.1");
}
