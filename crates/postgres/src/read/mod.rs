//! Reading rows and digests, at the latest instant or in a shared snapshot.

mod cursor;
mod digest;
mod give_way;

use async_trait::async_trait;
use segue_core::{
    Buckets, Cell, Cursor, Digest, Digester, Error, Key, PACKED, Part, Reader, Result, Row,
    RowChunk, Rows, Snapshot, Snapshots, Table, TransactionId,
};
use segue_pgclient::CopyChunk;
use segue_wire::copy_text;

use self::cursor::ByColumn;
use self::give_way::give_way;
use crate::Postgres;
use crate::catalog::relation;
use crate::dialect::select_list;
use crate::error::Classify;
use crate::keys::condition;
use crate::session::Session;
use crate::sql::{column_list, copy_columns, copy_format, qualified, quote_literal};
use crate::visibility::Visibility;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";

#[async_trait]
impl Snapshots for Postgres {
    fn latest(&self) -> Box<dyn Reader> {
        Box::new(View { database: self.clone(), exported: None })
    }

    async fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let mut holder = self.session().await?;
        let sql = format!("{BEGIN}; {}, pg_export_snapshot()", Visibility::QUERY);
        let row = holder.run(&sql).await?.remove(1).rows.remove(0);
        let (visibility, name) = (row.text(0).parse()?, row.text(1).to_owned());
        let exported = Exported { name, visibility, _holder: holder.into() };
        Ok(Box::new(View { database: self.clone(), exported: Some(exported) }))
    }
}

struct View {
    database: Postgres,
    exported: Option<Exported>,
}

struct Exported {
    name: String,
    visibility: Visibility,
    /// Others can import the snapshot for as long as this transaction is open.
    _holder: std::sync::Mutex<Session>,
}

impl Snapshot for View {
    fn contains(&self, transaction: TransactionId) -> bool {
        self.exported.as_ref().is_some_and(|exported| exported.visibility.sees(transaction as u32))
    }

    fn name(&self) -> &str {
        self.exported.as_ref().map_or("", |exported| &exported.name)
    }
}

impl View {
    /// Opens a transaction in which `part` means what it should.
    async fn begin(&self, table: &Table, part: &Part) -> Result<Session> {
        let mut session = self.database.session().await?;
        let name = qualified(&table.name);
        let mut sql = format!("{BEGIN};");
        if let Some(exported) = &self.exported {
            sql += &format!("SET TRANSACTION SNAPSHOT {};", quote_literal(&exported.name));
        }
        if matches!(part, Part::Pages { .. } | Part::KeyRange { .. }) {
            // Stale statistics must not turn each part into a scan of the whole table.
            sql += "SET LOCAL enable_seqscan = off;";
        }
        // Truncating or rewriting a table leaves nothing for older snapshots to see.
        sql += &format!(
            "LOCK TABLE ONLY {name} IN ACCESS SHARE MODE;
             SELECT oid || '/' || relfilenode FROM pg_class
             WHERE oid = {}::regclass AND relfilenode = pg_relation_filenode(oid)",
            quote_literal(&name)
        );
        let outcomes = match session.batch(&sql).await {
            Err(error) if error.code().is_some_and(|code| GONE.contains(&code)) => {
                return Err(Error::transient(format!("cannot read {}: {error}", table.name)));
            }
            outcomes => outcomes.classify(session.role())?,
        };
        let storage = outcomes.last().and_then(|outcome| outcome.rows.first()?.get(0));
        match (storage, part) {
            (Some(now), Part::Pages { storage, .. }) if now == storage => Ok(session),
            (None, _) | (_, Part::Pages { .. }) => {
                Err(Error::transient(format!("{} was rewritten while it was read", table.name)))
            }
            _ => Ok(session),
        }
    }

    async fn copy_out(
        &self,
        table: &Table,
        part: &Part,
        rows: &str,
        format: &'static str,
    ) -> Result<Box<dyn Rows>> {
        let mut session = self.begin(table, part).await?;
        let sql = format!("COPY {rows} TO STDOUT (FORMAT {})", copy_format(format));
        session.copy_out(&sql).await.classify(session.role())?;
        Ok(Box::new(CopyRows { _watch: give_way(&self.database, &session), session, format }))
    }

    async fn select(
        &self,
        table: &Table,
        part: &Part,
        query: impl FnOnce(&digest::Hashes) -> String,
    ) -> Result<Vec<segue_pgclient::Row>> {
        let mut session = self.begin(table, part).await?;
        let _watch = give_way(&self.database, &session);
        let hashes = digest::Hashes::new(table, part, session.parameter("server_encoding"));
        let sql = format!("{}; COMMIT", query(&hashes));
        Ok(session.run(&sql).await?.remove(0).rows)
    }
}

/// The snapshot's holder or the table is gone; starting over finds out which.
const GONE: [&str; 4] = ["22023", "42704", "55000", "42P01"];

#[async_trait]
impl Reader for View {
    async fn rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        let portable = |name| relation(table).attribute(name).portable_binary;
        let format = if table.written_columns().all(portable) { "binary" } else { "text" };
        let name = qualified(&table.name);
        let rows = match part {
            Part::Whole => format!("{name} {}", copy_columns(table)),
            _ => {
                let columns = column_list(table.written_columns());
                format!("(SELECT {columns} FROM ONLY {name} t WHERE {})", condition(table, part))
            }
        };
        self.copy_out(table, part, &rows, format).await
    }

    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        let columns = select_list(table);
        let (name, part_holds) = (qualified(&table.name), condition(table, part));
        let filter = table.filter.as_deref().unwrap_or("true");
        let query =
            format!("(SELECT {columns} FROM ONLY {name} t WHERE {part_holds} AND ({filter}\n))");
        self.copy_out(table, part, &query, PACKED).await
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByColumn::new(self, table, field)?))
    }

    fn digester(&self) -> Option<&dyn Digester> {
        Some(self)
    }
}

#[async_trait]
impl Digester for View {
    async fn digests(&self, table: &Table, part: &Part, buckets: Buckets) -> Result<Vec<Digest>> {
        let role = self.database.role;
        let mut digests = vec![Digest::default(); buckets.count as usize];
        for row in self.select(table, part, |hashes| hashes.bucket_sums(buckets)).await? {
            let bucket: usize = row.parse(0).classify(role)?;
            digests[bucket] =
                Digest { rows: row.parse(1).classify(role)?, sum: row.parse(2).classify(role)? };
        }
        Ok(digests)
    }

    async fn row_digests(
        &self,
        table: &Table,
        part: &Part,
        buckets: Buckets,
        wanted: &[u32],
    ) -> Result<Vec<(Key, u64)>> {
        let rows = self.select(table, part, |hashes| hashes.of_rows(buckets, wanted)).await?;
        let digest = |row: &segue_pgclient::Row| {
            Ok((key_after_first(row), row.parse::<i64>(0).classify(self.database.role)? as u64))
        };
        rows.iter().map(digest).collect()
    }

    async fn column_digests(&self, table: &Table, part: &Part) -> Result<Vec<(Key, Vec<String>)>> {
        let rows = self.select(table, part, |hashes| hashes.of_columns()).await?;
        let digests =
            |row: &segue_pgclient::Row| row.text(0).split(',').map(str::to_owned).collect();
        Ok(rows.iter().map(|row| (key_after_first(row), digests(row))).collect())
    }
}

fn key_after_first(row: &segue_pgclient::Row) -> Key {
    Row::pack((1..row.len()).map(|index| row.bytes(index).map_or(Cell::Null, Cell::Value))).into()
}

struct CopyRows {
    _watch: tokio::task::JoinSet<()>,
    session: Session,
    format: &'static str,
}

#[async_trait]
impl Rows for CopyRows {
    fn format(&self) -> &'static str {
        self.format
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        let chunk = self.session.copy_read().await.classify(self.session.role())?;
        if chunk.is_none() {
            self.session.run("COMMIT").await?;
        }
        Ok(chunk.map(|CopyChunk { data, rows }| match self.format {
            PACKED => RowChunk { bytes: copy_text::read_rows(&data).into(), rows },
            _ => RowChunk { bytes: data, rows },
        }))
    }
}
