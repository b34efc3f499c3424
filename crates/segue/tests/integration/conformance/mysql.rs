use segue_testkit::AnyDatabase;
use segue_testkit::mysql::{Database, Flavour, Server};

use super::{Fenced, Rows, TestDatabase, outcome};

/// From MySQL 8.4 to 9, or from MariaDB to MariaDB.
pub struct Side<const MARIADB: bool>(Database);

conformance!(Side<false>);

mod mariadb {
    conformance!(super::Side<true>);
}

impl<const MARIADB: bool> TestDatabase for Side<MARIADB> {
    fn is_installed() -> bool {
        !MARIADB || Flavour::MariaDb.installed().is_some()
    }

    fn pair() -> (Self, Self) {
        let flavours =
            if MARIADB { [Flavour::MariaDb; 2] } else { [Flavour::MySql84, Flavour::MySql9] };
        flavours.map(|flavour| Self(Server::shared(flavour).database())).into()
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn create_table(&self, table: &str) {
        self.0.execute(&format!("CREATE TABLE {table} (id bigint PRIMARY KEY, value text)"));
    }

    fn put(&self, table: &str, rows: &Rows) -> Result<(), Fenced> {
        let rows: Vec<_> = rows.iter().map(|(key, value)| format!("({key}, '{value}')")).collect();
        outcome(self.0.try_execute(&format!(
            "INSERT INTO {table} VALUES {} ON DUPLICATE KEY UPDATE value = VALUES(value)",
            rows.join(", ")
        )))
    }

    fn delete(&self, table: &str, key: i64) -> Result<(), Fenced> {
        outcome(self.0.try_execute(&format!("DELETE FROM {table} WHERE id = {key}")))
    }

    fn corrupt(&self, workflow: &str, table: &str, key: i64) {
        self.0.tamper(workflow, &format!("UPDATE {table} SET value = 'corrupt' WHERE id = {key}"));
    }

    fn rows(&self, table: &str) -> Option<Rows> {
        self.0.tables().iter().find(|name| *name == table)?;
        let rows = self.0.lines(&format!("SELECT id, value FROM {table}"));
        let parse = |row: &String| {
            let (key, value) = row.split_once('|').expect("two cells");
            (key.parse().expect("an integer key"), value.to_owned())
        };
        Some(rows.iter().map(parse).collect())
    }

    fn leftovers(&self) -> Vec<String> {
        self.0.leftovers()
    }
}
