//! Spreads the disk work of a checkpoint over a few threads.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_THREADS: usize = 8;
/// Fewer items than this are not worth a further thread.
const ITEMS_PER_THREAD: usize = 8;

/// Calls `work` on the items, starting with the first, and gives the results in order. It stops at the first error.
pub(super) fn map<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    let threads = match items.len() / ITEMS_PER_THREAD {
        0 | 1 => return items.iter().map(work).collect(),
        most => std::thread::available_parallelism().map_or(1, usize::from).min(most).min(MAX_THREADS),
    };
    let next = AtomicUsize::new(0);
    let share = || -> io::Result<Vec<(usize, R)>> {
        let positions =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|at| *at < items.len());
        let results: io::Result<_> = positions.map(|at| Ok((at, work(&items[at])?))).collect();
        results.inspect_err(|_| next.store(items.len(), Relaxed))
    };
    let mut results = std::thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let others =
            Vec::from_iter((1..threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, share)));
        let mut results = share()?;
        for thread in others {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, io::Error>(results)
    })?;
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
