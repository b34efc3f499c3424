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

/// Asked for only when an unqualified name could be a scope's, or a name is not the rest's.
#[derive(Default)]
pub struct Names {
    /// `search_path`, and what `$user` stands for.
    path: Option<(Arc<[String]>, String)>,
    /// The schemas that have a relation of each name, beside those that the route lists.
    schemas: HashMap<String, Vec<(String, Parts)>>,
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

    pub fn end_transaction(&mut self, layout: &Layout) {
        self.forget_changed();
        // Another session may create it.
        self.schemas.retain(|name, places| !places.is_empty() || layout.knows(name));
        (self.changed_path, self.changed_relations) = (false, false);
    }
}

impl Session {
    pub(super) fn resolve(&self, reference: &Reference) -> Result<Parts, Unresolved> {
        let (layout, name, link) = (&self.pass.layout, &reference.name, &self.links[0]);
        if let Some(part) = reference.schema.as_ref().and_then(|it| layout.scope_of(it, name)) {
            return Ok(part);
        }
        // A relation that the route does not list may have been made where a scope has moved to.
        let may_be_new = layout.is_split()
            && !reference.is_catalog()
            && !(link.is_home && link.catalog.has_relation(name));
        if !may_be_new && (reference.schema.is_some() || !layout.knows(name)) {
            return Ok(if reference.is_catalog() { Parts::NONE } else { Parts::REST });
        }
        let locate = || Unresolved::Ask(Step::Locate(name.clone()));
        let places = self.names.schemas.get(name).ok_or_else(locate)?;
        let place_in = |schema: &str| {
            let found = || places.iter().find(|place| place.0 == schema).map(|place| place.1);
            layout.scope_of(schema, name).or_else(found)
        };
        if let Some(schema) = &reference.schema {
            return Ok(place_in(schema).unwrap_or(Parts::REST));
        }
        if !layout.knows(name) && places.iter().all(|place| place.1 == Parts::REST) {
            return Ok(Parts::REST);
        }
        let (session_path, user) =
            self.names.path.as_ref().ok_or(Unresolved::Ask(Step::ReadPath))?;
        let path = match &reference.path {
            Path::Session => session_path,
            Path::Given(path) => path,
            Path::Unknown => return Err(Unresolved::Unknowable),
        };
        let implicit = (!path.iter().any(|schema| schema == TEMPORARY)).then_some(TEMPORARY);
        let listed =
            path.iter().map(|schema| if schema == "$user" { user } else { schema }.as_str());
        Ok(implicit.into_iter().chain(listed).find_map(place_in).unwrap_or(Parts::REST))
    }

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
        let (layout, mut places) = (self.pass.layout.clone(), Vec::new());
        for (database, part) in layout.places() {
            let index = self.link_to(database).await?;
            let within_batch = index == 0 && self.exchange.within_batch;
            let mut script = Script::default();
            script.query(SCHEMAS, &[name.as_bytes()]);
            let rows = self.links[index].ask(&mut script, within_batch).await?;
            places.extend(rows.iter().map(|row| (text(&row[0]), part)));
            if !places.is_empty() || layout.knows(&name) {
                break;
            }
        }
        self.names.schemas.insert(name, places);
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
