//! `segue ldes`, against a standalone MongoDB and a real broker.

mod delivery;
mod mistakes;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use segue_testkit::kafka::Broker;
use segue_testkit::mongo::{Database, OLDEST, Server};
use segue_testkit::{Process, Segue, TempDir, ldes, temp_folder};
use serde_json::Value;

use crate::support::{Environment, segue};

struct Migration {
    segue: Segue,
    folder: TempDir,
    members: Database,
    broker: Broker,
    topic: String,
}

impl Migration {
    fn new(broker: Broker) -> Self {
        static SERVER: OnceLock<Server> = OnceLock::new();
        let members =
            SERVER.get_or_init(|| Server::builder(OLDEST).standalone().start()).database();
        ldes::create(&members);
        let topic = broker.unused_name();
        Self { segue: segue(), folder: temp_folder(), members, broker, topic }
    }

    /// The settings are variables, so that `flags` can replace them. The URI names no database.
    fn start(&self, flags: &[&str], environment: Environment) -> Process {
        let (login, port) = (self.members.login(), self.members.server().port());
        let uri = format!("mongodb://{}:{}@127.0.0.1:{port}", login.name, login.password());
        let mut command = self.segue.command();
        command.current_dir(self.folder.path()).arg("ldes").args(flags);
        command.env("MONGODB_URI", uri).env("MONGODB_DATABASE", self.members.name());
        command.env("KAFKA_BROKER", self.broker.address()).env("KAFKA_TOPIC", &self.topic);
        Process::spawn(command.envs(environment.iter().copied()))
    }

    fn state_file(&self) -> PathBuf {
        self.folder.path().join("data/state.json")
    }

    /// `Null` if there is none. It is never seen half written.
    fn state(&self) -> Value {
        fs::read(self.state_file()).map_or(Value::Null, |it| serde_json::from_slice(&it).unwrap())
    }

    fn write_state(&self, text: &str) {
        fs::create_dir_all(self.folder.path().join("data")).unwrap();
        fs::write(self.state_file(), text).unwrap();
    }

    /// The numbers of each collection's messages from Segue, as a consumer meets them.
    #[track_caller]
    fn received(&self, topic: &str) -> BTreeMap<String, Vec<i64>> {
        let (mut numbers, mut partitions) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        self.broker.for_each_message(topic, |message| {
            let Some(key) = message.key.map(|key| String::from_utf8(key).unwrap()) else { return };
            let collection = key.split('/').next().unwrap();
            let number = key.rsplit('/').next().unwrap().parse().unwrap();
            assert_eq!(key, ldes::id(collection, number));
            assert_eq!(message.value, Some(ldes::model(collection, number).into_bytes()));
            let first = *partitions.entry(collection.to_owned()).or_insert(message.partition);
            assert_eq!(message.partition, first, "{collection} is in two partitions");
            numbers.entry(collection.to_owned()).or_default().push(number);
        });
        numbers
    }
}
