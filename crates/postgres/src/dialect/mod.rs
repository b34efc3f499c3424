//! PostgreSQL's side of a move to another engine or shape.

use async_trait::async_trait;
use segue_core::{Codec, Dialect, Engine, Kind, Result, Row, Table};

use crate::Postgres;

#[async_trait]
impl Dialect for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn kind(&self, _: &Table, _: &str) -> Kind {
        Kind::Other
    }

    fn codec(&self, _: &Table, _: &str, _: &Kind) -> Option<Box<dyn Codec>> {
        None
    }

    async fn compute(&self, _: &Table, _: &[(String, String)], _: Option<&str>) -> Result<Table> {
        Err(segue_core::Error::failed("PostgreSQL cannot compute columns yet"))
    }

    async fn evaluate(&self, _: &Table, _: &Table, _: &[Row<'_>]) -> Result<Vec<Option<Vec<u8>>>> {
        Err(segue_core::Error::failed("PostgreSQL cannot compute columns yet"))
    }
}
