//! Gets a request to the workflow's worker, or becomes the worker for as long as it takes.

use std::time::{Duration, Instant};

use segue_control::Holder;
use segue_core::{Error, ErrorKind, Result};
use segue_engine::{CompleteOptions, SwitchOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::{Host, stop_signal};
use crate::output::Output;
use crate::stored::Stored;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const HOLDER_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// `wait` is often started together with the worker that it is to wait for.
const WORKER_START_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Activity,
    Wait,
    Verify {
        repair: bool,
    },
    Switch(SwitchOptions),
    /// From a proxy whose clients were left waiting.
    Recover,
    Complete(CompleteOptions),
    Abort {
        keep_data: bool,
    },
}

/// Every request can be repeated, so one whose worker goes away is simply made again.
pub async fn send<T: DeserializeOwned>(
    stored: &Stored,
    output: &Output,
    request: Request,
) -> Result<T> {
    let began = Instant::now();
    let reply = loop {
        if let Some(holder) = stored.holder().await? {
            let reply = tokio::select! {
                reply = ask(stored, &holder, &request) => reply,
                error = outlast_a_signal(), if matches!(request, Request::Switch(_)) => return Err(error),
            };
            if let Some(reply) = reply {
                break reply?;
            }
        } else if (!matches!(request, Request::Wait) || began.elapsed() > WORKER_START_GRACE)
            && let Some(lease) = stored.try_lease().await?
        {
            let host = Host::new(stored, &stored.spec().await?, None, None)?;
            break host.serve(lease, output, Some(request)).await?;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    serde_json::from_value(reply).map_err(|error| {
        Error::failed(format!("cannot read the worker's reply: {error}"))
            .hint("run the same version of Segue as the worker")
    })
}

/// The worker carries a switch through, and whoever interrupts must not think otherwise.
async fn outlast_a_signal() -> Error {
    stop_signal().await;
    tracing::warn!(
        "a switch cannot be taken back; waiting for its outcome, or interrupt again to leave"
    );
    stop_signal().await;
    let message =
        "interrupted; the worker goes on with the switch, and its outcome is not known here";
    Error::new(ErrorKind::BothFenced, message).hint("segue show tells")
}

/// `None` if the holder went away or lost its lease before it answered.
pub async fn ask(stored: &Stored, holder: &Holder, request: &Request) -> Option<Result<Value>> {
    let reply = async { holder.call(request).await.ok()?.next().await.ok()? };
    let replaced = async {
        loop {
            tokio::time::sleep(HOLDER_CHECK_INTERVAL).await;
            if stored.holder().await.is_ok_and(|now| now.as_ref() != Some(holder)) {
                return None;
            }
        }
    };
    tokio::select! {
        biased;
        reply = reply => reply,
        none = replaced => none,
    }
}
