//! PostgreSQL's own logical replication.

use segue_testkit::postgres::Client;
use segue_testkit::{Database, Role, eventually_within};

use super::{PSQL, url};
use crate::arena::{Arena, PATIENCE};
use crate::digest::tables;

const HAS_WORKER: &str = "EXISTS (SELECT FROM pg_stat_subscription WHERE pid IS NOT NULL)";

pub struct Subscription {
    source: Client,
    target: Client,
}

impl Subscription {
    /// Creates the schema with its indexes, subscribes, and returns when every table is copied.
    pub fn start(arena: &Arena, source: &Database, target: &Database) -> Self {
        let (from, to) = (url(source), url(target));
        arena.shell(&format!("pg_dump --schema-only --no-publications {from} | {PSQL} {to}"));
        let tables = tables(source).join(", ");
        source
            .execute_as(Role::Superuser, &format!("CREATE PUBLICATION native FOR TABLE {tables}"));

        let [source, target] = [source, target].map(|side| side.client_as(Role::Superuser));
        let mut subscription = Self { source, target };
        let options = if arena.source.version() >= 14 { "WITH (binary)" } else { "" };
        subscription.execute(&format!(
            "CREATE SUBSCRIPTION native CONNECTION '{from}' PUBLICATION native {options}"
        ));
        subscription
            .wait_until("NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')");
        subscription
    }

    pub fn disable(&mut self) {
        self.execute("ALTER SUBSCRIPTION native DISABLE");
        self.wait_until(&format!("NOT {HAS_WORKER}"));
    }

    /// Returns as soon as the launcher has started a worker.
    pub fn enable(&mut self) {
        self.execute("ALTER SUBSCRIPTION native ENABLE");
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
        self.execute("DROP SUBSCRIPTION native");
        self.source.batch_execute("DROP PUBLICATION native").expect("drop the publication");
    }

    fn execute(&mut self, sql: &str) {
        self.target.batch_execute(sql).expect("manage the subscription");
    }
}
