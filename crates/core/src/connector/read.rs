use async_trait::async_trait;
use bytes::Bytes;

use crate::{Cursor, Key, Part, Result, Table, TransactionId};

#[async_trait]
pub trait Snapshots {
    /// Reads each time in a short snapshot of its own.
    fn latest(&self) -> Box<dyn Reader>;

    /// One instant, held until it is dropped. It holds no lock between reads.
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>>;
}

pub trait Snapshot: Reader {
    fn contains(&self, transaction: TransactionId) -> bool;

    /// By which other connections of the same connector share it.
    fn name(&self) -> &str;
}

/// Calls may run side by side. One that cannot see all rows of its part, because the table was
/// rewritten meanwhile, fails with a transient error.
#[async_trait]
pub trait Reader: Send + Sync {
    /// The written columns of the rows that pass the table's filter, in the format [`PACKED`].
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>>;

    /// The same rows in whatever format a server of this engine loads fastest.
    async fn rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        self.packed_rows(table, part).await
    }

    /// Reads `table` by `field`, which need not be among the columns that it lists.
    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Err(crate::no_cursor(table, field))
    }

    /// `None` leaves it to the caller to hash the rows that it reads.
    fn digester(&self) -> Option<&dyn Digester> {
        None
    }
}

/// The format that every connector reads and loads: the cells of whole rows, one after another,
/// packed like a [`Row`](crate::Row) and spelled as in the change stream.
pub const PACKED: &str = "packed";

/// Digests of two servers can be compared only if they come from the same implementation.
#[async_trait]
pub trait Digester: Send + Sync {
    /// One digest for each bucket. Values count as equal only if they are exactly the same.
    async fn digests(&self, table: &Table, part: &Part, buckets: Buckets) -> Result<Vec<Digest>>;

    /// The key and digest of each row in the `wanted` buckets. For a table without a key, a short
    /// form of the row stands in for it.
    async fn row_digests(
        &self,
        table: &Table,
        part: &Part,
        buckets: Buckets,
        wanted: &[u32],
    ) -> Result<Vec<(Key, u64)>>;

    /// For each row of `part`, its key and a collision-resistant digest of each column.
    async fn column_digests(&self, table: &Table, part: &Part) -> Result<Vec<(Key, Vec<String>)>>;
}

/// A division of rows by a hash of their identity.
#[derive(Debug, Clone, Copy)]
pub struct Buckets {
    /// A power of two.
    pub count: u32,
    /// New for each comparison, so that no difference can hide twice behind one collision.
    pub seed: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    pub sum: i128,
}

/// Rows in bulk, undecoded.
#[async_trait]
pub trait Rows: Send {
    /// Names the encoding of the bytes, for the writer.
    fn format(&self) -> &'static str;

    async fn next(&mut self) -> Result<Option<RowChunk>>;
}

pub struct RowChunk {
    pub bytes: Bytes,
    /// About how many rows the bytes hold; for progress only.
    pub rows: u64,
}
