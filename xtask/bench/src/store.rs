//! One data set for MySQL and SQLite, and a check of it that any engine can run.

use segue_testkit::{AnyDatabase, Engine};

use crate::arena::Arena;

pub const INDEXES: i64 = 4;

/// At full scale: two million rows.
pub fn fill(arena: &Arena, database: &dyn AnyDatabase) {
    let [orders, customers] = [1_400_000, 600_000].map(|rows| arena.scaled(rows));
    let is_sqlite = database.engine() == Engine::Sqlite;
    let pick = |sqlite, mysql| if is_sqlite { sqlite } else { mysql };
    let numbers = |count| match is_sqlite {
        true => format!(
            "(WITH n (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n LIMIT {count}) SELECT seq FROM n)"
        ),
        false => format!("seq_1_to_{count}"),
    };
    let (id, money) = (pick("INTEGER", "bigint"), pick("REAL", "decimal(12, 2)"));
    let (text, time) = (pick("TEXT", "varchar(80)"), pick("TEXT", "datetime"));
    let token = pick("lower(hex(randomblob(16)))", "md5(seq)");
    let moment = pick("datetime(1700000000 + seq, 'unixepoch')", "from_unixtime(1700000000 + seq)");
    database.execute(&format!(
        "CREATE TABLE orders (id {id} PRIMARY KEY, customer_id int NOT NULL, token {text} NOT NULL,
             total {money} NOT NULL, placed_at {time} NOT NULL, note {text});
         CREATE TABLE customers (id {id} PRIMARY KEY, email {text} NOT NULL, name {text} NOT NULL,
             visits int NOT NULL, address {text});
         INSERT INTO orders SELECT seq, seq * 7919 % {customers}, {token}, seq % 99991 / 4.0,
             {moment}, CASE WHEN seq % 4 > 0 THEN concat({token}, ' and ', {token}) END FROM {};
         INSERT INTO customers SELECT seq, concat(substr({token}, 1, 8), seq, '@example.com'),
             concat('Customer ', seq), seq % 977, {token} FROM {};
         CREATE INDEX orders_customer ON orders (customer_id);
         CREATE UNIQUE INDEX customers_email ON customers (email)",
        numbers(orders),
        numbers(customers)
    ));
}

/// Sums over all rows, and every thousandth row in full.
pub fn summary(database: &dyn AnyDatabase) -> Vec<String> {
    let queries = [
        "SELECT count(*), sum(id), sum(customer_id), sum(length(token)), sum(length(note)) FROM orders",
        "SELECT count(*), sum(id), sum(visits), sum(length(email) + length(name)) FROM customers",
        "SELECT * FROM orders WHERE id % 1000 = 1 ORDER BY id",
        "SELECT * FROM customers WHERE id % 1000 = 1 ORDER BY id",
    ];
    queries.iter().flat_map(|query| database.lines(query)).collect()
}
