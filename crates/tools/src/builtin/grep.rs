//! `grep`. Its arguments are named after ripgrep's flags, which models know.

use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{Result, ShortText, Text, bad, capped};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::search::{Grep, GrepMode, check_offset, search_summary};
use crate::targets::Reach;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CONTEXT_LINES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepArgs {
    // White space is a pattern like any other, so this is no `Text`.
    pattern: String,
    /// A file or folder. Default: your workspace
    path: Option<ShortText>,
    /// Only these files, such as `*.{ts,tsx}`
    glob: Option<ShortText>,
    /// Only this file type, such as `rust` or `py`
    r#type: Option<ShortText>,
    /// Default files_with_matches
    output_mode: Option<GrepOutput>,
    /// content: lines after
    #[serde(rename = "-A", default)]
    after: usize,
    /// content: lines before
    #[serde(rename = "-B", default)]
    before: usize,
    /// content: lines around
    #[serde(rename = "-C", default)]
    around: usize,
    /// Ignore case
    #[serde(rename = "-i", default)]
    ignore_case: bool,
    /// Line numbers. Default true
    #[serde(rename = "-n")]
    numbered: Option<bool>,
    /// Let a match span lines
    #[serde(default)]
    multiline: bool,
    /// Files or lines. Default 200
    #[serde(default)]
    head_limit: usize,
    /// Files or lines to skip
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum GrepOutput {
    FilesWithMatches,
    Content,
    Count,
}

impl Arguments for GrepArgs {
    const DESCRIPTION: &str =
        "Search files with a ripgrep regular expression. Skips what Git ignores.";

    fn invocation(self) -> Result<Invocation> {
        if self.pattern.is_empty() || self.pattern.len() > MAX_PATTERN_BYTES {
            return bad(format!("`pattern` must have from 1 to {MAX_PATTERN_BYTES} bytes"));
        }
        let context_lines = |own: usize| own.max(self.around).min(MAX_CONTEXT_LINES);
        let mode = match self.output_mode {
            None | Some(GrepOutput::FilesWithMatches) => GrepMode::Files,
            Some(GrepOutput::Count) => GrepMode::Count,
            Some(GrepOutput::Content) => GrepMode::Content {
                before: context_lines(self.before),
                after: context_lines(self.after),
                numbered: self.numbered.unwrap_or(true),
            },
        };
        Ok(Invocation::action(Grep {
            pattern: self.pattern,
            path: self.path.map_or(".".into(), Text::into_string),
            glob: self.glob.map(Text::trimmed),
            file_type: self.r#type.map(Text::trimmed),
            mode,
            ignore_case: self.ignore_case,
            multiline: self.multiline,
            offset: check_offset(self.offset).or_else(bad)?,
            // Models write 0 for "no limit of my own".
            limit: capped(NonZeroUsize::new(self.head_limit), 200, 2000),
        }))
    }
}

impl BuiltinHandler for Grep {
    fn summary(&self) -> String {
        search_summary(&self.pattern, &self.path)
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Reads(&self.path)
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        blocking(context, move |context| self.search(context))
    }
}
