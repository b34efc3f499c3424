//! A database's definitions, as `pg_dump` describes them.

mod archive;
mod object;
mod program;
mod scope;
pub mod text;

pub use object::{Object, SETTING};
pub use program::Program;
use segue_core::{Definition, Definitions, Result, TableName};
use xxhash_rust::xxh3::Xxh3;

use crate::Postgres;
use crate::helpers::{ATTACHED_PREFIX, REPLICATION_PREFIX};

/// `pg_dump` gives up at a table that it may not lock, even one that is not selected.
const UNLOCKABLE_TABLES: &str = "
    SELECT format('\"%s\".\"%s\"', replace(nspname, '\"', '\"\"'), replace(relname, '\"', '\"\"'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't'
      AND NOT (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'))";

#[derive(Debug, Default)]
pub struct Dump {
    /// In an order in which they can be created.
    pub objects: Vec<Object>,
}

pub async fn definitions(db: &Postgres) -> Result<Definitions> {
    let (dump, scope) = Dump::of_selection(db).await?;
    Ok(dump.definitions(&scope))
}

impl Dump {
    pub async fn take(db: &Postgres) -> Result<Self> {
        let mut session = db.session().await?;
        let program = Program::for_server(session.server_version()).await?;
        let rows = session.rows(UNLOCKABLE_TABLES, &[]).await?;
        let omitted: Vec<_> = rows.iter().map(|row| row.text(0).to_owned()).collect();
        let unencoded = session.parameter("server_encoding") == Some("SQL_ASCII");
        drop(session);
        let bytes =
            program.dump(db, if unencoded { "SQL_ASCII" } else { "UTF8" }, &omitted).await?;
        let entries = archive::read(&bytes).map_err(|error| error.context(db.role))?;
        Ok(Self { objects: object::link(entries) })
    }

    /// The dump, and for each object whether it goes with the selection.
    pub async fn of_selection(db: &Postgres) -> Result<(Self, Vec<bool>)> {
        let dump = Self::take(db).await?;
        let relations = if db.selection.is_everything() { vec![] } else { db.relations().await? };
        let scope = dump.scope(&db.selection, &relations);
        Ok((dump, scope))
    }

    pub fn definitions(&self, scope: &[bool]) -> Definitions {
        let definition = |(place, object): (usize, &Object)| {
            (object.name.clone(), Definition { digest: digest(object), table: self.table(place) })
        };
        self.marked(scope).map(definition).collect()
    }

    pub fn marked<'a>(
        &'a self,
        marks: &'a [bool],
    ) -> impl DoubleEndedIterator<Item = (usize, &'a Object)> {
        self.objects.iter().enumerate().filter(|(place, _)| marks[*place])
    }

    /// The outermost object that this one is part of, or else itself.
    pub fn root(&self, place: usize) -> usize {
        self.objects[place].host.map_or(place, |host| self.root(host))
    }

    pub fn table(&self, place: usize) -> Option<TableName> {
        let root = &self.objects[self.root(place)];
        (root.kind() == "TABLE").then(|| root.relation_name())
    }

    /// Extends `marks` to each `eligible` object that needs a marked one, or is part of one.
    pub fn spread(&self, mut marks: Vec<bool>, eligible: impl Fn(usize) -> bool) -> Vec<bool> {
        // A view that is completed by a later rule needs what that rule needs.
        let mut dependents = vec![Vec::new(); marks.len()];
        for (place, object) in self.objects.iter().enumerate() {
            for &needed in object.needs.iter().chain(&object.host) {
                dependents[needed].push(place);
            }
            if object.kind() == "RULE" && object.entry.tag.ends_with(" _RETURN") {
                dependents[place].extend(object.host);
            }
        }
        let mut pending: Vec<_> = (0..marks.len()).filter(|&place| marks[place]).collect();
        while let Some(place) = pending.pop() {
            for &dependent in &dependents[place] {
                if !marks[dependent] && eligible(dependent) {
                    marks[dependent] = true;
                    pending.push(dependent);
                }
            }
        }
        marks
    }

    /// For each object, whether some workflow added it.
    pub fn helpers(&self) -> Vec<bool> {
        let is_helper = |object: &Object| match object.kind() {
            "INDEX" => object.entry.tag.starts_with(ATTACHED_PREFIX),
            "PUBLICATION" => object.entry.tag.starts_with(REPLICATION_PREFIX),
            "TRIGGER" => (object.entry.drop.strip_prefix("DROP TRIGGER "))
                .is_some_and(|name| name.starts_with(ATTACHED_PREFIX)),
            "CHECK CONSTRAINT" => object.entry.tag.contains(&format!(" {ATTACHED_PREFIX}")),
            _ => false,
        };
        self.spread(self.objects.iter().map(is_helper).collect(), |_| true)
    }
}

fn digest(object: &Object) -> u64 {
    let entry = &object.entry;
    let mut hasher = Xxh3::new();
    if matches!(object.kind(), "TABLE" | "INDEX" | "CONSTRAINT") {
        // Segue changes replica identities while it streams.
        let sets_identity = |statement: &&str| {
            matches!(text::words(statement)[..], ["ALTER", _, _, _, "REPLICA", "IDENTITY", ..])
        };
        for statement in text::statements(&entry.sql).filter(|s| !sets_identity(s)) {
            hasher.update(statement.as_bytes());
        }
    } else {
        hasher.update(entry.sql.as_bytes());
    }
    for property in [&entry.owner, &entry.tablespace, &entry.access_method] {
        hasher.update(&[0]);
        hasher.update(property.as_deref().unwrap_or_default().as_bytes());
    }
    hasher.digest()
}
