//! A frame may be longer than the server's packets, so it is stored as a run of pieces.

use std::collections::VecDeque;

use async_trait::async_trait;
use segue_core::{Backlog, Frame, Position, Result};

use crate::MySql;
use crate::error::Classify;

/// A piece is at most a megabyte.
const PIECES_PER_READ: usize = 16;

pub struct Frames {
    database: MySql,
    last_number: u64,
    /// The pieces so far of a frame whose last one is still to be read.
    unfinished: Vec<u8>,
    read: VecDeque<Frame>,
}

impl Frames {
    pub async fn open(db: &MySql, Position(start): Position) -> Result<Self> {
        let backlog = &db.helpers.backlog;
        let sql = format!("SELECT IFNULL(max(number), 0) FROM {backlog} WHERE ends_at <= {start}");
        let last_number = db.session().await?.rows(sql).await?[0].parse(0).classify(db.role)?;
        Ok(Self {
            database: db.clone(),
            last_number,
            unfinished: Vec::new(),
            read: VecDeque::new(),
        })
    }
}

#[async_trait]
impl Backlog for Frames {
    async fn next(&mut self) -> Result<Option<Frame>> {
        while self.read.is_empty() {
            let sql = format!(
                "SELECT number, ends_at, is_last, piece FROM {} WHERE number > {}
                 ORDER BY number LIMIT {PIECES_PER_READ}",
                self.database.helpers.backlog, self.last_number
            );
            let rows = self.database.session().await?.rows(sql).await?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                self.last_number = row.parse(0).classify(self.database.role)?;
                self.unfinished.extend_from_slice(row.bytes(3).unwrap_or_default());
                if row.flag(2) {
                    let bytes = std::mem::take(&mut self.unfinished);
                    self.read.push_back(Frame { bytes, end: row.parse(1).ok().map(Position) });
                }
            }
        }
        Ok(self.read.pop_front())
    }
}
