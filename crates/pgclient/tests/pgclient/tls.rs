use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use segue_pgclient::{Error, Result};
use segue_testkit::{NEWEST, Role, Server};

use crate::{connect, run, value};

const TLS_ONLY_FOR_APP: &str = "hostssl all app 127.0.0.1/32 scram-sha-256
                                hostnossl all postgres 127.0.0.1/32 scram-sha-256
                                host all admin 127.0.0.1/32 scram-sha-256";

fn url(server: &Server, role: Role, host: &str, query: &str) -> String {
    let (user, password, port) = (role.name(), role.password(), server.port());
    format!("postgres://{user}:{password}@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}")
}

fn is_encrypted(server: &Server, role: Role, host: &str, query: &str) -> Result<bool> {
    run(async {
        let mut connection = connect(&url(server, role, host, query)).await?;
        let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        Ok(value(&mut connection, sql).await == "t")
    })
}

fn self_signed(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = named(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn write(server: &Server, name: &str, text: &str) -> String {
    let path = server.data_folder().join(name);
    fs::write(&path, text).unwrap();
    path.display().to_string()
}

#[test]
fn each_sslmode_means_what_it_does_in_libpq() {
    let server = Server::builder(NEWEST).tls().hba(TLS_ONLY_FOR_APP).start();
    let root = server.root_certificate().display().to_string();
    let stranger = write(&server, "stranger.crt", &self_signed("stranger").pem());
    for (role, host, mode, root, expected) in [
        (Role::Admin, "localhost", "disable", "", Some(false)),
        (Role::Admin, "localhost", "allow", "", Some(false)),
        (Role::App, "localhost", "allow", "", Some(true)),
        (Role::Admin, "localhost", "prefer", "", Some(true)),
        (Role::Superuser, "localhost", "prefer", "", Some(false)),
        (Role::Admin, "localhost", "prefer", &stranger, Some(false)),
        (Role::Admin, "localhost", "require", "", Some(true)),
        (Role::Admin, "localhost", "require", &stranger, None),
        (Role::Admin, "localhost", "verify-ca", "", None),
        (Role::Admin, "localhost", "verify-ca", &stranger, None),
        (Role::Admin, "127.0.0.1", "verify-ca", &root, Some(true)),
        (Role::Admin, "127.0.0.1", "verify-full", &root, None),
        (Role::Admin, "localhost", "verify-full", &root, Some(true)),
        (Role::Admin, "localhost", "verify-full", "system", None),
    ] {
        let query = format!("sslmode={mode}&sslrootcert={root}");
        match is_encrypted(&server, role, host, &query) {
            Err(Error::Tls(_)) if expected.is_none() => {}
            result => assert_eq!(Some(result.unwrap()), expected, "{role:?} {host} {query}"),
        }
    }
    assert!(is_encrypted(&server, Role::Admin, "localhost", "channel_binding=require").unwrap());
}

#[test]
fn a_server_without_tls_is_refused_when_security_is_required() {
    let try_with = |query| is_encrypted(&Server::shared(NEWEST), Role::Admin, "localhost", query);
    assert!(!try_with("sslmode=prefer").unwrap());
    assert!(matches!(try_with("sslmode=require"), Err(Error::Tls(_))));
    assert!(matches!(try_with("channel_binding=require"), Err(Error::Auth(_))));
}

#[test]
fn a_self_signed_server_and_a_client_certificate_work_over_tls_1_2() {
    let server = Server::builder(NEWEST)
        .tls()
        .setting("ssl_ca_file", "root.crt")
        .setting("ssl_max_protocol_version", "TLSv1.2")
        .hba("hostssl all all 127.0.0.1/32 cert")
        .start();
    let authority = self_signed("localhost");
    // Over TLS 1.2 the server takes a client's key only on a curve in its `ssl_groups`.
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let root = write(&server, "root.crt", &authority.pem());
    write(&server, "server.crt", &authority.pem());
    write(&server, "server.key", &authority.key().serialize_pem());
    server.restart();
    let certificate = named("app").signed_by(&key, &authority).unwrap();
    let certificate = write(&server, "app.crt", &certificate.pem());
    let key = write(&server, "app.key", &key.serialize_pem());

    let query =
        format!("sslmode=verify-full&sslrootcert={root}&sslcert={certificate}&sslkey={key}");
    let log_in = |key_mode| {
        fs::set_permissions(&key, Permissions::from_mode(key_mode)).unwrap();
        is_encrypted(&server, Role::App, "localhost", &query)
    };
    assert!(log_in(0o600).unwrap());
    assert!(log_in(0o644).unwrap_err().to_string().contains("chmod 600"));
}

#[test]
fn large_transfers_and_cancelling_work_over_tls() {
    let server = Server::builder(NEWEST).tls().start();
    run(async {
        let url = url(&server, Role::Admin, "localhost", "sslmode=require");
        let mut connection = connect(&url).await.unwrap();
        crate::statements::echo_more_than_the_sockets_hold(&mut connection).await;
        crate::statements::cancel_a_sleep(&mut connection).await;
        assert!(connection.is_idle());
    });
}
