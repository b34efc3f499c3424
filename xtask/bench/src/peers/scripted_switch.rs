//! PgBouncer and a subscription each way, driven over connections that are already open.

use segue_testkit::postgres::{Client, NoTls};
use segue_testkit::{Database, PgBouncer, Role};

use super::subscription::Subscription;
use crate::arena::Arena;

pub struct ScriptedSwitch {
    pooler: PgBouncer,
    console: Client,
    subscriptions: [Subscription; 2],
    sides: [Client; 2],
}

impl ScriptedSwitch {
    pub fn set_up(arena: &Arena, source: &Database, target: &Database) -> Self {
        let mut forward = Subscription::start(arena, source, target);
        forward.execute("ALTER SUBSCRIPTION native SET (origin = none)");
        let back = Subscription::between(target, source, "back", "copy_data = off, origin = none");
        let pooler = PgBouncer::start(source, target, "transaction");
        let console = Client::connect(&pooler.console_url(), NoTls).expect("reach the console");
        let sides = [source.client(), target.client()];
        Self { pooler, console, subscriptions: [forward, back], sides }
    }

    pub fn url(&self) -> String {
        self.pooler.url(Role::Admin)
    }

    /// It fences nothing and carries no sequence, so it does less than a safe switch has to.
    pub fn switch(&mut self, forward: bool) {
        self.tell(&format!("PAUSE {}", PgBouncer::NAME));
        self.catch_up(forward);
        self.pooler.point_at(if forward { "target" } else { "source" });
        self.tell("RELOAD");
        self.tell(&format!("RESUME {}", PgBouncer::NAME));
    }

    pub fn remove(mut self) {
        self.catch_up(true);
        self.subscriptions.into_iter().for_each(Subscription::remove);
    }

    fn catch_up(&mut self, forward: bool) {
        let tick = |side: &mut Client, sql| -> i32 { side.query_one(sql, &[]).expect(sql).get(0) };
        let [from, to] = [usize::from(!forward), usize::from(forward)];
        let mark = tick(&mut self.sides[from], "UPDATE marker SET tick = tick + 1 RETURNING tick");
        while tick(&mut self.sides[to], "SELECT tick FROM marker") < mark {}
    }

    fn tell(&mut self, command: &str) {
        self.console.simple_query(command).expect(command);
    }
}
