//! Real Debezium, in its embedded engine, with Kafka Connect's JSON converter and Java's producer.

use std::ffi::OsString;

use tempfile::TempDir;

use crate::kafka::Broker;
use crate::kafka::settings::java;
use crate::process::Process;
use crate::scratch::temp_folder;
use crate::server::programs::installed;
use crate::{Database, Role, mysql};

/// One connector. It keeps its offsets while it is stopped, and is killed when dropped.
pub struct Debezium {
    process: Option<Process>,
    /// A later one replaces an earlier one.
    settings: Vec<String>,
    /// What it logs once it follows the database's log.
    streaming: &'static str,
    is_for_speed: bool,
    _folder: TempDir,
}

impl Debezium {
    /// Logs in as the superuser. Its slot and its publication are named `prefix`, like its topics.
    pub fn postgres(database: &Database, broker: &Broker, prefix: &str) -> Self {
        let account = [Role::Superuser.name(), Role::Superuser.password()];
        Self::new(broker, prefix, database.server().port(), account, "Processing messages")
            .set("connector.class", "io.debezium.connector.postgresql.PostgresConnector")
            .set("plugin.name", "pgoutput")
            .set("database.dbname", database.name())
            .set("slot.name", prefix)
            .set("publication.name", prefix)
    }

    pub fn mysql(database: &mysql::Database, broker: &Broker, prefix: &str) -> Self {
        let account = [mysql::Account::Root.name(), mysql::Account::Root.password()];
        Self::new(broker, prefix, database.server().port(), account, "Keepalive thread is running")
            .set("connector.class", "io.debezium.connector.mysql.MySqlConnector")
            .set("database.server.id", &fastrand::u32(1000..1 << 30).to_string())
            .set("database.include.list", database.name())
            .set("database.connectionTimeZone", "UTC")
            .set("include.schema.changes", "false")
            // Other tests write to the same server.
            .set("snapshot.locking.mode", "none")
            .set("schema.history.internal.store.only.captured.databases.ddl", "true")
            .set("schema.history.internal.skip.unparseable.ddl", "true")
    }

    fn new(
        broker: &Broker,
        prefix: &str,
        port: u16,
        [user, password]: [&str; 2],
        streaming: &'static str,
    ) -> Self {
        let folder = temp_folder();
        let path = |name| folder.path().join(name).display().to_string();
        let (offsets, history) = (path("offsets"), path("history"));
        Self { process: None, settings: vec![], streaming, is_for_speed: false, _folder: folder }
            .set("name", prefix)
            .set("topic.prefix", prefix)
            .set("bootstrap.servers", &broker.address())
            .set("database.hostname", "127.0.0.1")
            .set("database.port", &port.to_string())
            .set("database.user", user)
            .set("database.password", password)
            .set("offset.storage.file.filename", &offsets)
            .set("offset.flush.interval.ms", "0")
            .set("poll.interval.ms", "20")
            .set("schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory")
            .set("schema.history.internal.file.filename", &history)
    }

    /// One of Debezium's settings, or `partitions` for the topics that it creates.
    #[must_use]
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push(format!("{name}={value}"));
        self
    }

    /// Trades a quick start for the highest rate.
    #[must_use]
    pub fn for_speed(self) -> Self {
        Self { is_for_speed: true, ..self }
            .set("max.batch.size", "8192")
            .set("max.queue.size", "32768")
            .set("offset.flush.interval.ms", "1000")
    }

    /// Returns once any snapshot has been read and it follows the log. That takes seconds.
    #[track_caller]
    pub fn start(&mut self) {
        let mut command = java("debezium");
        if self.is_for_speed {
            command.args(["-XX:TieredStopAtLevel=4", "-Xms2g", "-Xmx2g"]);
        }
        let folder = installed("drivers").join("debezium");
        let mut path = OsString::from(folder.join("jars/*:"));
        path.push(folder);
        command.arg("-cp").arg(path).args(["-Duser.timezone=UTC", "-Dfile.encoding=UTF-8"]);
        command.arg("-Dorg.slf4j.simpleLogger.log.org.apache.kafka=warn").arg("Relay");
        let process = self.process.insert(Process::spawn(command.args(&self.settings)));
        process.wait_for_log(self.streaming);
    }

    /// A clean shutdown, which stores the offsets.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process.take().iter_mut().for_each(|process| drop(process.terminate()));
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(Process::is_running)
    }
}
