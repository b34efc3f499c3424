//! Cuts a table into ranges of its key.

use segue_core::{Part, Result, Split, Table};

use super::column_value;
use crate::MySql;
use crate::catalog::{Attribute, Class, attribute, details};
use crate::script::Script;
use crate::session::Session;
use crate::sql::{join, qualified, unhex};

/// Integer keys that fill at least this share of their span are cut without reading the table.
const DENSE_ONE_IN: i128 = 4;

/// Numbers and times stand for themselves in a bound, ENUMs as their number, and strings in hex.
pub fn read_bound(column: &Attribute, text: &str) -> Option<Vec<u8>> {
    if is_string(column) { unhex(text) } else { Some(text.into()) }
}

fn is_string(column: &Attribute) -> bool {
    matches!(column.class, Class::Text | Class::Bytes)
}

fn select_bound(column: &Attribute, value: &str) -> Option<String> {
    match column.class {
        Class::Text | Class::Bytes => Some(format!("HEX({value})")),
        Class::Bit | Class::Year | Class::Enum => Some(format!("CAST({value} AS UNSIGNED)")),
        Class::Integer | Class::Decimal => Some(format!("{value} + 0")),
        Class::Temporal | Class::Printed => Some(value.to_owned()),
        Class::Float | Class::Set | Class::Json | Class::Spatial => None,
    }
}

pub async fn split(db: &MySql, table: &Table, split: Split, part_bytes: u64) -> Result<Vec<Part>> {
    let count = table.estimated_bytes.div_ceil(part_bytes);
    let columns = range_columns(table, split);
    if count <= 1 || columns.is_empty() {
        return Ok(vec![Part::Whole]);
    }
    let mut session = db.session().await?;
    let bounds = match even_bounds(&mut session, table, columns[0], count).await? {
        Some(bounds) => bounds,
        None => walk(&mut session, table, &columns, (table.estimated_rows / count).max(1)).await?,
    };
    let mut start = None;
    let part = |end: Option<Vec<String>>| Part::KeyRange {
        start: std::mem::replace(&mut start, end.clone()),
        end,
    };
    Ok(bounds.into_iter().map(Some).chain([None]).map(part).collect())
}

/// The leading columns of the key, as far as an index has them in order.
fn range_columns(table: &Table, split: Split) -> Vec<&Attribute> {
    let key = || table.key.iter().map(|name| attribute(table, name));
    let ordered =
        details(table).indexes.iter().filter(|index| index.method == "BTREE").map(|index| {
            let serves = |(column, part): &(&Attribute, &crate::catalog::IndexPart)| {
                part.column.as_ref() == Some(&column.name)
                    && part.prefix_length.is_none()
                    && part.is_descending == index.parts[0].is_descending
                    && !column.is_nullable
                    && select_bound(column, "").is_some()
            };
            key().zip(&index.parts).take_while(serves).count()
        });
    let columns = key().take(ordered.max().unwrap_or(0));
    match split {
        Split::Fastest => columns.collect(),
        Split::ByKey => columns.take(1).filter(|column| column.class == Class::Integer).collect(),
    }
}

async fn even_bounds(
    session: &mut Session,
    table: &Table,
    column: &Attribute,
    count: u64,
) -> Result<Option<Vec<Vec<String>>>> {
    if column.class != Class::Integer {
        return Ok(None);
    }
    let (value, name) = (column_value(table, &column.name), qualified(&table.name));
    let row =
        session.rows(format!("SELECT min({value}), max({value}) FROM {name}")).await?.remove(0);
    let (Ok(least), Ok(most)) = (row.parse::<i128>(0), row.parse::<i128>(1)) else {
        return Ok(None);
    };
    let (span, count) = (most - least + 1, i128::from(count));
    let is_dense = (count..=i128::from(table.estimated_rows) * DENSE_ONE_IN).contains(&span);
    Ok(is_dense.then(|| (1..count).map(|n| vec![(least + span * n / count).to_string()]).collect()))
}

/// Steps through the key's index, `step` rows at a time.
async fn walk(
    session: &mut Session,
    table: &Table,
    columns: &[&Attribute],
    step: u64,
) -> Result<Vec<Vec<String>>> {
    let values: Vec<_> = columns.iter().map(|column| column_value(table, &column.name)).collect();
    let list =
        join(columns.iter().zip(&values).filter_map(|(it, value)| select_bound(it, value)), ", ");
    let head = format!("SELECT {list} FROM {} WHERE ", qualified(&table.name));
    let (mut bounds, mut offset) = (Vec::<Vec<String>>::new(), step);
    loop {
        let mut script = Script::new(session);
        script.begin(&head).key_range(table, bounds.last().map(Vec::as_slice), None)?;
        script.push(&format!(" ORDER BY {} LIMIT 1 OFFSET {offset}", values.join(", ")));
        let Some(row) = session.rows(script.text()).await?.pop() else { return Ok(bounds) };
        let bound: Vec<_> = (0..row.len()).map(|column| row.text(column).to_owned()).collect();
        // More than `step` rows can share the leading columns of their key.
        let mut same = Script::new(session);
        same.begin(&head).key_range(table, bounds.last().map(Vec::as_slice), Some(&bound))?;
        if session.rows(same.push(" LIMIT 1").text()).await?.is_empty() {
            offset *= 2;
        } else {
            bounds.push(bound);
            offset = step;
        }
    }
}
