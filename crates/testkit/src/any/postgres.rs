//! PostgreSQL behind the engine-neutral interface.

use postgres::types::Type;
use postgres::{Client, Error, SimpleQueryMessage};

use super::{AnyDatabase, Connector, Engine, Failure, NormalRow, Session, normal};
use crate::database::{Database, Role, explain};
use crate::workload::FENCED;

const SESSION: &str =
    "SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET extra_float_digits = 3;
                       SET bytea_output = hex; SET client_encoding = 'UTF8'";

impl AnyDatabase for Database {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn url(&self) -> String {
        Database::url(self)
    }

    fn connector(&self) -> Connector {
        let (server, name) = (self.server().clone(), self.name().to_owned());
        Box::new(move || {
            let mut client = server.connect(Role::Admin, &name)?;
            client.batch_execute(SESSION)?;
            Ok(Box::new(client))
        })
    }

    fn tables(&self) -> Vec<String> {
        self.column(
            "SELECT relname::text FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
             AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1",
        )
    }

    fn columns(&self, table: &str) -> Vec<String> {
        self.column(&format!(
            "SELECT attname::text FROM pg_attribute WHERE attrelid = $name${}$name$::regclass
             AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            self.quote(table)
        ))
    }

    fn leftovers(&self) -> Vec<String> {
        crate::judge::leftovers(self)
    }

    fn tamper(&self, workflow: &str, sql: &str) {
        self.execute_as(Role::Superuser, &format!("SET segue.writer = '{workflow}'; {sql}"));
    }
}

impl Session for Client {
    fn run(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.batch_execute(sql)?)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<NormalRow>, Failure> {
        let statement = self.prepare(sql)?;
        let normalize = |message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            let columns = statement.columns().iter().enumerate();
            Some(columns.map(|(at, column)| Some(cell(column.type_(), row.get(at)?))).collect())
        };
        Ok(self.simple_query(sql)?.into_iter().filter_map(normalize).collect())
    }
}

fn cell(kind: &Type, text: &str) -> String {
    match *kind {
        Type::BOOL => u8::from(text == "t").to_string(),
        Type::FLOAT4 => f64::from(text.parse::<f32>().expect("a float")).to_string(),
        Type::FLOAT8 => text.parse::<f64>().expect("a float").to_string(),
        Type::NUMERIC => normal::fraction(text),
        Type::TIMESTAMPTZ => text.replace("+00", ""),
        Type::BPCHAR => text.trim_end_matches(' ').to_owned(),
        Type::JSON | Type::JSONB => normal::json(text),
        Type::BIT | Type::VARBIT => {
            u64::from_str_radix(text, 2).map_or_else(|_| text.to_owned(), |bits| bits.to_string())
        }
        _ => text.to_owned(),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(state) if state.code() == FENCED => Self::Fenced,
            _ if crate::database::is_disconnection(&error) => Self::Disconnected(explain(&error)),
            _ => Self::Refused(explain(&error)),
        }
    }
}
