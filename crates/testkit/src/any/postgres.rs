//! PostgreSQL behind the engine-neutral interface.

use postgres::types::Type;
use postgres::{Client, Config, Error, NoTls, SimpleQueryMessage};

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

    fn application(&self) -> Connector {
        application_at(self.url_as(Role::App))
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

pub(crate) fn application_at(url: String) -> Connector {
    // The timeout turns a lock that is never released into an error rather than a hung test.
    let options = "-c statement_timeout=60s";
    Box::new(move || {
        let mut config = url.parse::<Config>()?;
        Ok(Box::new(config.application_name("ledger").options(options).connect(NoTls)?))
    })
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

    fn change(&mut self, sql: &str) -> Result<u64, Failure> {
        Ok(self.query_typed(&format!("{sql} RETURNING 1"), &[])?.len() as u64)
    }

    fn insert(&mut self, sql: &str) -> Result<i64, Failure> {
        Ok(self.query_typed(&format!("{sql} RETURNING id::bigint"), &[])?[0].get(0))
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
            _ if is_disconnection(&error) => Self::Disconnected(explain(&error)),
            _ => Self::Refused(explain(&error)),
        }
    }
}

/// Class 57P is a server that is stopping or starting, and 08 a broken connection.
fn is_disconnection(error: &Error) -> bool {
    error
        .code()
        .is_none_or(|state| ["57P", "08"].iter().any(|class| state.code().starts_with(class)))
}
