//! Definitions, from pragmas and from the stored statements.

use rusqlite::Connection;
use segue_core::design::{
    Check, ColumnDesign, Design, Equality, Expr, ForeignKey, Generated, Index, IndexPart, Other,
    TableDesign, View,
};
use segue_core::{Selection, TableName};

use super::measure;
use crate::catalog::{Attribute, BINARY, Object, Relation, Schema};
use crate::error::Outcome;
use crate::helpers::is_helper;
use crate::lexer::{self, Token};
use crate::sql::rows;

/// With `measures`, reads every row.
pub fn design(connection: &Connection, selection: &Selection, measures: bool) -> Outcome<Design> {
    let (schema, mut design) = (Schema::read(connection)?, Design::default());
    let all = schema.relations(connection, |_| true)?;
    for relation in all.iter().filter(|it| selection.includes([&it.table_name()])) {
        let mut table = TableDesign::new(relation.table_name());
        let tokens = lexer::tokens(&relation.sql);
        table.options = lexer::span(&relation.sql, lexer::list(&tokens).1).to_owned();
        table.columns = columns(connection, relation)?;
        if measures {
            let names = crate::sql::column_list(table.columns.iter().map(|it| it.name.as_str()));
            measure::correct(connection, relation, &names, &mut table.columns)?;
        }
        add_indexes(connection, relation, &schema, &mut table, &mut design.others)?;
        table.checks = checks(relation, &tokens);
        table.foreign_keys = foreign_keys(connection, relation, &tokens, &all)?;
        if tokens.windows(2).any(|pair| pair[0].is("ON") && pair[1].is("CONFLICT")) {
            let label = format!("ON CONFLICT OF {}", table.name);
            design.others.push(Other { label, table: Some(table.name.clone()), sql: None });
        }
        design.tables.push(table);
    }
    for object in schema.selected(connection, selection) {
        match (object.kind.as_str(), view(connection, object)) {
            ("table" | "index" | "shadow", _) => {}
            (_, Some(view)) => design.views.push(view),
            _ => design.others.push(Other {
                label: object.label(),
                table: Some(object.host_name()),
                sql: None,
            }),
        }
    }
    Ok(design)
}

/// `None` for a view that does not work, too.
fn view(connection: &Connection, object: &Object) -> Option<View> {
    let tokens = lexer::tokens(&object.sql);
    let start =
        tokens.iter().position(|it| object.kind == "view" && it.depth == 0 && it.is("AS"))?;
    let sql = "SELECT name FROM pragma_table_info(?1)";
    Some(View {
        name: TableName::new("", &object.name),
        columns: rows(connection, sql, [&object.name], |row| row.get(0)).ok()?,
        query: lexer::span(&object.sql, &tokens[start + 1..]).to_owned(),
    })
}

fn columns(connection: &Connection, relation: &Relation) -> Outcome<Vec<ColumnDesign>> {
    let sql = "SELECT hidden = 3, pk > 0 FROM pragma_table_xinfo(?1)";
    let flags = rows(connection, sql, [&relation.name], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let column = |(attribute, (stored, is_key)): (&Attribute, (bool, bool))| {
        let collates = |name: &str| attribute.collation.eq_ignore_ascii_case(name);
        let mut type_name = attribute.type_name.clone();
        if !collates(BINARY) {
            type_name += &format!(" COLLATE {}", attribute.collation);
        }
        let generated = attribute.generated.clone().map(Expr::Own);
        ColumnDesign {
            nullable: !attribute.not_null && !is_key,
            default: attribute.default.as_deref().map(default),
            numbered: is_key && relation.is_keyed_by_rowid,
            generated: generated.map(|expression| Generated { expression, stored }),
            equality: Equality {
                ignores_ascii_case: collates("NOCASE"),
                ignores_other_case: false,
                ignores_trailing_spaces: collates("RTRIM"),
            },
            ..ColumnDesign::new(
                &attribute.name,
                Some(type_name),
                measure::hint(&attribute.type_name),
            )
        }
    };
    Ok(relation.attributes.iter().zip(flags).map(column).collect())
}

/// SQLite takes a name in this place for a string.
fn default(sql: &str) -> Expr {
    match lexer::tokens(sql)[..] {
        [name] if sql.starts_with(['"', '`', '[']) => {
            Expr::Own(crate::sql::quote_literal(&name.name()))
        }
        _ => Expr::Own(sql.to_owned()),
    }
}

fn add_indexes(
    connection: &Connection,
    relation: &Relation,
    schema: &Schema,
    table: &mut TableDesign,
    others: &mut Vec<Other>,
) -> Outcome<()> {
    let part = |column, descending| IndexPart { column, descending, prefix: None };
    if relation.is_keyed_by_rowid {
        let parts = relation.key_columns().map(|name| part(name.to_owned(), false)).collect();
        table.indexes.push(Index {
            name: "primary".to_owned(),
            primary: true,
            unique: true,
            parts,
        });
    }
    let sql =
        "SELECT name, \"unique\", origin, partial FROM pragma_index_list(?1) ORDER BY seq DESC";
    let listed: Vec<(String, bool, String, bool)> =
        rows(connection, sql, [&relation.name], |row| row.try_into())?;
    for (mut name, unique, origin, partial) in listed.into_iter().filter(|it| !is_helper(&it.0)) {
        let sql = "SELECT name, \"desc\", coll FROM pragma_index_xinfo(?1) WHERE key";
        let terms: Vec<(Option<String>, bool, String)> =
            rows(connection, sql, [&name], |row| row.try_into())?;
        let plain = |(column, descending, collation): &(Option<String>, bool, String)| {
            let attribute = relation.attribute(column.as_ref()?)?;
            let is_own = origin == "pk" || attribute.collation.eq_ignore_ascii_case(collation);
            is_own.then(|| part(attribute.name.clone(), *descending))
        };
        let sql = schema.of_kind("index").find(|it| it.name == name).map(|it| it.sql.clone());
        if sql.is_none() {
            let columns: Vec<_> = terms.iter().filter_map(|term| term.0.as_deref()).collect();
            name = format!("{}_{}_key", relation.name, columns.join("_"));
        }
        match terms.iter().map(plain).collect::<Option<_>>().filter(|_| !partial) {
            Some(parts) => {
                table.indexes.push(Index { name, primary: origin == "pk", unique, parts })
            }
            None => others.push(Other {
                label: table.label("INDEX", &name),
                table: Some(table.name.clone()),
                sql,
            }),
        }
    }
    Ok(())
}

fn checks(relation: &Relation, tokens: &[Token<'_>]) -> Vec<Check> {
    let places =
        (2..tokens.len()).filter(|&place| tokens[place].depth == 1 && tokens[place].is("CHECK"));
    let check = |(number, place): (usize, usize)| {
        let name = match tokens[place - 2].is("CONSTRAINT") {
            true => tokens[place - 1].name(),
            false => format!("{}_check{}", relation.name, number + 1),
        };
        let condition = lexer::span(&relation.sql, lexer::list(&tokens[place..]).0.first()?);
        Some(Check { name, condition: Expr::Own(condition.to_owned()) })
    };
    places.enumerate().filter_map(check).collect()
}

fn foreign_keys(
    connection: &Connection,
    relation: &Relation,
    tokens: &[Token<'_>],
    all: &[Relation],
) -> Outcome<Vec<ForeignKey>> {
    // The pragma lists them from the last to the first, and does not say which are deferred.
    let sql = "SELECT id, \"table\", \"from\", \"to\", on_delete, on_update
               FROM pragma_foreign_key_list(?1) ORDER BY id DESC, seq";
    type Part = (i64, String, String, Option<String>, String, String);
    let parts: Vec<Part> = rows(connection, sql, [&relation.name], |row| row.try_into())?;
    let clauses = tokens.split(|token| token.depth == 1 && token.is("REFERENCES")).skip(1);
    let key = |(parts, clause): (&[Part], &[Token<'_>])| {
        let (_, parent_name, _, _, on_delete, on_update) = parts[0].clone();
        let parent = all.iter().find(|it| it.name.eq_ignore_ascii_case(&parent_name));
        let columns: Vec<_> = parts.iter().map(|part| own_name(Some(relation), &part.2)).collect();
        let named = parts.iter().map(|part| Some(own_name(parent, part.3.as_ref()?)));
        let primary = || parent.iter().flat_map(|it| it.key_columns()).map(str::to_owned).collect();
        ForeignKey {
            name: format!("{}_{}_fkey", relation.name, columns.join("_")),
            columns,
            parent: parent.map_or(TableName::new("", parent_name), Relation::table_name),
            parent_columns: named.collect::<Option<_>>().unwrap_or_else(primary),
            on_delete,
            on_update,
            deferred: clause
                .windows(2)
                .any(|pair| pair[0].is("INITIALLY") && pair[1].is("DEFERRED")),
            enforced: false,
        }
    };
    Ok(parts.chunk_by(|a, b| a.0 == b.0).zip(clauses).map(key).collect())
}

/// A column's name as its table spells it.
fn own_name(relation: Option<&Relation>, name: &str) -> String {
    let mut names = relation.iter().flat_map(|it| &it.attributes).map(|it| it.name.as_str());
    names.find(|own| own.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned()
}
