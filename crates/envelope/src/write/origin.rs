//! What all messages of one database have in common, and their `source` block.

use std::time::SystemTime;

use segue_core::{Database, Engine, Position, TableName, join};

use super::text::{integer, quoted};

const VERSION: &str = concat!("segue-", env!("CARGO_PKG_VERSION"));
const SNAPSHOT_FIELD: &str = r#"{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,"parameters":{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},"default":"false","field":"snapshot"}"#;

/// A type, whether it is optional, and a name.
type Simple<'a> = (&'a str, bool, &'a str);

const POSTGRES_FIELDS: &[Simple] = &[
    ("string", false, "schema"),
    ("string", false, "table"),
    ("int64", true, "txId"),
    ("int64", true, "lsn"),
    ("int64", true, "xmin"),
    ("string", true, "origin"),
    ("int64", true, "origin_lsn"),
];
const MYSQL_FIELDS: &[Simple] = &[
    ("string", true, "table"),
    ("int64", false, "server_id"),
    ("string", true, "gtid"),
    ("string", false, "file"),
    ("int64", false, "pos"),
    ("int32", false, "row"),
    ("int64", true, "thread"),
    ("string", true, "query"),
];
const MONGO_FIELDS: &[Simple] = &[
    ("string", false, "collection"),
    ("int32", false, "ord"),
    ("string", true, "lsid"),
    ("int64", true, "txnNumber"),
    ("int64", true, "wallTime"),
];
const SQLITE_FIELDS: &[Simple] = &[("string", false, "table")];

pub fn simple_fields(fields: &[Simple<'_>]) -> String {
    let field = |(kind, optional, name): &Simple<'_>| {
        format!(r#"{{"type":"{kind}","optional":{optional},"field":"{name}"}}"#)
    };
    join(fields.iter().map(field), ",")
}

/// When and where in the log a change was made.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    pub is_snapshot: bool,
    pub transaction: Option<u64>,
    pub position: Position,
    /// Orders the changes at one position.
    pub index: u32,
    /// Since 1970, as is `sent_at_micros`.
    pub changed_at_micros: i64,
    pub sent_at_micros: i64,
}

impl Stamp {
    /// For the rows of a snapshot that is taken now.
    pub fn of_snapshot(position: Position) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        Self {
            is_snapshot: true,
            transaction: None,
            position,
            index: 1,
            changed_at_micros: now,
            sent_at_micros: now,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Origin {
    engine: Engine,
    has_schemas: bool,
    prefix: String,
    database: String,
}

impl Origin {
    pub fn new(source: &dyn Database, prefix: &str, has_schemas: bool) -> Self {
        let (engine, database) = (source.engine(), source.own_name().to_owned());
        Self { engine, has_schemas, prefix: prefix.to_owned(), database }
    }

    pub fn has_schemas(&self) -> bool {
        self.has_schemas
    }

    pub fn topic(&self, table: &TableName) -> String {
        let middle = if table.schema.is_empty() { &self.database } else { &table.schema };
        let is_legal = |unit: &u8| unit.is_ascii_alphanumeric() || b"._-".contains(unit);
        let legal = |unit: u16| u8::try_from(unit).ok().filter(is_legal).map_or('_', char::from);
        format!("{}.{middle}.{}", self.prefix, table.name).encode_utf16().map(legal).collect()
    }

    /// Its name in `source`, that of its schema, and its own fields.
    fn connector(&self) -> (&'static str, &'static str, &'static [Simple<'static>]) {
        match self.engine {
            Engine::Postgres => ("postgresql", "postgresql", POSTGRES_FIELDS),
            Engine::MySql => ("mysql", "mysql", MYSQL_FIELDS),
            Engine::Mongo => ("mongodb", "mongo", MONGO_FIELDS),
            Engine::Sqlite => ("sqlite", "sqlite", SQLITE_FIELDS),
        }
    }

    /// The schemas of the fields that follow the row.
    pub(super) fn trailing_schemas(&self) -> String {
        let (_, package, own) = self.connector();
        let [first, second, own, transaction, last] = [
            &[
                ("string", false, "version"),
                ("string", false, "connector"),
                ("string", false, "name"),
                ("int64", false, "ts_ms"),
            ][..],
            &[
                ("string", false, "db"),
                ("string", true, "sequence"),
                ("int64", true, "ts_us"),
                ("int64", true, "ts_ns"),
            ],
            own,
            &[
                ("string", false, "id"),
                ("int64", false, "total_order"),
                ("int64", false, "data_collection_order"),
            ],
            &[
                ("string", false, "op"),
                ("int64", true, "ts_ms"),
                ("int64", true, "ts_us"),
                ("int64", true, "ts_ns"),
            ],
        ]
        .map(simple_fields);
        format!(
            r#"{{"type":"struct","fields":[{first},{SNAPSHOT_FIELD},{second},{own}],"optional":false,"name":"io.debezium.connector.{package}.Source","version":1,"field":"source"}},{{"type":"struct","fields":[{transaction}],"optional":true,"name":"event.block","version":1,"field":"transaction"}},{last}"#
        )
    }

    pub(super) fn trailer(&self, table: &TableName) -> Trailer {
        let (connector, prefix) = (self.connector().0, quoted(&self.prefix));
        let (schema, name) = (quoted(&table.schema), quoted(&table.name));
        Trailer {
            engine: self.engine,
            opening: format!(
                r#","source":{{"version":"{VERSION}","connector":"{connector}","name":{prefix},"ts_ms":"#
            ),
            database: format!(r#"","db":{},"sequence":"[\""#, quoted(&self.database)),
            table: match self.engine {
                Engine::Postgres => format!(r#","schema":{schema},"table":{name},"txId":"#),
                Engine::MySql => {
                    format!(r#","table":{name},"server_id":0,"gtid":null,"file":"","pos":"#)
                }
                Engine::Mongo => format!(r#","collection":{name},"ord":"#),
                Engine::Sqlite => format!(r#","table":{name}"#),
            },
        }
    }
}

/// The fields that follow the row, in the messages of one table.
pub struct Trailer {
    engine: Engine,
    opening: String,
    database: String,
    table: String,
}

impl Trailer {
    pub fn write(&self, operation: u8, stamp: &Stamp, out: &mut Vec<u8>) {
        let put = |text: &str, number: u64, out: &mut Vec<u8>| {
            out.extend_from_slice(text.as_bytes());
            integer(number, out);
        };
        let (changed, sent) = (stamp.changed_at_micros as u64, stamp.sent_at_micros as u64);
        let (position, index) = (stamp.position.0, u64::from(stamp.index));
        put(&self.opening, changed / 1000, out);
        out.extend_from_slice(br#","snapshot":""#);
        out.extend_from_slice(if stamp.is_snapshot { b"true" } else { b"false" });
        put(&self.database, position, out);
        put(r#"\",\""#, index, out);
        put(r#"\"]","ts_us":"#, changed, out);
        put(r#","ts_ns":"#, changed * 1000, out);
        out.extend_from_slice(self.table.as_bytes());
        match self.engine {
            Engine::Postgres => {
                match stamp.transaction {
                    Some(id) => integer(id, out),
                    None => out.extend_from_slice(b"null"),
                }
                put(r#","lsn":"#, position, out);
                out.extend_from_slice(br#","xmin":null,"origin":null,"origin_lsn":null"#);
            }
            Engine::MySql => {
                integer(position, out);
                put(r#","row":"#, index, out);
                out.extend_from_slice(br#","thread":null,"query":null"#);
            }
            Engine::Mongo => {
                integer(position as i32, out);
                out.extend_from_slice(br#","lsid":null,"txnNumber":null,"wallTime":null"#);
            }
            Engine::Sqlite => {}
        }
        out.extend_from_slice(br#"},"transaction":null,"op":""#);
        out.push(operation);
        put(r#"","ts_ms":"#, sent / 1000, out);
        put(r#","ts_us":"#, sent, out);
        put(r#","ts_ns":"#, sent * 1000, out);
        out.push(b'}');
    }
}
