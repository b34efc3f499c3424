//! The source databases.

use segue_testkit::Database;

use crate::arena::Arena;

/// At full scale: five million rows in about 830 MB, and 270 MB of indexes.
pub fn shop(arena: &Arena) -> Database {
    let [events, orders, customers, products] =
        [2_500_000, 1_500_000, 900_000, 100_000].map(|rows| arena.scaled(rows));
    let database = arena.source.database();
    database.execute(&format!(
        "CREATE TABLE events AS SELECT
             n::bigint AS id, abs(hashint4(n) % {customers}) AS customer_id,
             (ARRAY['view', 'click', 'search', 'purchase'])[n % 4 + 1] AS kind,
             timestamptz '2024-01-01Z' + n * interval '1.5 seconds' AS happened_at,
             jsonb_build_object('page', n % 977, 'visit', md5(n::text), 'mobile', n % 3 = 0) AS detail
         FROM generate_series(1, {events}) AS n;
         CREATE TABLE orders AS SELECT
             n::bigint AS id, abs(hashint4(n) % {customers}) AS customer_id,
             md5(n::text)::uuid AS token, (n % 99991 / 7.0)::numeric(12, 2) AS total,
             date '2020-01-01' + n % 1800 AS placed_on, ARRAY[n % 89, n % 97] AS items,
             CASE WHEN n % 4 > 0 THEN repeat(md5(n::text), 2) END AS note
         FROM generate_series(1, {orders}) AS n;
         CREATE TABLE customers AS SELECT
             n AS id, left(md5(n::text), 8) || n || '@example.com' AS email,
             ('Customer ' || n)::varchar(80) AS name, n % 10 > 0 AS is_active,
             sqrt(n::float8) AS score, sha256(int4send(n)) AS secret, md5((-n)::text) AS address
         FROM generate_series(1, {customers}) AS n;
         CREATE TABLE products AS SELECT
             n AS id, 'Product ' || n AS title, (n % 5000 / 3.0)::numeric(8, 2) AS price,
             repeat(md5(n::text), 1 + n % 20) AS description
         FROM generate_series(1, {products}) AS n;
         CREATE TABLE countries AS SELECT n::smallint AS id, 'Country ' || n AS name
         FROM generate_series(1, 200) AS n;

         ALTER TABLE events ADD PRIMARY KEY (id);
         ALTER TABLE orders ADD PRIMARY KEY (id), ADD UNIQUE (token);
         ALTER TABLE customers ADD PRIMARY KEY (id), ADD UNIQUE (email);
         ALTER TABLE products ADD PRIMARY KEY (id);
         ALTER TABLE countries ADD PRIMARY KEY (id);
         CREATE INDEX ON events (customer_id);
         CREATE INDEX ON orders (customer_id, placed_on)"
    ));
    // Or the first contender to read would set the hint bits for the others.
    database.execute("VACUUM (FREEZE, ANALYZE)");
    let size: String = database.scalar(
        "SELECT format('%s of rows and %s of indexes',
             pg_size_pretty(sum(pg_table_size(relid))), pg_size_pretty(sum(pg_indexes_size(relid))))
         FROM pg_stat_user_tables",
    );
    eprintln!("  the source has {size}");
    database
}

/// pgbench's tables with a million accounts, and a one-row `marker` to follow the stream by.
pub fn bank(arena: &Arena) -> Database {
    let database = arena.source.database();
    database.init_pgbench(arena.scaled(10));
    database.execute(
        "CREATE TABLE marker (id int PRIMARY KEY, tick int NOT NULL);
         INSERT INTO marker VALUES (1, 0)",
    );
    database
}
