//! Topics applied to databases.

mod changes;
mod offsets;
mod plain;
mod producers;

use std::ops::Deref;

use segue_testkit::kafka::{Broker, Message};
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, Engine, NEWEST, Output, Server, sqlite};
use serde_json::{Value, json};

use crate::support::Fixture;

const ENGINES: [Engine; 3] = [Engine::Postgres, Engine::MySql, Engine::Sqlite];

fn database(engine: Engine) -> Box<dyn AnyDatabase> {
    match engine {
        Engine::Postgres => Box::new(Server::shared(NEWEST).database()),
        Engine::MySql => Box::new(mysql::Server::shared(Flavour::MySql84).database()),
        Engine::Sqlite => Box::new(sqlite::Database::create()),
    }
}

/// A workflow from the topics with a prefix of their own.
struct Subscriber {
    fixture: Fixture<()>,
    broker: Broker,
    prefix: String,
    target: Box<dyn AnyDatabase>,
}

impl Deref for Subscriber {
    type Target = Fixture<()>;

    fn deref(&self) -> &Fixture<()> {
        &self.fixture
    }
}

impl Subscriber {
    fn new(engine: Engine) -> Self {
        Self::of(&Broker::shared().unused_name(), database(engine))
    }

    fn of(prefix: &str, target: Box<dyn AnyDatabase>) -> Self {
        let broker = Broker::shared();
        let fixture = Fixture::with_urls((), (), broker.url(prefix), target.url());
        Self { fixture, broker, prefix: prefix.to_owned(), target }
    }

    fn topic(&self, table: &str) -> String {
        format!("{}.public.{table}", self.prefix)
    }

    fn create(&self, table: &str, partitions: i32) {
        self.broker.create_topic(&self.topic(table), partitions, &[]);
    }

    fn send(&self, table: &str, messages: impl IntoIterator<Item = Message>) {
        self.broker.produce(&self.topic(table), messages);
    }

    /// Starts the workflow, which is to stop.
    #[track_caller]
    fn refusal(&self) -> Output {
        self.start_move(&[], &[]).wait().exits(1)
    }
}

/// A change as Debezium writes it, to a table whose key is `id`. Types follow from the values.
fn change(operation: &str, lsn: u64, row: Value) -> Message {
    let key = json!({"id": row["id"]});
    let key = json!({"schema": schema(&key), "payload": key}).to_string();
    let (before, after) = if operation == "d" { (row, Value::Null) } else { (Value::Null, row) };
    Message { key: Some(key.into()), ..keyless(operation, lsn, before, after) }
}

fn keyless(operation: &str, lsn: u64, before: Value, after: Value) -> Message {
    let mut row = schema(if after.is_null() { &before } else { &after });
    row["field"] = "after".into();
    let sequence = format!("[null,\"{lsn}\"]");
    let source = json!({"connector": "postgresql", "lsn": lsn, "sequence": sequence, "ts_ms": lsn});
    let payload = json!({"before": before, "after": after, "source": source, "op": operation});
    let value = json!({"schema": {"type": "struct", "fields": [row]}, "payload": payload});
    Message::new(None, Some(&value.to_string()))
}

fn schema(row: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| json!({"field": name, "type": if value.is_string() { "string" } else { "int32" }});
    let fields: Vec<_> = row.as_object().into_iter().flatten().map(field).collect();
    json!({"type": "struct", "fields": fields})
}

fn tombstone(id: i32) -> Message {
    Message { value: None, ..change("d", 0, json!({"id": id})) }
}

fn within(partition: i32, message: Message) -> Message {
    Message { partition: Some(partition), ..message }
}
