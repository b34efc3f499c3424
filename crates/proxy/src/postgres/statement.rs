//! A prepared statement as its client knows it, apart from any server.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use segue_wire::protocol::frontend::{Bind, Parse};

use super::types::{Column, FIRST_USER_OID, TypeMap, is_nested_or_custom};
use crate::lock;
use crate::sql::{Effects, Relations, Sql, TypeArguments};

/// Empty for the unnamed statement.
pub type Name = Arc<[u8]>;

pub struct Statement {
    pub id: u64,
    pub name: Name,
    pub effects: Effects,
    /// Made by `PREPARE`, which its text then starts with.
    pub from_sql: bool,
    text: Box<[u8]>,
    backslash_escapes: bool,
    /// All OIDs here are the client's.
    declared_types: Vec<u32>,
    shape: Mutex<Shape>,
    /// It has been described, and none of its values can hold an OID.
    is_plain: AtomicBool,
    relations: OnceLock<Relations>,
    type_arguments: OnceLock<TypeArguments>,
}

#[derive(Default)]
struct Shape {
    parameters: Vec<u32>,
    columns: Option<Arc<[Column]>>,
}

impl Statement {
    pub fn parsed(name: &[u8], sql: Sql, declared_types: Vec<u32>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            name: name.into(),
            effects: Effects::of(sql),
            from_sql: false,
            text: sql.text.into(),
            backslash_escapes: sql.backslash_escapes,
            declared_types,
            shape: Mutex::default(),
            is_plain: AtomicBool::new(false),
            relations: OnceLock::new(),
            type_arguments: OnceLock::new(),
        }
    }

    pub fn from_sql(name: &str, sql: Sql) -> Self {
        let mut statement = Self::parsed(name.as_bytes(), sql, Vec::new());
        statement.effects.changes.clear();
        Self { from_sql: true, ..statement }
    }

    pub fn sql(&self) -> Sql<'_> {
        Sql { text: &self.text, backslash_escapes: self.backslash_escapes }
    }

    pub fn declared_types(&self) -> &[u32] {
        &self.declared_types
    }

    pub fn relations(&self) -> &Relations {
        self.relations.get_or_init(|| Relations::of(self.sql()))
    }

    pub fn is_plain(&self) -> bool {
        self.is_plain.load(Relaxed)
    }

    pub fn columns(&self) -> Option<Arc<[Column]>> {
        if self.is_plain() { None } else { lock(&self.shape).columns.clone() }
    }

    pub fn describe_parameters(&self, types: Vec<u32>) {
        lock(&self.shape).parameters = types;
    }

    /// `None` if no column can hold an OID.
    pub fn describe_columns(&self, columns: Option<Arc<[Column]>>) {
        if columns.is_none() && self.is_plain() {
            return;
        }
        let mut shape = lock(&self.shape);
        let mut parameters = shape.parameters.iter().chain(&self.declared_types);
        let is_plain = columns.is_none()
            && !self.effects.looks_up_types
            && !parameters.any(|&oid| is_nested_or_custom(oid));
        self.is_plain.store(is_plain, Relaxed);
        shape.columns = columns;
    }

    /// Writes the Parse for a server with these types.
    pub fn encode(&self, types: &TypeMap, out: &mut Vec<u8>) {
        let translated = (self.effects.looks_up_types && types.translates())
            .then(|| types.sql_to_server(&self.text, self.type_arguments()));
        let oid = |&oid: &u32| if oid < FIRST_USER_OID { oid } else { types.to_server(oid) };
        let sql = translated.as_deref().unwrap_or(&self.text);
        Parse { name: &self.name, sql, types: self.declared_types.iter().map(oid).collect() }
            .encode(out);
    }

    pub fn translate_values(&self, types: &TypeMap, bind: &mut Bind) {
        let shape = lock(&self.shape);
        let parameters =
            if shape.parameters.is_empty() { &self.declared_types } else { &shape.parameters };
        for (index, value) in bind.values.iter_mut().enumerate() {
            let is_oid =
                self.effects.looks_up_types && self.type_arguments().parameters.contains(&index);
            let column = match parameters.get(index) {
                _ if is_oid => Column::TypeOids,
                Some(&oid) => Column::Typed(oid),
                None => Column::Plain,
            };
            if let Some(value) = value {
                types.value_to_server(column, bind.formats.is_binary(index), value);
            }
        }
    }

    fn type_arguments(&self) -> &TypeArguments {
        self.type_arguments.get_or_init(|| TypeArguments::of(self.sql()))
    }
}
