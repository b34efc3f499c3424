//! Which part of a route a name belongs to, as this session's server would resolve it.

use std::sync::Arc;

use foldhash::HashMap;
use segue_wire::protocol::backend::Status;

use super::{Session, Step};
use crate::postgres::End;
use crate::postgres::script::{Script, text};
use crate::sql::{Effects, Path, Reference, name_list};
use crate::traffic::{Layout, Parts};

const PATH: &str = "\
    SELECT pg_catalog.convert_to(pg_catalog.current_setting('search_path'), 'UTF8'),
        pg_catalog.convert_to(current_user, 'UTF8')";
const SCHEMAS: &str = "\
    SELECT CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE pg_catalog.convert_to(n.nspname, 'UTF8') END
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = $1 AND NOT pg_catalog.pg_is_other_temp_schema(n.oid)";
const TEMPORARY: &str = "pg_temp";

/// Asked for only when an unqualified name could be a scope's.
#[derive(Default)]
pub struct Names {
    /// `search_path`, and what `$user` stands for.
    path: Option<(Arc<[String]>, String)>,
    /// The schemas in which the rest's database has a relation of each name.
    schemas: HashMap<String, Vec<String>>,
    /// The open transaction has changed these, so its end may change them back.
    changed_path: bool,
    pub changed_relations: bool,
    /// Where `lastval()` has its answer.
    pub last_insert: Parts,
}

pub enum Unresolved {
    Ask(Step),
    Unknowable,
}

impl Names {
    pub fn note(&mut self, effects: &Effects) {
        self.changed_path |= effects.changes_path;
        self.changed_relations |= effects.changes_relations;
        if effects.changes_path || effects.changes_relations {
            self.forget_changed();
        }
    }

    pub fn note_setting(&mut self, name: &str) {
        if Effects::steers_path(name) {
            (self.changed_path, self.path) = (true, None);
        }
    }

    pub fn forget_changed(&mut self) {
        if self.changed_path {
            self.path = None;
        }
        if self.changed_relations {
            self.schemas.clear();
        }
    }

    pub fn end_transaction(&mut self) {
        self.forget_changed();
        (self.changed_path, self.changed_relations) = (false, false);
    }

    pub fn resolve(&self, layout: &Layout, reference: &Reference) -> Result<Parts, Unresolved> {
        let name = &reference.name;
        let unscoped = if reference.is_catalog() { Parts::NONE } else { Parts::REST };
        if let Some(schema) = &reference.schema {
            return Ok(layout.scope_of(schema, name).unwrap_or(unscoped));
        }
        if !layout.knows(name) {
            return Ok(unscoped);
        }
        let (session_path, user) = self.path.as_ref().ok_or(Unresolved::Ask(Step::ReadPath))?;
        let path = match &reference.path {
            Path::Session => session_path,
            Path::Given(path) => path,
            Path::Unknown => return Err(Unresolved::Unknowable),
        };
        let others =
            self.schemas.get(name).ok_or_else(|| Unresolved::Ask(Step::Locate(name.clone())))?;
        let implicit = (!path.iter().any(|schema| schema == TEMPORARY)).then_some(TEMPORARY);
        let listed =
            path.iter().map(|schema| if schema == "$user" { user } else { schema }.as_str());
        let found = implicit.into_iter().chain(listed).find_map(|schema| {
            let is_in_rest = || others.iter().any(|other| other == schema).then_some(Parts::REST);
            layout.scope_of(schema, name).or_else(is_in_rest)
        });
        Ok(found.unwrap_or(Parts::REST))
    }
}

impl Session {
    pub(super) async fn read_path(&mut self) -> Result<(), End> {
        if self.has_failed() {
            return Ok(());
        }
        let within_batch = self.exchange.within_batch;
        let rows = self.links[0].ask(Script::default().query(PATH, &[]), within_batch).await?;
        self.names.path = rows.first().map(|row| (name_list(&text(&row[0])).into(), text(&row[1])));
        Ok(())
    }

    pub(super) async fn locate(&mut self, name: String) -> Result<(), End> {
        if self.has_failed() {
            return Ok(());
        }
        let home = self.link_to(self.pass.layout.home()).await?;
        let within_batch = home == 0 && self.exchange.within_batch;
        let mut script = Script::default();
        let rows =
            self.links[home].ask(script.query(SCHEMAS, &[name.as_bytes()]), within_batch).await?;
        self.names.schemas.insert(name, rows.iter().map(|row| text(&row[0])).collect());
        Ok(())
    }

    /// In a failed transaction nothing can be asked, and the waiting statement is refused.
    pub(super) fn has_failed(&mut self) -> bool {
        let has_failed = self.links[0].status == Status::Failed;
        if has_failed {
            self.exchange.refusal = Some(super::placing::aborted());
        }
        has_failed
    }
}
