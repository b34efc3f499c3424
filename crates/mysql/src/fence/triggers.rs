//! The three triggers by which a table reads the fence.

use segue_core::{Epoch, Result, Table};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::MySql;
use crate::error::{Classify, FENCED};
use crate::helpers::{Helpers, WRITER_VARIABLE};
use crate::sql::{qualified, quote_ident};

const EVENTS: [&str; 3] = ["INSERT", "UPDATE", "DELETE"];
const KIND: &str = "gate";
const TRIGGER_EXISTS: u16 = 1359;

struct Installed {
    name: String,
    table: String,
    event: String,
}

pub struct FenceTriggers<'a> {
    db: &'a MySql,
    installed: Vec<Installed>,
}

impl<'a> FenceTriggers<'a> {
    pub async fn list(db: &'a MySql) -> Result<Self> {
        let sql = "SELECT trigger_name, event_object_table, event_manipulation
                   FROM information_schema.triggers WHERE trigger_schema = DATABASE()";
        let mut rows = db.session().await?.rows(sql).await?;
        rows.retain(|row| {
            db.helpers.kind_of(row.text(0)).is_some_and(|kind| kind.starts_with(KIND))
        });
        let installed = rows.iter().map(|row| {
            let [name, table, event] = [0, 1, 2].map(|column| row.text(column).to_owned());
            Installed { name, table, event }
        });
        Ok(Self { db, installed: installed.collect() })
    }

    pub fn encloses(&self, table: &str) -> bool {
        self.installed.iter().any(|trigger| trigger.table == table)
    }

    /// The events for which `table` has no trigger.
    pub fn missing(&self, table: &Table) -> Vec<&'static str> {
        let has = |event| {
            self.installed.iter().any(|it| it.table == table.name.name && it.event == event)
        };
        EVENTS.into_iter().filter(|event| !has(*event)).collect()
    }

    pub async fn add_missing(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        let (db, body) = (self.db, body(&self.db.helpers));
        for table in tables {
            for event in self.missing(table) {
                let mut session = db.writers.get().await?;
                session.run(db.helpers.guard(epoch)).await?;
                let (name, on) = (self.free_name(table, event), qualified(&table.name));
                // The mere presence of a BEFORE INSERT or UPDATE trigger changes how servers fill
                // in the columns that an INSERT omits.
                let timing = if event == "DELETE" { "BEFORE" } else { "AFTER" };
                let sql =
                    format!("CREATE TRIGGER {name} {timing} {event} ON {on} FOR EACH ROW {body}");
                match session.try_politely(sql.as_bytes()).await {
                    Err(error) if error.code() == Some(TRIGGER_EXISTS) => {}
                    result => result
                        .classify(db.role)
                        .map_err(|error| error.context(format!("cannot fence {}", table.name)))?,
                }
            }
        }
        Ok(())
    }

    /// A table that was renamed has taken its triggers' names along.
    fn free_name(&self, table: &Table, event: &str) -> String {
        let facts = format!("{event} {}", table.name.name);
        let name = |seed| {
            self.db
                .helpers
                .object(&format!("{KIND}{:x}", xxh3_64_with_seed(facts.as_bytes(), seed)))
        };
        let mut names = (0..).map(name);
        names.find(|name| self.installed.iter().all(|it| it.name != *name)).unwrap_or_default()
    }

    pub async fn remove(&self) -> Result<()> {
        let mut session = self.db.session().await?;
        for Installed { name, table, .. } in &self.installed {
            // The comment tells which table it locks.
            let on = quote_ident(table).replace('\n', " ");
            let sql = format!("DROP TRIGGER IF EXISTS {} -- {on}", quote_ident(name));
            let dropped = session.run_politely(sql).await;
            dropped.map_err(|error| error.context(format!("cannot take the fence off {table}")))?;
        }
        Ok(())
    }
}

fn body(Helpers { workflow, identifier, fence, .. }: &Helpers) -> String {
    format!(
        "IF NOT ({WRITER_VARIABLE} <=> '{identifier}') THEN
  IF (SELECT is_open FROM {fence} WHERE id = 1 LOCK IN SHARE MODE) IS NOT TRUE THEN
    SIGNAL SQLSTATE '{FENCED}' SET MESSAGE_TEXT =
      'this table is closed to writes: Segue workflow {workflow} sends them to another database';
  END IF;
END IF"
    )
}
