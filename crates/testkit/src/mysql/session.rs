//! MySQL behind the engine-neutral interface.

use ::mysql::consts::ColumnType;
use ::mysql::prelude::Queryable;
use ::mysql::{Column, Conn, Error, Row, Value};

use super::{Account, Database};
use crate::any::{AnyDatabase, Connector, Engine, Failure, NormalRow, Session, normal};
use crate::workload::FENCED;

const BINARY: u16 = 63;

/// Runs several statements. The driver's `query_drop` hides an error in any but the first.
pub fn run_all(client: &mut Conn, sql: &str) -> ::mysql::Result<()> {
    let mut results = client.query_iter(sql)?;
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}

impl AnyDatabase for Database {
    fn engine(&self) -> Engine {
        Engine::MySql
    }

    fn url(&self) -> String {
        Database::url(self)
    }

    fn connector(&self) -> Connector {
        let database = self.clone();
        Box::new(move || {
            let mut client = database.server().connect(Account::Admin, Some(database.name()))?;
            client.query_drop("SET time_zone = '+00:00'")?;
            Ok(Box::new(client))
        })
    }

    fn tables(&self) -> Vec<String> {
        self.column(
            r"SELECT table_name FROM information_schema.tables WHERE table_schema = database()
              AND table_type <> 'VIEW' AND table_name NOT LIKE '\_segue%' ORDER BY 1",
        )
    }

    fn columns(&self, table: &str) -> Vec<String> {
        let query = "SELECT column_name FROM information_schema.columns
                     WHERE table_schema = database() AND table_name = ? ORDER BY ordinal_position";
        super::database::succeed(query, self.client().exec(query, (table,)))
    }

    fn leftovers(&self) -> Vec<String> {
        self.column(
            "SELECT concat(kind, ' ', name) FROM (
                 SELECT 'table' AS kind, table_name AS name, table_schema AS home
                     FROM information_schema.tables
                 UNION ALL SELECT 'trigger', trigger_name, trigger_schema FROM information_schema.triggers
                 UNION ALL SELECT 'routine', routine_name, routine_schema FROM information_schema.routines
                 UNION ALL SELECT 'index', index_name, table_schema FROM information_schema.statistics
                 UNION ALL SELECT 'constraint', constraint_name, table_schema
                     FROM information_schema.table_constraints
             ) AS objects WHERE home = database() AND lower(name) LIKE '%segue%'
             UNION SELECT concat('guard in trigger ', trigger_name) FROM information_schema.triggers
                 WHERE trigger_schema = database() AND action_statement LIKE '%segue%'
                   AND trigger_name NOT LIKE '%segue%'
             UNION SELECT concat('guard in event ', event_name) FROM information_schema.events
                 WHERE event_schema = database() AND event_definition LIKE '%segue%'
             ORDER BY 1",
        )
    }

    fn tamper(&self, workflow: &str, sql: &str) {
        self.execute(&format!("SET @_segue_writer = '{workflow}'; {sql}"));
    }
}

impl Session for Conn {
    fn run(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(run_all(self, sql)?)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<NormalRow>, Failure> {
        // Prepared, since text has only six digits of a FLOAT.
        let rows: Vec<Row> = self.exec(sql, ())?;
        let normalize = |row: Row| {
            let columns = row.columns();
            columns.iter().zip(row.unwrap()).map(|(column, value)| cell(column, value)).collect()
        };
        Ok(rows.into_iter().map(normalize).collect())
    }

    fn change(&mut self, sql: &str) -> Result<u64, Failure> {
        self.query_drop(sql)?;
        Ok(self.affected_rows())
    }

    fn insert(&mut self, sql: &str) -> Result<i64, Failure> {
        self.query_drop(sql)?;
        Ok(self.last_insert_id().cast_signed())
    }
}

fn cell(column: &Column, value: Value) -> Option<String> {
    Some(match value {
        Value::NULL => return None,
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => f64::from(number).to_string(),
        Value::Double(number) => number.to_string(),
        Value::Date(year, month, day, hour, minute, second, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            if column.column_type() == ColumnType::MYSQL_TYPE_DATE {
                return Some(date);
            }
            normal::fraction(&format!("{date} {hour:02}:{minute:02}:{second:02}.{micros:06}"))
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if negative { "-" } else { "" }, days * 24 + u32::from(hours));
            normal::fraction(&format!("{sign}{hours:02}:{minute:02}:{second:02}.{micros:06}"))
        }
        Value::Bytes(bytes) => match column.column_type() {
            ColumnType::MYSQL_TYPE_NEWDECIMAL => normal::fraction(&String::from_utf8_lossy(&bytes)),
            ColumnType::MYSQL_TYPE_JSON => normal::json(&String::from_utf8_lossy(&bytes)),
            ColumnType::MYSQL_TYPE_BIT => {
                bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)).to_string()
            }
            _ if column.character_set() == BINARY => normal::bytes(&bytes),
            _ => normal::text(&bytes),
        },
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::MySqlError(refusal) if refusal.state == FENCED => Self::Fenced,
            Error::MySqlError(refusal) if !refusal.state.starts_with("08") => {
                Self::Refused(refusal.to_string())
            }
            _ => Self::Disconnected(error.to_string()),
        }
    }
}
