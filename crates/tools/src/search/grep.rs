//! `grep`: ripgrep's matcher and searcher over the files of a walk, in ripgrep's output format.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use volery_fs::{in_parallel, open_to_read};
use volery_secrets::Secrets;
use volery_spec::{Tool, ToolError};

use super::results::page;
use super::walk::FileWalk;
use crate::context::{TextResult, ToolContext};
use crate::paths::PathResolver;

const MAX_LINE_BYTES: usize = 500;
/// For one line, or with `multiline` for one file.
const MAX_HEAP_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) struct Grep {
    pub pattern: String,
    pub path: String,
    pub glob: Option<String>,
    pub file_type: Option<String>,
    pub mode: GrepMode,
    pub ignore_case: bool,
    pub multiline: bool,
    /// `offset` and `limit` count lines of output.
    pub offset: usize,
    pub limit: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GrepMode {
    Files,
    Count,
    Content { before: usize, after: usize, numbered: bool },
}

impl Grep {
    pub(crate) fn search(&self, context: &ToolContext) -> TextResult {
        let matcher = self.matcher()?;
        let opened = PathResolver::open(context, Tool::Grep, &self.path);
        let (resolver, root, _, metadata) =
            opened.map_err(|why| format!("{}: {why}", self.path))?;
        let walk = FileWalk::new(&resolver, Tool::Grep, &root);
        let files = match metadata.is_dir() {
            true => walk.files(usize::MAX, self.filter(&root)?),
            false => {
                context.learn_if_secret(&root);
                vec![root.clone()]
            }
        };

        // One more than is shown tells whether more follows.
        let wanted = self.offset + self.limit + 1;
        let found = AtomicUsize::new(0);
        let worker = || {
            let (mut searcher, matcher) = (self.searcher(), matcher.clone());
            let (walk, found, root) = (&walk, &found, &root);
            move |path: &PathBuf| {
                let mut hits = FileMatches {
                    mode: self.mode,
                    walk,
                    path,
                    secrets: &context.secrets,
                    wanted,
                    count: 0,
                    lines: Vec::new(),
                };
                let searched = open_to_read(path)
                    .map(|file| FileWithDeadline { file, walk, reads: 0 })
                    .and_then(|file| searcher.search_reader(&matcher, file, &mut hits));
                if searched.is_err() {
                    walk.count_unreadable();
                }
                // A private key may have any name, so the content decides. Only files with a match are
                // checked.
                let lines =
                    hits.into_lines().filter(|_| path == root || !context.is_users_secret(path))?;
                found.fetch_add(lines.len(), Relaxed);
                Some(lines)
            }
        };
        let due = files.iter().take_while(|_| found.load(Relaxed) < wanted && !walk.is_over());
        let results = in_parallel(due, files.len(), worker);
        let mut page = page(results.into_iter().flatten(), self.offset, self.limit);
        walk.add_notes(&mut page);
        Ok(page)
    }

    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case).multi_line(true);
        if self.multiline {
            builder.dot_matches_new_line(true);
        } else {
            builder.line_terminator(Some(b'\n'));
        }
        let hint =
            if self.pattern.contains("\\n") { ". To span lines, set `multiline`" } else { "" };
        builder.build(&self.pattern).map_err(|error| format!("`pattern`: {error}{hint}").into())
    }

    fn searcher(&self) -> Searcher {
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_HEAP_BYTES));
        builder.multi_line(self.multiline).line_number(false);
        if let GrepMode::Content { before, after, numbered } = self.mode {
            builder.before_context(before).after_context(after).line_number(numbered);
        }
        builder.build()
    }

    fn filter(&self, root: &Path) -> Result<impl Fn(&Path, bool) -> bool + Sync, ToolError> {
        let (mut globs, mut types) = (OverrideBuilder::new(root), TypesBuilder::new());
        let bad_glob = |error| format!("`glob`: {error}");
        if let Some(glob) = &self.glob {
            globs.add(glob).map_err(bad_glob)?;
        }
        if let Some(name) = &self.file_type {
            types.add_defaults().select(if name == "rs" { "rust" } else { name });
        }
        let globs = globs.build().map_err(bad_glob)?;
        let types = types.build().map_err(|error| format!("`type`: {error}; use `glob`"))?;
        Ok(move |path: &Path, is_folder| {
            !globs.matched(path, is_folder).is_ignore()
                && !types.matched(path, is_folder).is_ignore()
        })
    }
}

/// A file that ends when the search's time does.
struct FileWithDeadline<'a> {
    file: File,
    walk: &'a FileWalk<'a>,
    reads: usize,
}

impl Read for FileWithDeadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        if self.reads.is_multiple_of(16) && self.walk.is_over() {
            return Ok(0);
        }
        self.file.read(buffer)
    }
}

/// What one file adds to the output.
struct FileMatches<'a> {
    mode: GrepMode,
    walk: &'a FileWalk<'a>,
    path: &'a Path,
    secrets: &'a Secrets,
    wanted: usize,
    count: usize,
    lines: Vec<String>,
}

impl FileMatches<'_> {
    fn into_lines(self) -> Option<Vec<String>> {
        match self.mode {
            _ if self.count == 0 => None,
            GrepMode::Files => Some(vec![self.walk.name(self.path)]),
            GrepMode::Count => Some(vec![format!("{}:{}", self.walk.name(self.path), self.count)]),
            GrepMode::Content { .. } => Some(self.lines),
        }
    }

    /// Adds a line, and returns whether there is room for another.
    fn add(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) -> bool {
        let kept = &bytes[..bytes.len().min(MAX_LINE_BYTES + self.secrets.margin())];
        let text = String::from_utf8_lossy(kept);
        let text = text.trim_end_matches(['\r', '\n']);
        let cut = if text.len() > MAX_LINE_BYTES { " [line cut]" } else { "" };
        let number = number.map_or(String::new(), |number| format!("{number}{mark}"));
        let (name, text) =
            (self.walk.name(self.path), self.secrets.mask_head(text, MAX_LINE_BYTES));
        self.lines.push(format!("{name}{mark}{number}{text}{cut}"));
        self.lines.len() < self.wanted
    }
}

impl Sink for FileMatches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(match self.mode {
            GrepMode::Files => false,
            GrepMode::Count => true,
            GrepMode::Content { .. } => (found.lines().zip(0..))
                .all(|(line, at)| self.add(':', found.line_number().map(|first| first + at), line)),
        })
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        // Goes on even when full, or a file could end before its first match is counted.
        Ok(self.add('-', context.line_number(), context.bytes()) || self.count == 0)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.lines.push("--".into());
        Ok(true)
    }
}
