//! One run over one table: what came late into the ranges that were read, then what lies beyond.

use segue_core::{Cursor, Error, Result, Row, Span, Table};
use xxhash_rust::xxh3::xxh3_64;

use super::ranges::{self, Range, Recheck, Tally};
use super::target::Sink;
use super::{Follow, Following};
use crate::Activity;

/// After so many chunks, a run looks whether it has passed its goal.
const CHUNKS_PER_LOOK: usize = 16;

pub struct Pass<'a> {
    cursor: &'a dyn Cursor,
    table: &'a Table,
    ranges: &'a mut Vec<Range>,
    sink: &'a mut dyn Sink,
    how: &'a Following,
    activity: &'a Activity,
}

impl<'a> Pass<'a> {
    pub fn new(
        feed: &'a Follow,
        cursor: &'a dyn Cursor,
        table: &'a Table,
        ranges: &'a mut Vec<Range>,
        sink: &'a mut dyn Sink,
    ) -> Self {
        Self { cursor, table, ranges, sink, how: &feed.how, activity: &feed.activity }
    }

    /// Rows move only to higher values, so reading upwards meets each one.
    pub async fn run(mut self, recheck: Recheck) -> Result<()> {
        let (newest, older) = ranges::due(self.ranges);
        let leaves_some = newest.len() + older.len() < self.ranges.len();
        let turn = 1 + self.ranges.iter().map(|range| range.turn).max().unwrap_or(0);
        for number in 0..self.ranges.len() {
            let has_turn = older.contains(&number);
            if has_turn || newest.contains(&number) || recheck == Recheck::All {
                self.recheck(number, (has_turn && leaves_some).then_some(turn)).await?;
            }
        }
        if self.ranges.is_empty() {
            let sent = self.read(&Span::Unset, |_| true).await?;
            self.append(None, sent).await?;
        }
        self.advance_in_chunks().await?;
        self.advance(None).await.map(drop)
    }

    /// Ends soon after the highest value that it saw early on, since rows may come faster than
    /// small chunks go.
    async fn advance_in_chunks(&mut self) -> Result<()> {
        let mut goal = None;
        loop {
            for _ in 0..CHUNKS_PER_LOOK {
                if !self.advance(Some(self.how.chunk_rows)).await? {
                    return Ok(());
                }
            }
            let through = self.reached().expect("a chunk was read");
            if goal.is_none() {
                goal = self.cursor.step(Some(&through), None).await?;
                continue;
            }
            // Only the server can compare the two.
            if self.read(&Span::Values { after: goal.clone(), through }, |_| false).await?.rows > 0
            {
                return Ok(());
            }
        }
    }

    fn reached(&self) -> Option<Vec<u8>> {
        self.ranges.last().and_then(|last| last.through.clone())
    }

    /// Sends the rows of a range that are not as they were sent.
    async fn recheck(&mut self, number: usize, turn: Option<u64>) -> Result<()> {
        let span = ranges::span(self.ranges, number);
        let mut now = self.read(&span, |_| false).await?;
        if now == self.ranges[number].sent && turn.is_none() {
            return Ok(());
        }
        match now.sketch.added_since(&self.ranges[number].sent.sketch) {
            Some(added) if added.is_empty() => {}
            Some(mut added) => {
                self.read(&span, |hash| added.remove(&hash)).await?;
                // These have changed again between the two reads.
                added.into_iter().for_each(|hash| now.sketch.remove(hash));
            }
            // After one row with a value far ahead, all new ones fall in here. So it is cut anew.
            None if number > 0 && number + 1 == self.ranges.len() => {
                self.ranges.pop();
                return Ok(());
            }
            None => now = self.read(&span, |_| true).await?,
        }
        let range = &mut self.ranges[number];
        (range.sent, range.turn) = (now, turn.unwrap_or(range.turn));
        self.sink.commit(range).await
    }

    /// Sends the rows beyond the last range, up to the `nth` and its ties. False if there is none.
    async fn advance(&mut self, nth: Option<u64>) -> Result<bool> {
        let after = self.reached();
        let Some(through) = self.cursor.step(after.as_deref(), nth).await? else {
            return Ok(false);
        };
        if after.as_ref() == Some(&through) {
            let (field, table) = (&self.how.field, &self.table.name);
            return Err(Error::failed(format!("a value of {field} in {table} sorts after itself"))
                .hint("follow another field, under another name"));
        }
        let sent = self.read(&Span::Values { after, through: through.clone() }, |_| true).await?;
        self.append(Some(through), sent).await.map(|()| true)
    }

    async fn append(&mut self, through: Option<Vec<u8>>, sent: Tally) -> Result<()> {
        if !ranges::has_room(self.ranges, self.table.estimated_rows) {
            self.ranges.push(Range {
                table: self.table.name.clone(),
                number: self.ranges.len(),
                through: None,
                turn: 0,
                sent: Tally::default(),
            });
        }
        let last = self.ranges.last_mut().expect("there is one with room");
        last.through = through;
        last.sent.merge(&sent);
        self.sink.commit(last).await
    }

    /// Sums up a span, and sends the rows whose hash is `wanted`. The hash is of the whole row,
    /// since a row can change twice within one tick of a clock.
    async fn read(
        &mut self,
        span: &Span,
        mut wanted: impl FnMut(u64) -> bool + Send,
    ) -> Result<Tally> {
        let (mut rows, width) =
            (self.cursor.rows(span).await?, self.table.written_columns().count());
        let (mut tally, mut picked) = (Tally::default(), Vec::new());
        while let Some(chunk) = rows.next().await? {
            let mut count = 0;
            picked.clear();
            for row in Row(&chunk.bytes).split(width) {
                let hash = xxh3_64(row.0);
                tally.sketch.add(hash);
                tally.rows += 1;
                if wanted(hash) {
                    picked.extend_from_slice(row.0);
                    count += 1;
                }
            }
            tally.bytes += chunk.bytes.len() as u64;
            if count > 0 {
                self.sink.write(&self.table.name, Row(&picked)).await?;
                self.activity.moved(count, picked.len() as u64);
            }
        }
        Ok(tally)
    }
}
