//! Two databases and an operator who moves one into the other.

use std::sync::atomic::{AtomicU32, Ordering};

use segue_testkit::{
    AnyDatabase, Database, NEWEST, Output, Process, Role, Segue, Server, leftovers,
};

pub type Environment<'a> = &'a [(&'a str, &'a str)];

pub struct Fixture<D = Database> {
    /// The workflow's name, which no other test uses.
    pub name: String,
    pub segue: Segue,
    pub source: D,
    pub target: D,
    /// The URLs that commands are given: `admin`'s, unless a test replaces them.
    pub from: String,
    pub to: String,
}

/// The binary with an empty control store.
pub fn segue() -> Segue {
    Segue::new(env!("CARGO_BIN_EXE_segue"))
}

impl Fixture {
    /// Empty databases on the shared servers of the two newest versions.
    pub fn new() -> Self {
        Self::versions(NEWEST - 1, NEWEST)
    }

    pub fn versions(source: u32, target: u32) -> Self {
        Self::on(&Server::shared(source), &Server::shared(target))
    }

    pub fn on(source: &Server, target: &Server) -> Self {
        Self::between(source.database(), target.database())
    }

    pub fn between(source: Database, target: Database) -> Self {
        for database in [&source, &target] {
            let_admin_apply(database);
        }
        let name = format!("move_{}", source.name());
        Self { name, segue: segue(), from: source.url(), to: target.url(), source, target }
    }
}

impl<D: AnyDatabase> Fixture<D> {
    /// For any engine. Sides of two engines are given as `Box<dyn AnyDatabase>`.
    pub fn of(source: D, target: D) -> Self {
        let (from, to) = (source.url(), target.url());
        Self::with_urls(source, target, from, to)
    }
}

impl<D> Fixture<D> {
    pub fn with_urls(source: D, target: D, from: String, to: String) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("move_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        Self { name, segue: segue(), from, to, source, target }
    }

    /// Runs `check` or `copy`, which take the URLs and no name.
    #[track_caller]
    pub fn once(&self, command: &str, options: &[&str]) -> Output {
        self.spawn_once(command, options, &[]).wait()
    }

    pub fn spawn_once(&self, command: &str, options: &[&str], environment: Environment) -> Process {
        let arguments = [command, "--from", &self.from, "--to", &self.to];
        self.segue.spawn(&[&arguments, options].concat(), environment)
    }

    /// Starts `segue move`, and does not wait for it.
    pub fn start_move(&self, options: &[&str], environment: Environment) -> Process {
        let urls = ["--from", &self.from, "--to", &self.to];
        self.spawn("move", &[&urls, options].concat(), environment)
    }

    /// Starts `segue move`, and returns its process once the target has caught up.
    #[track_caller]
    pub fn stream(&self, options: &[&str]) -> Process {
        let mut worker = self.start_move(options, &[]);
        self.wait_on(&mut worker);
        worker
    }

    /// Runs a command that takes the workflow's name.
    #[track_caller]
    pub fn run(&self, command: &str, options: &[&str]) -> Output {
        self.spawn(command, options, &[]).wait()
    }

    pub fn spawn(&self, command: &str, options: &[&str], environment: Environment) -> Process {
        self.segue.spawn(&[&[command, &self.name], options].concat(), environment)
    }

    /// Waits until the closed side has caught up.
    #[track_caller]
    pub fn wait(&self) {
        self.run("wait", &[]).ok();
    }

    /// Like `wait`, but fails at once if the worker exits.
    #[track_caller]
    pub fn wait_on(&self, worker: &mut Process) {
        let mut wait = self.spawn("wait", &[], &[]);
        segue_testkit::eventually("`wait` ends", || !wait.is_running() || !worker.is_running());
        assert!(worker.is_running(), "the worker stopped: {}", worker.wait());
        wait.wait().ok();
    }

    #[track_caller]
    pub fn verify(&self) {
        self.run("verify", &[]).ok();
    }

    /// Verifies, then switches.
    #[track_caller]
    pub fn switch(&self) {
        self.run("switch", &["--verify"]).ok();
    }

    #[track_caller]
    pub fn reverse(&self) {
        self.run("reverse", &[]).ok();
    }

    #[track_caller]
    pub fn complete(&self) {
        self.run("complete", &[]).ok();
    }

    /// What `show --json` prints.
    #[track_caller]
    pub fn show(&self) -> serde_json::Value {
        self.run("show", &["--json"]).ok().json()
    }
}

#[track_caller]
pub fn assert_no_leftovers(database: &Database) {
    assert_eq!(leftovers(database), [""; 0], "Segue left objects in {}", database.name());
}

/// Before PostgreSQL 15 the right to set this cannot be granted, but the setting itself can.
fn let_admin_apply(database: &Database) {
    if database.server().version() < 15 && database.exists() {
        let name = database.name();
        let statement =
            format!("ALTER ROLE admin IN DATABASE {name} SET session_replication_role = replica");
        database.execute_as(Role::Superuser, &statement);
    }
}
