use segue_testkit::postgres::Error;
use segue_testkit::{Database, FENCED, NEWEST, Server, leftovers};

use super::{Fenced, Rows, TestDatabase};
use crate::shop::tamper;

conformance!(Database);

impl TestDatabase for Database {
    fn pair() -> (Self, Self) {
        (Server::shared(NEWEST - 1).database(), Server::shared(NEWEST).database())
    }

    fn url(&self) -> String {
        Database::url(self)
    }

    fn create_table(&self, table: &str) {
        self.execute(&format!("CREATE TABLE {table} (key bigint PRIMARY KEY, value text)"));
    }

    fn put(&self, table: &str, rows: &Rows) -> Result<(), Fenced> {
        let (keys, values): (Vec<i64>, Vec<&String>) = rows.iter().unzip();
        let sql = format!(
            "INSERT INTO {table} SELECT * FROM unnest($1::bigint[], $2::text[])
             ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        );
        outcome(self.client().execute(&sql, &[&keys, &values]))
    }

    fn delete(&self, table: &str, key: i64) -> Result<(), Fenced> {
        outcome(self.client().execute(&format!("DELETE FROM {table} WHERE key = $1"), &[&key]))
    }

    fn corrupt(&self, workflow: &str, table: &str, key: i64) {
        tamper(self, workflow, &format!("UPDATE {table} SET value = 'corrupt' WHERE key = {key}"));
    }

    fn rows(&self, table: &str) -> Option<Rows> {
        self.scalar::<Option<String>>(&format!("SELECT to_regclass('{table}')::text"))?;
        let rows = self.client().query(&format!("SELECT key, value FROM {table}"), &[]);
        Some(rows.expect("read a table").iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    fn leftovers(&self) -> Vec<String> {
        leftovers(self)
    }
}

fn outcome(result: Result<u64, Error>) -> Result<(), Fenced> {
    match result {
        Ok(_) => Ok(()),
        Err(error) if error.code().is_some_and(|state| state.code() == FENCED) => Err(Fenced),
        Err(error) => panic!("a write failed: {error:?}"),
    }
}
