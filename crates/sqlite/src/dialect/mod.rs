//! Carrying rows to another engine, or into another shape.

mod codec;
mod compute;

use async_trait::async_trait;
use segue_core::{Codec, Column, Dialect, Engine, Kind, Result, Row, Table};

pub use self::codec::plain_moment;
use crate::Sqlite;

fn named<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table.columns.iter().find(|column| column.name == name)
}

#[async_trait]
impl Dialect for Sqlite {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn kind(&self, table: &Table, column: &str) -> Kind {
        named(table, column).map_or(Kind::Other, codec::kind)
    }

    fn codec(&self, table: &Table, column: &str, other: &Kind) -> Option<Box<dyn Codec>> {
        codec::codec(named(table, column)?, other, self.role)
    }

    async fn compute(
        &self,
        table: &Table,
        expressions: &[(String, String)],
        filter: Option<&str>,
    ) -> Result<Table> {
        let table = Table { filter: filter.map(str::to_owned), ..table.clone() };
        let expressions = expressions.to_vec();
        self.query(move |connection, _| compute::compute(connection, table, expressions)).await
    }

    async fn evaluate(
        &self,
        table: &Table,
        computed: &Table,
        rows: &[Row<'_>],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let (table, computed) = (table.clone(), computed.clone());
        let rows: Vec<_> = rows.iter().map(|row| row.0.to_vec()).collect();
        self.query(move |connection, _| compute::evaluate(connection, &table, &computed, &rows))
            .await
    }
}
