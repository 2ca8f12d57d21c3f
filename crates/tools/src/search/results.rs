//! Puts a search and its results into words.

use std::fmt::Write;

use volery_spec::ToolError;

const MAX_PAGE_BYTES: usize = 40_000;
/// A search holds the results that it skips in memory.
const MAX_OFFSET: usize = 100_000;

pub(crate) fn check_offset(offset: usize) -> Result<usize, ToolError> {
    match offset {
        ..=MAX_OFFSET => Ok(offset),
        _ => Err(format!("`offset` is over {MAX_OFFSET}; narrow the search").into()),
    }
}

pub(crate) fn search_summary(pattern: &str, path: &str) -> String {
    if path == "." { pattern.into() } else { format!("{pattern} in {path}") }
}

/// Up to `limit` results after the first `offset`, and how to get more.
pub(crate) fn page(results: impl Iterator<Item = String>, offset: usize, limit: usize) -> String {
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
