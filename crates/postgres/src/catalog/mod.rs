mod counters;
mod relation;
mod split;

use std::collections::BTreeSet;

use async_trait::async_trait;
pub use counters::advance_counters;
pub use relation::{Attribute, Relation, relation};
use segue_core::{Catalog, Counter, Definitions, Part, Result, Split, Table, TableName, Timeline};

use crate::error::{Classify, UNKNOWN_DATABASE};
use crate::sql::qualified;
use crate::{Postgres, dump};

#[async_trait]
impl Catalog for Postgres {
    async fn exists(&self) -> Result<bool> {
        match self.readers.try_get().await {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => Ok(false),
            session => session.map(|_| true).classify(self.role),
        }
    }

    async fn timeline(&self) -> Result<Timeline> {
        let sql = "
            SELECT s.system_identifier || '/' || d.oid AS database,
                   CASE WHEN pg_is_in_recovery() THEN 0
                   ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int
                   END AS branch
            FROM pg_control_system() s, pg_database d WHERE d.datname = current_database()";
        Ok(self.session().await?.records(sql, &[]).await?.remove(0))
    }

    async fn tables(&self) -> Result<Vec<Table>> {
        let relations = self.relations().await?.into_iter();
        let selected = relations.filter(|r| !r.partitioned && self.selection.includes(r.lineage()));
        Ok(selected.map(Relation::into_table).collect())
    }

    async fn stamp(&self) -> Result<String> {
        const SQL: &str = include_str!("stamp.sql");
        let mut session = self.readers.get_for(SQL).await?;
        session.queue(SQL, &[]);
        Ok(session.sync().await.classify(self.role)?[0].rows[0].text(0).to_owned())
    }

    async fn definitions(&self) -> Result<Definitions> {
        // A dump costs the server, and a switch would otherwise take two just before its pause.
        let (stamp, mut last) = (self.stamp().await?, self.last_definitions.lock().await);
        if let Some((_, definitions)) = last.as_ref().filter(|(taken_at, _)| *taken_at == stamp) {
            return Ok(definitions.clone());
        }
        Ok(last.insert((stamp, dump::definitions(self).await?)).1.clone())
    }

    async fn relation_names(&self) -> Result<BTreeSet<TableName>> {
        const KINDS: [&str; 6] =
            ["TABLE", "VIEW", "MATERIALIZED VIEW", "SEQUENCE", "FOREIGN TABLE", "INDEX"];
        let (dump, scope) = dump::Dump::of_selection(self).await?;
        let objects = dump.marked(&scope).map(|(_, object)| object);
        Ok(objects
            .filter(|object| KINDS.contains(&object.kind()))
            .map(|o| o.relation_name())
            .collect())
    }

    async fn split(&self, table: &Table, split: Split, part_bytes: u64) -> Result<Vec<Part>> {
        split::split(self, table, split, part_bytes).await
    }

    async fn has_rows(&self, table: &Table) -> Result<bool> {
        let any_row = format!("EXISTS (SELECT FROM ONLY {})", qualified(&table.name));
        self.session().await?.holds(&any_row, &[]).await
    }

    async fn counters(&self, tables: &[Table]) -> Result<Vec<Counter>> {
        counters::read(self, tables).await
    }
}
