//! Spreads work on files over threads, without changing the order of its results.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

static MOST_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(12));

/// Maps the items on up to `threads` threads, each with a worker of its own, and keeps their order.
///
/// Items are taken in order and every one that is taken is finished. So if `items` ends early, the
/// results are those of an unbroken start of the list.
pub fn in_parallel<T, R: Send, W: FnMut(T) -> Option<R>>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    worker: impl Fn() -> W + Sync,
) -> Vec<R> {
    if threads <= 1 {
        return items.filter_map(worker()).collect();
    }
    let queue = Mutex::new(items.enumerate().fuse());
    let next = || queue.lock().next();
    let work = || {
        let mut map = worker();
        let results =
            std::iter::from_fn(next).filter_map(|(place, item)| Some((place, map(item)?)));
        results.collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads.min(*MOST_THREADS)).filter_map(start).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
