//! The state of a session that can move: reading it from one server, and setting it on another.

use std::collections::{BTreeMap, BTreeSet};

use segue_mysqlclient::{Error, Outcome, quote_bytes};
use segue_wire::mysql::command;

use super::Stop;
use super::link::Link;
use super::names::Selected;
use crate::sql::mysql::{CHARACTER_SETS, Recalled};

const UNKNOWN_VARIABLE: u16 = 1193;
const GLOBAL_VARIABLE: u16 = 1238;
const SYNTAX_ERROR: u16 = 1064;
/// Zero unless the session has stopped its clock.
const TIMESTAMP: &str = "IF(ABS(@@timestamp - UNIX_TIMESTAMP(SYSDATE(6))) < 1, 0, @@timestamp)";
/// MySQL's names, and those of MariaDB before 11.1.
const SYNONYMS: [(&str, &str); 2] = [
    ("@@session.transaction_isolation", "@@session.tx_isolation"),
    ("@@session.transaction_read_only", "@@session.tx_read_only"),
];
/// Each variable takes this many columns.
const COLUMNS: usize = 4;
const FIXED_COLUMNS: usize = 5;

#[derive(Clone, Default)]
pub struct Portable {
    /// Those that statements have named, as `@name` or `@@session.name`.
    pub variables: BTreeSet<Vec<u8>>,
    pub role: Option<Vec<u8>>,
    /// The `PREPARE` of each name.
    pub statements: BTreeMap<String, Vec<u8>>,
    /// The last `COM_SET_OPTION`.
    pub option: Option<Vec<u8>>,
    /// Whether the server has run anything for the client since `values` were read.
    pub is_stale: bool,
    /// Set while the server's own answers are about the proxy's statements.
    pub recalled: Option<Recalled>,
    pub selected: Selected,
    /// Variables and literals, in the order in which to set them.
    values: Vec<(Vec<u8>, String)>,
}

impl Portable {
    pub fn new(selected: Selected) -> Self {
        Self { selected, ..Self::default() }
    }

    /// A reset keeps the database and the options, and may not return to the login's character set.
    pub fn after_reset(old: &Self) -> Self {
        let variables =
            CHARACTER_SETS.iter().map(|name| format!("@@session.{name}").into()).collect();
        Self {
            variables,
            option: old.option.clone(),
            is_stale: true,
            ..Self::new(old.selected.clone())
        }
    }

    pub async fn read(&mut self, link: &mut Link) -> Result<(), Stop> {
        if !self.is_stale {
            return Ok(());
        }
        let outcome = match ask(link, &self.variables).await {
            Err(error) if names_no_variable(&error) => {
                for name in self.variables.clone() {
                    if ask(link, [&name]).await.is_err_and(|error| names_no_variable(&error)) {
                        self.variables.remove(&name);
                    }
                }
                ask(link, &self.variables).await?
            }
            outcome => outcome?,
        };
        let row = outcome.rows.first().ok_or(Stop::Gone)?;
        self.recalled
            .get_or_insert(Recalled { found_rows: row.parse(0)?, row_count: row.parse(1)? });
        self.selected = match row.get(2) {
            None => Selected::Nothing,
            Some(name) if name == link.name => Selected::Routed,
            Some(name) => Selected::Other(name.to_owned()),
        };
        let literals = (FIXED_COLUMNS..).step_by(COLUMNS).map(|column| literal(&outcome, column));
        self.values = self.variables.iter().cloned().zip(literals).collect();
        self.values.push((b"@@session.last_insert_id".into(), row.parse::<u64>(3)?.to_string()));
        self.values.push((b"@@session.autocommit".into(), row.parse::<u8>(4)?.to_string()));
        self.is_stale = false;
        Ok(())
    }

    pub async fn restore(&self, link: &mut Link) -> Result<(), Stop> {
        if let Some(role) = &self.role {
            link.run(role).await?;
        }
        if let Some(name) = self.selected.name(&link.name).map(str::to_owned) {
            link.command(&[&[command::INIT_DB], name.as_bytes()]).await?;
        }
        if let Some(option) = &self.option {
            link.command(&[option]).await?;
        }
        let mut sql = Vec::new();
        for (name, literal) in &self.values {
            sql.extend_from_slice(if sql.is_empty() { b"SET " } else { b", " });
            sql.extend([spelled_for(link, name), b" = ", literal.as_bytes()].concat());
        }
        if !sql.is_empty() {
            link.run(&sql).await?;
        }
        for statement in self.statements.values() {
            // With scopes, its tables may be in another database. Then `EXECUTE` fails here.
            match link.connection.batch(statement).await {
                Err(error) if error.ends_session() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

fn names_no_variable(error: &Error) -> bool {
    matches!(error.code(), Some(UNKNOWN_VARIABLE | GLOBAL_VARIABLE | SYNTAX_ERROR))
}

fn spelled_for<'a>(link: &Link, name: &'a [u8]) -> &'a [u8] {
    let is_old = link.connection.is_mariadb() && link.connection.version() < (11, 1, 0);
    match SYNONYMS.iter().find(|(new, old)| name == new.as_bytes() || name == old.as_bytes()) {
        Some((new, old)) => if is_old { old } else { new }.as_bytes(),
        None => name,
    }
}

/// Casts to binary, and has a limit, so that the session's own settings cannot change the answer.
async fn ask(link: &mut Link, names: impl IntoIterator<Item = &Vec<u8>>) -> Result<Outcome, Error> {
    let mut sql = b"SELECT FOUND_ROWS(), ROW_COUNT(), CAST(DATABASE() AS BINARY), \
                    LAST_INSERT_ID(), @@autocommit"
        .to_vec();
    for name in names {
        let name = if name == b"@@session.timestamp" {
            TIMESTAMP.as_bytes()
        } else {
            spelled_for(link, name)
        };
        for (before, after) in [
            (", ", ""),
            (", CAST(", " AS BINARY)"),
            (", CAST(CHARSET(", ") AS BINARY)"),
            (", CAST(COLLATION(", ") AS BINARY)"),
        ] {
            sql.extend([before.as_bytes(), name, after.as_bytes()].concat());
        }
    }
    sql.extend_from_slice(b" LIMIT 1");
    Ok(link.connection.batch(sql).await?.pop().unwrap_or_default())
}

/// A literal of the same type and value as the variable whose columns start at `column`.
fn literal(outcome: &Outcome, column: usize) -> String {
    const FLOAT: u8 = 4;
    const DOUBLE: u8 = 5;
    const NEW_DECIMAL: u8 = 246;
    let row = &outcome.rows[0];
    let Some(bytes) = row.bytes(column + 1) else { return "NULL".into() };
    let text = row.text(column);
    match outcome.columns[column].type_code {
        FLOAT | DOUBLE if !text.contains('e') => format!("{text}e0"),
        ..=DOUBLE | 8 | 9 | NEW_DECIMAL => text.to_owned(),
        _ => match (row.text(column + 2), row.text(column + 3)) {
            ("binary", _) => format!("_binary {}", quote_bytes(bytes)),
            (set, collation) => format!("_{set} {} COLLATE {collation}", quote_bytes(bytes)),
        },
    }
}
