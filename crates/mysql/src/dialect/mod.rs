//! MySQL's side of a move to another engine or shape.

pub mod codec;
mod compute;

use async_trait::async_trait;
use segue_core::{Codec, Column, Declaration, Dialect, Engine, Kind, Result, Row, Table};

pub use self::codec::float_digits;
use crate::MySql;
use crate::catalog::{Action, attribute, details};

fn column<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table.columns.iter().find(|column| column.name == name)
}

#[async_trait]
impl Dialect for MySql {
    fn engine(&self) -> Engine {
        Engine::MySql
    }

    fn kind(&self, table: &Table, name: &str) -> Kind {
        codec::kind(column(table, name).expect("only a table's own columns are asked for"))
    }

    fn codec(&self, table: &Table, name: &str, other: &Kind) -> Option<Box<dyn Codec>> {
        codec::codec(column(table, name)?, other)
    }

    async fn compute(
        &self,
        table: &Table,
        expressions: &[(String, String)],
        filter: Option<&str>,
    ) -> Result<Table> {
        compute::compute(self, table, expressions, filter).await
    }

    async fn evaluate(
        &self,
        table: &Table,
        computed: &Table,
        rows: &[Row<'_>],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        compute::evaluate(self, table, computed, rows).await
    }

    fn declaration(&self, table: &Table, name: &str) -> Declaration {
        let mut keys = details(table).foreign_keys.iter();
        Declaration {
            not_null: !attribute(table, name).is_nullable,
            default: attribute(table, name).simple_default(),
            // The notes of a cascade lack generated columns.
            is_always_logged: keys.all(|it| [it.on_delete, it.on_update] == [Action::Restrict; 2]),
        }
    }

    fn stand_in_for_null(&self, table: &Table, name: &str) -> Option<Vec<u8>> {
        codec::zero(column(table, name).filter(|_| !attribute(table, name).is_nullable)?)
    }
}
