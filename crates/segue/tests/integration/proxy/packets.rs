use segue_testkit::{NEWEST, Server, eventually, raise_file_limit};

use super::raw::{Raw, message, query};
use super::text;
use crate::support::Fixture;

const MEGABYTE: u64 = 1 << 20;

#[test]
fn a_bad_packet_closes_that_connection_alone() {
    let fixture = Fixture::new();
    let proxy = fixture.proxy(&[]);
    let mut bystander = proxy.client();

    let greetings: [&[u8]; 4] = [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\0\0\0\x03",
        b"\0\0\0\x0c\0\x03\0\0user",
        b"\0\0\0\x08\0\x02\0\0",
    ];
    for greeting in greetings {
        let mut raw = Raw::open(&proxy);
        raw.send(greeting);
        assert!(raw.last_words().contains("FATAL"), "{greeting:?}");
    }
    for (packet, reason) in [
        (b"Q\0\0\0\x01".to_vec(), "malformed"),
        (b"Q\xff\xff\xff\xff".to_vec(), "malformed"),
        (b"Q\x20\0\0\0".to_vec(), "over the proxy's limit"),
        (b"S\0\0\0\x05x".to_vec(), "over the proxy's limit"),
        (message(b'?', b""), "invalid frontend message type"),
        (message(b'Q', b"no terminator"), "malformed"),
        (message(b'P', b"\0SELECT 1\0\0\x09"), "malformed"),
        (message(b'D', b"X\0"), "malformed"),
    ] {
        let mut raw = Raw::log_in(&proxy);
        raw.send(&packet);
        assert!(raw.last_words().contains(reason), "{packet:?}");
    }
    assert_eq!(text(&mut bystander, "1 + 1"), "2");
}

#[test]
fn random_messages_never_stop_the_proxy() {
    let fixture = Fixture::new();
    let mut proxy = fixture.proxy(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let mut raw = Raw::log_in(&proxy);
        let mut bytes = Vec::new();
        for _ in 0..4 {
            let length = random.usize(..12);
            let body = std::iter::repeat_with(|| *random.choice(b"\0\0\0\x01SP1").unwrap());
            let body: Vec<_> = body.take(length).collect();
            bytes.extend(message(*random.choice(b"BCDEFHPQSdcf").unwrap(), &body));
        }
        raw.send(&[bytes, message(b'S', b""), message(b'X', b"")].concat());
        raw.last_words();
    }
    assert_eq!(text(&mut proxy.client(), "1 + 1"), "2");
    assert!(!proxy.process.terminate().ok().stderr.contains("panicked"));
}

#[test]
fn two_thousand_idle_clients_cost_bounded_memory() {
    raise_file_limit();
    // Deriving a SCRAM key for each client would take most of the test's time.
    let server = Server::builder(NEWEST)
        .setting("max_connections", "2100")
        .hba("host all all 127.0.0.1/32 trust")
        .start();
    let fixture = Fixture::on(&server, &server);
    let mut proxy = fixture.proxy(&[]);
    let before = proxy.process.peak_rss_bytes();

    let mut clients: Vec<_> = (0..2000).map(|_| Raw::log_in(&proxy)).collect();
    for client in &mut clients {
        client.send(&query("SELECT 1"));
        assert_eq!(client.until_ready(), 1);
    }
    let growth = proxy.process.peak_rss_bytes() - before;
    assert!(growth < 32 * MEGABYTE, "the proxy grew by {growth} bytes");
}

#[test]
fn a_client_that_stops_reading_stalls_only_itself() {
    let fixture = Fixture::new();
    let mut proxy = fixture.proxy(&[]);
    let mut stalled = Raw::log_in(&proxy);
    let before = proxy.process.peak_rss_bytes();

    stalled.send(&query("SELECT repeat('x', 100000) FROM generate_series(1, 3000)"));
    eventually("the server waits for the client", || {
        fixture.source.scalar(
            "SELECT EXISTS (SELECT FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event = 'ClientWrite')",
        )
    });
    assert_eq!(text(&mut proxy.client(), "1 + 1"), "2");
    assert_eq!(stalled.until_ready(), 3000);
    let growth = proxy.process.peak_rss_bytes() - before;
    assert!(growth < 16 * MEGABYTE, "the proxy grew by {growth} bytes");
}
