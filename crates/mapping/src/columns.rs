//! Resolves a `select:` against a table's columns.

use segue_core::{Engine, Error, Result, Table};

use crate::TableSpec;
use crate::select::{self, Item, Name};

type Pairs = Vec<(String, String)>;

/// Each column to read with its name in the `select:`, and the expressions behind the new ones.
pub fn pick_columns(spec: &TableSpec, table: &Table, engine: Engine) -> Result<(Pairs, Pairs)> {
    let items =
        spec.select.as_ref().map_or(Ok(vec![Item::Rest]), |it| select::items(it, engine))?;
    let (mut picks, mut expressions, mut rest_at) = (Pairs::new(), Pairs::new(), None);
    for item in items {
        let (sql, name) = match item {
            Item::Rest => {
                rest_at = Some(picks.len());
                continue;
            }
            Item::Column { column, name } => {
                let column = find_column(table, &column, engine)?;
                let name = name.unwrap_or_else(|| column.clone());
                if picks.iter().all(|(read, _)| *read != column) {
                    picks.push((column, name));
                    continue;
                }
                (quote(&column, engine), name)
            }
            Item::Expression { sql, name } => (sql, name),
        };
        let read = format!("_segue_{}", expressions.len());
        expressions.push((read.clone(), sql));
        picks.push((read, name));
    }
    if let Some(place) = rest_at {
        let mut rest = Pairs::new();
        let mut named: Vec<_> = picks.drain(..).enumerate().collect();
        for column in &table.columns {
            let replaces = |(_, (read, name)): &(_, (String, String))| {
                *name == column.name || *read == column.name
            };
            let replacement = named.iter().position(replaces).map(|index| named.remove(index).1);
            rest.push(replacement.unwrap_or_else(|| (column.name.clone(), column.name.clone())));
        }
        let (before, after): (Vec<_>, Vec<_>) = named.into_iter().partition(|it| it.0 < place);
        picks.extend(
            before.into_iter().map(|it| it.1).chain(rest).chain(after.into_iter().map(|it| it.1)),
        );
    }
    match table.key.iter().find(|key| picks.iter().all(|(read, _)| read != *key)) {
        Some(key) => Err(Error::failed(format!(
            "select leaves out or changes {key}, which identifies a row"
        ))
        .hint("list that column as it is; it may have another name or type")),
        None if picks.is_empty() && spec.select.is_some() => {
            Err(Error::failed("select has no column"))
        }
        None => Ok((picks, expressions)),
    }
}

fn find_column(table: &Table, Name { text, is_quoted }: &Name, engine: Engine) -> Result<String> {
    let names = || table.columns.iter().map(|column| column.name.as_str());
    let ignores_case = engine != Engine::Postgres || !is_quoted;
    let found = names().find(|name| name == text);
    let found =
        found.or_else(|| names().find(|name| ignores_case && name.eq_ignore_ascii_case(text)));
    found.map(str::to_owned).ok_or_else(|| {
        Error::failed(format!("there is no column {text}"))
            .hint(format!("name one of {}", names().collect::<Vec<_>>().join(", ")))
    })
}

pub fn quote(column: &str, engine: Engine) -> String {
    let mark = if engine == Engine::Postgres { "\"" } else { "`" };
    format!("{mark}{}{mark}", column.replace(mark, &mark.repeat(2)))
}
