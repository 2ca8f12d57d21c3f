//! `grep`: ripgrep's matcher and searcher over the files of a walk, in ripgrep's output format.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use volery_fs::{in_parallel, open_to_read};
use volery_secrets::Secrets;
use volery_spec::{Tool, ToolError};

use super::results::page;
use super::similar::open_or_suggest;
use super::stream::{SearchedText, is_binary};
use super::walk::FileWalk;
use crate::content::decode::{OR_UNREADABLE_TEXT, decoded};
use crate::content::document::Document;
use crate::content::lines::{character_start, shown_part, without_line_end};
use crate::content::pdf::ALL_PAGES;
use crate::context::{TextResult, ToolContext};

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
    /// The pattern is plain text.
    pub literal: bool,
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

/// What a search goes through.
struct Haystack<'a> {
    context: &'a ToolContext,
    walk: FileWalk<'a>,
    root: &'a Path,
    files: Vec<PathBuf>,
    /// Set if `root` is one. Converting every PDF below a folder would take too long.
    pdf: Option<Document>,
}

impl Grep {
    pub(crate) fn search(&self, context: &ToolContext) -> TextResult {
        let (resolver, root, file, metadata) = open_or_suggest(context, Tool::Grep, &self.path)?;
        let walk = FileWalk::new(&resolver, Tool::Grep, &root);
        let (files, pdf) = if metadata.is_dir() {
            (walk.files(usize::MAX, self.filter(&root)?), None)
        } else {
            context.learn_if_secret(&root);
            let at_path = |why: String| ToolError::new(why).about(&self.path);
            let pdf = Document::of_pdf(&file, ALL_PAGES, &context.secrets);
            let pdf = pdf.map_err(|why| at_path(why.to_string()))?;
            if pdf.is_none() && is_binary(file) {
                return Err(at_path(format!("is a binary file, {OR_UNREADABLE_TEXT}")));
            }
            (vec![root.clone()], pdf)
        };
        let haystack = Haystack { context, walk, root: &root, files, pdf };

        let as_given = self.matcher(self.literal).map(|matcher| self.lines(&matcher, &haystack));
        let mut note = "";
        // Models often pass code such as `f(x)` or `a[0]` unescaped.
        let may_be_text = !self.literal
            && self.pattern.contains(['(', ')', '[', '{', '$', '^', '+', '*', '?', '\\'])
            && !as_given.as_ref().is_ok_and(|lines| !lines.is_empty());
        let as_text = may_be_text.then(|| self.matcher(true).ok()).flatten();
        let lines = match as_text.map(|matcher| self.lines(&matcher, &haystack)) {
            Some(lines) if !lines.is_empty() => {
                note = "[`pattern` was taken as plain text, since as a regular expression it finds nothing]\n";
                lines
            }
            _ => as_given?,
        };
        if haystack.files.is_empty() && (self.glob.is_some() || self.file_type.is_some()) {
            note = "[no file below `path` fits `glob` and `type`]\n";
        } else if lines.is_empty() && !self.literal && self.pattern.contains("\\|") {
            note = "[`\\|` is a plain bar; for either of two patterns, write `|`]\n";
        }
        let mut page = page(lines.into_iter(), self.offset, self.limit) + note;
        haystack.walk.add_notes(&mut page);
        Ok(page)
    }

    /// The lines of output up to the end of the page, and some more if there are any.
    fn lines(&self, matcher: &RegexMatcher, haystack: &Haystack) -> Vec<String> {
        let Haystack { context, walk, root, files, pdf } = haystack;
        // One more than is shown tells whether more follows.
        let wanted = self.offset + self.limit + 1;
        let (found, unreadable) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let keeps_cr = self.pattern.contains("\\r") || self.pattern.contains('\r');
        let worker = || {
            let (mut searcher, matcher) = (self.searcher(), matcher.clone());
            let (found, unreadable) = (&found, &unreadable);
            move |path: &PathBuf| {
                let mut hits = FileMatches {
                    mode: self.mode,
                    matcher: &matcher,
                    walk,
                    path,
                    secrets: &context.secrets,
                    wanted,
                    count: 0,
                    lines: Vec::new(),
                };
                let searched = open_to_read(path).and_then(|file| {
                    let notebook = Document::of_notebook(&file, path, &context.secrets)?;
                    if let Some(document) = pdf.as_ref().or(notebook.as_ref()) {
                        return searcher.search_slice(
                            &matcher,
                            document.text.as_bytes(),
                            &mut hits,
                        );
                    }
                    let text = SearchedText::new(decoded(file)?.0, walk, keeps_cr);
                    searcher.search_reader(&matcher, text, &mut hits)
                });
                if searched.is_err() {
                    unreadable.fetch_add(1, Relaxed);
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
        let lines = in_parallel(due, files.len(), worker).into_iter().flatten().collect();
        walk.note_unsearched(unreadable.into_inner());
        lines
    }

    fn matcher(&self, is_literal: bool) -> Result<RegexMatcher, ToolError> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case).multi_line(true).fixed_strings(is_literal);
        if self.multiline {
            builder.dot_matches_new_line(true);
        } else {
            builder.line_terminator(Some(b'\n'));
        }
        let spans_lines = self.pattern.contains("\\n") || self.pattern.contains('\n');
        let hint = match spans_lines && !self.multiline {
            true => "To span lines, set `multiline`",
            false => "As plain text it finds nothing either",
        };
        builder.build(&self.pattern).map_err(|error| format!("`pattern`: {error}. {hint}").into())
    }

    fn searcher(&self) -> Searcher {
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_HEAP_BYTES));
        builder.multi_line(self.multiline).line_number(false).bom_sniffing(false);
        if let GrepMode::Content { before, after, numbered } = self.mode {
            builder.before_context(before).after_context(after).line_number(numbered);
        }
        builder.build()
    }

    fn filter(&self, root: &Path) -> Result<impl Fn(&Path, bool) -> bool + Sync, ToolError> {
        let (mut globs, mut types) = (OverrideBuilder::new(root), TypesBuilder::new());
        let bad_glob = |error| format!("`glob`: {error}");
        if let Some(list) = &self.glob {
            // Commas between braces belong to one glob.
            for glob in list.split(|it| it == ',' && !list.contains('{')) {
                globs.add(glob.trim().trim_start_matches("./")).map_err(bad_glob)?;
            }
        }
        if let Some(name) = &self.file_type {
            // An extension is a type too. A name that cannot be one is reported below.
            let name = name.trim_start_matches(['*', '.']).to_lowercase();
            let _ = types.add_defaults().add(&name, &format!("*.{name}"));
            types.select(&name);
        }
        let globs = globs.build().map_err(bad_glob)?;
        let types = types.build().map_err(|error| format!("`type`: {error}; use `glob`"))?;
        Ok(move |path: &Path, is_folder| {
            !globs.matched(path, is_folder).is_ignore()
                && !types.matched(path, is_folder).is_ignore()
        })
    }
}

/// What one file adds to the output.
struct FileMatches<'a> {
    mode: GrepMode,
    matcher: &'a RegexMatcher,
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
        let line = without_line_end(bytes);
        let found = (line.len() > MAX_LINE_BYTES).then(|| self.matcher.find(line).ok()).flatten();
        // Of a long line, the part that has the match.
        let start = match found.flatten().filter(|it| it.end() > MAX_LINE_BYTES) {
            Some(found) => character_start(line, found.start().saturating_sub(MAX_LINE_BYTES / 5)),
            None => 0,
        };
        let from = if start > 0 { format!("[from column {}] ", start + 1) } else { String::new() };
        let text =
            shown_part(line, start..character_start(line, start + MAX_LINE_BYTES), self.secrets);
        let number = number.map_or(String::new(), |number| format!("{number}{mark}"));
        self.lines.push(format!("{}{mark}{number}{from}{text}", self.walk.name(self.path)));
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
