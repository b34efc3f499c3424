//! The threads that sessions run on.
//!
//! A query costs the proxy a few microseconds, less than waking another thread does. So each
//! session stays on one thread, with that thread's own poller, and nothing is stolen.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// One thread keeps several cores' worth of servers and clients busy. A second one fills the
/// gaps while the first waits for a core.
const CORES_PER_THREAD: usize = 4;
const MAX_THREADS: usize = 8;

/// Dropping this ends the threads and all that runs on them.
pub struct Workers {
    threads: Vec<(Handle, oneshot::Sender<()>)>,
    turn: AtomicUsize,
}

impl Workers {
    pub fn start() -> io::Result<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let start = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
            thread::Builder::new().name("proxy".into()).spawn(move || runtime.block_on(dropped))?;
            Ok((handle, alive))
        };
        let count = (cores / CORES_PER_THREAD).clamp(cores.min(2), MAX_THREADS);
        let threads = (0..count).map(start).collect::<io::Result<_>>()?;
        Ok(Self { threads, turn: AtomicUsize::new(0) })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        self.threads[turn % self.threads.len()].0.spawn(task);
    }
}
