//! A proxy that holds its clients between transactions and moves them when their route changes.
//!
//! `traffic` routes, holds and drains, and knows no protocol. `sql` reads statements. `postgres`
//! and `mysql` speak to clients and servers, and `clients` has what their logins share.

mod clients;
mod mysql;
mod postgres;
mod proxy;
mod sql;
mod traffic;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use proxy::{Options, Proxy, TypeIds};
pub use traffic::{Hold, ROUTE_TRUSTED_FOR};

/// A panic in one session must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
