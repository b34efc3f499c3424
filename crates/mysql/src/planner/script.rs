//! The statements that build the target.

use std::collections::BTreeSet;

use segue_core::{Phase, Step};

use super::program::Program;
use super::text::names::Renaming;
use super::text::port::Port;
use super::text::table::TableParts;
use crate::programs::Context;
use crate::sql::{join, quote_ident, table_name};

/// What the target is to get.
pub struct Script<'a> {
    pub tables: Vec<(String, TableParts)>,
    /// In the order of their creation.
    pub programs: Vec<Program>,
    /// The definers that the target does not let us name.
    pub given_up: BTreeSet<String>,
    /// Whether the target gives TIMESTAMP columns defaults of its own, unless it is told not to.
    pub adds_defaults: bool,
    pub port: &'a Port,
    pub source_database: &'a str,
    /// The source's tables, views and routines, in lower case.
    pub source_objects: BTreeSet<String>,
}

impl Script<'_> {
    pub fn renaming<'a>(&'a self, database: &'a str) -> Renaming<'a> {
        Renaming { from: self.source_database, to: database, objects: &self.source_objects }
    }

    pub fn table_steps(&self, database: &str) -> Vec<Step> {
        let clause = |text: &String| self.port.clause(&self.renaming(database).apply(text, ""));
        let mut steps = Vec::new();
        for (name, parts) in &self.tables {
            let (table, quoted) = (table_name(name), quote_ident(name));
            let step = |phase, kind: &str, sql| Step {
                phase,
                label: format!("{kind} {table}"),
                sql,
                undo: None,
                table: Some(table.clone()),
            };
            let (body, options) =
                (join(parts.body.iter().map(clause), ",\n  "), clause(&parts.options));
            let settings =
                if self.adds_defaults { "SET explicit_defaults_for_timestamp = ON;\n" } else { "" };
            let create = format!("{settings}CREATE TABLE {quoted} (\n  {body}\n) {options}");
            let undo = Some(format!("DROP TABLE IF EXISTS {quoted}"));
            steps.push(Step { undo, ..step(Phase::Tables, "TABLE", create) });

            let add = |clauses: &[&String]| {
                let additions = clauses.iter().map(|it| format!("ADD {}", clause(it)));
                format!("ALTER TABLE {quoted}\n  {}", join(additions, ",\n  "))
            };
            // One statement reads the table once for all its indexes, but takes one FULLTEXT only.
            let mut indexes: Vec<_> = parts.indexes.iter().collect();
            indexes.sort_by_key(|index| index.starts_with("FULLTEXT"));
            let groups = indexes.chunk_by(|index, _| !index.starts_with("FULLTEXT"));
            if !indexes.is_empty() {
                steps.push(step(Phase::Indexes, "INDEXES OF", join(groups.map(add), ";\n")));
            }
            let keys: Vec<_> = parts.foreign_keys.iter().map(|key| &key.clause).collect();
            if !keys.is_empty() {
                steps.push(step(Phase::Constraints, "FOREIGN KEYS OF", add(&keys)));
            }
        }
        steps.sort_by_key(|step| step.phase as u8);
        steps
    }

    /// A program's text, with the target's name and collations.
    pub fn ported(&self, create: &str, sql_mode: &str, database: &str) -> String {
        self.port.collations(&self.renaming(database).apply(create, sql_mode), sql_mode)
    }

    pub fn program_step(&self, program: &Program, database: &str) -> Step {
        let create = program.create(!self.given_up.contains(&program.definer));
        let create = self.ported(&create, program.sql_mode(), database);
        let context = Context {
            // A view is printed for the default mode.
            sql_mode: Some(self.port.sql_mode(program.sql_mode())),
            collation: self.port.collation(&program.context.collation).to_owned(),
            ..program.context.clone()
        };
        Step {
            phase: Phase::Constraints,
            label: program.label(),
            sql: format!("{};\n{create}", context.enter()),
            // A trigger goes with its table.
            undo: program.table.is_none().then(|| program.drop()),
            table: program.table.as_ref().map(table_name),
        }
    }
}
