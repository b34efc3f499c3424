//! The control store through its public interface, on real files, sockets and processes.

mod leases;
mod messages;
mod records;

use std::time::Duration;

use segue_control::Store;
use tempfile::TempDir;

async fn new_store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path().to_str()).await.unwrap();
    (folder, store)
}

/// A way around the interface, to stage what other processes or versions would do.
fn sqlite(folder: &TempDir) -> rusqlite::Connection {
    rusqlite::Connection::open(folder.path().join("control.db")).unwrap()
}

async fn within_seconds<T>(seconds: u64, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(seconds), work).await.expect("deadline passed")
}
