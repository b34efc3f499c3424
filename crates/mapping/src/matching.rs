//! Which of a table's columns travel in each direction.

use segue_core::{Column, Direction, Error, Result, Table};

use crate::columns::quote;
use crate::{End, Mapping, Projection};

pub fn require_reversible(
    mapping: &Mapping,
    listed: &Table,
    projection: &Projection,
) -> Result<()> {
    let is_dropped =
        |column: &&Column| !column.generated && projection.output_of(&column.name).is_none();
    let mut pairs = projection.unlifted();
    let why = if mapping.table(&listed.name).filter.is_some() {
        "its where: leaves out rows, which the target's new rows could collide with".to_owned()
    } else if let Some((_, output)) = pairs.find(|(column, _)| column.expression.is_some()) {
        format!("its column {} is computed", output.name)
    } else if let Some(column) = listed.columns.iter().find(is_dropped) {
        format!("its column {} is left out", column.name)
    } else if let Some((_, output)) = projection.unlifted().find(|(_, output)| output.rules.unfit) {
        format!("its column {} has NULL in place of values", output.name)
    } else if let Some(output) =
        projection.outputs.iter().find(|it| !listed.is_keyed() && it.rules != Default::default())
    {
        format!("it has no key, and a rule changes {}, by which its rows are found", output.name)
    } else {
        return Ok(());
    };
    Err(Error::failed(format!("the mapping of {} cannot be reversed: {why}", listed.name)))
}

/// The target's column for each output. Those that the receiving side generates are left out, and
/// those that only the sending side generates are read like any other.
pub async fn match_columns(
    projection: &mut Projection,
    direction: Direction,
    source: End<'_>,
    target: &Table,
) -> Result<Vec<Column>> {
    let (mut read, mut outputs, mut written, mut generated) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (column, output) in projection.table.columns.iter().zip(&projection.outputs) {
        let lacks =
            || Error::failed(format!("{} on the target lacks column {}", target.name, output.name));
        let theirs =
            target.columns.iter().find(|theirs| theirs.name == output.name).ok_or_else(lacks)?;
        let mut name = column.name.clone();
        match (column.generated && column.expression.is_none(), theirs.generated) {
            (false, true) => {
                let cause = format!(
                    "column {} of {} on the target is generated, so it cannot be written",
                    theirs.name, target.name
                );
                return Err(Error::failed(cause));
            }
            (true, false) if direction == Direction::Forward => {
                name = format!("_segue_generated_{}", generated.len());
                generated.push((name.clone(), quote(&column.name, source.database.engine())));
            }
            (true, _) => continue,
            (false, false) => {}
        }
        read.push(name);
        outputs.push(output.clone());
        written.push(theirs.clone());
    }
    if !generated.is_empty() {
        let earlier = projection
            .table
            .columns
            .iter()
            .filter_map(|it| Some((it.name.clone(), it.expression.clone()?)));
        generated.extend(earlier);
        let filter = projection.table.filter.clone();
        projection.table =
            source.database.compute(source.table, &generated, filter.as_deref()).await?;
    }
    let all = std::mem::take(&mut projection.table.columns);
    projection.table.columns =
        read.iter().filter_map(|name| all.iter().find(|it| it.name == *name).cloned()).collect();
    projection.outputs = outputs;
    Ok(written)
}
