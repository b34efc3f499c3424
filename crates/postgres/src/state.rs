//! The epoch, values and backlog that a workflow keeps in schema `_segue`.

use std::collections::VecDeque;

use async_trait::async_trait;
use segue_core::{
    Backlog, Epoch, Error, Frame, Position, Result, Store, Table, TableId, TableName, Writer,
};

use crate::Postgres;
use crate::error::{Classify, SUPERSEDED};
use crate::helpers::{ATTACHED_PREFIX, SCHEMA};
use crate::session::REQUIRE_PRIMARY;
use crate::sql::make_private;
use crate::write::PostgresWriter;

const FRAME_BYTES_PER_READ: usize = 2 << 20;

impl Postgres {
    pub(crate) async fn has_relation(&self, name: &str) -> Result<bool> {
        self.session().await?.holds("to_regclass($1) IS NOT NULL", &[name]).await
    }

    async fn create_epoch(&self) -> Result<()> {
        let (epoch, workflow) = (&self.helpers.epoch, &self.helpers.workflow);
        let sql = format!(
            "SELECT pg_advisory_xact_lock(hashtextextended('{SCHEMA}', 0));
             DO $$ BEGIN IF to_regnamespace('{SCHEMA}') IS NULL THEN
               CREATE SCHEMA {SCHEMA}; GRANT USAGE ON SCHEMA {SCHEMA} TO PUBLIC;
             END IF; END $$;
             CREATE SEQUENCE IF NOT EXISTS {epoch}; {};
             CREATE OR REPLACE FUNCTION {epoch}(held bigint) RETURNS void LANGUAGE plpgsql AS $$
             BEGIN
               IF pg_catalog.pg_sequence_last_value('{epoch}') IS DISTINCT FROM held THEN
                 RAISE 'another worker has taken over workflow {workflow}'
                   USING ERRCODE = '{SUPERSEDED}';
               END IF;
             END $$",
            make_private(epoch)
        );
        self.session().await?.run(&sql).await.map(drop)
    }
}

#[async_trait]
impl Store for Postgres {
    async fn epoch(&self) -> Result<Option<Epoch>> {
        let sql = "SELECT pg_sequence_last_value(to_regclass($1))";
        let value = self.session().await?.value(sql, &[&self.helpers.epoch]).await?;
        Ok(value.and_then(|value| value.parse().ok()).map(Epoch))
    }

    async fn take_over(&self, Epoch(value): Epoch) -> Result<()> {
        let epoch = &self.helpers.epoch;
        self.readers.require_primary();
        self.writers.require_primary();
        // The connections that we have may be older than that.
        self.session().await?.run(REQUIRE_PRIMARY).await?;
        if !self.has_relation(epoch).await? {
            self.create_epoch().await?;
        }
        // Every write holds a lock on the sequence, and a frozen worker would hold it for ever.
        let sql = format!(
            "SELECT pg_terminate_backend(l.pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
             WHERE l.relation = '{epoch}'::regclass AND l.database = a.datid
               AND a.datname = current_database() AND l.mode = 'RowExclusiveLock'
               AND pg_has_role(a.usesysid, 'USAGE') AND l.pid <> pg_backend_pid();
             ALTER SEQUENCE {epoch} RESTART; SELECT setval('{epoch}', {value})"
        );
        self.session()
            .await?
            .run_politely(&format!("SET LOCAL synchronous_commit = local; {sql}"))
            .await
    }

    async fn create_state(&self, epoch: Epoch) -> Result<()> {
        let (state, backlog) = (&self.helpers.state, &self.helpers.backlog);
        if self.has_relation(state).await? {
            return Ok(());
        }
        let sql = format!(
            "{};
             CREATE TABLE {state} (key text COLLATE \"C\" PRIMARY KEY, value text NOT NULL);
             CREATE TABLE {backlog} (
               number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
               ends_at bigint,
               frame bytea NOT NULL);
             ALTER TABLE {backlog} ALTER frame SET STORAGE EXTERNAL;
             {}; {}",
            self.helpers.guard(epoch),
            make_private(state),
            make_private(backlog)
        );
        self.session().await?.run(&sql).await.map(drop)
    }

    async fn writer(&self, epoch: Epoch) -> Result<Box<dyn Writer>> {
        Ok(Box::new(PostgresWriter::new(self.writers.get().await?, self.helpers.clone(), epoch)))
    }

    async fn values(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let state = &self.helpers.state;
        if !self.has_relation(state).await? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT key, value FROM {state} WHERE starts_with(key, $1) ORDER BY key");
        let rows = self.session().await?.rows(&sql, &[prefix]).await?;
        Ok(rows.iter().map(|row| (row.text(0).to_owned(), row.text(1).to_owned())).collect())
    }

    async fn backlog(&self, start: Position) -> Result<Box<dyn Backlog>> {
        let backlog = &self.helpers.backlog;
        let sql = format!("SELECT coalesce(max(number), 0) FROM {backlog} WHERE ends_at <= $1");
        let rows = self.session().await?.rows(&sql, &[&start.0.to_string()]).await?;
        let last_number = rows[0].parse(0).classify(self.role)?;
        Ok(Box::new(Frames { database: self.clone(), last_number, read: VecDeque::new() }))
    }

    fn staging(&self, id: TableId, table: &Table) -> Table {
        Table { name: TableName::new(SCHEMA, self.helpers.staging(id)), ..table.clone() }
    }

    async fn remove_state(&self) -> Result<()> {
        let helpers = &self.helpers;
        let mut session = self.session().await?;
        let leftovers = format!(
            "SELECT format('DROP %s %s', CASE relkind WHEN 'i' THEN 'INDEX' ELSE 'TABLE' END,
                           oid::regclass)
             FROM pg_class WHERE relkind = 'i' AND relname ~ '^{ATTACHED_PREFIX}key[0-9]+_{id}$'
               OR relkind = 'r' AND relnamespace = to_regnamespace('{SCHEMA}')
                 AND relname ~ '^(stage[0-9]+|state|backlog)_{id}$'",
            id = helpers.identifier
        );
        for row in session.rows(&leftovers, &[]).await? {
            session.run_politely(row.text(0)).await?;
        }
        // The schema stays for a fence that was kept, or for another workflow.
        let sql = format!(
            "DROP FUNCTION IF EXISTS {epoch}; DROP SEQUENCE IF EXISTS {epoch};
             DO $$ BEGIN DROP SCHEMA IF EXISTS {SCHEMA};
             EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN END $$",
            epoch = helpers.epoch
        );
        session.run_politely(&sql).await
    }
}

struct Frames {
    database: Postgres,
    last_number: i64,
    read: VecDeque<Frame>,
}

#[async_trait]
impl Backlog for Frames {
    async fn next(&mut self) -> Result<Option<Frame>> {
        if self.read.is_empty() {
            let sql = format!(
                "SELECT number, ends_at, frame FROM (
                   SELECT *, sum(length(frame)) OVER (ORDER BY number) - length(frame) AS earlier
                   FROM (SELECT * FROM {} WHERE number > $1 ORDER BY number LIMIT 256) page
                 ) sized WHERE earlier < {FRAME_BYTES_PER_READ} ORDER BY number",
                self.database.helpers.backlog
            );
            let mut session = self.database.session().await?;
            for row in session.rows(&sql, &[&self.last_number.to_string()]).await? {
                self.last_number = row.parse(0).classify(session.role())?;
                let bytes = hex::decode(row.text(2).trim_start_matches("\\x"))
                    .map_err(|error| Error::failed(format!("cannot read the backlog: {error}")))?;
                self.read.push_back(Frame { bytes, end: row.text(1).parse().ok().map(Position) });
            }
        }
        Ok(self.read.pop_front())
    }
}
