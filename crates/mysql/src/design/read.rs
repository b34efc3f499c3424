//! Definitions. Expressions come from `SHOW CREATE`, since `information_schema` garbles them.

use segue_core::design::{
    Check, ColumnDesign, Design, Equality, Expr, ForeignKey, Generated, Index, IndexPart, Limit,
    Other, Repertoire, TableDesign, View, inside, pieces, span,
};
use segue_core::{Column, Result};

use crate::MySql;
use crate::catalog::{self, Action, Attribute, Class, Details, Object, describe};
use crate::dialect::codec;
use crate::helpers::is_helper;
use crate::lexer::split_after;
use crate::sql::{quote_ident, quote_literal, table_name};

/// What can follow a default in a column's definition.
const AFTER_DEFAULT: [&str; 5] = ["ON", "COMMENT", "CHECK", "AUTO_INCREMENT", "WITHOUT"];

pub async fn design(db: &MySql) -> Result<Design> {
    let (objects, mut session) = (db.objects().await?, db.session().await?);
    let (tables, mut design) = (describe(&mut session).await?, Design::default());
    let other = |kind: &str, name: &str, table: Option<&str>| Other {
        label: format!("{kind} {}", table_name(name)),
        table: table.map(table_name),
        sql: None,
    };
    for Object { kind, name, create, .. } in &objects.plain {
        match (kind.as_str(), tables.get(name), split_after(create, &["AS"])) {
            ("TABLE", Some(details), _) => add_table(details, create, &mut design),
            ("VIEW", _, Some((_, query))) => {
                let sql = format!(
                    "SELECT column_name FROM information_schema.columns
                     WHERE table_schema = DATABASE() AND table_name = {} ORDER BY ordinal_position",
                    quote_literal(name)
                );
                let columns =
                    session.rows(sql).await?.iter().map(|row| row.text(0).to_owned()).collect();
                design.views.push(View {
                    name: table_name(name),
                    columns,
                    query: query.to_owned(),
                });
            }
            _ => design.others.push(other(kind, name, None)),
        }
    }
    design
        .others
        .extend(objects.triggers.iter().map(|it| other("TRIGGER", &it.name, Some(&it.table))));
    design.others.extend(objects.events.iter().map(|event| other("EVENT", &event.name, None)));
    Ok(design)
}

fn add_table(details: &Details, create: &str, design: &mut Design) {
    let mut table = TableDesign::new(table_name(&details.name));
    let outer = pieces(create, true);
    let Some(body) = outer.iter().find_map(|piece| inside(piece)) else { return };
    let all = pieces(body, true);
    let items: Vec<_> = all.split(|piece| *piece == ",").collect();
    table.comment = Some(details.comment.clone()).filter(|comment| !comment.is_empty());
    table.options = options(create.rsplit_once("\n)").map_or("", |(_, options)| options));
    let mut other = |label: String, clause: Option<&[&str]>| {
        let add = |clause| {
            format!("ALTER TABLE {} ADD {}", quote_ident(&details.name), span(create, clause))
        };
        design.others.push(Other {
            label,
            table: Some(table_name(&details.name)),
            sql: clause.map(add),
        });
    };
    let clause_of = |name: &str| {
        let (name, constraints) =
            (quote_ident(name), items.iter().filter(|it| !it[0].starts_with('`')));
        constraints.copied().find(|item| item.contains(&name.as_str()))
    };
    for attribute in &details.attributes {
        let own = items.iter().find(|item| item[0] == quote_ident(&attribute.name));
        table.columns.push(column(attribute, create, own.copied().unwrap_or_default()));
    }
    for index in details.indexes.iter().filter(|index| !is_helper(&index.name)) {
        match plain_index(index) {
            Some(index) => table.indexes.push(index),
            None => other(table.label("INDEX", &index.name), clause_of(&index.name)),
        }
    }
    for item in &items {
        let Some(condition) = after(item, "CHECK").first() else { continue };
        let name = item[usize::from(item[0] == "CONSTRAINT")].trim_matches('`').replace("``", "`");
        if create.contains(&format!("{condition} /*!80016 NOT ENFORCED")) {
            other(table.label("CHECK", &name), None);
        } else {
            table.checks.push(Check { name, condition: Expr::Own((*condition).to_owned()) });
        }
    }
    for key in &details.foreign_keys {
        match key.parent_database {
            Some(_) => other(table.label("FOREIGN KEY", &key.name), clause_of(&key.name)),
            None => table.foreign_keys.push(foreign_key(key)),
        }
    }
    if table.options.contains("PARTITION BY") {
        other(format!("PARTITIONING OF {}", table.name), None);
    }
    design.tables.push(table);
}

fn after<'a, 'b>(item: &'a [&'b str], word: &str) -> &'a [&'b str] {
    item.iter().position(|piece| *piece == word).map_or(&[], |place| &item[place + 1..])
}

/// Without the counter, which is carried by itself.
fn options(text: &str) -> String {
    match split_after(text, &["AUTO_INCREMENT", "="]) {
        Some((head, rest)) => {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            format!("{}{rest}", head.trim_end_matches("AUTO_INCREMENT="))
        }
        None => text.to_owned(),
    }
}

fn column(attribute: &Attribute, create: &str, item: &[&str]) -> ColumnDesign {
    let expression = |word: &str| {
        let rest = after(item, word);
        let length = rest.iter().position(|it| AFTER_DEFAULT.contains(it)).unwrap_or(rest.len());
        (length > 0).then(|| Expr::Own(span(create, &rest[..length]).to_owned()))
    };
    let generated = after(item, "AS").first().map(|group| Generated {
        expression: Expr::Own((*group).to_owned()),
        stored: !attribute.extra.contains("virtual"),
    });
    let collation = attribute.collation.as_deref().filter(|_| attribute.class == Class::Text);
    let ignores_case = collation.is_some_and(|name| name.ends_with("_ci"));
    let listed = Column {
        name: String::new(),
        type_name: attribute.type_name(),
        generated: false,
        expression: None,
    };
    ColumnDesign {
        nullable: attribute.is_nullable,
        default: expression("DEFAULT").filter(|it| *it != Expr::Own("NULL".to_owned())),
        on_update: expression("UPDATE"),
        numbered: attribute.is_auto_increment(),
        generated,
        comment: Some(attribute.comment.clone()).filter(|comment| !comment.is_empty()),
        equality: Equality {
            ignores_ascii_case: ignores_case,
            ignores_other_case: ignores_case,
            ignores_trailing_spaces: collation
                .is_some_and(|it| !it.contains("0900") && !it.contains("nopad")),
        },
        repertoire: match attribute.charset.as_deref() {
            None | Some("utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030") => {
                Repertoire::Unicode
            }
            Some("utf8mb3" | "ucs2") => Repertoire::BasicPlane,
            Some("latin1") => Repertoire::Western,
            Some("ascii") => Repertoire::Ascii,
            Some(_) => Repertoire::Unknown,
        },
        limit: match attribute.class {
            Class::Year => Some(Limit::Outside(1, 1900)),
            Class::Spatial => Some(Limit::Unknown),
            Class::Float => crate::dialect::float_digits(&attribute.column_type).map(Limit::Digits),
            _ => None,
        },
        ..ColumnDesign::new(
            &attribute.name,
            Some(
                attribute
                    .definition()
                    .replace(" COLLATE `", " COLLATE ")
                    .trim_end_matches('`')
                    .to_owned(),
            ),
            codec::kind(&listed),
        )
    }
}

fn plain_index(index: &catalog::Index) -> Option<Index> {
    let part = |part: &catalog::IndexPart| {
        Some(IndexPart {
            column: part.column.clone()?,
            descending: part.is_descending,
            prefix: part.prefix_length,
        })
    };
    matches!(index.method.as_str(), "BTREE" | "HASH").then_some(Index {
        name: index.name.clone(),
        primary: index.name == "PRIMARY",
        unique: index.is_unique,
        parts: index.parts.iter().map(part).collect::<Option<_>>()?,
    })
}

fn foreign_key(key: &catalog::ForeignKey) -> ForeignKey {
    let action = |action| match action {
        Action::Restrict => "RESTRICT".to_owned(),
        Action::Cascade => "CASCADE".to_owned(),
        Action::SetNull => "SET NULL".to_owned(),
    };
    ForeignKey {
        name: key.name.clone(),
        columns: key.columns.clone(),
        parent: table_name(&key.parent),
        parent_columns: key.parent_columns.clone(),
        on_delete: action(key.on_delete),
        on_update: action(key.on_update),
        deferred: false,
        // Any session can turn the checks off, and dumps are loaded that way.
        enforced: false,
    }
}
