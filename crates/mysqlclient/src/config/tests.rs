use super::*;

const URL: &str = "mariadb://ann:s%40cret@[::1]/my%20shop?ssl-ca=/ca.pem&ssl_cert=/ann.pem";

#[test]
fn shown_urls_have_no_secret() {
    let config = Config::parse_with(URL, &|_| None).unwrap();
    assert_eq!(config.password, b"s@cret");
    assert_eq!(config.redacted(), "mysql://ann@[::1]:3306/my%20shop");
    assert_eq!(
        config.anonymous_url(),
        "mysql://[::1]:3306/my%20shop?ssl-mode=VERIFY_CA&ssl-ca=%2Fca.pem"
    );
    for url in
        ["mysql://ann:secret/more@host/db", "mysql://ann:secret", "mysql://h?ssl-mode=secret"]
    {
        let error = Config::parse_with(url, &|_| None).unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}

#[test]
fn a_client_borrows_no_credential() {
    let config = Config::on_behalf_of(URL, "bob", b"").unwrap();
    assert_eq!((config.user(), &config.password[..], &config.identity), ("bob", &b""[..], &None));
}

#[test]
fn the_url_outranks_the_option_file_and_that_the_environment() {
    let home = tempfile::tempdir().unwrap();
    let options = "[client]\nuser = bob # staff\npassword=\"a#\\\\b\"\nsocket=/s\n[mysqld]\nport=1";
    std::fs::write(home.path().join(".my.cnf"), options).unwrap();
    let environment = |name: &str| match name {
        "HOME" => Some(home.path().display().to_string()),
        _ => Some("from the environment".to_owned()),
    };
    let config = Config::parse_with("mysql:///shop", &environment).unwrap();
    assert_eq!(config.redacted(), "mysql://bob@localhost:3306/shop?socket=%2Fs");
    assert_eq!(config.password, br"a#\b");
    let config = Config::parse_with("mysql://ann@far/shop", &environment).unwrap();
    assert_eq!(config.redacted(), "mysql://ann@far:3306/shop");
}
