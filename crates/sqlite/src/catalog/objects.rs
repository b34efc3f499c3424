//! The entries of `sqlite_schema`, and which of them a selection covers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use segue_core::{Definition, Selection, TableName};

use super::Relation;
use crate::error::Outcome;
use crate::helpers::is_helper;
use crate::sql::{quote_ident, rows};
use crate::{lexer, triggers};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// `table`, `index`, `view`, `trigger`, `virtual`, or `shadow` for a virtual table's storage.
    pub kind: String,
    pub name: String,
    /// The table or view that it is, or is part of.
    pub host: String,
    pub sql: String,
}

impl Object {
    /// The word for it in `CREATE` and `DROP`.
    fn keyword(&self) -> String {
        if self.kind == "virtual" { "TABLE".to_owned() } else { self.kind.to_ascii_uppercase() }
    }

    /// For people: `INDEX orders_day`.
    pub fn label(&self) -> String {
        format!("{} {}", self.keyword(), TableName::new("", &self.name))
    }

    pub fn drop_statement(&self) -> String {
        format!("DROP {} IF EXISTS {}", self.keyword(), quote_ident(&self.name))
    }

    pub fn has_word(&self, keyword: &str) -> bool {
        lexer::tokens(&self.sql).iter().any(|token| token.is(keyword))
    }

    pub fn host_name(&self) -> TableName {
        TableName::new("", &self.host)
    }

    /// Leaves out spacing, comments and the quoting of names, which `ALTER TABLE` changes.
    pub fn definition(&self) -> Definition {
        let spell = |token: &lexer::Token<'_>| match token.text.starts_with('\'') {
            true => token.text.to_owned(),
            false => token.name().to_ascii_lowercase(),
        };
        let words: Vec<_> = lexer::tokens(&self.sql).iter().map(spell).collect();
        Definition {
            digest: xxhash_rust::xxh3::xxh3_64(words.join("\0").as_bytes()),
            table: (self.kind != "view").then(|| self.host_name()),
        }
    }
}

/// All that has a definition, in the order of its creation. Segue's objects are among them.
pub struct Schema(pub Vec<Object>);

impl Schema {
    pub fn read(connection: &Connection) -> Outcome<Self> {
        let sql = "SELECT type, name, tbl_name, sql, rootpage FROM sqlite_schema
                   WHERE sql NOT NULL AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY rowid";
        let mut objects = rows(connection, sql, [], |row| {
            let kind: String = row.get(0)?;
            let is_virtual = kind == "table" && row.get::<_, Option<i64>>(4)?.unwrap_or(0) == 0;
            let kind = if is_virtual { "virtual".to_owned() } else { kind };
            Ok(Object { kind, name: row.get(1)?, host: row.get(2)?, sql: row.get(3)? })
        })?;
        if objects.iter().any(|object| object.kind == "virtual") {
            let sql = "SELECT name FROM pragma_table_list WHERE type = 'shadow'";
            let shadows: Vec<String> = rows(connection, sql, [], |row| row.get(0))?;
            let is_shadow = |it: &&mut Object| it.kind == "table" && shadows.contains(&it.name);
            objects.iter_mut().filter(is_shadow).for_each(|object| object.kind = "shadow".into());
        }
        // A trigger names its table as it was typed.
        let hosts = objects.iter().filter(|object| object.kind != "trigger");
        let hosts: HashMap<_, _> =
            hosts.map(|it| (it.host.to_ascii_lowercase(), it.host.clone())).collect();
        for object in &mut objects {
            if let Some(host) = hosts.get(&object.host.to_ascii_lowercase()) {
                object.host.clone_from(host);
            }
        }
        Ok(Self(objects))
    }

    /// The user's objects of one kind.
    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Object> {
        self.0.iter().filter(move |object| object.kind == kind && !is_helper(&object.name))
    }

    pub fn relations(
        &self,
        connection: &Connection,
        wanted: impl Fn(&TableName) -> bool,
    ) -> Outcome<Vec<Relation>> {
        let tables = self.of_kind("table").filter(|table| wanted(&table.host_name()));
        tables.map(|table| Relation::read(connection, table, &self.0)).collect()
    }

    /// The selected tables, the views that read nothing else, and their indexes and triggers.
    pub fn selected(&self, connection: &Connection, selection: &Selection) -> Vec<&Object> {
        let stored = || self.of_kind("table").chain(self.of_kind("virtual"));
        let (inside, outside): (Vec<_>, Vec<_>) =
            stored().partition(|table| selection.includes([&table.host_name()]));
        let follows = |view: &&Object| {
            let sql = format!("SELECT * FROM {}", quote_ident(&view.name));
            let uses = uses(connection, || drop(connection.prepare(&sql)));
            let reads = |table: &&Object| uses.values().any(|used| used.contains(&table.name));
            !outside.iter().any(reads) && (!selection.lists_tables() || inside.iter().any(reads))
        };
        let views = self.of_kind("view").filter(|view| selection.is_everything() || follows(view));
        let hosts: BTreeSet<_> = inside.iter().copied().chain(views).map(|it| &it.name).collect();
        self.0.iter().filter(|it| hosts.contains(&it.host) && !is_helper(&it.name)).collect()
    }

    /// For each of the user's triggers, the tables and views that it reads or writes.
    pub fn trigger_uses(&self, connection: &Connection) -> BTreeMap<String, BTreeSet<String>> {
        let hosts: BTreeSet<_> = self.of_kind("trigger").map(|trigger| &trigger.host).collect();
        // What a trigger that cannot be compiled has named until then is all that can be known.
        let compile = |host: &&String| drop(triggers::compile(connection, host));
        uses(connection, || hosts.iter().for_each(compile))
    }
}

/// What the statements that `compile` prepares would touch, by the view or trigger that does.
fn uses(connection: &Connection, compile: impl FnOnce()) -> BTreeMap<String, BTreeSet<String>> {
    let found = Arc::new(Mutex::new(BTreeMap::<_, BTreeSet<_>>::new()));
    let noted = found.clone();
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        if let AuthAction::Read { table_name, .. }
        | AuthAction::Insert { table_name }
        | AuthAction::Update { table_name, .. }
        | AuthAction::Delete { table_name } = context.action
        {
            let mut noted = noted.lock().unwrap_or_else(PoisonError::into_inner);
            let user = context.accessor.unwrap_or_default().to_owned();
            noted.entry(user).or_default().insert(table_name.to_owned());
        }
        Authorization::Allow
    }));
    compile();
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>);
    std::mem::take(&mut found.lock().unwrap_or_else(PoisonError::into_inner))
}
