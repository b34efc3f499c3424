//! Kafka keeps order only within a partition, and producers may send a run of messages again.
//! Each message's place in the source's log makes up for both.

use std::cmp::Ordering;

use segue_core::Message;
use segue_envelope::read::{Order, Origin};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Changes each time that Debezium starts.
const RUN_HEADER: &str = "__debezium.context.runId";
/// A message that is so much younger than a truncation and yet has a lower place is of another log.
const OTHER_LOG_MILLIS: u64 = 3_600_000;

/// What one partition has shown.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The highest order, and how many messages had it.
    newest: Option<(Order, u64)>,
    newest_millis: u64,
    run: Option<u64>,
    /// While messages are repeated: how many of those have come again.
    repeated: Option<u64>,
    highest_logged: [u64; 2],
    /// Its last truncation.
    cut: Option<Cut>,
    is_in_snapshot: bool,
}

/// A truncation. Segue sends it to every partition, and Debezium to one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cut {
    logged_at: [u64; 2],
    /// Counts those of one transaction.
    number: u64,
    unix_millis: u64,
}

impl Cut {
    fn rank(&self) -> ([u64; 2], u64) {
        (self.logged_at, self.number)
    }

    fn is_of_same_log(&self, unix_millis: u64) -> bool {
        unix_millis <= self.unix_millis.saturating_add(OTHER_LOG_MILLIS)
    }

    pub fn follows(&self, earlier: &Self) -> bool {
        self.rank() > earlier.rank() || !earlier.is_of_same_log(self.unix_millis)
    }

    /// Whether it removed the row of a message from a partition that has `seen` this much.
    pub fn covers(&self, origin: &Origin<'_>, seen: &Seen) -> bool {
        let has_passed = seen.cut.is_some_and(|own| own.rank() >= self.rank());
        match origin.logged_at().filter(|_| self.is_of_same_log(origin.unix_millis())) {
            _ if has_passed && origin.is_segue() => false,
            Some(logged_at) => {
                logged_at < self.logged_at || (logged_at == self.logged_at && origin.is_segue())
            }
            None => false,
        }
    }

    /// Whether rows that belong after it have come from that partition already.
    pub fn was_overtaken(&self, seen: &Seen) -> bool {
        seen.highest_logged > self.logged_at
    }
}

impl Seen {
    /// Notes a message, and says whether the partition has had it before.
    pub fn is_repeat(&mut self, message: &Message, origin: &Origin<'_>) -> bool {
        let run =
            message.headers.iter().find(|(name, _)| name == RUN_HEADER).map(|it| xxh3_64(&it.1));
        if std::mem::replace(&mut self.run, run) != run {
            self.repeated = Some(0);
        }
        let Some(order) = origin.order() else { return false };
        let millis = origin.unix_millis();
        let is_old = millis <= self.newest_millis;
        self.newest_millis = self.newest_millis.max(millis);
        let Some((newest, count)) = &mut self.newest else {
            (self.newest, self.repeated) = (Some((order, 1)), None);
            return false;
        };
        match (order.cmp(newest), &mut self.repeated) {
            (Ordering::Less, repeated) if is_old => *repeated = Some(0),
            (Ordering::Equal, Some(repeated)) if *repeated < *count => *repeated += 1,
            // Only in a binlog does each row have a place of its own.
            (Ordering::Equal, _) if origin.is_mysql() && !origin.is_segue() => {}
            (Ordering::Equal, repeated) => {
                (*count, *repeated) = (*count + 1, None);
                return false;
            }
            _ => {
                (self.newest, self.repeated) = (Some((order, 1)), None);
                return false;
            }
        }
        true
    }

    pub fn note(&mut self, origin: &Origin<'_>) {
        self.highest_logged = self.highest_logged.max(origin.logged_at().unwrap_or_default());
    }

    /// Notes a truncation. `None` if it has no place in a log.
    pub fn cut(&mut self, origin: &Origin<'_>) -> Option<Cut> {
        let logged_at = origin.logged_at()?;
        let earlier = self.cut.filter(|cut| cut.logged_at == logged_at && origin.is_segue());
        let number = earlier.map_or(0, |cut| cut.number + 1);
        Some(*self.cut.insert(Cut { logged_at, number, unix_millis: origin.unix_millis() }))
    }

    /// Notes a row of a snapshot, and says whether Debezium begins to send the table with it.
    pub fn begins_snapshot(&mut self, origin: &Origin<'_>) -> bool {
        let (is_first, is_last) = origin.snapshot_ends();
        let was_in_snapshot = std::mem::replace(&mut self.is_in_snapshot, !is_last);
        !origin.is_segue() && (is_first || (is_last && !was_in_snapshot))
    }
}
