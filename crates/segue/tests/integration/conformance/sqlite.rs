use segue_testkit::AnyDatabase;
use segue_testkit::sqlite::Database;

use super::{Fenced, Rows, TestDatabase, outcome};

conformance!(Database);

impl TestDatabase for Database {
    fn pair() -> (Self, Self) {
        (Self::create(), Self::create())
    }

    fn url(&self) -> String {
        Database::url(self)
    }

    fn create_table(&self, table: &str) {
        self.execute(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, value TEXT)"));
    }

    fn put(&self, table: &str, rows: &Rows) -> Result<(), Fenced> {
        let rows: Vec<_> = rows.iter().map(|(key, value)| format!("({key}, '{value}')")).collect();
        outcome(self.try_execute(&format!("REPLACE INTO {table} VALUES {}", rows.join(", "))))
    }

    fn delete(&self, table: &str, key: i64) -> Result<(), Fenced> {
        outcome(self.try_execute(&format!("DELETE FROM {table} WHERE id = {key}")))
    }

    fn corrupt(&self, workflow: &str, table: &str, key: i64) {
        self.tamper(workflow, &format!("UPDATE {table} SET value = 'corrupt' WHERE id = {key}"));
    }

    fn rows(&self, table: &str) -> Option<Rows> {
        self.tables().iter().find(|name| *name == table)?;
        let column = |name| format!("SELECT {name} FROM {table} ORDER BY id");
        Some(self.column(&column("id")).into_iter().zip(self.column(&column("value"))).collect())
    }

    fn leftovers(&self) -> Vec<String> {
        AnyDatabase::leftovers(self)
    }
}
