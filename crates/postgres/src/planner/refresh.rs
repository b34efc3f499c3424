//! Recomputing what a database derives from its tables.

use std::collections::BTreeSet;

use segue_core::findings::warning;
use segue_core::{Finding, Phase, Result, Step, TableName};

use super::plpgsql::{block, execute};
use super::selected;
use crate::Postgres;
use crate::dump::Dump;
use crate::sql::{join, qualified};

/// Those of our connections' settings that can change what a view computes.
const SETTINGS: &str = "{search_path, TimeZone, DateStyle, IntervalStyle, extra_float_digits, \
    bytea_output, lc_monetary, xmloption, row_security, standard_conforming_strings}";

pub async fn steps(from: &Postgres, to: &Postgres) -> Result<Vec<Step>> {
    let (here, there, relations) =
        tokio::try_join!(views(from, "ispopulated"), views(to, "true"), to.relations())?;
    let step = |label, sql| Step { phase: Phase::Constraints, label, sql, undo: None, table: None };
    let mut steps = Vec::new();

    // Older servers cannot analyze a parent without its partitions, and then the root covers all.
    let only = to.session().await?.server_version() >= 18;
    let parents = selected(to, &relations).into_iter().filter(|relation| relation.partitioned);
    for parent in parents.filter(|parent| only || parent.ancestors.is_empty()) {
        let sql =
            format!("ANALYZE {}{};", if only { "ONLY " } else { "" }, qualified(&parent.name));
        steps.push(step(format!("STATISTICS OF {}", parent.name), sql));
    }
    if !here.is_disjoint(&there) {
        let (dump, scope) = Dump::of_selection(from).await?;
        for (_, view) in dump.marked(&scope).filter(|(_, o)| o.kind() == "MATERIALIZED VIEW") {
            let name = view.relation_name();
            if here.contains(&name) && there.contains(&name) {
                steps.push(step(view.name.clone(), refresh(&qualified(&name))));
            }
        }
    }
    Ok(steps)
}

/// Refreshing locks readers out, and going back must not wait for it.
pub async fn stale_views(source: &Postgres) -> Result<Option<Finding>> {
    let views = views(source, "ispopulated").await?;
    let refreshes =
        views.iter().map(|view| format!("REFRESH MATERIALIZED VIEW {};", qualified(view)));
    let remedy = format!("on the source, afterwards: {}", join(refreshes, " "));
    let message = "the source's materialized views have not followed the target";
    Ok((!views.is_empty()).then(|| warning("stale-views", message, remedy)))
}

async fn views(db: &Postgres, condition: &str) -> Result<BTreeSet<TableName>> {
    let sql = format!("SELECT schemaname, matviewname FROM pg_matviews WHERE {condition}");
    let rows = db.session().await?.rows(&sql, &[]).await?;
    Ok(rows.iter().map(|row| TableName::new(row.text(0), row.text(1))).collect())
}

/// The database's settings are looked up, since the connection may be older than they are.
fn refresh(view: &str) -> String {
    let refresh = execute(&format!("REFRESH MATERIALIZED VIEW {view}"));
    let in_own_settings = block(&format!(
        "DECLARE
           names text[] := '{SETTINGS}';
           ours text[] := ARRAY(SELECT current_setting(name) FROM unnest(names) name);
         BEGIN
           PERFORM set_config(s.name, coalesce((
               SELECT substr(pair, length(s.name) + 2)
               FROM pg_db_role_setting r JOIN pg_database d ON d.oid = r.setdatabase,
                    unnest(r.setconfig) pair
               WHERE d.datname = current_database() AND r.setrole = 0
                 AND lower(split_part(pair, '=', 1)) = lower(s.name)
             ), s.reset_val), true)
           FROM pg_settings s WHERE s.name = ANY (names);
           {refresh}
           PERFORM pg_catalog.set_config(name, value, true) FROM unnest(names, ours) s (name, value);
         END"
    ));
    format!("{in_own_settings} ANALYZE {view};")
}
