//! Spreads a search's work over threads, without changing the order of its results.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(12));

/// Maps the items on several threads, each with a worker of its own, and keeps their order.
///
/// Items are started in order and every started one is finished. So when `is_enough` ends the work
/// early, the results are those of an unbroken start of the list.
pub(super) fn in_parallel<T: Sync, R: Send, W: FnMut(&T) -> Option<R>>(
    items: &[T],
    worker: impl Fn() -> W + Sync,
    is_enough: impl Fn() -> bool + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut map, mut results) = (worker(), Vec::new());
        while !is_enough() {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            results.extend(map(item).map(|result| (index, result)));
        }
        results
    };
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..THREADS.min(items.len())).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
