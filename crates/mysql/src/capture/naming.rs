use segue_core::Result;
use segue_wire::binlog::Name;

use crate::MySql;
use crate::session::Session;

/// How the server compares the names of databases and tables.
pub struct Naming {
    database: String,
    ignores_case: bool,
}

impl Naming {
    pub async fn of(db: &MySql, session: &mut Session) -> Result<Self> {
        let ignores_case = session.holds("@@lower_case_table_names > 0").await?;
        Ok(Self { database: db.name().to_owned(), ignores_case })
    }

    /// Whether `name`, in a statement, means `table` of our database.
    pub fn names(&self, name: &Name, default_database: &[u8], table: &str) -> bool {
        let database = name.database.as_ref().map_or(default_database, |name| name.as_bytes());
        self.is_ours(database) && self.same(table, name.table.as_bytes())
    }

    pub fn same(&self, own: &str, other: &[u8]) -> bool {
        own.as_bytes() == other
            || self.ignores_case
                && own.to_lowercase() == String::from_utf8_lossy(other).to_lowercase()
    }

    pub fn is_ours(&self, database: &[u8]) -> bool {
        self.same(&self.database, database)
    }

    /// Whether a statement may name the database.
    pub fn is_in(&self, sql: &[u8]) -> bool {
        let name = self.database.as_bytes();
        let goes_on =
            |at: usize| sql.get(at).is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
        let mut places = sql.windows(name.len().max(1)).enumerate();
        places.any(|(at, text)| text.eq_ignore_ascii_case(name) && !goes_on(at + name.len()))
    }
}
