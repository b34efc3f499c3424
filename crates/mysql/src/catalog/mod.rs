mod attribute;
mod counters;
mod describe;
mod details;
mod labels;
mod objects;
mod stamp;

use std::collections::BTreeSet;

use async_trait::async_trait;
pub use attribute::{Attribute, Class};
pub use counters::advance_counters;
pub use describe::describe;
pub use details::{
    Action, Details, ForeignKey, Index, IndexPart, attribute, details, written_attributes,
};
pub use labels::true_labels;
pub use objects::{Object, Objects, show_create};
use segue_core::{Catalog, Counter, Definitions, Part, Result, Split, Table, TableName, Timeline};

use crate::MySql;
use crate::error::{Classify, UNKNOWN_DATABASE};
use crate::sql::qualified;

#[async_trait]
impl Catalog for MySql {
    async fn exists(&self) -> Result<bool> {
        // A connection outlives its database, so it has to be asked.
        let sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = DATABASE()";
        let mut session = match self.readers.try_get().await {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => return Ok(false),
            session => session.classify(self.role)?,
        };
        let exists = session.value(sql).await?.is_some();
        if !exists {
            self.readers.clear();
            self.writers.clear();
        }
        Ok(exists)
    }

    /// The epoch's row keeps the database's first identity, and reaches its replicas.
    async fn timeline(&self) -> Result<Timeline> {
        let mut session = self.session().await?;
        // MariaDB has no UUID, and its hosts' names are not always stable.
        let (server, place) = if session.is_mariadb() {
            ("@@server_id", "CONCAT_WS(':', @@server_id, @@hostname, @@port, CRC32(@@datadir))")
        } else {
            ("@@server_uuid", "@@server_uuid")
        };
        let row = session.rows(format!("SELECT {server}, {place}, DATABASE()")).await?.remove(0);
        let sql = format!("SELECT identity FROM {}", self.helpers.epoch);
        let database = match session.rows_if_present(sql).await?.first() {
            Some(stored) => stored.text(0).to_owned(),
            None => format!("{}/{}", row.text(1), row.text(2)),
        };
        Ok(Timeline { database, branch: xxhash_rust::xxh3::xxh3_64(row.text(0).as_bytes()) as u32 })
    }

    async fn tables(&self) -> Result<Vec<Table>> {
        let tables = describe(&mut self.session().await?).await?.into_values();
        Ok(tables.filter(|table| self.selects(&table.name)).map(Details::into_table).collect())
    }

    async fn stamp(&self) -> Result<String> {
        stamp::stamp(self).await
    }

    async fn definitions(&self) -> Result<Definitions> {
        Ok(self.objects().await?.definitions(self.name()))
    }

    async fn relation_names(&self) -> Result<BTreeSet<TableName>> {
        Ok(self.objects().await?.relation_names().collect())
    }

    async fn split(&self, table: &Table, split: Split, part_bytes: u64) -> Result<Vec<Part>> {
        crate::read::split(self, table, split, part_bytes).await
    }

    async fn has_rows(&self, table: &Table) -> Result<bool> {
        let any_row = format!("EXISTS (SELECT 1 FROM {})", qualified(&table.name));
        self.session().await?.holds(&any_row).await
    }

    async fn counters(&self, tables: &[Table]) -> Result<Vec<Counter>> {
        counters::read(self, tables).await
    }
}
