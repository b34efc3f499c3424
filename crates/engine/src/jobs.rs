use segue_core::Result;
use tokio::task::{JoinError, JoinSet};

/// Runs `work` in order with at most `limit` at a time. The first error cancels the rest.
pub async fn side_by_side<T: Send + 'static>(
    limit: usize,
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut running = JoinSet::new();
    let mut results = Vec::new();
    for job in work {
        if running.len() >= limit
            && let Some(finished) = running.join_next().await
        {
            results.push(joined(finished)?);
        }
        running.spawn(job);
    }
    while let Some(finished) = running.join_next().await {
        results.push(joined(finished)?);
    }
    Ok(results)
}

/// A sort key. The largest go first, so that the jobs end together. Only the tiny ones come before
/// them: such tables are often truncated, which spoils a snapshot that has yet to read them.
pub fn turn(bytes: u64) -> impl Ord {
    const TINY_BYTES: u64 = 4 << 20;
    (bytes > TINY_BYTES, std::cmp::Reverse(bytes))
}

/// Our tasks are cancelled only by dropping their handle, so a task that failed has panicked.
pub fn joined<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
