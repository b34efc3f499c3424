//! `kafka://[user:password@]host:port[,host:port][/PATH][?options]`

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use segue_core::{Error, Result};
use segue_net::url::{self, Invalid, Parts};

pub const PASSWORD_VARIABLE: &str = "KAFKA_PASSWORD";
const DEFAULT_PORT: u16 = 9092;
const FORM: &str = "write it as kafka://[user:password@]host:9092[,host:9092][/PATH][?name=value]";

/// Kafka's own settings, which go to the client as they are.
const CLIENT_SETTINGS: &[&str] = &[
    "broker.address.family",
    "client.id",
    "client.rack",
    "compression.type",
    "enable.ssl.certificate.verification",
    "heartbeat.interval.ms",
    "linger.ms",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "session.timeout.ms",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.crl.location",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.password",
];
/// What order, durability and the bound on memory rest on.
const FIXED_SETTINGS: &[&str] = &[
    "acks",
    "auto.offset.reset",
    "batch.size",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "isolation.level",
    "max.in.flight",
    "max.in.flight.requests.per.connection",
    "message.max.bytes",
    "message.timeout.ms",
    "partitioner",
    "request.required.acks",
    "retries",
    "transactional.id",
];
const MESSAGE_OPTIONS: &[&str] = &["format", "schemas", "table", "transactions"];
const TOPIC_OPTIONS: &[&str] = &["partitions", "replication.factor"];

pub struct Settings {
    pub servers: String,
    pub path: Option<String>,
    pub options: BTreeMap<String, String>,
    pub partitions: Option<u16>,
    pub replication_factor: Option<u16>,
    client: BTreeMap<String, String>,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self> {
        let settings = Self::read(url).map_err(|Invalid(cause)| {
            Error::usage(format!("cannot use the Kafka URL: {cause}")).hint(FORM)
        })?;
        match settings.config(&[]).create_native_config() {
            Ok(_) => Ok(settings),
            // The value is left out, since it may be a password.
            Err(KafkaError::ClientConfig(_, _, name, _)) => {
                Err(Error::usage(format!("the Kafka URL has a value that {name} does not take"))
                    .hint("librdkafka's CONFIGURATION.md lists the values of each setting"))
            }
            Err(_) => Err(Error::usage("cannot use the Kafka URL").hint(FORM)),
        }
    }

    fn read(url: &str) -> Result<Self, Invalid> {
        let rest = url.trim().strip_prefix("kafka://");
        let parts = Parts::split(rest.ok_or_else(|| invalid("it must start with kafka://"))?)?;
        let lists = [CLIENT_SETTINGS, FIXED_SETTINGS, MESSAGE_OPTIONS, TOPIC_OPTIONS];
        let known = |name: &str| lists.iter().any(|list| list.contains(&name));
        let (mut client, mut options) = (BTreeMap::new(), BTreeMap::new());
        for (name, value) in url::parameters(parts.query, known)? {
            if FIXED_SETTINGS.contains(&&*name) {
                return Err(invalid(&format!(
                    "leave out {name}, which Segue sets so that no message is lost or reordered"
                )));
            }
            let is_setting = CLIENT_SETTINGS.contains(&&*name);
            if is_setting { &mut client } else { &mut options }.insert(name, value);
        }
        for (name, value) in [("sasl.username", parts.user), ("sasl.password", parts.password)] {
            if !value.is_empty() {
                client.insert(name.to_owned(), url::decode(value)?);
            }
        }
        settle_security(&mut client)?;
        let count = |name: &str| {
            let parsed = options.get(name).map(|text| text.parse().ok().filter(|n| *n > 0));
            let wrong = || invalid(&format!("{name} must be a whole number from 1 to 65535"));
            parsed.map(|count: Option<u16>| count.ok_or_else(wrong)).transpose()
        };
        let servers: Result<Vec<_>, _> = parts.authorities.split(',').map(server).collect();
        Ok(Self {
            servers: servers?.join(","),
            path: Some(url::decode(parts.database)?).filter(|path| !path.is_empty()),
            partitions: count("partitions")?,
            replication_factor: count("replication.factor")?,
            options,
            client,
        })
    }

    /// The URL's settings win over `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Emerg);
        let common = [
            ("bootstrap.servers", &*self.servers),
            ("client.id", "segue"),
            ("log_level", "0"),
            ("allow.auto.create.topics", "false"),
            ("enable.metrics.push", "false"),
            ("reconnect.backoff.ms", "50"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
        ];
        let given = self.client.iter().map(|(name, value)| (&**name, &**value));
        for (name, value) in common.iter().chain(defaults).copied().chain(given) {
            config.set(name, value);
        }
        config
    }
}

/// Unless the URL says otherwise, a password travels only under TLS.
fn settle_security(client: &mut BTreeMap<String, String>) -> Result<(), Invalid> {
    let has_account = client.contains_key("sasl.username");
    let has_tls = client.keys().any(|name| name.contains("ssl."));
    let implied = match (has_account, has_tls) {
        (true, _) => "sasl_ssl",
        (false, true) => "ssl",
        (false, false) => "plaintext",
    };
    let protocol = client.entry("security.protocol".into()).or_insert_with(|| implied.into());
    let protocol = protocol.to_lowercase();
    if has_tls && protocol.ends_with("plaintext") {
        return Err(invalid("it has ssl settings, but its security.protocol has no TLS"));
    }
    if has_account != protocol.starts_with("sasl_") {
        return Err(invalid("a user goes with a security.protocol of SASL_SSL or SASL_PLAINTEXT"));
    }
    if has_account {
        client.entry("sasl.mechanism".into()).or_insert_with(|| "PLAIN".into());
        if !client.contains_key("sasl.password") {
            let absent = |_| invalid(&format!("give a password there, or in {PASSWORD_VARIABLE}"));
            client
                .insert("sasl.password".into(), std::env::var(PASSWORD_VARIABLE).map_err(absent)?);
        }
    }
    Ok(())
}

fn server(authority: &str) -> Result<String, Invalid> {
    let (host, port) = url::split_authority(authority)?;
    let port = if port.is_empty() { Ok(DEFAULT_PORT) } else { port.parse() };
    let port = port.map_err(|_| invalid("a port is not a number up to 65535"))?;
    match host {
        "" => Err(invalid("it names no broker")),
        _ if host.contains(':') => Ok(format!("[{host}]:{port}")),
        _ => Ok(format!("{host}:{port}")),
    }
}

fn invalid(cause: &str) -> Invalid {
    Invalid(cause.to_owned())
}
