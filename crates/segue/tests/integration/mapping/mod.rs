//! Values on their way between engines.

mod column_types;
mod crashes;
mod unfit;
mod values;

use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, Engine, NEWEST, Server, TempDir, sqlite, temp_folder};

use crate::support::Fixture;

pub type AnyFixture = Fixture<Box<dyn AnyDatabase>>;

pub fn engines(source: Engine, target: Engine) -> AnyFixture {
    Fixture::of(database(source), database(target))
}

pub fn database(engine: Engine) -> Box<dyn AnyDatabase> {
    match engine {
        Engine::Postgres => Box::new(Server::shared(NEWEST).database()),
        Engine::MySql => Box::new(mysql::Server::shared(Flavour::MySql84).database()),
        Engine::Sqlite => Box::new(sqlite::Database::create()),
    }
}

pub struct SpecFile {
    path: String,
    _folder: TempDir,
}

impl SpecFile {
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        let folder = temp_folder();
        let path = folder.path().join("spec.yaml");
        std::fs::write(&path, content).expect("write the spec");
        Self { path: path.display().to_string(), _folder: folder }
    }

    pub fn options(&self) -> [&str; 2] {
        ["-f", &self.path]
    }
}
