//! Searches below a folder for `glob` and `grep`: lists the files in order, then gives one page of results.
//!
//! A search uses every core, and gives the same answer whichever thread is faster.

mod grep;
mod results;
mod similar;
mod stream;
mod walk;

pub(crate) use grep::{Grep, GrepMode};
pub(crate) use results::{check_offset, page, search_summary};
pub(crate) use similar::{open_or_suggest, similar_paths};
pub(crate) use walk::{FileWalk, hard_links};
