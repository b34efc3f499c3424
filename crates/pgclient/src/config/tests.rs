use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Config> {
    let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name);
    Config::parse_with(url, &|name| lookup(name).map(|(_, value)| value.to_string()))
}

fn home_with(name: &str, text: &str, mode: u32) -> TempDir {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join(name), text).unwrap();
    fs::set_permissions(home.path().join(name), Permissions::from_mode(mode)).unwrap();
    home
}

fn parse_at(home: &TempDir, url: &str) -> Config {
    parse(url, &[("HOME", home.path().to_str().unwrap())]).unwrap()
}

fn password(config: &Config) -> Result<String> {
    config.password(&config.hosts[0])
}

#[test]
fn urls_are_read_as_libpq_reads_them() {
    for (url, redacted) in [
        ("postgresql://u:secret@h", "postgres://u@h:5432/u"),
        ("postgres://a%40b@h:1/my%20db+", "postgres://a%40b@h:1/my%20db%2B"),
        ("postgres://u@[::1]:1,[::2],c:3/d", "postgres://u@[::1]:1,[::2]:5432,c:3/d"),
        ("postgres://u@%2Frun%2Fpg/d", "postgres://u@%2Frun%2Fpg:5432/d"),
        ("postgres:///d?host=/run&user=a@b&port=7", "postgres://a%40b@%2Frun:7/d"),
        ("postgres://u@h/d?host=a,b&port=7&dbname=e", "postgres://u@a:7,b:7/e"),
        ("postgres://u@?hostaddr=127.0.0.1", "postgres://u@127.0.0.1:5432/u"),
    ] {
        assert_eq!(parse(url, &[]).unwrap().redacted(), redacted);
        assert_eq!(parse(redacted, &[]).unwrap().redacted(), redacted);
    }
    assert_eq!(password(&parse("postgres://u:a%2F:?#@b@h/d", &[]).unwrap()).unwrap(), "a/:?#@b");
}

#[test]
fn no_text_shows_the_password() {
    for url in [
        "postgress://u:secret@h",
        "host=h password=secret",
        "postgres://u:secret/x@h/d",
        "postgres://u:12/secret@h/d",
        "postgres://u:12/x?secret=y@h/d",
        "postgres://u:secret%zz@h",
        "postgres://u:secret%00@h",
        "postgres://u:secret",
        "postgres://u:secret@[::1",
        "postgres://h/d?password=x&secret",
        "postgres://h/d?password=x&secret=y",
    ] {
        let error = parse(url, &[]).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("secret"), "{url}: {error}");
    }
    assert!(!format!("{:?}", parse("postgres://u:secret@h", &[])).contains("secret"));
}

#[test]
fn bad_parameters_are_named() {
    for (query, named) in [
        ("sslmod=require", "sslmod"),
        ("sslmode=on", "verify-full"),
        ("gssencmode=require", "gssencmode"),
        ("sslcrl=list", "sslcrl"),
        ("connect_timeout=soon", "connect_timeout"),
        ("port=1,2", "port"),
        ("sslrootcert=system&sslmode=require", "verify-full"),
    ] {
        let error = parse(&format!("postgres://u@h/d?{query}"), &[]).unwrap_err();
        assert!(error.to_string().contains(named), "{query}: {error}");
    }
}

#[test]
fn the_url_outranks_the_service_which_outranks_variables() {
    let services = "[other]\nuser=no\n[shop]\n# note\nhost=service\nport=2\n[last]\ndbname=no\n";
    let home = home_with(".pg_service.conf", services, 0o600);
    let variables = [
        ("HOME", home.path().to_str().unwrap()),
        ("PGSERVICE", "shop"),
        ("PGPORT", "3"),
        ("PGUSER", "variable"),
    ];
    let config = parse("postgres://url", &variables).unwrap();
    assert_eq!(config.redacted(), "postgres://variable@url:2/variable");
    assert!(parse("postgres://?service=absent", &variables).is_err());
}

#[test]
fn the_password_file_follows_libpq() {
    let entries = "#h:*:*:u:no\r\nh:1:d:u\r\nh:1:d:u:a\\:b\\\\c:rest\r\n\\:\\:1:*:*:u:six\r\n\
                   \\*:*:*:u:no\r\nlocalhost:*:*:u:socket\r\n*:*:other:u:other\r\n";
    let home = home_with(".pgpass", entries, 0o600);
    let config = parse_at(&home, "postgres://u@h:1/d");
    assert_eq!(password(&config).unwrap(), "a:b\\c");
    assert_eq!(password(&config.with_database("other")).unwrap(), "other");
    assert_eq!(password(&config.with_database("unlisted")).unwrap(), "a:b\\c");
    assert_eq!(password(&parse_at(&home, "postgres://u@[::1]/d")).unwrap(), "six");
    assert_eq!(password(&parse_at(&home, "postgres://u@/d")).unwrap(), "socket");
    assert_eq!(password(&parse_at(&home, "postgres://u:own@h:1/d")).unwrap(), "own");
    assert!(password(&parse_at(&home, "postgres://u@h:2/d")).is_err());
}

#[test]
fn a_password_file_that_others_can_read_is_ignored() {
    let home = home_with(".pgpass", "*:*:*:*:secret", 0o640);
    let error = password(&parse_at(&home, "postgres://u@h/d")).unwrap_err();
    assert!(error.to_string().contains("chmod 600"), "{error}");
}

#[test]
fn a_child_gets_the_same_settings() {
    let home = home_with(".pgpass", "*:*:d:u:secret", 0o600);
    let config = parse_at(&home, "postgres://u@a:1,[::1]/d?ssl=true").with_database("other");
    let variables: HashMap<_, _> = config.child_env().into_iter().collect();
    let child = Config::parse_with("postgres://", &|name| variables.get(name).cloned()).unwrap();
    assert_eq!(child.redacted(), config.redacted());
    assert_eq!(child.tls.mode, SslMode::Require);
    assert_eq!(password(&child).unwrap(), "secret");
}
