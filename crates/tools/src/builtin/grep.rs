//! `grep`. Its arguments are named after ripgrep's flags, which models know.

use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{FOLDER_ALIASES, Result, ShortText, Text, bad, capped};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::search::{Grep, GrepMode, check_offset, search_summary};
use crate::targets::Reach;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CONTEXT_LINES: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["-o", "-r"]))]
pub(super) struct GrepArgs {
    // White space is a pattern like any other, so this is no `Text`.
    #[schemars(extend("aliases" = ["query", "regex", "search"]))]
    pattern: String,
    /// A file or folder. Default: your workspace
    #[schemars(extend("aliases" = FOLDER_ALIASES))]
    path: Option<ShortText>,
    /// Only these files, such as `*.{ts,tsx}`
    #[schemars(extend("aliases" = ["include", "include_pattern", "file_pattern"]))]
    glob: Option<ShortText>,
    /// Only this file type, such as `rust` or `py`
    r#type: Option<ShortText>,
    /// Default files_with_matches
    output_mode: Option<GrepOutput>,
    /// content: lines after
    #[serde(rename = "-A", default)]
    #[schemars(extend("aliases" = ["after"]))]
    after: usize,
    /// content: lines before
    #[serde(rename = "-B", default)]
    #[schemars(extend("aliases" = ["before"]))]
    before: usize,
    /// content: lines around
    #[serde(rename = "-C", default)]
    #[schemars(extend("aliases" = ["context"]))]
    around: usize,
    /// Ignore case
    #[serde(rename = "-i", default)]
    #[schemars(extend("aliases" = ["ignore_case", "case_insensitive"]))]
    ignore_case: bool,
    /// Line numbers. Default true
    #[serde(rename = "-n")]
    numbered: Option<bool>,
    /// Let a match span lines
    #[serde(default)]
    multiline: bool,
    /// Files or lines. Default 200
    #[serde(default)]
    #[schemars(extend("aliases" = ["limit", "max_results"]))]
    head_limit: usize,
    /// Files or lines to skip
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    #[schemars(extend("hidden" = true, "aliases" = ["-F", "fixed_strings"]))]
    literal: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("synonyms" = {"files": "files_with_matches", "lines": "content"}))]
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
        let wants_lines = self.before.max(self.after).max(self.around) > 0;
        let mode = match self.output_mode.or(wants_lines.then_some(GrepOutput::Content)) {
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
            literal: self.literal,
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
