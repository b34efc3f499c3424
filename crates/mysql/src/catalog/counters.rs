//! AUTO_INCREMENT counters and MariaDB's sequences, which no stream carries.

use segue_core::{Counter, Result, Table};
use segue_mysqlclient::Error as ClientError;

use super::{Attribute, details};
use crate::MySql;
use crate::session::Session;
use crate::sql::{join, qualified, quote_ident, quote_literal, table_name};

pub async fn read(db: &MySql, tables: &[Table]) -> Result<Vec<Counter>> {
    let is_numbered =
        |table: &&Table| details(table).attributes.iter().any(Attribute::is_auto_increment);
    let names: Vec<_> = tables.iter().filter(is_numbered).map(|it| it.name.name.as_str()).collect();
    let mut session = db.session().await?;
    let counter = |(name, next): (String, i128)| Counter {
        name: table_name(name),
        value: i64::try_from((next - 1).max(1)).unwrap_or(i64::MAX),
        used: next > 1,
    };
    let mut counters: Vec<_> =
        next_ids(&mut session, &names).await?.into_iter().map(counter).collect();
    for name in sequences(&mut session).await?.into_iter().filter(|name| db.selects(name)) {
        let sql = format!("SELECT next_not_cached_value FROM {}", quote_ident(&name));
        let value = session.value(sql).await?.and_then(|value| value.parse().ok());
        counters.extend(value.map(|value| Counter { name: table_name(name), value, used: false }));
    }
    Ok(counters)
}

/// The id that each of these tables gives out next, if it has a counter.
async fn next_ids(session: &mut Session, tables: &[&str]) -> Result<Vec<(String, i128)>> {
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT table_name, auto_increment FROM information_schema.tables
         WHERE table_schema = DATABASE() AND table_name IN ({})",
        join(tables.iter().map(|name| quote_literal(name)), ", ")
    );
    let rows = session.rows(sql).await?;
    let exact = rows.iter().filter(|row| tables.contains(&row.text(0)));
    Ok(exact.filter_map(|row| Some((row.text(0).to_owned(), row.parse(1).ok()?))).collect())
}

async fn sequences(session: &mut Session) -> Result<Vec<String>> {
    if !session.is_mariadb() {
        return Ok(Vec::new());
    }
    let sql = "SELECT table_name FROM information_schema.tables
               WHERE table_schema = DATABASE() AND table_type = 'SEQUENCE'";
    Ok(session.rows(sql).await?.iter().map(|row| row.text(0).to_owned()).collect())
}

/// A counter that is behind.
struct Lag {
    table: String,
    column: String,
    /// The last id that must not be given out.
    last: i128,
}

/// `session` is a writer's, between transactions.
pub async fn advance_counters(
    session: &mut Session,
    counters: &[Counter],
    headroom: u32,
) -> Result<()> {
    let sequences = sequences(session).await?;
    for Counter { name, value, used } in
        counters.iter().filter(|it| sequences.contains(&it.name.name))
    {
        session.run(format!("DO SETVAL({}, {value}, {used})", qualified(name))).await?;
    }
    let mut lags = lags(session, counters, headroom).await?;
    if headroom > 0 && !lags.is_empty() {
        // Inside the pause, altering each table would take too long.
        insert_and_undo(session, &lags).await?;
        let names: Vec<_> = lags.iter().map(|lag| lag.table.as_str()).collect();
        let reached = next_ids(session, &names).await?;
        lags.retain(|lag| {
            reached.iter().any(|(name, next)| *name == lag.table && *next <= lag.last)
        });
    }
    for Lag { table, last, .. } in lags {
        let sql = format!("ALTER TABLE {} AUTO_INCREMENT = {}", quote_ident(&table), last + 1);
        session.run_on_closed_table(sql).await?;
    }
    Ok(())
}

/// A row that is inserted and undone moves its counter too, unless a constraint keeps it out.
async fn insert_and_undo(session: &mut Session, mut lags: &[Lag]) -> Result<()> {
    let statements = |Lag { table, column, last }: &Lag| {
        let (table, column) = (quote_ident(table), quote_ident(column));
        format!("BEGIN; INSERT IGNORE INTO {table} ({column}) VALUES ({last}); ROLLBACK")
    };
    while !lags.is_empty()
        && let Err(error) = session.batch(join(lags.iter().map(statements), ";")).await
    {
        session.run("ROLLBACK").await?;
        let ClientError::Server { succeeded, .. } = error else { break };
        lags = &lags[succeeded / 3 + 1..];
    }
    Ok(())
}

async fn lags(session: &mut Session, counters: &[Counter], headroom: u32) -> Result<Vec<Lag>> {
    let names: Vec<_> = counters.iter().map(|counter| counter.name.name.as_str()).collect();
    let next_ids = next_ids(session, &names).await?;
    let sql = "SELECT table_name, column_name, column_type FROM information_schema.columns
               WHERE table_schema = DATABASE() AND extra LIKE '%auto_increment%'";
    let columns = if next_ids.is_empty() { Vec::new() } else { session.rows(sql).await? };
    let lag = |(table, next): (String, i128)| {
        let counter = counters.iter().find(|counter| counter.name.name == table)?;
        let row = columns.iter().find(|row| row.text(0) == table)?;
        let largest = largest_id(&Attribute::new(row.text(1), row.text(2), None));
        let last = (i128::from(counter.value) - i128::from(!counter.used)).min(largest);
        // Headroom takes at most a hundredth of the ids that are left.
        let last = last + i128::from(headroom).min((largest - last) / 100);
        (next <= last).then(|| Lag { table, column: row.text(1).to_owned(), last })
    };
    Ok(next_ids.into_iter().filter_map(lag).collect())
}

fn largest_id(column: &Attribute) -> i128 {
    let bits = match column.data_type.as_str() {
        "tinyint" => 8,
        "smallint" => 16,
        "mediumint" | "float" => 24,
        "int" => 32,
        _ => 64,
    };
    (1 << (bits - u32::from(!column.is_unsigned))) - 1
}
