//! Tables, from the catalog.

use std::collections::HashMap;

use segue_core::design::{
    Check, ColumnDesign, Design, Equality, Expr, ForeignKey, Generated, Index, IndexPart, Other,
    Repertoire, TableDesign,
};
use segue_core::{Dialect, Result, Table, TableName};
use serde::Deserialize;

use crate::Postgres;
use crate::catalog::{Relation, relation};
use crate::helpers::ATTACHED_PREFIX;
use crate::session::Session;
use crate::sql::{array, qualified, quote_ident};

#[derive(Deserialize)]
struct TableFacts {
    id: u32,
    comment: Option<String>,
    encoding: String,
    columns: Vec<ColumnFacts>,
    indexes: Vec<IndexFacts>,
    checks: Vec<CheckFacts>,
    foreign_keys: Vec<KeyFacts>,
}

#[derive(Deserialize)]
struct ColumnFacts {
    name: String,
    default: Option<String>,
    numbered: bool,
    collation: Option<String>,
    comment: Option<String>,
}

#[derive(Deserialize)]
struct IndexFacts {
    name: String,
    descending: Vec<bool>,
    nulls_collide: bool,
    sql: String,
}

#[derive(Deserialize)]
struct CheckFacts {
    name: String,
    condition: String,
    valid: bool,
}

#[derive(Deserialize)]
struct KeyFacts {
    name: String,
    columns: Vec<String>,
    parent: TableName,
    parent_columns: Vec<String>,
    on_delete: char,
    on_update: char,
    deferred: bool,
    valid: bool,
    plain: bool,
    sql: String,
}

/// The selected tables as `session` sees them.
pub async fn tables(db: &Postgres, session: &mut Session) -> Result<Design> {
    let mut relations: Vec<Relation> =
        session.records(include_str!("../catalog/relations.sql"), &[]).await?;
    relations.retain(|it| !it.partitioned && db.selection.includes(it.lineage()));
    let ids = array(relations.iter().map(|relation| relation.id.to_string()));
    let facts: Vec<TableFacts> = session.records(include_str!("tables.sql"), &[&ids]).await?;
    let mut facts: HashMap<_, _> = facts.into_iter().map(|it| (it.id, it)).collect();
    let tables: Vec<_> = relations.into_iter().map(Relation::into_table).collect();
    let mut design = Design::default();
    for table in &tables {
        if let Some(facts) = facts.remove(&relation(table).id) {
            add_table(db, table, facts, &mut design);
        }
    }
    Ok(design)
}

fn add_table(db: &Postgres, listed: &Table, facts: TableFacts, design: &mut Design) {
    let (relation, mut table) = (relation(listed), TableDesign::new(listed.name.clone()));
    let mut other = |kind: &str, name: &str, sql: Option<String>| {
        let label = format!("{kind} {}.{name}", listed.name);
        design.others.push(Other { label, table: Some(listed.name.clone()), sql });
    };
    table.comment = facts.comment;
    let repertoire = match facts.encoding.as_str() {
        "UTF8" | "SQL_ASCII" => Repertoire::Unicode,
        "LATIN1" => Repertoire::Latin1,
        _ => Repertoire::Unknown,
    };
    let columns = facts.columns.into_iter().filter_map(|facts| column(db, listed, facts));
    table.columns = columns.map(|column| ColumnDesign { repertoire, ..column }).collect();

    for index in relation.indexes.iter().filter(|it| !it.name.starts_with(ATTACHED_PREFIX)) {
        let Some(facts) = facts.indexes.iter().find(|it| it.name == index.name) else { continue };
        if !index.plain || index.exclusion || facts.nulls_collide {
            other("INDEX", &index.name, Some(facts.sql.clone()));
            continue;
        } else if !index.immediate {
            other("DEFERRAL OF", &index.name, None);
        }
        let part = |(column, &descending): (&String, &bool)| IndexPart {
            column: column.clone(),
            descending,
            prefix: None,
        };
        table.indexes.push(Index {
            name: index.name.clone(),
            primary: index.primary,
            unique: index.unique,
            parts: index.columns.iter().zip(&facts.descending).map(part).collect(),
        });
    }
    for CheckFacts { name, condition, valid } in facts.checks {
        if valid {
            table.checks.push(Check { name, condition: Expr::Own(condition) });
        } else if !name.starts_with(ATTACHED_PREFIX) {
            let (table, check) = (qualified(&table.name), quote_ident(&name));
            let add = format!("ALTER TABLE {table} ADD CONSTRAINT {check} CHECK ({condition})");
            other("CHECK", &name, Some(add + " NOT VALID"));
        }
    }
    for key in facts.foreign_keys {
        if !key.plain {
            other("FOREIGN KEY", &key.name, Some(key.sql));
            continue;
        }
        table.foreign_keys.push(ForeignKey {
            name: key.name,
            columns: key.columns,
            parent: key.parent,
            parent_columns: key.parent_columns,
            on_delete: action(key.on_delete).to_owned(),
            on_update: action(key.on_update).to_owned(),
            deferred: key.deferred,
            enforced: key.valid,
        });
    }
    design.tables.push(table);
}

fn column(db: &Postgres, table: &Table, facts: ColumnFacts) -> Option<ColumnDesign> {
    let attribute = relation(table).attributes.iter().find(|it| it.name == facts.name)?;
    let collation = facts.collation.map(|name| format!(" COLLATE {name}")).unwrap_or_default();
    let type_name = format!("{}{collation}", attribute.type_name);
    let caseless = attribute.collation.is_some() || attribute.base_type.ends_with(".citext");
    let expression = facts.default.filter(|_| !facts.numbered).map(Expr::Own);
    let (default, generated) = match attribute.generated.as_str() {
        "" => (expression, None),
        how => (None, expression.map(|expression| Generated { expression, stored: how == "s" })),
    };
    Some(ColumnDesign {
        nullable: !attribute.not_null,
        default,
        generated,
        numbered: facts.numbered,
        comment: facts.comment,
        equality: Equality {
            ignores_ascii_case: caseless,
            ignores_other_case: caseless,
            ignores_trailing_spaces: false,
        },
        ..ColumnDesign::new(&facts.name, Some(type_name), db.kind(table, &facts.name))
    })
}

fn action(code: char) -> &'static str {
    match code {
        'r' => "RESTRICT",
        'c' => "CASCADE",
        'n' => "SET NULL",
        'd' => "SET DEFAULT",
        _ => "NO ACTION",
    }
}
