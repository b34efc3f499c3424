//! An application that writes to whichever side lets it, and remembers what was acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use segue_testkit::mongo::bson::{Document, doc};
use segue_testkit::mongo::{Database, error_code};
use segue_testkit::{Side, eventually};

pub const UNAUTHORIZED: i32 = 13;
pub const INVALID: i32 = 121;
const WRITERS: i64 = 2;
/// Leaves the processors to Segue.
const PACE: Duration = Duration::from_millis(3);

#[derive(Default)]
struct Shared {
    is_stopped: AtomicBool,
    acknowledged: [AtomicU64; 2],
}

pub struct Ledger {
    shared: Arc<Shared>,
    writers: Vec<JoinHandle<Book>>,
}

/// What one writer was told.
#[derive(Default)]
struct Book {
    orders: BTreeSet<i64>,
    total: i64,
}

impl Ledger {
    /// Creates `orders` and `totals` on the first side, and starts writing.
    pub fn start(sides: [Database; 2], deletes: bool) -> Self {
        sides[0].insert("totals", (0..WRITERS).map(|id| doc! { "_id": id, "total": 0_i64 }));
        let shared = Arc::new(Shared::default());
        let spawn = |writer| {
            let (sides, shared) = (sides.clone(), shared.clone());
            std::thread::spawn(move || write(&sides, &shared, writer, deletes))
        };
        let ledger = Self { writers: (0..WRITERS).map(spawn).collect(), shared: shared.clone() };
        ledger.wait_for_more_on(Side::Source);
        ledger
    }

    #[track_caller]
    pub fn wait_for_more_on(&self, side: Side) {
        let count = || self.shared.acknowledged[side as usize].load(Ordering::SeqCst);
        let enough = count() + 12;
        eventually(&format!("the {side:?} takes writes"), || count() >= enough);
    }

    /// Stops writing, runs `settle`, and compares each of `sides` with what was acknowledged.
    #[track_caller]
    pub fn assert_nothing_lost(mut self, settle: impl FnOnce(), sides: &[&Database]) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        let books: Vec<_> = self.writers.drain(..).map(|it| it.join().unwrap()).collect();
        settle();
        let orders: BTreeSet<_> = books.iter().flat_map(|book| book.orders.clone()).collect();
        let totals: Vec<_> = books.iter().map(|book| book.total).collect();
        for side in sides {
            let numbers = |collection, field| {
                side.documents(collection).into_iter().map(move |it| it.get_i64(field).unwrap())
            };
            assert_eq!(numbers("orders", "_id").collect::<BTreeSet<_>>(), orders);
            assert_eq!(numbers("totals", "total").collect::<Vec<_>>(), totals);
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
    }
}

/// Each write goes to a side of its own choice, so one that passes a closed fence is lost.
fn write(sides: &[Database; 2], shared: &Shared, writer: i64, deletes: bool) -> Book {
    let (mut book, mut random) = (Book::default(), fastrand::Rng::with_seed(writer as u64));
    let mut has_target = false;
    for id in (writer..).step_by(WRITERS as usize) {
        if shared.is_stopped.load(Ordering::SeqCst) {
            break;
        }
        std::thread::sleep(PACE);
        has_target = has_target || sides[1].count("totals") > 0;
        let side = if has_target { random.usize(..2) } else { 0 };
        let [orders, totals] = ["orders", "totals"].map(|name| sides[side].collection(name));
        let outcome = match (random.u8(..4), book.orders.first().copied()) {
            (0, Some(oldest)) if deletes => orders.delete_one(by_id(oldest)).run().map(|result| {
                assert!(result.deleted_count == 1 && book.orders.remove(&oldest), "{oldest}");
            }),
            (1, _) => {
                let updated = totals.update_one(by_id(writer), doc! { "$inc": { "total": 1 } });
                updated.run().map(|result| book.total += result.modified_count as i64)
            }
            _ => orders.insert_one(doc! { "_id": id, "qty": 1 }).run().map(|_| {
                book.orders.insert(id);
            }),
        };
        match outcome {
            Ok(()) => _ = shared.acknowledged[side].fetch_add(1, Ordering::SeqCst),
            Err(error) => {
                assert!(matches!(error_code(&error), Some(UNAUTHORIZED | INVALID)), "{error}");
            }
        }
    }
    book
}

pub fn by_id(id: i64) -> Document {
    doc! { "_id": id }
}
