//! Writes folded changes in one pipeline, and checks that each statement found its rows.

use segue_core::{Cell, Error, Result, Row, Table, TableChanges};
use segue_wire::copy_text;

use super::clear;
use super::statement::{self, Changed, Statement};
use crate::catalog::relation;
use crate::error::Classify;
use crate::session::Session;
use crate::sql::{copy_columns, qualified};

/// Fails if the account may not set the role: triggers would then fire a second time.
const AS_REPLICA: &str = "SELECT set_config('session_replication_role', 'replica', true)
    WHERE current_setting('session_replication_role') <> 'replica'";

/// Statistics trail a table that is being filled, so lookups by key are not left to the planner.
const PLAN_BY_KEY: &str = "SELECT set_config('enable_seqscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
    set_config('enable_bitmapscan', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true)";
const PLAN_FREELY: &str = "SELECT set_config('enable_seqscan', 'on', true),
    set_config('enable_hashjoin', 'on', true), set_config('enable_mergejoin', 'on', true),
    set_config('plan_cache_mode', 'force_custom_plan', true)";

const UNIQUE_OR_EXCLUSION_VIOLATION: [&str; 2] = ["23505", "23P01"];

pub async fn apply(session: &mut Session, changes: &[(&Table, TableChanges<'_>)]) -> Result<()> {
    let mut pipeline = Pipeline { session, queued: Vec::new(), planner: "" };
    pipeline.command(AS_REPLICA);
    for (table, changes) in changes {
        pipeline.table(table, changes).await?;
    }
    pipeline.sync().await?.classify(pipeline.session.role())
}

struct Pipeline<'s, 'a> {
    session: &'s mut Session,
    /// For each queued statement, the rows that it must find, if any.
    queued: Vec<Option<(&'a Table, Vec<Row<'a>>)>>,
    planner: &'static str,
}

impl<'a> Pipeline<'_, 'a> {
    async fn table(&mut self, table: &'a Table, changes: &'a TableChanges<'a>) -> Result<()> {
        if changes.truncate {
            self.plan(PLAN_FREELY);
            self.command(&clear(table));
        }
        if !changes.deletes.is_empty() {
            self.expect(table, statement::delete(table, &changes.deletes), changes.deletes.clone());
        }
        let mut replaced: Vec<_> = changes.moves.iter().collect();
        let updates: Vec<_> = changes.updates.iter().collect();
        if !updates.is_empty() && !self.update(table, &updates).await? {
            replaced.extend(updates);
        }
        if !replaced.is_empty() {
            self.expect(table, statement::replace(table, &replaced), keys(&replaced));
        }
        if !changes.inserts.is_empty() {
            let mut data = Vec::with_capacity(changes.inserts.iter().map(|row| row.len()).sum());
            changes.inserts.iter().for_each(|row| copy_text::write_row(&mut data, Row(row)));
            let sql = format!("COPY {} {} FROM STDIN", qualified(&table.name), copy_columns(table));
            self.session.queue_copy_in(&sql, &data);
            self.queued.push(None);
        }
        Ok(())
    }

    /// Updates the rows in place, or returns false if they have to be replaced.
    async fn update(&mut self, table: &'a Table, rows: &[&'a Changed<'a>]) -> Result<bool> {
        let role = self.session.role();
        if !statement::can_update(table) {
            return Ok(false);
        }
        if !table.has_other_unique {
            self.expect(table, statement::update(table, rows), keys(rows));
            return Ok(true);
        }
        // Folding reorders, so a row may take a unique value before its holder has let it go.
        // That is rare, and updating in place is much cheaper, so we try it first.
        self.command("SAVEPOINT in_place");
        self.sync().await?.classify(role)?;
        self.expect(table, statement::update(table, rows), keys(rows));
        let collided = match self.sync().await? {
            Err(e) if e.code().is_some_and(|c| UNIQUE_OR_EXCLUSION_VIOLATION.contains(&c)) => true,
            result => result.map(|()| false).classify(role)?,
        };
        if collided {
            self.session.run("ROLLBACK TO in_place").await?;
            self.planner = "";
        }
        self.command("RELEASE in_place");
        Ok(!collided)
    }

    fn command(&mut self, sql: &str) {
        self.session.queue(sql, &[]);
        self.queued.push(None);
    }

    fn plan(&mut self, planner: &'static str) {
        if std::mem::replace(&mut self.planner, planner) != planner {
            self.command(planner);
        }
    }

    fn expect(&mut self, table: &'a Table, statement: Statement, keys: Vec<Row<'a>>) {
        let covered = |columns: &[String]| columns.iter().all(|column| table.key.contains(column));
        let indexed = relation(table).lookup_indexes().any(|i| i.unique && covered(&i.columns));
        self.plan(if indexed { PLAN_BY_KEY } else { PLAN_FREELY });
        statement.queue(self.session);
        self.queued.push(Some((table, keys)));
    }

    /// The outer error is a row that was not found, the inner one the server's.
    async fn sync(&mut self) -> Result<segue_pgclient::Result<()>> {
        let queued = std::mem::take(&mut self.queued);
        let outcomes = match self.session.sync().await {
            Ok(outcomes) => outcomes,
            Err(error) => return Ok(Err(error)),
        };
        // The writer may have queued statements of its own before ours.
        let ours = &outcomes[outcomes.len() - queued.len()..];
        for (expected, outcome) in queued.into_iter().zip(ours) {
            if let Some((table, keys)) = expected
                && outcome.affected != keys.len() as u64
            {
                return Err(self.diverged(table, &keys, outcome.affected).await?);
            }
        }
        Ok(Ok(()))
    }

    async fn diverged(&mut self, table: &Table, keys: &[Row<'_>], found: u64) -> Result<Error> {
        let (role, name) = (self.session.role(), &table.name);
        self.session.run("ROLLBACK").await?;
        statement::find_missing(table, keys).queue(self.session);
        let missing = self.session.sync().await.classify(role)?.remove(0).rows.pop();
        let cause = match missing {
            Some(row) => {
                let cells = (0..row.len()).map(|i| row.bytes(i).map_or(Cell::Null, Cell::Value));
                format!("it has no row {}", table.describe_key(Row(&Row::pack(cells))))
            }
            None => format!("{} changes matched {found} rows", keys.len()),
        };
        let workflow = self.session.workflow();
        Ok(Error::failed(format!("cannot apply a change to {name} on the {role}: {cause}"))
            .hint(format!("copy the table again: segue run {workflow} --recopy '{name}'")))
    }
}

fn keys<'a>(rows: &[&Changed<'a>]) -> Vec<Row<'a>> {
    rows.iter().map(|(key, _)| *key).collect()
}
