//! The connection against a real server.

use futures_util::FutureExt;
use segue_mysqlclient::{Config, Connection, Error, put_escaped, quote_literal};
use segue_testkit::mysql::{Account, Database, Flavour, Server};

async fn connect(url: &str) -> Result<Connection, Error> {
    Connection::connect(&Config::parse_with(url, &|_| None)?).await
}

async fn session() -> (Database, Connection) {
    let database = Server::shared(Flavour::MySql9).database();
    let connection = connect(&database.url()).await.unwrap();
    (database, connection)
}

#[tokio::test]
async fn a_password_is_proved_by_rsa_then_from_the_cache_and_over_tls() {
    let database = Server::shared(Flavour::MySql9).database();
    let url = format!("mysql://127.0.0.1:{}", database.server().port());
    for (mode, is_encrypted) in [("DISABLED", false), ("DISABLED", false), ("REQUIRED", true)] {
        let url = format!("{url}?ssl-mode={mode}");
        let config = Config::on_behalf_of(&url, "app", Account::App.password().as_bytes()).unwrap();
        let mut connection = Connection::connect(&config).await.unwrap();
        let rows = connection.query("SHOW STATUS LIKE 'Ssl_version'").await.unwrap();
        assert_eq!(rows[0].text(1).starts_with("TLS"), is_encrypted);
        let wrong = Config::on_behalf_of(&url, "app", b"wrong").unwrap();
        assert_eq!(Connection::connect(&wrong).await.err().unwrap().code(), Some(1045));
    }
}

#[tokio::test]
async fn packets_of_any_size_pass_both_ways() {
    let (_database, mut connection) = session().await;
    // The request, then the row, fills its frame exactly.
    for length in [0xff_ffff - "?SELECT ''".len(), 0xff_ffff - 4, 17 << 20] {
        let rows = connection.query(format!("SELECT '{}'", "a".repeat(length))).await.unwrap();
        assert_eq!(rows[0].text(0).len(), length);
    }
}

#[tokio::test]
async fn an_error_or_a_cancellation_leaves_a_known_state() {
    let (_database, mut connection) = session().await;
    let error = connection.batch("DO 1; BEGIN; SELECT nothing; DO 2").await.unwrap_err();
    assert!(matches!(error, Error::Server { code: 1054, succeeded: 2, .. }), "{error:?}");
    assert!(connection.is_ready() && !connection.is_idle());
    connection.batch("ROLLBACK").await.unwrap();
    assert!(connection.is_idle());

    assert!(connection.batch("DO SLEEP(5)").now_or_never().is_none());
    assert!(!connection.is_idle() && connection.batch("DO 1").await.is_err());
}

#[tokio::test]
async fn data_is_loaded_from_memory_and_never_from_a_file() {
    let (database, mut connection) = session().await;
    database.execute("CREATE TABLE notes (text text)");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "private\n").unwrap();
    let load = format!("LOAD DATA LOCAL INFILE '{}' INTO TABLE notes", file.path().display());
    connection.load_begin(&load).await.unwrap();
    for piece in ["fir", "", "st\n\\N\n"] {
        connection.load_write(piece.as_bytes()).await.unwrap();
    }
    assert_eq!(connection.load_finish().await.unwrap().affected, 2);

    connection.start_query("SELECT text FROM notes").await.unwrap();
    let mut texts = Vec::new();
    while connection.read_rows(|row| texts.push(row[0].map(<[u8]>::to_vec))).await.unwrap() {}
    assert_eq!(texts, [Some(b"first".to_vec()), None]);
    assert!(matches!(connection.batch(&load).await, Err(Error::Protocol(_))));
}

#[tokio::test]
async fn quoted_text_stays_text() {
    let (_database, mut connection) = session().await;
    let text = "'; \\' \0 é \\";
    let mut escaped = b"SELECT ".to_vec();
    put_escaped(&mut escaped, text.as_bytes());
    assert_eq!(connection.query(escaped).await.unwrap()[0].text(0), text);
    for mode in ["", "NO_BACKSLASH_ESCAPES"] {
        let sql = format!("SET sql_mode = '{mode}'; SELECT {}", quote_literal(text));
        assert_eq!(connection.query(sql).await.unwrap()[0].text(0), text);
    }
}
