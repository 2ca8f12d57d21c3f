//! The results of searching and indexing, and how they are printed.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::EmbedError;

const SKIPPED_SHOWN: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Hit {
    pub file: PathBuf,
    /// The line where the snippet starts, counted from 1.
    pub line: usize,
    /// The headings above it, joined by ` > `.
    pub heading: String,
    pub snippet: String,
}

#[derive(Debug)]
pub struct SearchResults {
    /// The best hit comes first.
    pub hits: Vec<Hit>,
    /// Why the search by meaning was left out or incomplete.
    pub shortfall: Option<SearchWarning>,
}

#[derive(Debug, thiserror::Error)]
pub enum SearchWarning {
    #[error("only the text was searched, since {0}")]
    Embedder(#[from] EmbedError),
    #[error("{0} of the passages are not embedded yet, and can be found only by their words")]
    Unembedded(usize),
}

/// What one run of indexing did. The counts are of notes, except for `embedded`.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Indexed {
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
    pub unchanged: usize,
    pub skipped: Vec<SkippedNote>,
    /// The number of passages that were embedded.
    pub embedded: usize,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Skipped")]
pub struct SkippedNote {
    pub file: PathBuf,
    pub reason: String,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct IndexStatus {
    pub notes: usize,
    pub passages: usize,
    /// Notes that are new, changed or gone since they were indexed.
    pub outdated: usize,
    /// Passages that the model has yet to embed. Absent with no model.
    pub unembedded: Option<usize>,
}

impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, heading, snippet } = self;
        let gap = if heading.is_empty() { "" } else { "  " };
        write!(f, "{}:{line}{gap}{heading}\n    {snippet}", file.display())
    }
}

impl fmt::Display for Indexed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { added, changed, removed, unchanged, skipped, embedded } = self;
        write!(
            f,
            "Notes: {added} added, {changed} changed, {removed} removed, {unchanged} unchanged."
        )?;
        if *embedded > 0 {
            write!(f, " Passages embedded: {embedded}.")?;
        }
        for SkippedNote { file, reason } in skipped.iter().take(SKIPPED_SHOWN) {
            write!(f, "\nSkipped {}: {reason}", file.display())?;
        }
        match skipped.len().saturating_sub(SKIPPED_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nSkipped {more} more."),
        }
    }
}
