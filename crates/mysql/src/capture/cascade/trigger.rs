//! The triggers that note what a cascade is about to do.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::body::Body;
use super::note;
use super::steps::{Schema, Step, ancestors, steps};
use crate::MySql;
use crate::sql::quote_ident;

pub struct Trigger {
    /// Holds a digest of the rest.
    pub name: String,
    pub sql: String,
    pub parent: String,
    pub is_delete: bool,
    /// The followed tables that its cascades can get to.
    pub reach: BTreeSet<String>,
}

pub fn all(db: &MySql, schema: &Schema, followed: &BTreeSet<&str>) -> Vec<Trigger> {
    let relevant = ancestors(schema, followed.iter().copied());
    let leads_to: Vec<_> =
        followed.iter().map(|it| (*it, ancestors(schema, [*it].into_iter()))).collect();
    let mut triggers = Vec::new();
    for parent in relevant.iter().map(|name| &schema[*name]) {
        let notes = super::notes_table(db, &parent.name);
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
            let sql = format!("CREATE TRIGGER {name} {rest}");
            triggers.push(Trigger { name, sql, parent: parent.name.clone(), is_delete, reach });
        }
    }
    triggers
}

/// Whether a trigger with this body writes notes of `table`.
pub fn reads(body: &str, table: &str) -> bool {
    body.contains(&note::mention(table))
}
