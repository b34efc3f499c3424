//! PostgreSQL's own logical replication.

use segue_testkit::postgres::Client;
use segue_testkit::{Database, Role, eventually_within};

use super::{PSQL, url};
use crate::arena::{Arena, PATIENCE};
use crate::digest::tables;

const HAS_WORKER: &str = "EXISTS (SELECT FROM pg_stat_subscription WHERE pid IS NOT NULL)";

pub struct Subscription {
    name: &'static str,
    source: Client,
    target: Client,
}

impl Subscription {
    /// Creates the schema with its indexes, subscribes, and returns when every table is copied.
    pub fn start(arena: &Arena, source: &Database, target: &Database) -> Self {
        let (from, to) = (url(source), url(target));
        arena.shell(&format!("pg_dump --schema-only --no-publications {from} | {PSQL} {to}"));
        let binary = if arena.source.version() >= 14 { "binary" } else { "enabled" };
        Self::between(source, target, "native", binary)
    }

    /// For tables that both sides have.
    pub fn between(
        source: &Database,
        target: &Database,
        name: &'static str,
        options: &str,
    ) -> Self {
        let (from, tables) = (url(source), tables(source).join(", "));
        source
            .execute_as(Role::Superuser, &format!("CREATE PUBLICATION {name} FOR TABLE {tables}"));
        let [source, target] = [source, target].map(|side| side.client_as(Role::Superuser));
        let mut subscription = Self { name, source, target };
        subscription.execute(&format!(
            "CREATE SUBSCRIPTION {name} CONNECTION '{from}' PUBLICATION {name} WITH ({options})"
        ));
        subscription
            .wait_until("NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')");
        subscription
    }

    pub fn disable(&mut self) {
        self.execute(&format!("ALTER SUBSCRIPTION {} DISABLE", self.name));
        self.wait_until(&format!("NOT {HAS_WORKER}"));
    }

    /// Returns as soon as the launcher has started a worker.
    pub fn enable(&mut self) {
        self.execute(&format!("ALTER SUBSCRIPTION {} ENABLE", self.name));
        self.wait_until(HAS_WORKER);
    }

    /// Waits until an SQL condition holds in the target.
    pub fn wait_until(&mut self, condition: &str) {
        let query = self.target.prepare(&format!("SELECT {condition}")).expect("a valid condition");
        eventually_within(PATIENCE, condition, || {
            self.target.query_one(&query, &[]).expect("poll the target").get(0)
        });
    }

    pub fn remove(mut self) {
        self.execute(&format!("DROP SUBSCRIPTION {}", self.name));
        self.source
            .batch_execute(&format!("DROP PUBLICATION {}", self.name))
            .expect("drop the publication");
    }

    pub fn execute(&mut self, sql: &str) {
        self.target.batch_execute(sql).expect("manage the subscription");
    }
}
