//! What becomes of the source's collections once they have moved.

use bson::doc;
use segue_core::{Error, Phase, Result, Step, TableName};

use super::steps::step;
use crate::Mongo;
use crate::catalog::Collection;

/// Drops those of `tables` and `views` that exist.
pub async fn drop_steps(
    database: &Mongo,
    tables: &[TableName],
    views: &[TableName],
) -> Result<Vec<Step>> {
    let is_doomed =
        |it: &Collection| (if it.is_view() { views } else { tables }).contains(&it.table_name());
    let (mut doomed, staying): (Vec<_>, Vec<_>) =
        database.list_collections().await?.into_iter().partition(is_doomed);
    for view in &staying {
        let base = view.options.get_str("viewOn").ok();
        if let Some(base) = doomed.iter().find(|it| Some(it.name.as_str()) == base) {
            let (view, base) = (view.table_name(), base.table_name());
            let error = Error::failed(format!("the view {view} stays, and reads {base}"));
            return Err(error.hint("drop it first, or complete without --drop-source"));
        }
    }
    doomed.sort_by_key(|it| !it.is_view());
    let drop = |it: &Collection| {
        let (name, command) = (it.table_name(), doc! { "drop": &it.name });
        match it.is_view() {
            true => step(Phase::Tables, format!("VIEW {name}"), command),
            false => step(Phase::Tables, format!("COLLECTION {name}"), command).of(&name),
        }
    };
    Ok(doomed.iter().map(drop).collect())
}

/// A database goes with its last collection, but the one that held its views stays behind.
pub async fn drop_if_empty(database: &Mongo) -> Result<bool> {
    let present = database.list_collections().await?;
    if present.iter().any(|it| it.name != "system.views") {
        return Ok(false);
    }
    if !present.is_empty() {
        // This takes a right that nothing else needs, and all that it removes is a name.
        return Ok(database.run(doc! { "dropDatabase": 1 }).await.is_ok());
    }
    Ok(true)
}
