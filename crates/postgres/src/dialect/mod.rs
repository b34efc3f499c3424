//! PostgreSQL's side of a move to another engine or shape.

mod codec;
mod compute;

use async_trait::async_trait;
use segue_core::{
    Codec, ColumnDefault, Declaration, Dialect, Engine, Kind, Result, Row, Table, TableName,
};

pub use self::compute::select_list;
use crate::Postgres;
use crate::catalog::relation;

#[async_trait]
impl Dialect for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn kind(&self, table: &Table, column: &str) -> Kind {
        codec::kind(relation(table).attribute(column))
    }

    fn codec(&self, table: &Table, column: &str, _: &Kind) -> Option<Box<dyn Codec>> {
        codec::codec(&self.kind(table, column))
    }

    async fn compute(
        &self,
        table: &Table,
        expressions: &[(String, String)],
        filter: Option<&str>,
    ) -> Result<Table> {
        compute::describe(&mut self.session().await?, table, expressions, filter).await
    }

    async fn evaluate(
        &self,
        table: &Table,
        computed: &Table,
        rows: &[Row<'_>],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        compute::evaluate(&mut self.session().await?, table, computed, rows).await
    }

    fn declaration(&self, table: &Table, column: &str) -> Declaration {
        let attribute = relation(table).attribute(column);
        let default = attribute.default.as_deref().and_then(read_default);
        Declaration { not_null: attribute.not_null, default, is_always_logged: false }
    }

    fn counter_name(&self, table: &Table) -> Option<TableName> {
        let numbered = table.columns.iter().map(|column| relation(table).attribute(&column.name));
        let numbered = numbered.filter(|attribute| attribute.sequence.is_some());
        numbered.min_by_key(|attribute| !table.key.contains(&attribute.name))?.sequence.clone()
    }
}

/// `sql` is such as `7`, `'ab'::text` or `now()`. `None` stands for any longer expression.
fn read_default(sql: &str) -> Option<ColumnDefault> {
    let constant = sql.strip_prefix('\'').and_then(|rest| rest.rsplit_once("'::"));
    match constant {
        Some((text, _)) => Some(ColumnDefault::Constant(text.replace("''", "'"))),
        None if sql.parse::<f64>().is_ok() || sql.parse::<bool>().is_ok() => {
            Some(ColumnDefault::Constant(sql.to_owned()))
        }
        None => sql.starts_with(char::is_alphabetic).then_some(ColumnDefault::Call),
    }
}
