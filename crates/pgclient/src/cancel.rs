//! Cancels a running statement from outside its connection.

use std::{sync::Arc, time::Duration};

use bytes::BytesMut;
use postgres_protocol::message::frontend;

use crate::Result;
use crate::connect::Endpoint;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Canceller {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) backend_pid: i32,
    pub(crate) secret_key: i32,
}

impl Canceller {
    /// Best effort: the protocol has no reply, so only the statement's own result tells.
    pub async fn cancel(&self) {
        let _ = tokio::time::timeout(TIMEOUT, self.request()).await;
    }

    async fn request(&self) -> Result<()> {
        let mut wire = self.endpoint.open().await?.wire;
        let mut request = BytesMut::new();
        frontend::cancel_request(self.backend_pid, self.secret_key, &mut request);
        wire.send(request).await?;
        // The server closes once it has signalled; returning sooner could hit a later statement.
        wire.read().await
    }
}
