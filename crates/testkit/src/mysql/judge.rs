//! Exact comparisons of two MySQL or MariaDB databases.

use std::collections::BTreeSet;

use ::mysql::Row;
use ::mysql::prelude::Queryable;

use super::database::succeed;
use super::{Account, Database, Flavour};
use crate::any::AnyDatabase;
use crate::judge::{assert_none, first_difference};

/// What both MySQL and MariaDB spell alike.
const PORTABLE: &[&str] = &[
    "SELECT 'table', table_name, table_type, engine, table_comment
     FROM information_schema.tables WHERE table_schema = database()",
    "SELECT 'column', table_name, ordinal_position, column_name, data_type, is_nullable,
         character_maximum_length, numeric_scale, datetime_precision, character_set_name,
         column_type LIKE '%unsigned%', extra LIKE '%auto_increment%', extra LIKE '%on update%',
         column_comment
     FROM information_schema.columns WHERE table_schema = database() AND table_name IN
         (SELECT table_name FROM information_schema.tables
          WHERE table_schema = database() AND table_type <> 'VIEW')",
    "SELECT 'index', table_name, index_name, seq_in_index, column_name, non_unique, index_type,
         IF(index_type = 'BTREE', sub_part, NULL), index_comment
     FROM information_schema.statistics WHERE table_schema = database()",
    "SELECT 'foreign key', table_name, constraint_name, referenced_table_name,
         unique_constraint_schema = database(),
         REPLACE(update_rule, 'NO ACTION', 'RESTRICT'), REPLACE(delete_rule, 'NO ACTION', 'RESTRICT')
     FROM information_schema.referential_constraints WHERE constraint_schema = database()",
    "SELECT 'routine', routine_name, routine_type, routine_definition, is_deterministic,
         sql_data_access, security_type, routine_comment, definer
     FROM information_schema.routines WHERE routine_schema = database()",
    "SELECT 'trigger', trigger_name, event_object_table, action_timing, event_manipulation, definer
     FROM information_schema.triggers WHERE trigger_schema = database()",
    "SELECT 'view', table_name, check_option, security_type, definer
     FROM information_schema.views WHERE table_schema = database()",
    "SELECT 'event', event_name, status, interval_value, interval_field, event_comment, definer
     FROM information_schema.events WHERE event_schema = database()",
];

/// What only servers of one family spell alike.
const EXACT: &[&str] = &[
    "SELECT 'database', default_collation_name
     FROM information_schema.schemata WHERE schema_name = database()",
    "SELECT 'view', table_name, view_definition, collation_connection
     FROM information_schema.views WHERE table_schema = database()",
    "SELECT 'routine', routine_name, sql_mode, collation_connection, dtd_identifier
     FROM information_schema.routines WHERE routine_schema = database()",
    "SELECT 'parameter', specific_name, ordinal_position, parameter_mode, parameter_name, dtd_identifier
     FROM information_schema.parameters WHERE specific_schema = database()",
    "SELECT 'trigger', trigger_name, action_statement, sql_mode, collation_connection,
         RANK() OVER (PARTITION BY event_object_table, action_timing, event_manipulation
                      ORDER BY action_order)
     FROM information_schema.triggers
     WHERE trigger_schema = database() AND trigger_name NOT LIKE '%segue%'",
    "SELECT 'event', event_name, event_definition, sql_mode, time_zone, starts, ends, on_completion
     FROM information_schema.events WHERE event_schema = database()",
];

/// Asserts equal schemas and equal rows, apart from Segue's own objects.
#[track_caller]
pub fn assert_same(source: &Database, target: &Database) {
    assert_same_schema(source, target);
    assert_same_rows(source, target);
}

/// Asserts the same bytes in every cell of every table.
#[track_caller]
pub fn assert_same_rows(source: &Database, target: &Database) {
    assert_none("rows", &row_differences(source, target));
}

/// Names each table whose rows differ, with the first row that does.
pub fn row_differences(source: &Database, target: &Database) -> Vec<String> {
    let [left, right] = [source, target].map(AnyDatabase::tables);
    let mut differences = Vec::new();
    differences.extend(first_difference("tables", &left, &right, String::clone));
    for table in left.iter().filter(|table| right.contains(table)) {
        let columns: Vec<_> = source.columns(table).iter().map(|name| source.quote(name)).collect();
        let query = format!("SELECT {} FROM {}", columns.join(", "), source.quote(table));
        let [left, right] = [source, target].map(|database| exact_rows(database, &query));
        differences.extend(first_difference(table, &left, &right, String::clone));
    }
    differences
}

fn exact_rows(database: &Database, query: &str) -> Vec<String> {
    let mut client = database.client_as(Account::Root);
    let session = "SET time_zone = '+00:00', character_set_results = NULL";
    succeed(session, client.query_drop(session));
    let rows: Vec<Row> = succeed(query, client.exec(query, ()));
    let spell = |row: Row| {
        let cells = row.unwrap().into_iter().map(|value| value.as_sql(false));
        cells.collect::<Vec<_>>().join(", ")
    };
    let mut rows: Vec<_> = rows.into_iter().map(spell).collect();
    rows.sort_unstable();
    rows
}

/// Asserts equal definitions, as far as the two servers can spell them alike. Triggers and events
/// are compared without Segue's guards.
#[track_caller]
pub fn assert_same_schema(source: &Database, target: &Database) {
    assert_none("schemas", &schema_differences(source, target));
}

pub fn schema_differences(source: &Database, target: &Database) -> Vec<String> {
    let is_mariadb = |database: &Database| database.server().flavour() == Flavour::MariaDb;
    let exact = is_mariadb(source) == is_mariadb(target);
    let [left, right] = [source, target].map(|database| definitions(database, exact));
    let removed = left.difference(&right).map(|line| format!("- {line}"));
    let added = right.difference(&left).map(|line| format!("+ {line}"));
    removed.chain(added).collect()
}

fn definitions(database: &Database, exact: bool) -> BTreeSet<String> {
    let mut client = database.client_as(Account::Root);
    let mut lines = Vec::new();
    for query in PORTABLE.iter().chain(EXACT.iter().filter(|_| exact)) {
        for row in succeed(query, client.query::<Row, _>(query)) {
            let cells = row.unwrap().into_iter().map(::mysql::from_value::<Option<String>>);
            let cells: Vec<_> = cells.map(Option::unwrap_or_default).collect();
            if !cells.iter().any(|cell| cell.starts_with("_segue")) {
                lines
                    .push(cells.iter().map(|cell| unguarded(cell)).collect::<Vec<_>>().join(" | "));
            }
        }
    }
    for table in database.tables().iter().filter(|_| exact) {
        let query = format!("SHOW CREATE TABLE {}", database.quote(table));
        let shown: Option<(String, String)> = succeed(&query, client.query_first(&query));
        for line in shown.expect("a definition").1.lines() {
            // Counters move on with headroom, and the server repeats what was said explicitly.
            let words = line.trim_end_matches(',').split(' ');
            let words: Vec<_> = words.filter(|word| !word.starts_with("AUTO_INCREMENT=")).collect();
            let line = words.join(" ");
            let line = match (line.find(" CHARACTER SET "), line.find(" COLLATE ")) {
                (Some(start), Some(end)) if start < end => [&line[..start], &line[end..]].concat(),
                _ => line,
            };
            lines.push(format!("{table}: {line}"));
        }
    }
    let name = database.name();
    let spellings = ["`", "\"", ""].map(|mark| format!("{mark}{name}{mark}."));
    let anonymous =
        |line| spellings.iter().fold(line, |it: String, own| it.replace(own, "DATABASE."));
    lines.into_iter().map(anonymous).collect()
}

/// A guard is a first line that names Segue, and a last one.
fn unguarded(body: &str) -> &str {
    let inside = body.split_once('\n').filter(|(first, _)| first.contains("_segue"));
    inside.and_then(|(_, rest)| rest.rsplit_once('\n')).map_or(body, |(own, _)| own)
}
