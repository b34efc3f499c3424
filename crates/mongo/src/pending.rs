use crate::Mongo;
use async_trait::async_trait;
use segue_core::*;
#[async_trait]
impl Snapshots for Mongo {
    fn latest(&self) -> Box<dyn Reader> {
        todo!()
    }
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        todo!()
    }
}
#[async_trait]
impl Store for Mongo {
    async fn epoch(&self) -> Result<Option<Epoch>> {
        todo!()
    }
    async fn take_over(&self, _: Epoch) -> Result<()> {
        todo!()
    }
    async fn create_state(&self, _: Epoch) -> Result<()> {
        todo!()
    }
    async fn writer(&self, _: Epoch) -> Result<Box<dyn Writer>> {
        todo!()
    }
    async fn values(&self, _: &str) -> Result<Vec<(String, String)>> {
        todo!()
    }
    async fn backlog(&self, _: Position) -> Result<Box<dyn Backlog>> {
        todo!()
    }
    fn staging(&self, _: TableId, _: &Table) -> Table {
        todo!()
    }
    async fn remove_state(&self) -> Result<()> {
        todo!()
    }
}
