//! Checks results by server-side digests, since the rows are too many to fetch.

use std::thread;

use segue_testkit::{Database, Role};

/// The user's tables, largest first.
pub fn tables(database: &Database) -> Vec<String> {
    database.column(
        "SELECT oid::regclass::text FROM pg_class
         WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
         ORDER BY pg_relation_size(oid) DESC",
    )
}

/// Sums `md5(row::text)` on both sides at once. This is also the peer of `segue verify`.
pub fn assert_same_rows(source: &Database, target: &Database) {
    let tables = tables(source);
    thread::scope(|scope| {
        let theirs = scope.spawn(|| digests(target, &tables));
        assert_eq!(digests(source, &tables), theirs.join().expect("the target's digests"));
    });
}

/// A copy counts only with every row, index and statistic.
pub fn assert_complete_copy(source: &Database, target: &Database) {
    assert_same_rows(source, target);
    for query in [
        "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1",
        "SELECT DISTINCT tablename::text FROM pg_stats WHERE schemaname = 'public' ORDER BY 1",
    ] {
        assert_eq!(source.column::<String>(query), target.column::<String>(query));
    }
}

fn digests(database: &Database, tables: &[String]) -> Vec<String> {
    let mut client = database.client_as(Role::Superuser);
    let digest = |table| {
        let query = format!(
            "SELECT concat_ws(' ', '{table}', count(*),
                 sum(('x' || left(md5(whole_row::text), 16))::bit(64)::bigint))
             FROM {table} AS whole_row"
        );
        client.query_one(&query, &[]).expect("digest a table").get(0)
    };
    tables.iter().map(digest).collect()
}
