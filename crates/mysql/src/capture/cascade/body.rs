//! The SQL that a trigger runs.

use std::collections::BTreeSet;

use super::locks::{alias, exclusive, referred_indexes};
use super::note::{self, Label, cell_sql};
use super::steps::{Effect, Step, path};
use crate::capture::columns::digest;
use crate::catalog::{Attribute, Details, Index};
use crate::sql::{join, quote_ident};

/// Set in a session whose last notes could be taken for those of its next row.
const NOTED_VARIABLE: &str = "@_segue_cascade";
const REFERRED: &str = "referred";

pub struct Body<'a> {
    pub notes: &'a str,
    pub parent: &'a Details,
    pub is_delete: bool,
    pub steps: &'a [Step<'a>],
    pub reach: &'a BTreeSet<String>,
}

/// When a column of a step's rows takes a new value, and which.
struct Assignment {
    condition: String,
    /// `None` for NULL.
    value: Option<String>,
}

/// A column of a step's rows, or of the parent's.
fn column(step: Option<usize>, name: &str) -> String {
    format!("{}.{}", step.map_or("OLD".to_owned(), alias), quote_ident(name))
}

fn aliased(index: usize, step: &Step<'_>) -> String {
    format!("{} {}", quote_ident(&step.table.name), alias(index))
}

fn from_where((tables, conditions): (Vec<String>, Vec<String>)) -> String {
    format!("FROM {} WHERE {}", tables.join(" STRAIGHT_JOIN "), conditions.join(" AND "))
}

/// InnoDB goes by bytes, so `a` differs from `A`.
fn differs(old: &str, new: &str) -> String {
    format!("NOT ({old} <=> {new} AND CAST({old} AS BINARY) <=> CAST({new} AS BINARY))")
}

impl Body<'_> {
    /// No error gets out to the application's statement.
    pub fn sql(&self) -> String {
        let write =
            |note: String| format!("INSERT INTO {} VALUES (UUID_SHORT(), {note})", self.notes);
        let kind = if self.is_delete { note::PARENT_DELETED } else { note::PARENT_UPDATED };
        let names = [&self.parent.name].into_iter().chain(self.reach).map(String::as_str);
        let first = (0..self.steps.len()).filter(|index| self.steps[*index].from.is_none());
        let is_set_off = join(first.map(|index| self.is_set_off(index)), " OR ");
        format!(
            "BEGIN
DECLARE locked bigint;
DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
{};
END;
{}IF @@foreign_key_checks AND ({is_set_off}) THEN
SET {NOTED_VARIABLE} = 1;
{};
{}ELSEIF {NOTED_VARIABLE} THEN
SET {NOTED_VARIABLE} = NULL;
{};
END IF;
END",
            write("NULL".into()),
            exclusive(self.tables()),
            write(note::literal(kind, names)),
            self.steps_from(None),
            write(note::literal(note::NO_CASCADE, [])),
        )
    }

    /// All that the trigger reads, each with its alias.
    fn tables(&self) -> BTreeSet<String> {
        let own = self.steps.iter().enumerate().map(|(index, step)| aliased(index, step));
        let referred = self.steps.iter().filter(|step| self.referred(step).next().is_some());
        own.chain(referred.map(|step| self.aliased_above(step))).collect()
    }

    /// The table that a step starts from.
    fn above(&self, step: &Step<'_>) -> &Details {
        step.from.map_or(self.parent, |from| self.steps[from].table)
    }

    fn aliased_above(&self, step: &Step<'_>) -> String {
        format!("{} {}", quote_ident(&self.above(step).name), alias(REFERRED))
    }

    fn referred(&self, step: &Step<'_>) -> impl Iterator<Item = &Index> {
        referred_indexes(self.above(step), step).into_iter()
    }

    /// Keeps new rows from joining a step's, where its key refers to a secondary index.
    fn lock_referred(&self, index: usize) -> String {
        let step = &self.steps[index];
        let lock = |referred: &Index| {
            let (mut tables, mut conditions) = self.joined(step.from);
            let name = quote_ident(&referred.name);
            tables.push(format!("{} FORCE INDEX ({name})", self.aliased_above(step)));
            conditions.push(format!("({})", self.is_set_off(index)));
            conditions.extend(step.pairs.iter().map(|(_, it)| {
                let own = format!("{}.{}", alias(REFERRED), quote_ident(&it.name));
                format!("{own} = {}", column(step.from, &it.name))
            }));
            let rows = from_where((tables, conditions));
            format!("SELECT count(*) INTO locked {rows} LOCK IN SHARE MODE;\n")
        };
        self.referred(step).map(lock).collect()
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
            let (notes, rows) = (self.notes, from_where(self.joined(Some(index))));
            sql += &self.lock_referred(index);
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

    /// The tables and conditions that lead to a step's rows.
    fn joined(&self, last: Option<usize>) -> (Vec<String>, Vec<String>) {
        let (mut tables, mut conditions) = (Vec::new(), Vec::new());
        for (index, step) in path(self.steps, last) {
            tables.insert(0, aliased(index, step));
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
        (tables, conditions)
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
