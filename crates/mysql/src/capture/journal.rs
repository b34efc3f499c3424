//! From positions, which count transactions, back to the GTIDs by which a stream resumes.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use segue_core::Position;
use segue_wire::Malformed;
use segue_wire::binlog::{Gtid, GtidSet};

const MOST_POINTS: usize = 64;

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bookmark {
    pub passed: GtidSet,
    /// An XA transaction's rows are logged when it prepares. While one is undecided, reading must
    /// start from this earlier point.
    pub before_undecided: Option<GtidSet>,
}

impl fmt::Display for Bookmark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.passed)?;
        self.before_undecided.iter().try_for_each(|earlier| write!(out, ";{earlier}"))
    }
}

impl FromStr for Bookmark {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (passed, earlier) = text.split_once(';').map_or((text, None), |(a, b)| (a, Some(b)));
        Ok(Self { passed: passed.parse()?, before_undecided: earlier.map(str::parse).transpose()? })
    }
}

/// What a connector remembers of the positions that it has handed out.
#[derive(Default)]
pub struct Bookmarks(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    points: VecDeque<Bookmark>,
    stream: Arc<Mutex<Journal>>,
}

impl Bookmarks {
    pub fn remember(&self, bookmark: Bookmark) {
        let points = &mut lock(&self.0).points;
        points.retain(|point| point.passed != bookmark.passed);
        points.truncate(MOST_POINTS - 1);
        points.push_front(bookmark);
    }

    /// The journal of a new stream, which has to read up to `start` before it delivers anything.
    pub fn follow(&self, start: &Bookmark) -> Arc<Mutex<Journal>> {
        let base = start.before_undecided.clone().unwrap_or_else(|| start.passed.clone());
        let journal = Journal { start: Some(start.clone()), base, ..Journal::default() };
        let journal = Arc::new(Mutex::new(journal));
        lock(&self.0).stream = journal.clone();
        journal
    }

    pub fn find(&self, position: Position) -> Option<Bookmark> {
        let remembered = lock(&self.0);
        let streamed = lock(&remembered.stream).find(position);
        let is_there = |point: &&Bookmark| point.passed.count() == position.0;
        streamed.or_else(|| remembered.points.iter().find(is_there).cloned())
    }
}

/// The transactions that a stream has passed since it was last acknowledged.
#[derive(Default)]
pub struct Journal {
    start: Option<Bookmark>,
    base: GtidSet,
    runs: VecDeque<Run>,
    /// In the order in which they prepared.
    prepared: Vec<Prepared>,
}

/// Transactions with consecutive ids.
struct Run {
    first: Gtid,
    count: u64,
    end: Position,
}

struct Prepared {
    before: GtidSet,
    at: Position,
    decided_at: Option<Position>,
}

impl Journal {
    /// `end` is the position after the transaction.
    pub fn pass(&mut self, gtid: Gtid, end: Position) {
        match self.runs.back_mut() {
            Some(Run { first, count, end: last })
                if (&first.origin, first.writer) == (&gtid.origin, gtid.writer)
                    && (first.number + *count, last.0 + 1) == (gtid.number, end.0) =>
            {
                (*count, *last) = (*count + 1, end);
            }
            _ => self.runs.push_back(Run { first: gtid, count: 1, end }),
        }
    }

    pub fn prepare(&mut self, before: GtidSet) {
        self.prepared.push(Prepared { at: Position(before.count()), before, decided_at: None });
    }

    pub fn decide(&mut self, prepared_at: Position, at: Position) {
        if let Ok(index) = self.prepared.binary_search_by_key(&prepared_at, |it| it.at) {
            self.prepared[index].decided_at = Some(at);
        }
    }

    pub fn forget_before(&mut self, position: Position) {
        while let Some(run) = self.runs.pop_front_if(|run| run.end <= position) {
            self.base.add(&run.first, run.count);
        }
        self.prepared.retain(|it| it.decided_at.is_none_or(|at| at >= position));
    }

    fn find(&self, position: Position) -> Option<Bookmark> {
        let start = self.start.as_ref()?;
        if position.0 <= start.passed.count() {
            return (position.0 == start.passed.count()).then(|| start.clone());
        }
        let mut passed = self.base.clone();
        for run in &self.runs {
            let count = run.count.saturating_sub(run.end.0.saturating_sub(position.0));
            if count == 0 {
                break;
            }
            passed.add(&run.first, count);
        }
        let is_undecided =
            |it: &&Prepared| it.at < position && it.decided_at.is_none_or(|at| at >= position);
        let before_undecided = self.prepared.iter().find(is_undecided).map(|it| it.before.clone());
        (passed.count() == position.0).then_some(Bookmark { passed, before_undecided })
    }
}

#[cfg(test)]
mod tests {
    use segue_wire::binlog::Origin;

    use super::*;

    #[test]
    fn every_position_since_the_last_acknowledgement_has_its_bookmark() {
        let bookmarks = Bookmarks::default();
        let journal = bookmarks.follow(&"0-1-10".parse().unwrap());
        for (domain, number, end) in
            [(0, 11, 11), (0, 12, 12), (5, 1, 13), (0, 20, 21), (0, 21, 22)]
        {
            let gtid = Gtid { origin: Origin::MariaDb { domain }, number, writer: 1 };
            lock(&journal).pass(gtid, Position(end));
        }
        lock(&journal).prepare("0-1-12".parse().unwrap());
        lock(&journal).decide(Position(12), Position(21));
        let at = |position| bookmarks.find(Position(position)).map(|it| it.to_string());
        assert_eq!(at(11).unwrap(), "0-1-11");
        assert_eq!(at(15), None);
        lock(&journal).forget_before(Position(13));
        assert_eq!(at(21).unwrap(), "0-1-20,5-1-1;0-1-12");
        assert_eq!(at(22).unwrap(), "0-1-21,5-1-1");
        assert_eq!((at(11), at(23)), (None, None));
    }
}
