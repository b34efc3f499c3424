//! Other consumers' slots, and the publications that they read, on the side that a switch opens.

use segue_core::findings::{blocker, warning};
use segue_core::{Epoch, Finding, Phase, Result, Role, Slot, Step};
use serde::Deserialize;

use super::selected;
use crate::Postgres;
use crate::helpers::REPLICATION_PREFIX;
use crate::sql::{array, quote_ident, quote_literal};

/// The comment of a publication that Segue made for a carried slot.
pub const CARRIED: &str = "Segue made this for a carried slot";
/// Follows it if the publication was for all tables, which would include Segue's own.
const FOR_ALL_TABLES: &str = ", in place of one for all tables";
/// The workflow's own slot, its temporary copy, and the carried one.
const SLOTS_NEEDED: u32 = 3;

#[derive(Deserialize)]
struct Found {
    plugin: Option<String>,
    is_here: bool,
    is_two_phase: bool,
}

async fn find(db: &Postgres, name: &str) -> Result<Option<Found>> {
    let sql = "
        SELECT plugin, database IS NOT DISTINCT FROM current_database() AS is_here,
          coalesce((to_jsonb(s) ->> 'two_phase')::bool, false) AS is_two_phase
        FROM pg_replication_slots s WHERE slot_name::text = $1";
    Ok(db.session().await?.records(sql, &[name]).await?.pop())
}

pub async fn check(from: &Postgres, to: &Postgres, name: &str) -> Result<Vec<Finding>> {
    let (id, here, there) = (format!("slot:{name}"), from.role, to.role);
    let refuse = |message: String, remedy: &str| Ok(vec![blocker(&id, message, remedy)]);
    let found = find(from, name).await?.filter(|it| it.is_here);
    let Some(found) = found.filter(|_| !name.starts_with(REPLICATION_PREFIX)) else {
        let list = "list them with SELECT slot_name, database FROM pg_replication_slots;";
        return refuse(format!("the {here}'s database has no consumer's slot {name}"), list);
    };
    if found.is_two_phase {
        let remedy = "turn two_phase off for its subscription";
        return refuse(format!("slot {name} decodes prepared transactions"), remedy);
    }
    if find(to, name).await?.is_some() {
        let drop = format!("SELECT pg_drop_replication_slot({});", quote_literal(name));
        let remedy = format!("if it is not the same slot, and nobody needs it, there: {drop}");
        return refuse(format!("the {there}'s server has a slot {name} already"), &remedy);
    }
    let has_room = format!(
        "current_setting('max_replication_slots')::int - {SLOTS_NEEDED} >= (
           SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {})",
        to.helpers.slot_expression()
    );
    if !to.session().await?.holds(&has_room, &[]).await? {
        let remedy = "raise max_replication_slots there, or drop a slot";
        return refuse(format!("the {there} has no room for slot {name}"), remedy);
    }
    if let Some(plugin) = found.plugin.filter(|plugin| plugin != "pgoutput") {
        // Nothing but using a plugin shows that it is installed.
        let probe = format!("{} || '_probe'", to.helpers.slot_expression());
        let sql = format!(
            "SELECT pg_create_logical_replication_slot(({probe})::name, {}, true);
             SELECT pg_drop_replication_slot(({probe})::name)",
            quote_literal(&plugin)
        );
        match to.session().await?.run(&sql).await {
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                return refuse(error.message, &format!("install {plugin} on the {there}"));
            }
            Ok(_) => {}
        }
    }
    Ok(vec![warning(
        id,
        format!("slot {name} on the {here} keeps the changes from before the switch"),
        format!(
            "let its consumer read those, point it at the {there} without its stored position, \
             and then drop the slot on the {here}"
        ),
    )])
}

#[derive(Deserialize)]
struct Publication {
    name: String,
    is_for_all: bool,
    options: String,
    /// The moved ones, each with its columns and condition.
    tables: String,
}

/// A slot does not say which publications it reads, so all that have a moved table are carried.
/// They must be older than the slot's first change.
pub async fn prepare(
    from: &Postgres,
    to: &Postgres,
    epoch: Epoch,
    names: &[String],
) -> Result<Vec<Slot>> {
    let sql = format!(
        "SELECT p.pubname AS name, p.puballtables AS is_for_all, {OPTIONS} AS options,
           string_agg(concat('ONLY ', quote_ident(t.schemaname), '.', quote_ident(t.tablename),
             CASE WHEN to_jsonb(r) ->> 'prattrs' IS NOT NULL THEN (
               SELECT ' (' || string_agg(quote_ident(name), ', ') || ')'
               FROM jsonb_array_elements_text(to_jsonb(t) -> 'attnames') name) END,
             ' WHERE (' || (to_jsonb(t) ->> 'rowfilter') || ')'), ', ') AS tables
         FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
         JOIN pg_namespace n ON n.nspname = t.schemaname
         JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
         LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
         WHERE NOT starts_with(p.pubname, $1) AND c.oid = ANY ($2::oid[]) GROUP BY 1, 2, 3"
    );
    let relations = from.relations().await?;
    let moved = array(selected(from, &relations).iter().map(|it| it.id.to_string()));
    let publications: Vec<Publication> =
        from.session().await?.records(&sql, &[REPLICATION_PREFIX, &moved]).await?;
    let mut session = to.session().await?;
    for Publication { name, is_for_all, options, tables } in publications {
        let theirs = "SELECT puballtables FROM pg_publication WHERE pubname = $1";
        let replaces = match session.value(theirs, &[&name]).await?.as_deref() {
            Some("t") if to.role == Role::Target => true,
            Some(_) => continue,
            None => false,
        };
        let comment = [CARRIED, if is_for_all || replaces { FOR_ALL_TABLES } else { "" }].concat();
        let (guard, name) = (to.helpers.guard(epoch), quote_ident(&name));
        let sql = format!(
            "{guard}; DROP PUBLICATION IF EXISTS {name};
             CREATE PUBLICATION {name} FOR TABLE {tables} WITH ({options});
             COMMENT ON PUBLICATION {name} IS '{comment}'"
        );
        session.run_politely(&sql).await?;
    }
    let mut slots = Vec::new();
    for name in names {
        let plugin = find(from, name).await?.and_then(|found| found.plugin);
        slots.extend(plugin.map(|plugin| Slot { name: name.clone(), plugin }));
    }
    Ok(slots)
}

/// Those of the publication `p`, as `CREATE PUBLICATION` takes them.
const OPTIONS: &str = "concat_ws(', ',
    format('publish = %L', concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END,
      CASE WHEN pubupdate THEN 'update' END, CASE WHEN pubdelete THEN 'delete' END,
      CASE WHEN pubtruncate THEN 'truncate' END)),
    'publish_via_partition_root = ' || pubviaroot,
    CASE WHEN to_jsonb(p) ->> 'pubgencols' = 's' THEN 'publish_generated_columns = stored' END)";

/// Once Segue's tables go, a publication may be for all tables again. Only a superuser can do it.
pub async fn widen_steps(target: &Postgres) -> Result<Vec<Step>> {
    let sql = format!(
        "SELECT quote_ident(pubname), {OPTIONS} FROM pg_publication p
         WHERE obj_description(oid, 'pg_publication') = $1 AND current_setting('is_superuser')::bool"
    );
    let comment = [CARRIED, FOR_ALL_TABLES].concat();
    let rows = target.session().await?.rows(&sql, &[&comment]).await?;
    let steps = rows.iter().map(|row| {
        let (name, options) = (row.text(0), row.text(1));
        let sql = format!(
            "DROP PUBLICATION {name}; CREATE PUBLICATION {name} FOR ALL TABLES WITH ({options})"
        );
        Step::new(Phase::Constraints, format!("PUBLICATION {name}"), sql)
    });
    Ok(steps.collect())
}
