//! Collects the files that were read and the problems in them.
//!
//! Snippets are cut only in `finish`, when every place that holds a secret is known.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use volery_spec::text::{head, nearest};

use crate::diagnostics::{Diagnostic, DiagnosticLevel, Diagnostics};
use crate::read::{ReadError, read_text};
use crate::redact::{continues_credential, mask_credentials, printable_char};
use crate::{FileDraft, root};

const MAX_KEPT: usize = 500;
const MAX_CHOICES: usize = 16;
const MAX_QUOTED_BYTES: usize = 120;
const SNIPPET_CHARS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(usize);

/// Bytes of a file's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: FileId,
    pub start: usize,
    pub end: usize,
}

impl FileId {
    pub fn at(self, bytes: Range<usize>) -> Location {
        Location { file: self, start: bytes.start, end: bytes.end }
    }
}

pub struct File {
    /// Absolute, with only the last component possibly a symlink.
    pub path: PathBuf,
    pub text: Rc<str>,
}

/// What a problem is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ProblemSubject {
    Project,
    Path(PathBuf),
    Place(Location),
}

impl From<Location> for ProblemSubject {
    fn from(location: Location) -> Self {
        Self::Place(location)
    }
}

impl From<&Path> for ProblemSubject {
    fn from(path: &Path) -> Self {
        Self::Path(path.into())
    }
}

struct PendingDiagnostic {
    severity: DiagnosticLevel,
    subject: ProblemSubject,
    message: String,
    help: Option<String>,
}

/// Adds advice to the problem just reported, unless that was a repeat or one too many.
pub struct Advice<'a>(Option<&'a mut PendingDiagnostic>);

impl Advice<'_> {
    pub fn help(self, help: impl Into<String>) {
        if let Some(problem) = self.0 {
            problem.help = Some(help.into());
        }
    }

    /// Offers the nearest of `choices`, or else lists them.
    pub fn suggest<S: AsRef<str>>(self, wrong: &str, choices: impl IntoIterator<Item = S>) {
        let Some(problem) = self.0 else { return };
        let choices: Vec<S> = choices.into_iter().collect();
        let names = || choices.iter().map(AsRef::as_ref);
        problem.help = Some(match nearest(wrong, names()) {
            Some(name) => format!("did you mean {}?", quote(name)),
            None if choices.is_empty() => "none is defined".into(),
            None => {
                let listed: Vec<_> = names().take(MAX_CHOICES).map(quote).collect();
                let more = if choices.len() > MAX_CHOICES { ", …" } else { "" };
                format!("the choices are {}{more}", listed.join(", "))
            }
        });
    }
}

/// Text from a file, fit to stand in a message.
pub fn quote(text: &str) -> String {
    let start = head(text, MAX_QUOTED_BYTES);
    let mut chars: Vec<char> = start.chars().collect();
    mask_credentials(&mut chars);
    let cut = if start.len() < text.len() { "…" } else { "" };
    format!("`{}{cut}`", String::from_iter(chars))
}

#[derive(Default)]
pub struct Reporter {
    cwd: PathBuf,
    files: Vec<File>,
    /// Other paths that the project depends on. No problem has a location in them.
    other_sources: Vec<PathBuf>,
    secrets: Vec<Location>,
    /// Files whose whole text is a secret.
    secret_files: Vec<PathBuf>,
    draft: Option<FileDraft>,
    problems: Vec<PendingDiagnostic>,
    /// The problems so far. An import or alias that is used twice would otherwise report its
    /// problems twice.
    seen: HashSet<(ProblemSubject, String)>,
    counts: HashMap<DiagnosticLevel, usize>,
}

impl Reporter {
    pub fn new(cwd: &Path) -> Self {
        Self { cwd: cwd.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_draft(self, draft: Option<&FileDraft>) -> Self {
        Self { draft: draft.cloned(), ..self }
    }

    pub fn draft(&self) -> Option<&FileDraft> {
        self.draft.as_ref()
    }

    fn draft_of(&self, path: &Path) -> Option<&FileDraft> {
        self.draft().filter(|draft| draft.path == path || draft.path == root::real(path))
    }

    /// The file's text, or that of its draft.
    pub fn read(&self, path: &Path) -> Result<String, ReadError> {
        match self.draft_of(path) {
            Some(draft) => draft.text.clone().ok_or(ReadError::Missing),
            None => read_text(path),
        }
    }

    /// The bytes of the draft that were taken for secrets.
    pub fn secrets_in_draft(&self) -> Vec<Range<usize>> {
        let whole = self.secret_files.iter().filter_map(|path| self.draft_of(path)?.text.as_ref());
        let parts =
            self.secrets.iter().filter(|it| self.draft_of(&self.file(it.file).path).is_some());
        whole.map(|text| 0..text.len()).chain(parts.map(|it| it.start..it.end)).collect()
    }

    pub fn add_secret_file(&mut self, path: PathBuf) {
        self.secret_files.push(path);
    }

    pub fn add_file(&mut self, path: PathBuf, text: Rc<str>) -> FileId {
        self.files.push(File { path, text });
        FileId(self.files.len() - 1)
    }

    /// The id that the next file will get.
    pub fn next_file(&self) -> FileId {
        FileId(self.files.len())
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id.0]
    }

    pub fn files(&self) -> impl Iterator<Item = (FileId, &File)> {
        self.files.iter().enumerate().map(|(index, file)| (FileId(index), file))
    }

    /// The folder against which paths written in this file are resolved.
    pub fn folder_of(&self, id: FileId) -> &Path {
        let path = &self.file(id).path;
        path.parent().unwrap_or(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files
            .iter()
            .map(|file| file.path.as_path())
            .chain(self.other_sources.iter().map(PathBuf::as_path))
    }

    pub fn add_sources(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.other_sources.extend(paths);
    }

    pub fn show_path(&self, path: &Path) -> String {
        let below = path.strip_prefix(&self.cwd).ok().filter(|rest| !rest.as_os_str().is_empty());
        below.unwrap_or(path).display().to_string()
    }

    /// `path:line`, to point from one place to another.
    pub fn show_location(&self, location: Location) -> String {
        let file = self.file(location.file);
        let line = head(&file.text, location.start).matches('\n').count() + 1;
        format!("{}:{line}", self.show_path(&file.path))
    }

    /// The part of `location` that reads `needle`, or all of it.
    pub fn narrow(&self, location: Location, needle: &str) -> Location {
        if self.is_full() {
            return location;
        }
        let text =
            self.file(location.file).text.get(location.start..location.end).unwrap_or_default();
        let mut starts = text.match_indices(needle).map(|(offset, _)| offset);
        match starts.find(|offset| !head(text, *offset).ends_with('$')) {
            Some(offset) => {
                location.file.at(location.start + offset..location.start + offset + needle.len())
            }
            None => location,
        }
    }

    /// Keeps the text at `location` out of every snippet.
    pub fn conceal(&mut self, location: Location) {
        self.secrets.push(location);
    }

    pub fn error(
        &mut self,
        subject: impl Into<ProblemSubject>,
        message: impl Into<String>,
    ) -> Advice<'_> {
        self.add(DiagnosticLevel::Error, subject.into(), message.into())
    }

    pub fn notice(
        &mut self,
        subject: impl Into<ProblemSubject>,
        message: impl Into<String>,
    ) -> Advice<'_> {
        self.add(DiagnosticLevel::Notice, subject.into(), message.into())
    }

    /// Reports a key that its map already has, at `first`.
    pub fn repeated(&mut self, location: Location, key: &str, first: Location) {
        let first = (!self.is_full()).then(|| self.show_location(first));
        let advice = self.error(location, format!("the key {} is written twice", quote(key)));
        if let Some(first) = first {
            advice.help(format!("it is also at {first}"));
        }
    }

    fn add(
        &mut self,
        severity: DiagnosticLevel,
        subject: ProblemSubject,
        message: String,
    ) -> Advice<'_> {
        if !self.seen.insert((subject.clone(), message.clone())) {
            return Advice(None);
        }
        let count = self.counts.entry(severity).or_default();
        *count += 1;
        if *count > MAX_KEPT {
            return Advice(None);
        }
        self.problems.push(PendingDiagnostic { severity, subject, message, help: None });
        Advice(self.problems.last_mut())
    }

    /// Whether further errors are only counted. Searching for their locations or suggestions is
    /// then wasted.
    pub fn is_full(&self) -> bool {
        self.counts.get(&DiagnosticLevel::Error).is_some_and(|count| *count >= MAX_KEPT)
    }

    pub fn has_errors(&self) -> bool {
        self.counts.contains_key(&DiagnosticLevel::Error)
    }

    /// The first error that has a place.
    pub fn first_error(&self) -> Option<(Location, &str)> {
        self.problems.iter().find_map(|problem| match (problem.severity, &problem.subject) {
            (DiagnosticLevel::Error, ProblemSubject::Place(location)) => {
                Some((*location, problem.message.as_str()))
            }
            _ => None,
        })
    }

    /// The first problem that stops a run and lies in `path` or `files`, with its place.
    pub fn first_error_in(&self, path: &Path, files: &Range<FileId>) -> Option<String> {
        let mut obstacles =
            self.problems.iter().filter(|it| it.severity != DiagnosticLevel::Notice);
        obstacles.find_map(|PendingDiagnostic { subject, message, help, .. }| {
            let help = help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            match subject {
                ProblemSubject::Path(own) if own == path => Some(format!("{message}{help}")),
                ProblemSubject::Place(location) if files.contains(&location.file) => {
                    Some(format!("{}: {message}{help}", self.show_location(*location)))
                }
                _ => None,
            }
        })
    }

    pub fn finish(&self, severity: DiagnosticLevel) -> Diagnostics {
        let mut problems: Vec<_> =
            self.problems.iter().filter(|problem| problem.severity == severity).collect();
        problems.sort_by_key(|problem| &problem.subject);
        let mut last_line = None;
        let list = problems.iter().map(|problem| self.describe(problem, &mut last_line)).collect();
        let found = self.counts.get(&severity).copied().unwrap_or(0);
        Diagnostics { list, dropped: found.saturating_sub(MAX_KEPT) }
    }

    fn describe(
        &self,
        problem: &PendingDiagnostic,
        last_line: &mut Option<SourceLine>,
    ) -> Diagnostic {
        let clean = |text: &str| text.chars().map(printable_char).collect::<String>();
        let mut diagnostic = Diagnostic {
            severity: problem.severity,
            file: None,
            line: None,
            column: None,
            message: clean(&problem.message),
            help: problem.help.as_deref().map(clean),
            snippet: None,
            underline: 0..0,
        };
        match problem.subject {
            ProblemSubject::Project => {}
            ProblemSubject::Path(ref path) => diagnostic.file = Some(clean(&self.show_path(path))),
            ProblemSubject::Place(location) => {
                let file = self.file(location.file);
                // A minified file is one huge line with every problem on it.
                let same = last_line.take().filter(|line| line.holds(location));
                let line = last_line.insert(same.unwrap_or_else(|| self.line_at(location)));
                let columns = line.columns(&file.text, location);
                let (snippet, underline) = line.excerpt(columns.clone());
                diagnostic.file = Some(clean(&self.show_path(&file.path)));
                diagnostic.line = Some(line.number);
                diagnostic.column = Some(columns.start + 1);
                diagnostic.snippet = Some(snippet);
                diagnostic.underline = underline;
            }
        }
        diagnostic
    }

    fn line_at(&self, location: Location) -> SourceLine {
        let text = &*self.file(location.file).text;
        let before = head(text, location.start);
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let content = text.split_at(start).1.lines().next().unwrap_or_default();
        let mut line = SourceLine {
            location: location.file.at(start..start + content.len()),
            number: before.matches('\n').count() + 1,
            chars: content.chars().collect(),
        };
        mask_credentials(&mut line.chars);
        if continues_credential(head(text, start).lines().next_back().unwrap_or_default(), content)
        {
            line.chars.iter_mut().filter(|c| **c != ' ').for_each(|c| *c = '*');
        }
        for secret in self.secrets.iter().filter(|secret| secret.file == location.file) {
            if secret.start < line.location.end && secret.end > start {
                let columns = line.columns(text, *secret);
                line.chars[columns].fill('*');
            }
        }
        line
    }
}

/// One line of a file, with its secrets masked.
struct SourceLine {
    location: Location,
    number: usize,
    chars: Vec<char>,
}

impl SourceLine {
    fn holds(&self, location: Location) -> bool {
        location.file == self.location.file
            && (self.location.start..=self.location.end).contains(&location.start)
    }

    /// The characters of this line that `location` covers.
    fn columns(&self, text: &str, location: Location) -> Range<usize> {
        let column = |byte: usize| {
            let before = head(text, byte.clamp(self.location.start, self.location.end));
            before.split_at(self.location.start).1.chars().count()
        };
        column(location.start)..column(location.end.max(location.start))
    }

    /// The text around `columns`, and where they lie in it.
    fn excerpt(&self, columns: Range<usize>) -> (String, Range<usize>) {
        let latest = self.chars.len().saturating_sub(SNIPPET_CHARS);
        let start = columns.start.saturating_sub(SNIPPET_CHARS / 2).min(latest);
        let end = self.chars.len().min(start + SNIPPET_CHARS);
        let part = |range: Range<usize>| self.chars[range].iter().copied().map(printable_char);
        let mut text = String::from(if start > 0 { "…" } else { "" });
        text.extend(part(start..columns.start));
        let from = text.len();
        text.extend(part(columns.start..columns.end.min(end)));
        let underline = from..text.len();
        text.extend(part(columns.end.min(end)..end));
        text.push_str(if end < self.chars.len() { "…" } else { "" });
        (text, underline)
    }
}
