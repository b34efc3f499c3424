//! The epoch, values and backlog that a workflow keeps in helper tables.

mod backlog;
mod epoch;

use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{Backlog, Epoch, Position, Result, Store, Table, TableId, Writer};

use crate::MySql;
use crate::catalog::{Details, details};
use crate::sql::{quote_bytes, table_name};
use crate::write::MySqlWriter;

/// Holds for the values whose keys start with `prefix`. No key has the byte that ends the range.
pub fn has_prefix(prefix: &str) -> String {
    let end = quote_bytes(&[prefix.as_bytes(), &[0xFF]].concat());
    format!("name >= {} AND name < {end}", quote_bytes(prefix.as_bytes()))
}

#[async_trait]
impl Store for MySql {
    fn definitions_commit_alone(&self) -> bool {
        true
    }

    async fn epoch(&self) -> Result<Option<Epoch>> {
        let sql = format!("SELECT epoch FROM {}", self.helpers.epoch);
        let rows = self.session().await?.rows_if_present(sql).await?;
        Ok(rows.first().and_then(|row| row.parse(0).ok()).map(Epoch))
    }

    async fn take_over(&self, epoch: Epoch) -> Result<()> {
        epoch::take_over(self, epoch).await
    }

    async fn create_state(&self, epoch: Epoch) -> Result<()> {
        let (state, backlog) = (&self.helpers.state, &self.helpers.backlog);
        let sql = format!(
            "{};
             CREATE TABLE IF NOT EXISTS {backlog} (
               number BIGINT AUTO_INCREMENT PRIMARY KEY, ends_at BIGINT UNSIGNED,
               is_last BOOL NOT NULL, piece LONGBLOB NOT NULL) ENGINE = InnoDB;
             CREATE TABLE IF NOT EXISTS {state} (
               name VARBINARY(3000) PRIMARY KEY, value LONGBLOB NOT NULL
             ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
            self.helpers.guard(epoch)
        );
        self.writers.get().await?.run(sql).await.map(drop)
    }

    async fn writer(&self, epoch: Epoch) -> Result<Box<dyn Writer>> {
        Ok(Box::new(MySqlWriter::new(self.clone(), self.writers.get().await?, epoch)))
    }

    async fn values(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let (state, wanted) = (&self.helpers.state, has_prefix(prefix));
        let sql = format!("SELECT name, value FROM {state} WHERE {wanted} ORDER BY name");
        let rows = self.session().await?.rows_if_present(sql).await?;
        Ok(rows.iter().map(|row| (row.text(0).to_owned(), row.text(1).to_owned())).collect())
    }

    async fn backlog(&self, start: Position) -> Result<Box<dyn Backlog>> {
        Ok(Box::new(backlog::Frames::open(self, start).await?))
    }

    fn staging(&self, id: TableId, table: &Table) -> Table {
        let name = self.helpers.staging(id);
        let details = Details { name: name.clone(), ..details(table).clone() };
        Table { name: table_name(name), details: Arc::new(details), ..table.clone() }
    }

    async fn remove_state(&self) -> Result<()> {
        self.restore_triggers_if_completed().await?;
        let (helpers, mut session) = (&self.helpers, self.session().await?);
        let sql =
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()";
        let tables = session.rows(sql).await?;
        let is_staging =
            |name: &&str| helpers.kind_of(name).is_some_and(|it| it.starts_with("stage"));
        let staging = tables.iter().map(|row| row.text(0)).filter(is_staging);
        for table in staging.chain([&*helpers.backlog, &helpers.state, &helpers.epoch]) {
            session.run_politely(format!("DROP TABLE IF EXISTS `{table}`")).await?;
        }
        Ok(())
    }
}
