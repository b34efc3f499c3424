//! A table's size, from the first pages of its tree. SQLite keeps no count.

use rusqlite::Connection;

use crate::error::Outcome;
use crate::sql::rows;

const SAMPLED_PAGES: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

/// Exact for a small table. Of a large one, every branch is taken to be like the first.
pub fn estimate(connection: &Connection, table: &str) -> Outcome<Size> {
    let sql = "SELECT pagetype, ncell, pgsize, mx_payload FROM dbstat WHERE name = ?1 LIMIT ?2";
    let pages: Vec<(String, u64, u64, u64)> =
        rows(connection, sql, (table, SAMPLED_PAGES), |row| {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
        })?;
    let leaves = || pages.iter().filter(|page| page.0 == "leaf");
    let sample = Size {
        rows: leaves().map(|leaf| leaf.1).sum(),
        bytes: pages.iter().map(|page| page.2).sum(),
    };
    if pages.len() < SAMPLED_PAGES {
        return Ok(sample);
    }
    let descent = pages.iter().take_while(|page| page.0 == "internal");
    let all_leaves: u64 = descent.map(|branch| branch.1 + 1).product();
    let scale = |amount: u64| amount.saturating_mul(all_leaves) / leaves().count().max(1) as u64;
    // The sample may end within one very long row.
    let longest_row = leaves().map(|leaf| leaf.3).max().unwrap_or(0);
    Ok(Size { rows: scale(sample.rows), bytes: scale(sample.bytes.max(longest_row)) })
}
