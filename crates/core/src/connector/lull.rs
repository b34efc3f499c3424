use async_trait::async_trait;

/// Brings about a moment in which the clients that Segue can hold have no transaction open.
#[async_trait]
pub trait Lull: Send + Sync {
    /// The moment lasts until the result is dropped, and at most a second. `None` if there are no
    /// such clients, or if their transactions do not end soon.
    async fn begin(&self) -> Option<Box<dyn Send>>;
}
