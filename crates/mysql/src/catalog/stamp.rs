//! A sum over all that `information_schema` says of the database's definitions.

use futures_util::future::try_join_all;
use segue_core::Result;
use xxhash_rust::xxh3::Xxh3;

use crate::MySql;
use crate::helpers::PREFIX;
use crate::sql::join;

/// A view, its column that names the database, and the columns that count. The first of those names
/// the object. None changes with the rows.
const FACTS: [(&str, &str, &str); 11] = [
    (
        "tables",
        "table_schema",
        "table_name table_type engine table_collation create_options table_comment",
    ),
    (
        "columns",
        "table_schema",
        "table_name column_name ordinal_position column_type collation_name is_nullable \
         column_default extra generation_expression column_comment",
    ),
    (
        "statistics",
        "table_schema",
        "table_name index_name seq_in_index column_name non_unique sub_part",
    ),
    (
        "key_column_usage",
        "table_schema",
        "table_name constraint_name column_name referenced_table_name referenced_column_name",
    ),
    (
        "referential_constraints",
        "constraint_schema",
        "table_name constraint_name update_rule delete_rule",
    ),
    (
        "partitions",
        "table_schema",
        "table_name partition_name partition_expression partition_description",
    ),
    ("views", "table_schema", "table_name view_definition check_option security_type"),
    ("routines", "routine_schema", "routine_name routine_type routine_definition last_altered"),
    ("triggers", "trigger_schema", "event_object_table trigger_name action_order action_statement"),
    (
        "events",
        "event_schema",
        "event_name event_definition execute_at interval_value interval_field starts ends status",
    ),
    ("check_constraints", "constraint_schema", "constraint_name check_clause"),
];

/// The pause waits for the sums, so they are worked out side by side.
const CONNECTIONS: usize = 3;

pub async fn stamp(db: &MySql) -> Result<String> {
    Ok(try_join_all((0..CONNECTIONS).map(|share| sum_share(db, share))).await?.concat())
}

async fn sum_share(db: &MySql, share: usize) -> Result<String> {
    let mut session = db.session().await?;
    let has_checks = session.is_mariadb() || session.version() >= (8, 0, 16);
    let sum = |(view, database, columns): &(&str, &str, &str)| {
        let name = columns.split(' ').next().unwrap_or_default();
        let bytes = |column| format!("IFNULL(CAST(`{column}` AS BINARY), 0)");
        format!(
            "SELECT count(*), sum(CRC32(CONCAT_WS(',', {}))) FROM information_schema.{view}
             WHERE {database} = DATABASE() AND LEFT({name}, {}) <> '{PREFIX}'",
            join(columns.split(' ').map(bytes), ", "),
            PREFIX.len()
        )
    };
    let facts = FACTS
        .iter()
        .skip(share)
        .step_by(CONNECTIONS)
        .filter(|(view, ..)| has_checks || *view != "check_constraints");
    let mut hasher = Xxh3::new();
    for row in session.run(join(facts.map(sum), ";")).await?.iter().flat_map(|it| &it.rows) {
        hasher.update(format!("{} {};", row.text(0), row.text(1)).as_bytes());
    }
    Ok(format!("{:x}", hasher.digest()))
}
