//! Digests of rows that are read out, where the two servers cannot hash them alike.

use async_trait::async_trait;
use segue_core::{Buckets, Cell, Digest, Digester, Key, Part, Reader, Result, Role, Row, Table};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::pair::Pair;

/// Of each value, when a row stands in for its missing key.
const SHOWN_BYTES: usize = 81;

/// Keys go in and out in the form in which the sides are compared.
pub struct Hashed<'a> {
    pub reader: &'a dyn Reader,
    pub pair: &'a Pair,
    pub role: Role,
}

impl Hashed<'_> {
    async fn each_row(
        &self,
        table: &Table,
        part: &Part,
        mut visit: impl FnMut(Row<'_>) + Send,
    ) -> Result<()> {
        let part = self.pair.own_part(self.role, part);
        if part == Part::Keys(Vec::new()) {
            return Ok(());
        }
        let mut table = table.clone();
        table.columns.iter_mut().for_each(|column| column.generated = false);
        let (mut rows, mut comparable) =
            (self.reader.packed_rows(&table, &part).await?, Vec::new());
        while let Some(chunk) = rows.next().await? {
            let (mut cells, mut width) = (Row(&chunk.bytes), table.columns.len());
            if let Some(translation) = &self.pair.translation {
                comparable.clear();
                translation.comparable(self.role, cells, &mut comparable);
                (cells, width) = (Row(&comparable), translation.names().len());
            }
            cells.split(width).for_each(&mut visit);
        }
        Ok(())
    }
}

struct Identity {
    places: Vec<usize>,
    is_key: bool,
    packed: Vec<u8>,
}

impl Identity {
    fn new(table: &Table) -> Self {
        let place = |name: &&str| table.columns.iter().position(|column| column.name == *name);
        let places = table.identity_columns().iter().filter_map(place).collect();
        Self { places, is_key: table.is_keyed(), packed: Vec::new() }
    }

    fn of(&mut self, row: Row<'_>) -> &[u8] {
        self.packed.clear();
        for cell in self.places.iter().filter_map(|place| row.cells().nth(*place)) {
            match cell {
                Cell::Value(value) if !self.is_key => {
                    Cell::Value(&value[..value.len().min(SHOWN_BYTES)])
                }
                whole => whole,
            }
            .write(&mut self.packed);
        }
        &self.packed
    }

    fn bucket(&mut self, row: Row<'_>, buckets: Buckets) -> u32 {
        if buckets.count == 1 {
            return 0;
        }
        let hashed = if self.is_key { self.of(row) } else { row.0 };
        xxh3_64_with_seed(hashed, !buckets.seed as u64) as u32 & (buckets.count - 1)
    }
}

#[async_trait]
impl Digester for Hashed<'_> {
    async fn digests(&self, table: &Table, part: &Part, buckets: Buckets) -> Result<Vec<Digest>> {
        let (mut identity, mut digests) =
            (Identity::new(table), vec![Digest::default(); buckets.count as usize]);
        let add = |row: Row<'_>| {
            let digest = &mut digests[identity.bucket(row, buckets) as usize];
            digest.rows += 1;
            digest.sum += i128::from(xxh3_64_with_seed(row.0, buckets.seed as u64));
        };
        self.each_row(table, part, add).await.map(|()| digests)
    }

    async fn row_digests(
        &self,
        table: &Table,
        part: &Part,
        buckets: Buckets,
        wanted: &[u32],
    ) -> Result<Vec<(Key, u64)>> {
        let (mut identity, mut digests) = (Identity::new(table), Vec::new());
        let add = |row: Row<'_>| {
            if wanted.binary_search(&identity.bucket(row, buckets)).is_ok() {
                digests
                    .push((identity.of(row).into(), xxh3_64_with_seed(row.0, buckets.seed as u64)));
            }
        };
        self.each_row(table, part, add).await.map(|()| digests)
    }

    async fn column_digests(&self, table: &Table, part: &Part) -> Result<Vec<(Key, Vec<String>)>> {
        let (mut identity, mut digests) = (Identity::new(table), Vec::new());
        let digest = |cell: Cell<'_>| match cell {
            Cell::Value(value) => format!("{:x}", xxh3_128(value)),
            _ => String::new(),
        };
        let add = |row: Row<'_>| {
            digests.push((identity.of(row).into(), row.cells().map(digest).collect()))
        };
        self.each_row(table, part, add).await.map(|()| digests)
    }
}
