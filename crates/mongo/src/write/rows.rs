//! Rows and changes as writes of documents.

use bson::rawdoc;
use segue_core::{Part, Result, Row, RowChunk, Rows, Table, TableChanges};

use super::operations::Verb;
use super::transaction::Transaction;
use crate::catalog::average_bytes;
use crate::error::Outcome;
use crate::expiry::expires;
use crate::read::Scan;
use crate::row::{Layout, key_document};
use crate::session::LARGE_BYTES;

impl Transaction {
    pub async fn load(&mut self, table: &Table, rows: &mut dyn Rows) -> Outcome<u64> {
        let (layout, clients) = (Layout::new(table)?, self.database.clients.clone());
        let (mut next, mut count) = (rows.next().await?, 0);
        while let Some(chunk) = next {
            count += chunk.rows;
            if chunk.bytes.len() <= LARGE_BYTES || self.is_atomic() {
                (next, ()) = tokio::try_join!(rows.next(), self.add_chunk(table, &layout, chunk))?;
                continue;
            }
            let turn = clients.large_write.lock().await;
            self.add_chunk(table, &layout, chunk).await?;
            self.send_portion().await?;
            drop(turn);
            next = rows.next().await?;
        }
        Ok(count)
    }

    async fn add_chunk(&mut self, table: &Table, layout: &Layout, chunk: RowChunk) -> Result<()> {
        for row in Row(&chunk.bytes).split(table.written_columns().count()) {
            self.add_row(table, layout, Verb::Load, row).await?;
        }
        Ok(())
    }

    async fn add_row(
        &mut self,
        table: &Table,
        layout: &Layout,
        verb: Verb,
        row: Row<'_>,
    ) -> Outcome<()> {
        self.add(&table.name.name, verb, layout.document(row, &mut Vec::new())?, 0).await
    }

    async fn add_key(&mut self, table: &Table, verb: Verb, key: Row<'_>) -> Outcome<()> {
        self.add(&table.name.name, verb, &key_document(key)?, average_bytes(table)).await
    }

    pub async fn delete(&mut self, table: &Table, part: &Part) -> Outcome<()> {
        if *part != Part::Whole {
            self.make_atomic();
        }
        let Part::Keys(keys) = part else {
            return self.delete_found(&table.name.name, part, average_bytes(table)).await;
        };
        for key in keys {
            self.add_key(table, Verb::Discard, Row(key)).await?;
        }
        Ok(())
    }

    pub async fn delete_found(
        &mut self,
        collection: &str,
        part: &Part,
        average_bytes: usize,
    ) -> Outcome<()> {
        self.send_portion().await?;
        let ids_only = rawdoc! { "projection": { "_id": 1 } };
        let mut scan = Scan::new(&self.database, collection, part, &ids_only)?;
        while let Some(batch) = scan.next().await? {
            for key in batch.documents()? {
                self.add(collection, Verb::Discard, key, average_bytes).await?;
            }
        }
        Ok(())
    }

    pub async fn apply(&mut self, table: &Table, changes: &TableChanges<'_>) -> Outcome<()> {
        self.make_atomic();
        if changes.truncate {
            self.delete(table, &Part::Whole).await?;
        }
        // The server may have expired a document here before the other side did.
        let may_be_gone = expires(table);
        let verb = |verb: Verb| if may_be_gone { verb.lenient() } else { verb };
        // An update that comes without its document is followed by the document's deletion.
        let updates: Vec<_> =
            changes.updates.iter().filter(|it| Row(&it.1).is_complete()).collect();
        // Unique indexes are checked after each document, so values that move must leave first.
        let (replaced, mut reinserted) = match table.has_other_unique && updates.len() > 1 {
            true => (Vec::new(), updates),
            false => (updates, Vec::new()),
        };
        reinserted.extend(&changes.moves);

        let layout = Layout::new(table)?;
        for key in &changes.deletes {
            self.add_key(table, verb(Verb::Delete), *key).await?;
        }
        for (key, _) in &reinserted {
            self.add_key(table, verb(Verb::Delete), *key).await?;
        }
        for (_, row) in replaced {
            self.add_row(table, &layout, verb(Verb::Update), Row(row)).await?;
        }
        for (_, row) in reinserted {
            self.add_row(table, &layout, Verb::Insert, Row(row)).await?;
        }
        for row in &changes.inserts {
            self.add_row(table, &layout, Verb::Insert, Row(row)).await?;
        }
        Ok(())
    }
}
