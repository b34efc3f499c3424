//! Databases published to topics.

mod debezium;
mod faults;
mod rows;

use std::collections::BTreeMap;
use std::ops::Deref;

use segue_testkit::AnyDatabase;
use segue_testkit::kafka::{Broker, Message};
use serde_json::Value;

use crate::support::Fixture;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A workflow to topics with a prefix of their own.
struct Publisher {
    fixture: Fixture<()>,
    broker: Broker,
    prefix: String,
    schema: String,
}

impl Deref for Publisher {
    type Target = Fixture<()>;

    fn deref(&self) -> &Fixture<()> {
        &self.fixture
    }
}

impl Publisher {
    fn new(from: String, schema: &str, query: &str) -> Self {
        Self::on(Broker::shared(), from, schema, query)
    }

    fn on(broker: Broker, from: String, schema: &str, query: &str) -> Self {
        let prefix = broker.unused_name();
        let fixture = Fixture::with_urls((), (), from, broker.url(&format!("{prefix}?{query}")));
        Self { fixture, broker, prefix, schema: schema.to_owned() }
    }

    fn topic(&self, table: &str) -> String {
        format!("{}.{}.{table}", self.prefix, self.schema)
    }

    fn messages(&self, table: &str) -> Vec<Message> {
        self.broker.messages(&self.topic(table))
    }

    /// Each message's `op`, with `-` for a tombstone.
    fn operations(&self, table: &str) -> String {
        let operation = |it: &Message| payload(it)["op"].as_str().unwrap_or("-").to_owned();
        self.messages(table).iter().map(operation).collect()
    }

    /// The rows that a consumer ends up with, each as its values between `|`, sorted.
    fn folded(&self, table: &str, columns: &[&str]) -> Vec<String> {
        let line = |row: &Value| {
            let text = |name: &&str| match &row[*name] {
                Value::Null => "NULL".to_owned(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            columns.iter().map(text).collect::<Vec<_>>().join("|")
        };
        let (mut keyed, mut keyless) = (BTreeMap::<_, Value>::new(), Vec::new());
        for message in self.messages(table) {
            let (mut change, partition) = (payload(&message), message.partition);
            let (before, mut after) = (change["before"].take(), change["after"].take());
            match (message.key, after.as_object_mut()) {
                _ if change["op"] == "t" => {
                    keyed.retain(|(own, _), _| *own != partition);
                    keyless.retain(|_| partition != Some(0));
                }
                (Some(key), None) => drop(keyed.remove(&(partition, key))),
                (Some(key), Some(row)) => {
                    let place = (partition, key);
                    for (name, value) in row.iter_mut().filter(|it| it.1 == UNAVAILABLE) {
                        *value = keyed[&place][name].clone();
                    }
                    keyed.insert(place, after);
                }
                (None, _) => {
                    if !before.is_null() {
                        keyless.remove(keyless.iter().position(|it| *it == before).unwrap());
                    }
                    keyless.extend(after.is_object().then_some(after));
                }
            }
        }
        let mut lines: Vec<_> = keyed.values().chain(&keyless).map(line).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    fn assert_holds(&self, source: &dyn AnyDatabase, table: &str, columns: &[&str]) {
        let mut rows = source.lines(&format!("SELECT {} FROM {table}", columns.join(", ")));
        rows.sort();
        assert_eq!(self.folded(table, columns), rows);
    }

    /// Asserts that no message shows a lower `n` than an earlier one with its key.
    #[track_caller]
    fn assert_never_goes_back(&self, table: &str) {
        let mut latest = BTreeMap::new();
        for message in self.messages(table) {
            if let Some(n) = payload(&message)["after"]["n"].as_i64() {
                let earlier = latest.insert(message.key, n);
                assert!(earlier <= Some(n), "{n} comes after {earlier:?}");
            }
        }
    }
}

/// `Null` for a tombstone.
fn payload(message: &Message) -> Value {
    let mut value = message.json_value();
    value.get_mut("payload").map(Value::take).unwrap_or(value)
}
