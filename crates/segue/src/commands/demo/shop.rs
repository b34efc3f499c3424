//! The application of the demo. It knows nothing of Segue but the fence's error code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use segue_core::{Error, Result};

/// The source and the target.
pub const FILES: [&str; 2] = ["shop.db", "new.db"];
const CLERKS: usize = 2;
const PAUSE_BETWEEN_ORDERS: Duration = Duration::from_millis(5);
const CUSTOMERS: u32 = 10_000;
const PRODUCTS: u32 = 500;
const EARLIER_ORDERS: u32 = 50_000;
const FIRST_STOCK: u32 = 1_000_000;

fn failed(error: rusqlite::Error) -> Error {
    Error::failed(format!("the shop has failed: {error}"))
}

pub fn create(path: &Path) -> Result<()> {
    let numbers = |count: u32| {
        format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {count})"
        )
    };
    let [customers, products, orders] = [CUSTOMERS, PRODUCTS, EARLIER_ORDERS].map(numbers);
    let sql = format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE);
         CREATE TABLE products (id INTEGER PRIMARY KEY, price REAL NOT NULL, stock INTEGER NOT NULL);
         CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT,
           customer INTEGER NOT NULL REFERENCES customers,
           product INTEGER NOT NULL REFERENCES products, quantity INTEGER NOT NULL);
         CREATE INDEX orders_by_product ON orders (product);
         CREATE VIEW sales AS SELECT product, sum(quantity) AS sold FROM orders GROUP BY product;
         CREATE TRIGGER take_from_stock AFTER INSERT ON orders BEGIN
           UPDATE products SET stock = stock - NEW.quantity WHERE id = NEW.product;
         END;
         {customers} INSERT INTO customers SELECT n, 'customer' || n || '@example.com' FROM numbers;
         {products} INSERT INTO products SELECT n, n / 4.0, {FIRST_STOCK} FROM numbers;
         {orders} INSERT INTO orders
           SELECT n, 1 + n % {CUSTOMERS}, 1 + n % {PRODUCTS}, 1 + n % 5 FROM numbers"
    );
    Connection::open(path).and_then(|shop| shop.execute_batch(&sql)).map_err(failed)
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
}

/// The customer, the product and the quantity.
type Order = (u32, u32, u32);

/// The orders that were confirmed, each with its number and the file that took it.
#[derive(Default)]
pub struct Ledger(Vec<(i64, Order, &'static str)>);

impl Ledger {
    pub fn taken_by(&self, file: &str) -> usize {
        self.0.iter().filter(|entry| entry.2 == file).count()
    }

    /// Fails unless the file has exactly these orders, and its trigger has run once for each.
    pub fn audit(&self, path: &Path) -> Result<()> {
        let read = || {
            let shop = open(path)?;
            let orders = (shop.prepare("SELECT * FROM orders WHERE id > ?1")?)
                .query_map([EARLIER_ORDERS], |row| {
                    Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?)))
                })?
                .collect::<rusqlite::Result<BTreeMap<i64, Order>>>()?;
            let sql =
                "SELECT count(*) FROM products JOIN sales ON product = id WHERE stock + sold = ?1";
            Ok((orders, shop.query_row(sql, [FIRST_STOCK], |row| row.get::<_, u32>(0))?))
        };
        let (orders, right_stocks) = read().map_err(failed)?;
        let has_all = self.0.iter().all(|(number, order, _)| orders.get(number) == Some(order));
        if has_all && orders.len() == self.0.len() && right_stocks == PRODUCTS {
            return Ok(());
        }
        Err(Error::failed(format!("{} does not match the ledger", path.display())))
    }
}

#[derive(Default)]
struct Desk {
    ledger: Mutex<Ledger>,
    is_closed: AtomicBool,
}

impl Desk {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, folder: &Path) -> rusqlite::Result<()> {
        let (mut side, mut shop) = (0, open(&folder.join(FILES[0]))?);
        let sql = "INSERT INTO orders (customer, product, quantity) VALUES (?1, ?2, ?3)";
        while !self.is_closed.load(Ordering::Relaxed) {
            let order =
                (fastrand::u32(1..=CUSTOMERS), fastrand::u32(1..=PRODUCTS), fastrand::u32(1..9));
            match shop.execute(sql, order) {
                Ok(_) => self.ledger().0.push((shop.last_insert_rowid(), order, FILES[side])),
                Err(error) if error.to_string().contains("SG001") => {
                    side = 1 - side;
                    shop = open(&folder.join(FILES[side]))?;
                }
                Err(error) => return Err(error),
            }
            thread::sleep(PAUSE_BETWEEN_ORDERS);
        }
        Ok(())
    }
}

/// They stop when this is dropped.
pub struct Clerks {
    desk: Arc<Desk>,
    threads: Vec<JoinHandle<rusqlite::Result<()>>>,
}

impl Clerks {
    pub fn start(folder: &Path) -> Self {
        let desk = Arc::<Desk>::default();
        let hire = |_| {
            let (desk, folder) = (desk.clone(), PathBuf::from(folder));
            thread::spawn(move || desk.serve(&folder))
        };
        Self { threads: (0..CLERKS).map(hire).collect(), desk }
    }

    pub async fn place_more_in(&mut self, file: &str, orders: usize) -> Result<()> {
        let goal = self.desk.ledger().taken_by(file) + orders;
        while self.desk.ledger().taken_by(file) < goal {
            if self.threads.iter().any(JoinHandle::is_finished) {
                return self.stop().map(drop);
            }
            tokio::time::sleep(PAUSE_BETWEEN_ORDERS).await;
        }
        Ok(())
    }

    pub fn stop(&mut self) -> Result<Ledger> {
        self.desk.is_closed.store(true, Ordering::Relaxed);
        let ends: Vec<_> = self.threads.drain(..).map(JoinHandle::join).collect();
        ends.into_iter()
            .try_for_each(|end| end.expect("a clerk does not panic"))
            .map_err(failed)?;
        Ok(std::mem::take(&mut self.desk.ledger()))
    }
}

impl Drop for Clerks {
    fn drop(&mut self) {
        // An error matters only to those who asked for the ledger.
        let _ = self.stop();
    }
}
