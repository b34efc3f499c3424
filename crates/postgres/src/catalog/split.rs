use segue_core::{Part, Result, Split, Table};

use crate::Postgres;
use crate::catalog::relation;
use crate::keys::range_columns;
use crate::sql::{join, qualified};

const SAMPLED_PAGES_PER_PART: u64 = 20;
/// Servers before this one scan the whole table for any range of pages.
const FIRST_VERSION_WITH_PAGE_SCANS: u32 = 14;

pub async fn split(
    db: &Postgres,
    table: &Table,
    split: Split,
    part_bytes: u64,
) -> Result<Vec<Part>> {
    let count = table.estimated_bytes.div_ceil(part_bytes);
    if count <= 1 {
        return Ok(vec![Part::Whole]);
    }
    let mut session = db.session().await?;
    let page_bytes = session.value("SHOW block_size", &[]).await?;
    let page_bytes: u64 = page_bytes.and_then(|size| size.parse().ok()).unwrap_or(8192);
    let pages = (relation(table).heap_bytes / page_bytes).max(1);
    if split == Split::Fastest && session.server_version() >= FIRST_VERSION_WITH_PAGE_SCANS {
        let step = pages.div_ceil(count);
        let part = |start| Part::Pages {
            start,
            end: Some(start + step).filter(|end| *end < pages),
            storage: table.storage.clone(),
        };
        return Ok((0..pages).step_by(step as usize).map(part).collect());
    }
    if !table.is_keyed() {
        return Ok(vec![Part::Whole]);
    }

    let columns = range_columns(table);
    let order = join(columns.iter().map(|column| column.of_table()), ", ");
    let percent = (100.0 * (count * SAMPLED_PAGES_PER_PART) as f64 / pages as f64).min(100.0);
    let sql = format!(
        "SELECT DISTINCT ON (tile) * FROM (
           SELECT ntile({count}) OVER by_key AS tile, row_number() OVER by_key AS place, {}
           FROM ONLY {} t TABLESAMPLE SYSTEM ({percent}) WINDOW by_key AS (ORDER BY {order})
         ) sample WHERE tile > 1 ORDER BY tile, place",
        join(columns.iter().map(|column| column.printed()), ", "),
        qualified(&table.name),
    );
    let rows = session.rows(&sql, &[]).await?;
    // A key that is not valid UTF-8 is simply not used as a bound.
    let bounds = rows.iter().filter_map(|row| {
        let text = |index| String::from_utf8(row.bytes(index)?.to_vec()).ok();
        (2..row.len()).map(text).collect::<Option<Vec<_>>>()
    });
    let mut start = None;
    let part = |end: Option<Vec<String>>| Part::KeyRange {
        start: std::mem::replace(&mut start, end.clone()),
        end,
    };
    Ok(bounds.map(Some).chain([None]).map(part).collect())
}
