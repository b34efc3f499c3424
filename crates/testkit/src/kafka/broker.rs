//! A running or stopped broker.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tempfile::TempDir;

use super::settings::{PASSWORD, SINGLE_REPLICA, USER, java, properties};
use crate::daemon::Daemon;
use crate::process::run;
use crate::scratch::{read_log, temp_folder};
use crate::server::port::Port;
use crate::server::tls;

const PROPERTIES_FILE: &str = "server.properties";
const CLUSTER_ID: &str = "c2VndWUtdGVzdC1rYWZrYQ";

/// A handle to a broker on loopback ports. The last handle to go stops and deletes it.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

// Fields drop in order: the process ends before its ports and folder go.
struct Shared {
    daemon: Mutex<Option<Daemon>>,
    plain: Port,
    _controller: Port,
    secure: Option<Port>,
    folder: TempDir,
}

impl Broker {
    /// A broker of the test's own, which it may kill and restart. Starting takes seconds.
    pub fn private() -> Self {
        Self::create(None, SINGLE_REPLICA)
    }

    /// A private one that wants three replicas of its internal topics, as Kafka does by default.
    pub fn short_of_replicas() -> Self {
        Self::create(None, "")
    }

    /// The test process's common broker, which also listens for SASL over TLS.
    pub fn shared() -> Self {
        static BROKER: OnceLock<Broker> = OnceLock::new();
        BROKER.get_or_init(|| Self::create(Some(Port::reserve()), SINGLE_REPLICA)).clone()
    }

    fn create(secure: Option<Port>, settings: &str) -> Self {
        let (folder, plain, controller) = (temp_folder(), Port::reserve(), Port::reserve());
        let path = |name: &str| folder.path().join(name);
        let secure_port = secure.as_ref().map(|port| port.number);
        let text = properties(folder.path(), plain.number, controller.number, secure_port);
        fs::write(path(PROPERTIES_FILE), text + settings).expect("write the broker's settings");
        tls::write_certificates(folder.path());
        let pem = ["server.key", "server.crt"].map(|name| read_log(&path(name))).concat();
        fs::write(path("server.pem"), pem).expect("write the broker's key store");
        run(java("kafka")
            .args(["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"])
            .arg(path(PROPERTIES_FILE))
            .arg(format!("--add-scram=SCRAM-SHA-512=[name={USER},password={PASSWORD}]")));
        let daemon = Mutex::new(None);
        let broker =
            Self(Arc::new(Shared { daemon, plain, _controller: controller, secure, folder }));
        broker.start();
        broker
    }

    pub fn port(&self) -> u16 {
        self.0.plain.number
    }

    /// The listener without TLS or passwords, as `host:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// `path` may be empty, and may end with a query.
    pub fn url(&self, path: &str) -> String {
        format!("kafka://{}/{path}", self.address())
    }

    /// The shared broker's listener for SASL over TLS, as `host:port`.
    pub fn secure_address(&self) -> String {
        format!("localhost:{}", self.0.secure.as_ref().expect("the shared broker").number)
    }

    /// The file to give as `ssl.ca.location`.
    pub fn root_certificate(&self) -> PathBuf {
        self.folder().join(tls::AUTHORITY_FILE)
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.folder().join("log"))
    }

    /// Starts a stopped or killed broker again, on the same ports.
    pub fn start(&self) {
        self.daemon().get_or_insert_with(|| {
            let starts = || self.log().matches("Kafka Server started").count();
            let before = starts();
            let mut command = java("kafka");
            for logger in ["kafka", "org.apache.kafka", "state.change.logger"] {
                command.arg(format!("-Dorg.slf4j.simpleLogger.log.{logger}=warn"));
            }
            command.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info");
            command.arg("kafka.Kafka").arg(self.folder().join(PROPERTIES_FILE));
            let mut daemon = Daemon::spawn(&mut command, &self.folder().join("log"));
            assert!(daemon.comes_up(|| starts() > before), "Kafka did not start:\n{}", self.log());
            daemon
        });
    }

    /// A clean shutdown.
    #[track_caller]
    pub fn stop(&self) {
        let daemon = self.daemon().take();
        assert!(daemon.is_none_or(Daemon::stops), "Kafka did not stop:\n{}", self.log());
    }

    /// The next `start` recovers the logs.
    pub fn kill(&self) {
        self.daemon().take();
    }

    /// Kills it and starts it again.
    pub fn restart(&self) {
        self.kill();
        self.start();
    }

    fn daemon(&self) -> MutexGuard<'_, Option<Daemon>> {
        self.0.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self) -> &Path {
        self.0.folder.path()
    }
}
