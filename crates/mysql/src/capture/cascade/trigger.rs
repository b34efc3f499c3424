//! The triggers that note what a cascade is about to do.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::note::{self, Label, cell_sql};
use super::steps::{Effect, Schema, Step, ancestors, path, steps};
use crate::MySql;
use crate::capture::columns::digest;
use crate::catalog::{Attribute, Details, Index};
use crate::sql::{join, quote_ident};

/// Set in a session whose last notes could be taken for those of its next row.
const NOTED_VARIABLE: &str = "@_segue_cascade";

pub struct Trigger {
    /// Holds a digest of the rest.
    pub name: String,
    pub sql: String,
    /// The followed tables that its cascades can get to.
    pub reach: BTreeSet<String>,
}

pub fn all(db: &MySql, schema: &Schema, followed: &BTreeSet<&str>) -> Vec<Trigger> {
    let relevant = ancestors(schema, followed.iter().copied());
    let leads_to: Vec<_> =
        followed.iter().map(|it| (*it, ancestors(schema, [*it].into_iter()))).collect();
    let (notes, mut triggers) = (super::notes_table(db), Vec::new());
    for parent in relevant.iter().map(|name| &schema[*name]) {
        for (event, is_delete) in [("DELETE", true), ("UPDATE", false)] {
            let steps = &steps(schema, &relevant, parent, is_delete);
            let is_reached = |name: &str, ancestors: &BTreeSet<&str>| {
                let gets_there =
                    |it: &Step<'_>| !it.is_exact && ancestors.contains(&*it.table.name);
                steps.iter().any(|step| step.table.name == name || gets_there(step))
            };
            let reached = leads_to.iter().filter(|(name, ancestors)| is_reached(name, ancestors));
            let reach: BTreeSet<_> = reached.map(|(name, _)| (*name).to_owned()).collect();
            if reach.is_empty() {
                continue;
            }
            let body = Body { notes: &notes, parent, is_delete, steps, reach: &reach }.sql();
            let rest =
                format!("BEFORE {event} ON {} FOR EACH ROW {body}", quote_ident(&parent.name));
            let kind = format!("{}{:016x}", super::KIND, xxh3_64(rest.as_bytes()));
            let name = db.helpers.object(&kind);
            triggers.push(Trigger { sql: format!("CREATE TRIGGER {name} {rest}"), name, reach });
        }
    }
    triggers
}

/// Whether a trigger with this body writes notes of `table`.
pub fn reads(body: &str, table: &str) -> bool {
    body.contains(&note::mention(table))
}

struct Body<'a> {
    notes: &'a str,
    parent: &'a Details,
    is_delete: bool,
    steps: &'a [Step<'a>],
    reach: &'a BTreeSet<String>,
}

/// When a column of a step's rows takes a new value, and which.
struct Assignment {
    condition: String,
    /// `None` for NULL.
    value: Option<String>,
}

/// A column of a step's rows, or of the parent's.
fn column(step: Option<usize>, name: &str) -> String {
    format!("{}.{}", step.map_or("OLD".to_owned(), |index| format!("t{index}")), quote_ident(name))
}

/// InnoDB goes by bytes, so `a` differs from `A`.
fn differs(old: &str, new: &str) -> String {
    format!("NOT ({old} <=> {new} AND CAST({old} AS BINARY) <=> CAST({new} AS BINARY))")
}

impl Body<'_> {
    /// No error gets out to the application's statement.
    fn sql(&self) -> String {
        let write =
            |note: String| format!("INSERT INTO {} VALUES (UUID_SHORT(), {note})", self.notes);
        let kind = if self.is_delete { note::PARENT_DELETED } else { note::PARENT_UPDATED };
        let names = [&self.parent.name].into_iter().chain(self.reach).map(String::as_str);
        let first = (0..self.steps.len()).filter(|index| self.steps[*index].from.is_none());
        let is_set_off = join(first.map(|index| self.is_set_off(index)), " OR ");
        format!(
            "BEGIN
DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
{};
END;
IF @@foreign_key_checks AND ({is_set_off}) THEN
SET {NOTED_VARIABLE} = 1;
{};
{}ELSEIF {NOTED_VARIABLE} THEN
SET {NOTED_VARIABLE} = NULL;
{};
END IF;
END",
            write("NULL".into()),
            write(note::literal(kind, names)),
            self.steps_from(None),
            write(note::literal(note::NO_CASCADE, [])),
        )
    }

    fn steps_from(&self, from: Option<usize>) -> String {
        let mut sql = String::new();
        for index in (0..self.steps.len()).filter(|index| self.steps[*index].from == from) {
            let step = &self.steps[index];
            let (note, limit) = match step.is_exact {
                true if self.reach.contains(&step.table.name) => (self.note(index), ""),
                // Only to learn whether there are rows, and to lock them.
                true => (note::literal(note::PASSING, []), ""),
                false => ("NULL".to_owned(), " LIMIT 1"),
            };
            let (notes, rows) = (self.notes, self.rows(index));
            // A stronger lock is refused for a table that the application's statement uses.
            sql += &format!(
                "INSERT INTO {notes} SELECT UUID_SHORT(), {note}\n{rows}{limit} LOCK IN SHARE MODE;\n"
            );
            let further = self.steps_from(Some(index));
            if !further.is_empty() {
                sql += &format!("IF ROW_COUNT() > 0 THEN\n{further}END IF;\n");
            }
        }
        sql
    }

    /// The `FROM` and `WHERE` of a step's rows.
    fn rows(&self, last: usize) -> String {
        let (mut tables, mut conditions) = (Vec::new(), Vec::new());
        for (index, step) in path(self.steps, Some(last)) {
            tables.insert(0, format!("{} t{index}", quote_ident(&step.table.name)));
            conditions.push(format!("({})", self.is_set_off(index)));
            conditions.extend(step.pairs.iter().map(|(own, referred)| {
                format!(
                    "{} = {}",
                    column(Some(index), &own.name),
                    column(step.from, &referred.name)
                )
            }));
            // The parent's own row is in the log, and gone before any path gets back to it.
            let key = self.parent.key_index().and_then(Index::columns);
            if let Some(key) = key.filter(|_| step.table.name == self.parent.name) {
                let same =
                    |it: &&str| format!("{} = {}", column(Some(index), it), column(None, it));
                conditions.push(format!("NOT ({})", join(key.iter().map(same), " AND ")));
            }
        }
        format!("FROM {} WHERE {}", tables.join(" STRAIGHT_JOIN "), conditions.join(" AND "))
    }

    /// Whether the row that a step starts from changes in a way that concerns the step's key.
    fn is_set_off(&self, index: usize) -> String {
        let step = &self.steps[index];
        if step.from.map_or(self.is_delete, |from| self.steps[from].effect == Effect::Delete) {
            return "TRUE".to_owned();
        }
        let changes = step.pairs.iter().filter_map(|(_, it)| self.change(step.from, &it.name));
        join(changes.map(|change| change.condition), " OR ")
    }

    /// Like [`Self::assignment`], but only if the value is another than before.
    fn change(&self, step: Option<usize>, name: &str) -> Option<Assignment> {
        let Assignment { condition, value } = self.assignment(step, name)?;
        let differs = differs(&column(step, name), value.as_deref().unwrap_or("NULL"));
        Some(Assignment { condition: format!("({condition} AND {differs})"), value })
    }

    /// `None` if the column always stays as it is.
    fn assignment(&self, step: Option<usize>, name: &str) -> Option<Assignment> {
        let always = |value| Some(Assignment { condition: "TRUE".to_owned(), value });
        let Some(step) = step.map(|index| &self.steps[index]) else {
            return always(Some(format!("NEW.{}", quote_ident(name))));
        };
        let (_, referred) = step.pairs.iter().find(|(own, _)| own.name == name)?;
        if step.effect == Effect::Follow {
            self.change(step.from, &referred.name)
        } else {
            always(None)
        }
    }

    fn note(&self, index: usize) -> String {
        let Step { table, pairs, effect, .. } = &self.steps[index];
        let is_shared = self.steps.iter().filter(|it| it.table.name == table.name).count() > 1;
        let label = Label {
            table: &table.name,
            digest: &digest(table),
            shared_step: is_shared.then_some(index),
            key: pairs.iter().map(|(own, _)| own.position).collect(),
        };
        let old = |it: &Attribute| cell_sql(it, &column(Some(index), &it.name));
        let mut parts: Vec<_> = table.attributes.iter().map(old).collect();
        if *effect == Effect::Delete {
            return format!("CONCAT({}, {})", label.sql(note::CHILD_DELETED), parts.join(", "));
        }
        parts.extend(pairs.iter().map(|(own, _)| match self.assignment(Some(index), &own.name) {
            Some(Assignment { condition, value }) => {
                let new = value.map_or(note::NULL_SQL.to_owned(), |value| cell_sql(own, &value));
                format!("IF({condition}, {new}, {})", old(own))
            }
            None => old(own),
        }));
        format!("CONCAT({}, {})", label.sql(note::CHILD_UPDATED), parts.join(", "))
    }
}
