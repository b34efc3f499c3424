use segue_testkit::postgres::{Client, NoTls};
use segue_testkit::{NEWEST, Process, Relay, Role, Server, VERSIONS, program};

#[test]
fn every_version_has_an_admin_who_is_no_superuser() {
    for version in VERSIONS {
        let database = Server::shared(version).database();
        let number: String = database.scalar("SHOW server_version_num");
        assert!(number.starts_with(&version.to_string()));
        assert_eq!(database.sqlstate_of("ALTER SYSTEM RESET ALL"), "42501");

        let mut applier = Client::connect(&database.applier_url(), NoTls).unwrap();
        applier.batch_execute("SET session_replication_role = replica").unwrap();
        let wrong_password = database.url().replace(Role::Admin.password(), "wrong");
        assert!(Client::connect(&wrong_password, NoTls).is_err());
    }
}

#[test]
fn the_certificate_is_valid_for_localhost_only() {
    let server = Server::builder(NEWEST).tls().hba("hostssl all all all scram-sha-256").start();
    let database = server.database();
    let connect =
        |url: String| Process::spawn(program(NEWEST, "psql").args([&url, "-c", ""])).wait();
    let root = server.root_certificate();
    let verified = format!("{}?sslmode=verify-full&sslrootcert={}", database.url(), root.display());

    connect(verified.replace("127.0.0.1", "localhost")).ok();
    connect(verified).exits(2).says("does not match");
    connect(format!("{}?sslmode=disable", database.url())).exits(2).says("pg_hba.conf");
}

#[test]
fn a_relay_holds_back_and_cuts() {
    let database = Server::shared(NEWEST).database();
    database.execute("CREATE TABLE arrivals ()");
    let relay = Relay::to(database.server());
    let connect = || Client::connect(&database.url_at(Role::Admin, relay.port()), NoTls).unwrap();
    let arrivals = || database.scalar::<i64>("SELECT count(*) FROM arrivals");
    let insert = "INSERT INTO arrivals DEFAULT VALUES";

    let mut client = connect();
    relay.freeze();
    let held = std::thread::spawn(move || client.batch_execute(insert));
    assert_eq!(arrivals(), 0);
    relay.cut();
    relay.thaw();
    assert!(held.join().unwrap().is_err());
    connect().batch_execute(insert).unwrap();
    assert_eq!(arrivals(), 1);
}
