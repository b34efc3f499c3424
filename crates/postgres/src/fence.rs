//! The fence: a statement trigger on every moved table that reads one sequence.
//!
//! Reading a sequence takes a lock that is held until commit, so altering it waits for writers and
//! holds new ones. The record is the sequence's comment and not a row, because a row would reach
//! the subscribers of any publication `FOR ALL TABLES` and stop them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use segue_core::{Epoch, Fence, FenceChange, FenceRecord, FenceTimeouts, Result, Table, TableName};

use crate::Postgres;
use crate::catalog::relation;
use crate::error::FENCED;
use crate::helpers::WRITER_SETTING;
use crate::session::Session;
use crate::sql::{make_private, qualified, quote_literal};

impl Postgres {
    /// The tables that have this workflow's trigger, and whether it fires in every session.
    pub(crate) async fn fenced_tables(&self) -> Result<BTreeMap<TableName, bool>> {
        let sql = "SELECT n.nspname, c.relname, t.tgenabled = 'A' FROM pg_trigger t
                   JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE t.tgname = $1";
        let rows = self.session().await?.rows(sql, &[&self.helpers.trigger]).await?;
        Ok(rows.iter().map(|row| (TableName::new(row.text(0), row.text(1)), row.flag(2))).collect())
    }

    fn write_record(&self, record: &FenceRecord, with_gate: bool) -> String {
        let fence = &self.helpers.fence;
        let json = serde_json::to_string(record).expect("records are plain data");
        let comment = format!("COMMENT ON SEQUENCE {fence} IS {}", quote_literal(&json));
        if !with_gate {
            return comment;
        }
        // `setval` alone is not transactional; after a restart in the same transaction, it is.
        let value = u8::from(record.state.open);
        format!("ALTER SEQUENCE {fence} RESTART; SELECT setval('{fence}', {value}); {comment}")
    }

    fn read_record(&self) -> String {
        format!("SELECT obj_description(to_regclass('{}'), 'pg_class')", self.helpers.fence)
    }

    fn parse_record(&self, json: &str) -> Result<FenceRecord> {
        FenceRecord::parse(
            json,
            format_args!("the comment on {} on the {}", self.helpers.fence, self.role),
        )
    }
}

#[async_trait]
impl Fence for Postgres {
    async fn read(&self) -> Result<Option<FenceRecord>> {
        let json = self.session().await?.value(&self.read_record(), &[]).await?;
        json.map(|json| self.parse_record(&json)).transpose()
    }

    async fn create(&self, epoch: Epoch, record: &FenceRecord) -> Result<()> {
        let helpers = &self.helpers;
        let (fence, workflow, identifier) =
            (&helpers.fence, &helpers.workflow, &helpers.identifier);
        // It runs as the application, under any search path, so every name is qualified.
        let sql = format!(
            "{}; CREATE SEQUENCE {fence} MINVALUE 0; {}; GRANT SELECT ON {fence} TO PUBLIC; {};
             CREATE FUNCTION {fence}() RETURNS trigger LANGUAGE plpgsql AS $$
             BEGIN
               IF pg_catalog.current_setting('{WRITER_SETTING}', true)
                    OPERATOR(pg_catalog.=) '{identifier}'
                  OR pg_catalog.pg_sequence_last_value('{fence}') OPERATOR(pg_catalog.=) 1 THEN
                 RETURN NULL;
               END IF;
               RAISE 'table %.% is closed to writes in this database', TG_TABLE_SCHEMA, TG_TABLE_NAME
                 USING ERRCODE = '{FENCED}',
                   HINT = 'Segue workflow {workflow} sends writes to another database.';
             END $$",
            helpers.guard(epoch),
            make_private(fence),
            self.write_record(record, true)
        );
        self.session().await?.run(&sql).await.map(drop)
    }

    async fn enclose(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        let (trigger, fence) = (&self.helpers.trigger, &self.helpers.fence);
        let mut fenced = self.fenced_tables().await?;
        let mut session = self.session().await?;
        // A statement fires only the triggers of the table that it names, so parents need them too.
        for table in tables.iter().flat_map(|table| relation(table).lineage()) {
            let name = qualified(table);
            let create = match fenced.insert(table.clone(), true) {
                Some(true) => continue,
                Some(false) => String::new(),
                None => format!(
                    "CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE
                     ON {name} FOR EACH STATEMENT EXECUTE FUNCTION {fence}();"
                ),
            };
            let guard = self.helpers.guard(epoch);
            let sql = format!(
                "{guard}; {create} ALTER TABLE ONLY {name} ENABLE ALWAYS TRIGGER {trigger}"
            );
            session.alter_politely(table, &sql).await?;
        }
        Ok(())
    }

    async fn unenclosed<'a>(&self, tables: &'a [Table]) -> Result<Vec<&'a Table>> {
        let fenced = self.fenced_tables().await?;
        Ok(tables.iter().filter(|table| !fenced.contains_key(&table.name)).collect())
    }

    async fn change(
        &self,
        epoch: Epoch,
        expected: &FenceRecord,
        next: &FenceRecord,
        timeouts: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>> {
        let mut session = self.session().await?;
        // The old record is read under the lock and compared here, which saves a round trip.
        let sql = format!(
            "BEGIN; SET LOCAL lock_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};
             {}; SELECT pg_advisory_xact_lock(hashtextextended('{}', 0)); {}; {}",
            timeouts.wait.as_millis().max(1),
            timeouts.hold.as_millis().clamp(1, i32::MAX as u128),
            self.helpers.guard(epoch),
            self.helpers.fence,
            self.read_record(),
            self.write_record(next, next.state.open != expected.state.open)
        );
        const RECORD: usize = 5;
        let outcomes = session.run(&sql).await?;
        let found = self.parse_record(outcomes[RECORD].rows[0].text(0))?;
        Ok((found == *expected).then(|| Box::new(Uncommitted(session.into())) as Box<_>))
    }

    async fn open_writers(&self) -> Result<Vec<String>> {
        let sql = "
            SELECT CASE WHEN l.pid IS NULL THEN 'a prepared transaction' ELSE
              concat('process ', l.pid, ' of ', a.usename, ' (' || nullif(a.application_name, '') || ')',
                     ', open for ' || date_trunc('second', now() - a.xact_start)) END
            FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
            WHERE l.relation = to_regclass($1) AND l.granted AND l.mode = 'RowExclusiveLock'
              AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
            ORDER BY a.xact_start NULLS FIRST LIMIT 5";
        let rows = self.session().await?.rows(sql, &[&self.helpers.fence]).await?;
        Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
    }

    async fn remove(&self) -> Result<()> {
        let (trigger, fence) = (&self.helpers.trigger, &self.helpers.fence);
        let mut session = self.session().await?;
        for table in self.fenced_tables().await?.keys() {
            let sql = format!("DROP TRIGGER IF EXISTS {trigger} ON {}", qualified(table));
            session.alter_politely(table, &sql).await?;
        }
        let sql = format!("DROP FUNCTION IF EXISTS {fence}; DROP SEQUENCE IF EXISTS {fence}");
        session.run_politely(&sql).await
    }
}

struct Uncommitted(tokio::sync::Mutex<Session>);

#[async_trait]
impl FenceChange for Uncommitted {
    async fn commit(self: Box<Self>) -> Result<()> {
        self.0.into_inner().run("COMMIT").await.map(drop)
    }
}
