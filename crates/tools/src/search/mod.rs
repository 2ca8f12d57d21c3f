//! `glob` and `grep`: list the files below a folder in order, then give one page of results.
//!
//! Both use every core, and both give the same answer whichever thread is faster.

mod glob;
mod grep;
mod walk;

use std::fmt::Write;
use std::fs::Metadata;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use glob::Glob;
pub use grep::{Grep, GrepMode};

use crate::files::Roots;

const MAX_PAGE_BYTES: usize = 40_000;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(12));

/// The file's hard links among all that a search of the workspace would look at.
pub(crate) fn names_of(roots: &Roots, file: &Metadata) -> Vec<PathBuf> {
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    walk::Walk::new(roots, volery_spec::Tool::Glob, &roots.workspace())
        .files(usize::MAX, |path, is_folder| {
            is_folder || path.symlink_metadata().is_ok_and(is_same)
        })
}

/// Maps the items on several threads, each with a worker of its own, and keeps their order.
///
/// Items are started in order and every started one is finished. So when `is_enough` ends the work
/// early, the results are those of an unbroken start of the list.
fn in_parallel<T: Sync, R: Send, W: FnMut(&T) -> Option<R>>(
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

/// Up to `limit` results after the first `offset`, and how to get more.
fn page(results: impl Iterator<Item = String>, offset: usize, limit: usize) -> String {
    let mut page = String::new();
    for (shown, result) in results.skip(offset).enumerate() {
        if shown == limit || (shown > 0 && page.len() + result.len() > MAX_PAGE_BYTES) {
            let _ = writeln!(page, "[more follows: continue with offset {}]", offset + shown);
            break;
        }
        let _ = writeln!(page, "{result}");
    }
    match (page.is_empty(), offset) {
        (true, 0) => "[no matches]\n".into(),
        (true, _) => "[no matches past this offset]\n".into(),
        (false, _) => page,
    }
}
