//! One node that starts as quickly and cheaply as it can.

use std::path::Path;
use std::process::Command;

use crate::server::programs::{installed, isolated};

/// The account for SASL, with PLAIN and with SCRAM-SHA-512.
pub const USER: &str = "mover";
pub const PASSWORD: &str = "open-sesame";

const QUICK_START: [&str; 7] = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Xms192m",
    "-Xmx1g",
];

const COMMON: &str = "
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
auto.create.topics.enable=false
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
log.cleaner.dedupe.buffer.size=2097152
log.cleaner.backoff.ms=200
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
background.threads=2
broker.heartbeat.interval.ms=200
broker.session.timeout.ms=2000
controller.quorum.election.timeout.ms=50
";

/// Lets one broker run consumer groups and transactions.
pub(super) const SINGLE_REPLICA: &str = "
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
";

/// A Java virtual machine with the jars of one folder of `drivers` on its class path.
pub(crate) fn java(jars: &str) -> Command {
    let drivers = installed("drivers");
    let mut command = isolated(&drivers.join("java/java"));
    command.args(QUICK_START).arg("-cp").arg(drivers.join(jars).join("jars/*"));
    command
}

pub(super) fn properties(
    folder: &Path,
    plain: u16,
    controller: u16,
    secure: Option<u16>,
) -> String {
    let folder = folder.display();
    let mut listeners = format!("PLAINTEXT://127.0.0.1:{plain}");
    let mut advertised = listeners.clone();
    let mut text = COMMON.to_owned();
    if let Some(port) = secure {
        listeners += &format!(",SASL_SSL://127.0.0.1:{port}");
        advertised += &format!(",SASL_SSL://localhost:{port}");
        let (listener, modules) = ("listener.name.sasl_ssl", "org.apache.kafka.common.security");
        text += &format!(
            "ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
{listener}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\";
{listener}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
"
        );
    }
    text + &format!(
        "listeners={listeners},CONTROLLER://127.0.0.1:{controller}
advertised.listeners={advertised}
controller.quorum.voters=1@127.0.0.1:{controller}
log.dirs={folder}/log-segments
"
    )
}
