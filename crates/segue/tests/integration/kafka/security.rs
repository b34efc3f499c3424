//! Reaching a broker: TLS, SASL, and URLs that are wrong.

use segue_testkit::kafka::{Broker, Message, PASSWORD, USER};
use segue_testkit::{NEWEST, Server, assert_same};

use crate::shop::shop;

fn secure_url(broker: &Broker, account: &str, options: &str) -> String {
    let (address, authority) = (broker.secure_address(), broker.root_certificate());
    format!("kafka://{account}@{address}?ssl.ca.location={}{options}", authority.display())
}

#[test]
fn changes_pass_under_tls_with_plain_and_scram() {
    let (fixture, broker) = (shop(), Broker::shared());
    let plain = secure_url(&broker, &format!("{USER}:{PASSWORD}"), "");
    let scram = secure_url(&broker, USER, "&sasl.mechanism=SCRAM-SHA-512");
    let mut applier =
        fixture.start_move(&["--via", &scram, "--role=apply"], &[("KAFKA_PASSWORD", PASSWORD)]);
    let mut worker = fixture.stream(&["--via", &plain]);
    fixture.source.execute("UPDATE items SET stock = id");
    fixture.wait_on(&mut applier);
    assert_same(&fixture.source, &fixture.target);
    let shown = fixture.run("show", &[]).ok();
    fixture.run("abort", &["--yes"]).ok();
    for output in [shown, worker.wait().ok(), applier.wait().ok()] {
        assert!(
            ![&output.stdout, &output.stderr].iter().any(|it| it.contains(PASSWORD)),
            "{output}"
        );
        assert!(!output.stderr.contains("rdkafka"), "{output}");
    }
}

#[test]
fn check_names_what_keeps_it_from_the_broker() {
    let (fixture, broker) = (shop(), Broker::shared());
    let (account, used) = (format!("{USER}:{PASSWORD}"), broker.unused_name());
    broker.create_topic(&used, 1, &[]);
    broker.produce(&used, [Message::new(None, Some("another program's"))]);
    let wrong = format!("{USER}:not-{PASSWORD}");
    let stopped = Server::new(NEWEST);
    stopped.stop();
    let cases = [
        (secure_url(&broker, &wrong, ""), 1, "check the user, the password"),
        (secure_url(&broker, &wrong, "&sasl.mechanism=SCRAM-SHA-512"), 1, "check the user"),
        (format!("kafka://{account}@{}", broker.secure_address()), 1, "with ssl.ca.location"),
        (format!("kafka://{}", broker.secure_address()), 1, "security.protocol"),
        (format!("kafka://127.0.0.1:{}", stopped.port()), 1, "Connection refused"),
        (broker.url(&used), 1, "holds messages"),
        (broker.url("a%20b"), 1, "no name for a topic"),
        (secure_url(&broker, USER, ""), 2, "KAFKA_PASSWORD"),
        (secure_url(&broker, &account, "&acks=1"), 2, "leave out acks"),
        (secure_url(&broker, &account, "&security.protocol=SASL_PLAINTEXT"), 2, "has no TLS"),
        (broker.url("?linger.ms=soon"), 2, "linger.ms"),
        (broker.url("?partitions=0"), 2, "partitions must be"),
        (broker.url("?colour=red"), 2, "unknown parameter"),
    ];
    let checks = cases.each_ref().map(|case| fixture.spawn_once("check", &["--via", &case.0], &[]));
    for (mut check, (_, code, cause)) in checks.into_iter().zip(cases) {
        let output = check.wait().exits(code).says(cause);
        assert!(
            ![&output.stdout, &output.stderr].iter().any(|it| it.contains(PASSWORD)),
            "{output}"
        );
    }
    fixture.once("check", &["--via", &secure_url(&broker, &account, "")]).ok();
}
