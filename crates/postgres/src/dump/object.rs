//! Archive entries as named objects that know what they need and what they are part of.

use std::collections::HashMap;

use segue_core::TableName;

use super::archive::Entry;
use super::text::{statements, words};
use crate::sql::quote_ident;

/// The kind of one statement of the archive's `DATABASE PROPERTIES`.
pub const SETTING: &str = "SETTING";
const RELATIONS: [&str; 4] = ["TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE"];
const ANNOTATIONS: [&str; 3] = ["ACL", "COMMENT", "SECURITY LABEL"];
const PARTS_OF_RELATIONS: [&str; 11] = [
    "CHECK CONSTRAINT",
    "CONSTRAINT",
    "DEFAULT",
    "FK CONSTRAINT",
    "INDEX",
    "POLICY",
    "PUBLICATION TABLE",
    "ROW SECURITY",
    "RULE",
    "STATISTICS",
    "TRIGGER",
];

#[derive(Debug)]
pub struct Object {
    pub entry: Entry,
    /// Unique, and the same in any database that has the object.
    pub name: String,
    /// Places in the dump, as is `host`.
    pub needs: Vec<usize>,
    /// What it is part of: an index's table, or a comment's subject.
    pub host: Option<usize>,
}

impl Object {
    pub fn kind(&self) -> &str {
        &self.entry.kind
    }

    pub fn is_relation(&self) -> bool {
        RELATIONS.contains(&self.kind())
    }

    pub fn is_annotation(&self) -> bool {
        ANNOTATIONS.contains(&self.kind())
    }

    /// The database or its `public` schema, which every target has already.
    pub fn is_built_in(&self) -> bool {
        self.kind() == "DATABASE" || (self.kind() == "SCHEMA" && self.entry.tag == "public")
    }

    pub fn relation_name(&self) -> TableName {
        TableName::new(self.entry.schema.as_deref().unwrap_or_default(), &self.entry.tag)
    }

    /// The object as `ALTER` and `DROP` name it: `FUNCTION public.total(integer)`.
    pub fn reference(&self) -> Option<&str> {
        let reference = self.entry.drop.trim_end().strip_prefix("DROP ")?.strip_suffix(';')?;
        Some(reference.strip_suffix(" CASCADE").unwrap_or(reference))
    }

    /// Its name as `pg_dump` spells it in statements.
    pub fn spelling(&self) -> Option<&str> {
        words(self.reference()?).pop()
    }
}

pub fn link(entries: Vec<Entry>) -> Vec<Object> {
    let entries: Vec<_> = entries.into_iter().flat_map(expand).collect();
    let places: HashMap<_, _> = entries.iter().zip(0..).map(|(e, place)| (e.id, place)).collect();
    let object = |entry: Entry| {
        let needs = entry.dependencies.iter().filter_map(|id| places.get(id).copied()).collect();
        Object { entry, name: String::new(), needs, host: None }
    };
    let mut objects: Vec<Object> = entries.into_iter().map(object).collect();
    let mut namesakes = HashMap::new();
    for place in 0..objects.len() {
        objects[place].host = host(&objects[place], &objects);
        if let ("SEQUENCE OWNED BY", Some(sequence)) = (objects[place].kind(), objects[place].host)
        {
            let table = objects[sequence].host;
            objects[place].needs.extend(table);
        }
        let name = name(&objects[place], &objects);
        let count = namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let object = &mut objects[place];
        object.name = if *count == 1 { name } else { format!("{name} #{count}") };
        object.needs.sort_unstable();
        object.needs.dedup();
    }
    objects
}

/// Drops entries that only set up a restore, and makes each database setting an entry.
fn expand(entry: Entry) -> Vec<Entry> {
    let setting = |statement: &str| {
        let words = words(statement);
        let tag = match words[..] {
            [_, "ROLE", role, _, _, _, "SET", name, ..] => format!("{name} FOR {role}"),
            [_, _, _, "SET", name, ..] | [_, _, _, name, ..] => name.to_owned(),
            _ => String::new(),
        };
        let (tag, sql) = (tag.replace('"', ""), format!("{statement};"));
        Entry { id: entry.id, tag, kind: SETTING.into(), after_rows: true, sql, ..Entry::default() }
    };
    match entry.kind.as_str() {
        "ENCODING" | "STDSTRINGS" | "SEARCHPATH" => Vec::new(),
        "DATABASE PROPERTIES" => statements(&entry.sql).map(setting).collect(),
        _ => vec![entry],
    }
}

fn host(object: &Object, objects: &[Object]) -> Option<usize> {
    let mut needs = object.needs.iter().copied();
    let namesake = |place: &usize| {
        let other = &objects[*place].entry;
        (&other.schema, &other.tag) == (&object.entry.schema, &object.entry.tag)
    };
    match object.kind() {
        SETTING => objects.iter().position(|other| other.kind() == "DATABASE"),
        "TABLE ATTACH" | "INDEX ATTACH" | "SEQUENCE OWNED BY" => needs.find(namesake),
        "SEQUENCE" => needs.find(|&place| objects[place].is_relation()),
        "PUBLICATION TABLES IN SCHEMA" => needs.find(|&p| objects[p].kind() == "PUBLICATION"),
        _ if object.is_annotation() => {
            needs.next().filter(|&p| objects[p].entry.id == object.entry.dependencies[0])
        }
        // Of the relations that it needs, a statement names its own first.
        kind if PARTS_OF_RELATIONS.contains(&kind) => {
            let sql = object.entry.sql.replace(['\n', ';'], " ");
            let position = |place: usize| {
                let other = &objects[place];
                let spelling = other.spelling()?.replace(['\n', ';'], " ");
                (other.is_relation() || other.kind() == "DOMAIN").then_some(())?;
                Some((sql.find(&format!(" {spelling} "))?, place))
            };
            needs.filter_map(position).min().map(|(_, place)| place)
        }
        _ => None,
    }
}

fn name(object: &Object, objects: &[Object]) -> String {
    let Entry { kind, tag, schema, owner, .. } = &object.entry;
    let host = object.host.map(|place| &objects[place]);
    let in_schema = schema.as_ref().map_or(String::new(), |schema| format!(" IN {schema}"));
    if object.is_annotation() {
        return match host {
            // A column or an inline constraint has no entry of its own.
            Some(host) if !tag.starts_with("COLUMN ") && !tag.starts_with("CONSTRAINT ") => {
                format!("{kind} ON {}", host.name)
            }
            _ => format!("{kind} ON {tag}{in_schema}"),
        };
    }
    let own_part = host.and_then(|host| {
        Some((host.relation_name(), tag.strip_prefix(&host.entry.tag)?.strip_prefix(' ')?))
    });
    match (kind.as_str(), schema, own_part) {
        ("DATABASE", ..) => kind.clone(),
        ("DEFAULT ACL", ..) => {
            format!("{tag} OF {}{in_schema}", quote_ident(owner.as_deref().unwrap_or_default()))
        }
        // Their tags leave out what tells namesakes apart.
        ("OPERATOR" | "OPERATOR CLASS" | "OPERATOR FAMILY", ..) => {
            object.reference().unwrap_or(tag).to_owned()
        }
        ("FUNCTION" | "PROCEDURE" | "AGGREGATE", Some(schema), _) => {
            format!("{kind} {schema}.{tag}")
        }
        ("PUBLICATION TABLE", ..) | (_, None, _) => format!("{kind} {tag}{in_schema}"),
        (_, _, Some((relation, part))) => format!("{kind} {relation}.{part}"),
        _ => format!("{kind} {}", object.relation_name()),
    }
}
