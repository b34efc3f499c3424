//! The clients that ask the cluster about itself.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use segue_core::Result;
use tokio::sync::oneshot;

use crate::Kafka;
use crate::error::{code, is_refusal};

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// A host's next address may yet answer when the first has refused.
const DOWN_GRACE: Duration = Duration::from_secs(2);
const ELECTION: Duration = Duration::from_secs(10);
const COMPLAINT_INTERVAL: Duration = Duration::from_millis(20);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps what the client says about its connections, which a failed call does not tell.
#[derive(Default)]
pub struct Complaints(Mutex<String>);

impl Complaints {
    pub fn last(&self) -> String {
        lock(&self.0).clone()
    }
}

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        if code(&error) != Code::AllBrokersDown {
            reason.clone_into(&mut lock(&self.0));
        }
    }
}

impl ConsumerContext for Complaints {}

/// Closing a client waits for its threads, so that is left to a thread of its own.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        std::thread::spawn(move || drop(client));
    }
}

type Probe = BaseConsumer<Complaints>;
type Admin = AdminClient<DefaultClientContext>;

pub struct Session {
    probe: Detached<Probe>,
    admin: Detached<Admin>,
}

impl Kafka {
    fn session(&self) -> Result<Arc<Session>> {
        let mut slot = lock(&self.session);
        if let Some(session) = &*slot {
            return Ok(session.clone());
        }
        let config = self.settings.config(&[]);
        let probe = config.create_with_context(Complaints::default());
        let probe = Detached::new(probe.map_err(|error| self.unusable(error))?);
        let admin = Detached::new(config.create().map_err(|error| self.unusable(error))?);
        Ok(slot.insert(Arc::new(Session { probe, admin })).clone())
    }

    /// Runs a blocking `call`, and gives up on it as soon as the client's complaints doom it.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        doing: &str,
        call: impl Fn(&Probe) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.session()?;
        let (reply, answer) = oneshot::channel();
        let caller = session.clone();
        std::thread::spawn(move || reply.send(outlast_elections(|| call(&caller.probe))).is_ok());
        let (code, reason) = tokio::select! {
            biased;
            answer = answer => match answer.unwrap_or(Err(KafkaError::Canceled)) {
                Ok(value) => return Ok(value),
                Err(error) => (code(&error), String::new()),
            },
            doom = doom(&session.probe) => doom,
        };
        // A client does not repeat its complaints, so the next call gets a new one.
        lock(&self.session).take();
        Err(self.failure(doing, code, &reason))
    }

    /// Call [`Self::ask`] first: this client does not say why it cannot connect.
    pub(crate) async fn administer<T, F: Future<Output = KafkaResult<T>>>(
        &self,
        doing: &str,
        call: impl FnOnce(&Admin, &AdminOptions) -> F,
    ) -> Result<T> {
        let session = self.session()?;
        let answer = {
            let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
            call(&session.admin, &options.operation_timeout(Some(TIMEOUT / 2)))
        };
        answer.await.map_err(|error| self.failure(doing, code(&error), ""))
    }

    /// `None` if this account may not see it.
    pub(crate) async fn number_setting(
        &self,
        doing: &str,
        of: &ResourceSpecifier<'_>,
        name: &str,
    ) -> Result<Option<usize>> {
        let described =
            self.administer(doing, |admin, options| admin.describe_configs([of], options));
        let settings = described.await?.pop().and_then(Result::ok);
        Ok(settings.and_then(|it| it.get(name)?.value.as_ref()?.parse().ok()))
    }
}

/// A partition that is new, or whose leader is changing, cannot answer for a moment.
fn outlast_elections<T>(call: impl Fn() -> KafkaResult<T>) -> KafkaResult<T> {
    let began = Instant::now();
    loop {
        let answer = call();
        let lacks_leader = matches!(
            answer.as_ref().map_err(code),
            Err(Code::NotLeaderForPartition | Code::LeaderNotAvailable | Code::OffsetNotAvailable)
        );
        if !lacks_leader || began.elapsed() > ELECTION {
            return answer;
        }
        std::thread::sleep(COMPLAINT_INTERVAL);
    }
}

async fn doom(probe: &Probe) -> (Code, String) {
    let mut down_since = None;
    loop {
        tokio::time::sleep(COMPLAINT_INTERVAL).await;
        while let Some(code) = probe.poll(Duration::ZERO).and_then(|it| it.err().map(|e| code(&e)))
        {
            let reason = probe.context().last();
            if is_refusal(code, &reason) {
                return (code, reason);
            } else if code == Code::AllBrokersDown {
                down_since.get_or_insert_with(Instant::now);
            }
        }
        if down_since.is_some_and(|since| since.elapsed() > DOWN_GRACE) {
            return (Code::AllBrokersDown, probe.context().last());
        }
    }
}
