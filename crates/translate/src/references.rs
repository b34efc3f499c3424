//! Foreign keys, which have to hold on the target as they do on the source.

use segue_core::design::ForeignKey;
use segue_core::{Kind, Result, TableName};

use crate::Translator;
use crate::pair::{Origin, Pair};
use crate::report::Report;

fn parent<'a>(pairs: &'a [Pair], key: &ForeignKey) -> Option<&'a Pair> {
    pairs.iter().find(|pair| pair.from.name == key.parent)
}

/// Takes from the native planner the foreign keys that its statements would get wrong, and their
/// tables too if keys cannot be added later.
pub fn claim_children(translator: &Translator, pairs: &mut [Pair], supplied: &[TableName]) {
    for place in 0..pairs.len() {
        let is_disturbed = |key: &ForeignKey| {
            parent(pairs, key).is_some_and(|parent| {
                parent.from.name != parent.to.name
                    || key.parent_columns.iter().any(|column| parent.disturbs(column))
                    || (is_filtered(translator, parent) && !is_filtered(translator, &pairs[place]))
            })
        };
        let pair = &pairs[place];
        let is_created = pair.origin == Origin::Native && !supplied.contains(&pair.from.name);
        match is_created && pair.from.foreign_keys.iter().any(is_disturbed) {
            true if translator.target.habits().adds_foreign_keys => pairs[place].is_rekeyed = true,
            true => pairs[place].origin = Origin::Translated,
            false => {}
        }
    }
}

fn is_filtered(translator: &Translator, pair: &Pair) -> bool {
    translator.mapping.table(&pair.from.name).filter.is_some()
}

pub async fn add(translator: &Translator, pairs: &mut [Pair], report: &mut Report) -> Result<()> {
    for place in 0..pairs.len() {
        let (pair, mut keys) = (&pairs[place], Vec::new());
        for key in &pair.from.foreign_keys {
            let label = pair.from.label("FOREIGN KEY", &key.name);
            let parent = parent(pairs, key);
            if parent.is_some_and(|it| is_filtered(translator, it)) && is_filtered(translator, pair)
            {
                report.warn(
                    format!("filtered-parent:{label}"),
                    format!("{label} leads to {}, whose where: leaves out rows", key.parent),
                    "make sure that no row passes its own where: without its parent",
                );
            }
            if pair.origin == Origin::Translated || pair.is_rekeyed {
                match translate(translator, pair, parent, key).await? {
                    Ok(key) => keys.push(key),
                    Err(why) => report.lose(&label, why),
                }
            }
        }
        pairs[place].to.foreign_keys.extend(keys);
    }
    Ok(())
}

async fn translate(
    translator: &Translator,
    pair: &Pair,
    parent: Option<&Pair>,
    key: &ForeignKey,
) -> Result<Result<ForeignKey, String>> {
    let Some(parent) = parent else {
        return Ok(Err(format!("{} is not among the tables that move", key.parent)));
    };
    if is_filtered(translator, parent) && !is_filtered(translator, pair) {
        return Ok(Err(format!("the where: of {} leaves out rows that it may need", key.parent)));
    }
    let (columns, parent_columns) =
        match (pair.names(&key.columns), parent.names(&key.parent_columns)) {
            (Ok(columns), Ok(parent_columns)) => (columns, parent_columns),
            (Err(why), _) | (_, Err(why)) => return Ok(Err(why)),
        };
    if translator.mapping.changes_engine() && !parent.from.is_unique_on(&key.parent_columns) {
        return Ok(Err(format!("it leads to columns of {} that are not unique", key.parent)));
    }
    let is_loose =
        |name: &String| parent.from.column(name).is_some_and(|it| !it.equality.is_exact());
    let is_loose = translator.mapping.changes_engine() && key.parent_columns.iter().any(is_loose);
    if (is_loose || !key.enforced)
        && let Some(values) = translator.source.stray_row(&pair.from.name, key).await?
    {
        let (columns, parent) = (key.columns.join(", "), &key.parent);
        let how = if is_loose { " with the same case, accents and spaces" } else { "" };
        return Ok(Err(format!("a row has {columns} = {values}, and {parent} has none{how}")));
    }
    Ok(Ok(ForeignKey { columns, parent: parent.to.name.clone(), parent_columns, ..key.clone() }))
}

/// Gives integers that refer to each other one range, since engines may require one type.
pub fn align_integers(pairs: &mut [Pair]) {
    let mut links = Vec::new();
    for pair in pairs.iter() {
        for key in &pair.to.foreign_keys {
            let ends = key.columns.iter().zip(&key.parent_columns);
            links.extend(ends.map(|(own, theirs)| {
                [(pair.to.name.clone(), own.clone()), (key.parent.clone(), theirs.clone())]
            }));
        }
    }
    let mut has_widened = true;
    while std::mem::take(&mut has_widened) {
        for ends in &links {
            let ranges = ends.each_ref().map(|end| open_range(pairs, end).map(|it| (*it.0, *it.1)));
            let [Some(first), Some(second)] = ranges else { continue };
            has_widened |= first != second;
            for end in ends {
                if let Some((min, max)) = open_range(pairs, end) {
                    (*min, *max) = (first.0.min(second.0), first.1.max(second.1));
                }
            }
        }
    }
}

/// Of an integer column whose type is still to be chosen.
fn open_range<'a>(
    pairs: &'a mut [Pair],
    (table, column): &(TableName, String),
) -> Option<(&'a mut i128, &'a mut i128)> {
    let pair = pairs.iter_mut().find(|pair| pair.to.name == *table)?;
    let column =
        pair.to.columns.iter_mut().find(|it| it.name == *column && it.type_name.is_none())?;
    match &mut column.kind {
        Kind::Integer { min, max } => Some((min, max)),
        _ => None,
    }
}

/// The target's columns of `table` that foreign keys lead to.
pub fn referenced(pairs: &[Pair], table: &TableName) -> Vec<String> {
    let keys = pairs.iter().flat_map(|pair| &pair.to.foreign_keys);
    keys.filter(|key| key.parent == *table).flat_map(|key| key.parent_columns.clone()).collect()
}
