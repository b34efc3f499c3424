//! The transactions of a producer that shuts out all earlier ones of its name.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use segue_core::{Broker, Error, Result};
use tokio::sync::oneshot;

use crate::Kafka;
use crate::coordinator::TRANSACTIONS;
use crate::error::code;
use crate::producer::Client;
use crate::session::TIMEOUT;

/// False if the URL says so, or the cluster has too few brokers to keep their state.
pub async fn are_in_use(kafka: &Kafka) -> Result<bool> {
    match kafka.option("transactions").map(str::parse) {
        Some(Ok(wanted)) => return Ok(wanted),
        Some(Err(_)) => {
            return Err(Error::usage("transactions in the URL is neither true nor false"));
        }
        None => {}
    }
    let Some(cause) = TRANSACTIONS.obstacle(kafka).await? else { return Ok(true) };
    tracing::warn!(
        "sending without transactions, which the cluster cannot run: {cause}. So it will not \
         refuse a stalled worker's last batch once another worker has taken over\n  \
         fix: run only one worker, or lower {} in the brokers' settings",
        TRANSACTIONS.setting
    );
    Ok(false)
}

pub struct Transactions {
    kafka: Kafka,
    pub client: Arc<Client>,
    is_open: bool,
}

impl Transactions {
    pub async fn start(kafka: &Kafka, client: Arc<Client>) -> Result<Self> {
        let this = Self { kafka: kafka.clone(), client, is_open: false };
        let started = this.call(|client| client.init_transactions(TIMEOUT)).await;
        let doing = "start transactions (transactions=false in the URL does without them)";
        started.map_err(|error| this.failure(doing, &error))?;
        Ok(this)
    }

    pub fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_open, true) {
            let begun = self.client.begin_transaction();
            begun.map_err(|error| self.failure("begin a transaction", &error))?;
        }
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_open) {
            let committed = self.call(|client| {
                // Committing would wait much longer for a report that is just being handed over.
                for _ in (0..100).take_while(|_| client.in_flight_count() > 0) {
                    std::thread::sleep(Duration::from_micros(100));
                }
                client.commit_transaction(TIMEOUT)
            });
            let committed = committed.await;
            committed.map_err(|error| self.failure("commit a transaction", &error))?;
        }
        Ok(())
    }

    /// A client that is connected already would learn of a topic only within the next second.
    pub async fn look_up(&self, topic: &str) -> Result<()> {
        let topic = topic.to_owned();
        let found =
            self.call(move |it| it.client().fetch_metadata(Some(&topic), TIMEOUT).map(drop));
        found.await.map_err(|error| self.failure("describe a topic", &error))
    }

    async fn call(
        &self,
        blocking: impl FnOnce(&Client) -> KafkaResult<()> + Send + 'static,
    ) -> KafkaResult<()> {
        let (client, (reply, answer)) = (self.client.clone(), oneshot::channel());
        std::thread::spawn(move || reply.send(blocking(&client)).is_ok());
        answer.await.unwrap_or(Err(KafkaError::Canceled))
    }

    /// Being shut out is transient, since it also happens to a transaction that took too long.
    fn failure(&self, doing: &str, error: &KafkaError) -> Error {
        let failure = self.kafka.failure(doing, code(error), &error.to_string());
        match code(error) {
            Code::TransactionalIdAuthorizationFailed => Error::failed(failure.message).hint(
                "grant this account the transactional id, or add transactions=false to the URL",
            ),
            _ => failure,
        }
    }
}
