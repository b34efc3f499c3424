//! Finds the values that the target could not hold, before anything is copied.

use segue_core::{Database, Engine, Finding, Kind, Part, Result, Role, Row, Severity};

use crate::carrier::{Carrier, Holder, SOURCE, Scratch};
use crate::{Projection, Translation};

/// Reads the table once. `kinds` are those of the target's columns, one for each output.
pub async fn scan(
    source: &dyn Database,
    projection: &Projection,
    kinds: &[Kind],
    target: Engine,
) -> Result<Vec<Finding>> {
    let mut table = projection.table.clone();
    table.columns.iter_mut().for_each(|column| column.generated = false);
    let carrier = |(place, theirs): (usize, &Kind)| {
        let column = &table.columns[place].name;
        let ours = Holder {
            kind: source.kind(&table, column),
            codec: source.codec(&table, column, theirs),
        };
        let passes = source.engine() == target && (ours.kind == *theirs || target == Engine::Mongo);
        Carrier {
            holders: (!passes).then(|| [ours, Holder { kind: theirs.clone(), codec: None }]),
            rules: projection.outputs[place].rules,
            null_on_source: None,
            takes_empty_label: [target == Engine::MySql; 2],
            is_of_documents: source.engine() == Engine::Mongo,
            lifted_from: projection.outputs[place].lifted_from,
        }
    };
    let carriers: Vec<_> = kinds.iter().enumerate().map(carrier).collect();
    if carriers.iter().all(|carrier| carrier.holders.is_none()) {
        return Ok(Vec::new());
    }
    let width = projection.unlifted().count();
    table.columns.truncate(width);
    let mut rows = source.latest().packed_rows(&table, &Part::Whole).await?;
    let names = projection.outputs.iter().map(|output| output.name.clone()).collect();
    let translation = Translation::toward(table, carriers, names);

    let mut found = vec![(None, 0u64); kinds.len()];
    let (mut scratch, mut out) = (Scratch::default(), Vec::new());
    while let Some(chunk) = rows.next().await? {
        for row in Row(&chunk.bytes).split(width) {
            out.clear();
            let cells = translation.widened(row).zip(translation.carriers());
            for (place, (cell, carrier)) in cells.enumerate() {
                if let Err(unfit) = carrier.carry(SOURCE, cell, &mut scratch, &mut out) {
                    let (first, count) = &mut found[place];
                    first.get_or_insert_with(|| {
                        translation.refusal(
                            Role::Source,
                            Row(&translation.key_of(row)),
                            place,
                            cell,
                            unfit,
                        )
                    });
                    *count += 1;
                }
            }
        }
    }
    let finding = |((first, count), column): ((Option<segue_core::Error>, u64), &String)| {
        let error = first?;
        let more =
            if count > 1 { format!("; {} more rows fail too", count - 1) } else { String::new() };
        let id = format!("value:{}.{column}", projection.table.name);
        Some(Finding::new(Severity::Blocker, id, format!("{}{more}", error.message), error.hint?))
    };
    Ok(found.into_iter().zip(translation.names()).filter_map(finding).collect())
}
