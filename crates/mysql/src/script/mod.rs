//! Statements with cells in them, which arrive exactly or not at all.

mod condition;
mod json;
mod scratch;

pub use condition::{KEYS_PER_STATEMENT, Match};
pub use json::has_fragile_numbers;
pub use scratch::{ROW_NUMBER, Scratch, column_definitions, numbered};
use segue_core::{Cell, Error, Result, Row};
use segue_mysqlclient::{Outcome, put_escaped};

use crate::catalog::{Attribute, Class};
use crate::session::{SQL_MODE, Session};
use crate::sql::join;

/// Deprecations, and a remark on statement-based logging.
const HARMLESS_WARNINGS: [&str; 4] = ["1287", "1592", "1681", "3719"];
const LARGE_VALUE: &str = "@_segue_value";

/// Statements that are sent as one request.
pub struct Script {
    text: Vec<u8>,
    statements: usize,
    /// Values that would make the request too long. They go ahead, into variables.
    large: Vec<Vec<u8>>,
    packet_bytes: usize,
    is_mariadb: bool,
    expected_warnings: usize,
}

impl Script {
    pub fn new(session: &Session) -> Self {
        Self {
            text: Vec::new(),
            statements: 0,
            large: Vec::new(),
            packet_bytes: session.limits().packet_bytes,
            is_mariadb: session.is_mariadb(),
            expected_warnings: 0,
        }
    }

    /// How many bytes of rows surely fit in a request, whatever is written around each cell.
    pub fn batch_bytes(&self) -> usize {
        (self.packet_bytes / 32).min(1 << 20)
    }

    pub fn statements(&self) -> usize {
        self.statements
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Starts the next statement.
    pub fn begin(&mut self, sql: &str) -> &mut Self {
        self.statements += 1;
        self.push(if self.statements == 1 { "" } else { ";" }).push(sql)
    }

    /// Starts a statement that stores values in `columns`.
    pub fn begin_storing(&mut self, columns: &[&Attribute], sql: &str) -> &mut Self {
        if !self.is_mariadb || columns.iter().all(|column| column.class != Class::Enum) {
            return self.begin(sql);
        }
        // Only then does MariaDB take an ENUM's invalid value. Any other fault is still a warning.
        let lenient = SQL_MODE.replace("STRICT_ALL_TABLES,", "");
        self.begin(&format!("SET STATEMENT sql_mode = '{lenient}' FOR {sql}"))
    }

    pub fn push(&mut self, sql: &str) -> &mut Self {
        self.text.extend_from_slice(sql.as_bytes());
        self
    }

    /// The cells of `row`, separated by commas.
    pub fn values(&mut self, columns: &[&Attribute], row: Row<'_>) -> &mut Self {
        for (index, (column, cell)) in columns.iter().zip(row.cells()).enumerate() {
            self.push(if index == 0 { "" } else { "," }).value(column, cell);
        }
        self
    }

    /// What stores `cell` in `column`.
    pub fn value(&mut self, column: &Attribute, cell: Cell<'_>) -> &mut Self {
        let Cell::Value(value) = cell else { return self.push("NULL") };
        match column.class {
            Class::Integer | Class::Year | Class::Bit | Class::Decimal | Class::Float => {
                self.number(value)
            }
            Class::Text | Class::Bytes | Class::Spatial => self.binary(value),
            Class::Enum if value.is_empty() => {
                let spelling = self.empty_label(column);
                self.utf8(spelling.as_bytes())
            }
            Class::Json => self.json(value),
            Class::Temporal | Class::Enum | Class::Set | Class::Printed => self.utf8(value),
        }
    }

    /// How an ENUM's empty cell is written. Unless it is a label it is the invalid value, whose
    /// number is zero.
    pub fn empty_label(&mut self, column: &Attribute) -> String {
        if column.labels.iter().any(String::is_empty) {
            return String::new();
        }
        self.expected_warnings += usize::from(self.is_mariadb);
        let mut zero = "0".to_owned();
        while column.labels.contains(&zero) {
            zero.push('0');
        }
        zero
    }

    fn number(&mut self, value: &[u8]) -> &mut Self {
        let is_plain = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'.' | b'e');
        match str::from_utf8(value) {
            Ok(digits) if value.iter().all(is_plain) && digits.parse::<f64>().is_ok() => {
                self.push(digits)
            }
            _ => self.utf8(value),
        }
    }

    pub fn binary(&mut self, value: &[u8]) -> &mut Self {
        self.string(Some("binary"), value)
    }

    fn utf8(&mut self, value: &[u8]) -> &mut Self {
        self.string(None, value)
    }

    /// `value` is in `charset`, or else in the connection's.
    fn string(&mut self, charset: Option<&str>, value: &[u8]) -> &mut Self {
        if self.text.len() + 2 * value.len() > self.packet_bytes / 4 * 3 {
            let variable = format!("{LARGE_VALUE}{}", self.large.len());
            self.large.push(value.to_vec());
            return self
                .push(&format!("CONVERT({variable} USING {})", charset.unwrap_or("utf8mb4")));
        }
        if let Some(charset) = charset {
            self.push("_").push(charset);
        }
        put_escaped(&mut self.text, value);
        self
    }

    /// Runs the statements, and fails if the server warns of anything.
    pub async fn send(self, session: &mut Session) -> Result<Vec<Outcome>> {
        self.send_large_values(session).await?;
        let outcomes = session.run(&self.text).await?;
        self.check_warnings(session, &outcomes).await?;
        Ok(outcomes)
    }

    pub async fn send_large_values(&self, session: &mut Session) -> Result<()> {
        for (number, value) in self.large.iter().enumerate() {
            if value.len() > self.packet_bytes {
                let (role, bytes) = (session.role(), value.len());
                let cause = format!("a value of {bytes} bytes is more than the {role} accepts");
                return Err(
                    Error::failed(cause).hint(format!("raise the {role}'s max_allowed_packet"))
                );
            }
            let variable = format!("{LARGE_VALUE}{number}");
            session.run(format!("SET {variable} = _binary''")).await?;
            for piece in value.chunks(self.packet_bytes / 4) {
                let mut sql = format!("SET {variable} = CONCAT({variable}, _binary").into_bytes();
                put_escaped(&mut sql, piece);
                sql.push(b')');
                session.run(sql).await?;
            }
        }
        Ok(())
    }

    pub async fn check_warnings(&self, session: &mut Session, outcomes: &[Outcome]) -> Result<()> {
        let count: usize = outcomes.iter().map(|outcome| usize::from(outcome.warnings)).sum();
        if count == self.expected_warnings && count < usize::from(u16::MAX) {
            return Ok(());
        }
        let mut listed = session.rows("SHOW WARNINGS").await?;
        let is_complete = listed.len() == count;
        listed.retain(|warning| !HARMLESS_WARNINGS.contains(&warning.text(1)));
        if is_complete && listed.len() == self.expected_warnings {
            return Ok(());
        }
        let messages = join(listed.iter().take(3).map(|warning| warning.text(2)), "; ");
        Err(Error::failed(format!("{}: {messages}", session.role())))
    }
}

/// Cuts `items` into runs of at most `most` items, and of about `bytes` by their `size`.
pub fn batches<T>(
    mut items: &[T],
    most: usize,
    bytes: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take(most).take_while(|item| {
            total += size(item);
            total <= bytes
        });
        items.split_off(..fitting.count().max(1))
    })
}
