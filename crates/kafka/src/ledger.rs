//! Counts the messages that the broker has yet to acknowledge, by the call that sent them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};
use segue_core::{Error, Result};
use tokio::sync::Notify;

use crate::Kafka;
use crate::error::{code, is_refusal};
use crate::session::{Complaints, lock};

const QUEUE_BYTES: usize = 24 << 20;
/// What the client keeps for a message beside its key and value.
const MESSAGE_OVERHEAD_BYTES: usize = 256;
/// The client itself never gives up on a message, because a later one might then overtake it.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Ledger {
    kafka: Kafka,
    calls: Mutex<Calls>,
    queued_bytes: AtomicUsize,
    changed: Notify,
    complaints: Complaints,
}

#[derive(Default)]
struct Calls {
    /// How many calls are acknowledged in full, with all before them.
    done: usize,
    /// The messages that each later call still waits for.
    open: VecDeque<usize>,
    acknowledged: u64,
    failure: Option<Error>,
}

impl Calls {
    fn close_finished(&mut self) -> bool {
        let finished = self.open.iter().take_while(|left| **left == 0).count();
        self.open.drain(..finished);
        self.done += finished;
        finished > 0
    }
}

impl Ledger {
    pub fn new(kafka: Kafka) -> Self {
        Self {
            kafka,
            calls: Mutex::default(),
            queued_bytes: AtomicUsize::new(0),
            changed: Notify::new(),
            complaints: Complaints::default(),
        }
    }

    /// Returns the number of the call.
    pub fn open(&self, messages: usize) -> Result<usize> {
        let mut calls = lock(&self.calls);
        calls.failure.clone().map_or(Ok(()), Err)?;
        let number = calls.done + calls.open.len();
        calls.open.push_back(messages);
        calls.close_finished();
        Ok(number)
    }

    /// Waits until the queue has room, and takes some for a key and value of `bytes`.
    pub async fn reserve(&self, bytes: usize) -> Result<()> {
        let queued = || self.queued_bytes.load(Ordering::SeqCst);
        if queued() > QUEUE_BYTES {
            self.wait(|_| queued() <= QUEUE_BYTES / 2).await?;
        }
        self.queued_bytes.fetch_add(bytes + MESSAGE_OVERHEAD_BYTES, Ordering::SeqCst);
        Ok(())
    }

    pub async fn acknowledged(&self, call: usize) -> Result<()> {
        self.wait(|calls| calls.done > call).await
    }

    /// Returns the first failure.
    pub fn fail(&self, error: Error) -> Error {
        let first = lock(&self.calls).failure.get_or_insert(error).clone();
        self.changed.notify_waiters();
        first
    }

    async fn wait(&self, holds: impl Fn(&Calls) -> bool) -> Result<()> {
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            let changed = self.changed.notified();
            {
                let calls = lock(&self.calls);
                if holds(&calls) {
                    return Ok(());
                }
                calls.failure.clone().map_or(Ok(()), Err)?;
                if seen.replace(calls.acknowledged) != Some(calls.acknowledged) {
                    since = Instant::now();
                }
            }
            if since.elapsed() > SILENCE {
                let reason =
                    format!("no acknowledgement in {SILENCE:?}. {}", self.complaints.last());
                let error = self.kafka.failure("send", Code::AllBrokersDown, reason.trim_end());
                return Err(self.fail(error));
            }
            let _ = tokio::time::timeout(SILENCE / 10, changed).await;
        }
    }
}

/// Hands the client's reports to the ledger.
pub struct Reports(pub Arc<Ledger>);

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        let (ledger, code) = (&self.0, code(&error));
        if is_refusal(code, reason) || code == Code::Fatal {
            ledger.fail(ledger.kafka.failure("send", code, reason));
        }
        ledger.complaints.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, call: usize) {
        let ledger = &self.0;
        let message = match result {
            Ok(message) => message,
            Err((error, message)) => {
                let doing = format!("send to the topic {}", message.topic());
                ledger.fail(ledger.kafka.failure(&doing, code(error), ""));
                return;
            }
        };
        let bytes = message.key_len() + message.payload_len() + MESSAGE_OVERHEAD_BYTES;
        let before = ledger.queued_bytes.fetch_sub(bytes, Ordering::SeqCst);
        let made_room = before > QUEUE_BYTES / 2 && before - bytes <= QUEUE_BYTES / 2;
        let mut calls = lock(&ledger.calls);
        let index = call - calls.done;
        calls.open[index] -= 1;
        calls.acknowledged += 1;
        if calls.close_finished() || made_room {
            ledger.changed.notify_waiters();
        }
    }
}
