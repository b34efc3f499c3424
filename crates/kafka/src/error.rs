//! Which of Kafka's errors pass by themselves, and what to do about the others.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use segue_core::Error;

use crate::Kafka;
use crate::url::PASSWORD_VARIABLE;

pub fn code(error: &KafkaError) -> Code {
    match error {
        KafkaError::AdminOp(code) => *code,
        other => other.rdkafka_error_code().unwrap_or(Code::Fail),
    }
}

/// Whether the broker and we cannot agree on who is who. A dropped connection has the same codes.
pub fn is_refusal(code: Code, reason: &str) -> bool {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    match code {
        Code::SSL => says(&["certificate"]),
        Code::Authentication => !says(&["transport failure", "Timed out", "timed out"]),
        _ => false,
    }
}

impl Kafka {
    /// `doing` follows "cannot". `reason` is the client's own account, if it gave one.
    pub(crate) fn failure(&self, doing: &str, code: Code, reason: &str) -> Error {
        let cause = if reason.is_empty() { code.to_string() } else { reason.to_owned() };
        let message = format!("cannot {doing} at kafka://{}: {cause}", self.settings.servers);
        let remedy = match code {
            Code::SSL if is_refusal(code, reason) => {
                "name the authority that signed the broker's certificate with ssl.ca.location, and \
                 use a host name that the certificate has"
            }
            Code::Authentication if is_refusal(code, reason) => &format!(
                "check the user, the password (in the URL or {PASSWORD_VARIABLE}) and sasl.mechanism"
            ),
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed => "grant that to this account in Kafka's ACLs",
            Code::InvalidTopic => "a topic's name has up to 249 letters, digits, . _ and -",
            Code::InvalidPartitions | Code::InvalidReplicationFactor => {
                "set partitions and replication.factor in the URL to what the cluster can hold"
            }
            Code::InvalidConfig | Code::PolicyViolation | Code::TopicDeletionDisabled => {
                "the cluster's rules forbid it; have its operator do it"
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                "raise the topic's max.message.bytes, then run again"
            }
            Code::InvalidRecord => "a compacted topic takes no message without a key",
            Code::InvalidSessionTimeout => "set a session.timeout.ms that the broker allows",
            Code::InconsistentGroupProtocol => "another program uses that group; stop it",
            Code::UnsupportedFeature | Code::UnsupportedVersion => "upgrade the brokers",
            Code::AllBrokersDown | Code::BrokerTransportFailure | Code::Resolve | Code::SSL => {
                return Error::transient(message).hint(
                    "check that the broker runs, its address and advertised.listeners, and \
                     security.protocol in the URL",
                );
            }
            _ => return Error::transient(message),
        };
        Error::failed(message).hint(remedy)
    }

    /// A client that cannot even be created has a setting that it cannot follow.
    pub(crate) fn unusable(&self, error: KafkaError) -> Error {
        let cause = match error {
            KafkaError::ClientCreation(cause) => cause,
            _ => "a setting is wrong".to_owned(),
        };
        Error::failed(format!("cannot connect to kafka://{}: {cause}", self.settings.servers))
            .hint("check the URL's settings, and the files that they name")
    }
}

pub fn discarded(what: &str) -> Error {
    Error::failed(format!("the broker no longer has {what}"))
}
