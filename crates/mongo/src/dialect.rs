//! Carrying documents to another engine, or into another shape.

use async_trait::async_trait;
use segue_core::{Codec, Dialect, Engine, Error, Kind, Result, Row, Table};

use crate::Mongo;

fn no_sql() -> Error {
    Error::failed("MongoDB cannot work out filters or expressions")
        .hint("take them out of the spec")
}

#[async_trait]
impl Dialect for Mongo {
    fn engine(&self) -> Engine {
        Engine::Mongo
    }

    fn kind(&self, _: &Table, _: &str) -> Kind {
        Kind::Other
    }

    fn codec(&self, _: &Table, _: &str, _: &Kind) -> Option<Box<dyn Codec>> {
        None
    }

    async fn compute(&self, _: &Table, _: &[(String, String)], _: Option<&str>) -> Result<Table> {
        Err(no_sql())
    }

    async fn evaluate(&self, _: &Table, _: &Table, _: &[Row<'_>]) -> Result<Vec<Option<Vec<u8>>>> {
        Err(no_sql())
    }
}
