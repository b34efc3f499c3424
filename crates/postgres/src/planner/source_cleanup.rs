//! What becomes of the source's tables once they have moved.

use std::collections::BTreeSet;

use segue_core::{Phase, Result, Step, TableName};

use super::script::drop_statement;
use super::selected;
use crate::Postgres;
use crate::dump::{Dump, Object};
use crate::sql::{qualified, quote_ident};

const MAX_NAME_BYTES: usize = 63;

pub async fn drop_steps(source: &Postgres, target: &Postgres) -> Result<Vec<Step>> {
    let ((dump, scope), there) = tokio::try_join!(Dump::of_selection(source), Dump::take(target))?;
    // What the target lacks has not moved, and must stop the drop rather than go with it.
    let there: BTreeSet<_> = there.objects.iter().map(|object| &object.name).collect();
    let has_moved =
        |place: usize| scope[place] && there.contains(&dump.objects[dump.root(place)].name);
    let fenced = source.fenced_tables().await?;
    let is_ours =
        |table: &Object| table.kind() == "TABLE" && fenced.contains_key(&table.relation_name());
    let tables = dump.objects.iter().enumerate().map(|(p, o)| is_ours(o) && has_moved(p));
    let doomed = dump.spread(tables.collect(), has_moved);
    let step = |(place, object): (usize, &Object)| {
        Some(Step {
            phase: Phase::Tables,
            label: object.name.clone(),
            sql: drop_statement(&dump, place)?,
            undo: None,
            table: dump.table(place),
        })
    };
    Ok(dump.marked(&doomed).rev().filter_map(step).collect())
}

/// A table still has to be renamed if the target has one of its name.
pub async fn retire_steps(source: &Postgres, target: &Postgres) -> Result<Vec<Step>> {
    let there = target.relations().await?;
    rename_steps(source, selected(target, &there).into_iter().map(|r| &r.name).collect()).await
}

pub async fn rename_steps(source: &Postgres, moved: BTreeSet<&TableName>) -> Result<Vec<Step>> {
    let here = source.relations().await?;
    let sql = "SELECT nspname, name FROM pg_namespace n JOIN (
                 SELECT relnamespace, relname FROM pg_class UNION SELECT typnamespace, typname FROM pg_type
               ) names (schema, name) ON schema = n.oid WHERE name LIKE '%moved%'";
    let rows = source.session().await?.rows(sql, &[]).await?;
    let mut taken: BTreeSet<_> =
        rows.iter().map(|r| TableName::new(r.text(0), r.text(1))).collect();
    taken.extend(moved.iter().copied().cloned());

    let mut tables: Vec<_> = here.iter().filter(|table| moved.contains(&table.name)).collect();
    tables.sort_by_key(|table| table.ancestors.len());
    let mut steps = Vec::new();
    for table in tables {
        let retired = table.name.retired(MAX_NAME_BYTES, &taken);
        let (old, new) = (qualified(&table.name), quote_ident(&retired.name));
        steps.push(Step {
            phase: Phase::Tables,
            label: format!("TABLE {} to {retired}", table.name),
            sql: format!("ALTER TABLE {old} RENAME TO {new};"),
            undo: None,
            table: Some(table.name.clone()),
        });
        taken.insert(retired);
    }
    Ok(steps)
}
