//! Problems as people and programs read them. Their text is free of secrets and control characters.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

const MAX_PRINTED: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Severity")]
pub enum DiagnosticLevel {
    /// The configuration cannot be loaded.
    Error,
    /// Probably not what was meant.
    Notice,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Diagnostic {
    pub severity: DiagnosticLevel,
    /// Relative to the working directory, if it lies below it.
    pub file: Option<String>,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// The column in characters, counted from 1.
    pub column: Option<usize>,
    pub message: String,
    pub help: Option<String>,
    /// The line, or the part of a long line around the column.
    pub snippet: Option<String>,
    /// The bytes of `snippet` to underline.
    #[serde(skip)]
    pub(crate) underline: Range<usize>,
}

impl Diagnostic {
    /// An error about a whole line, which is not shown.
    pub fn error(file: &str, line: usize, message: &str, help: &str) -> Self {
        Self {
            severity: DiagnosticLevel::Error,
            file: Some(file.into()),
            line: Some(line),
            column: Some(1),
            message: message.into(),
            help: Some(help.into()),
            snippet: None,
            underline: 0..0,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.severity {
            DiagnosticLevel::Error => Level::ERROR,
            DiagnosticLevel::Notice => Level::WARNING.with_name("notice"),
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(file) = &self.file {
            // The origin is passed separately, since a shortened snippet would give the wrong
            // column.
            group = group.element(match self.line.zip(self.column) {
                Some((line, column)) => Origin::path(file).line(line).char_column(column),
                None => Origin::path(file),
            });
        }
        if let Some((snippet, line)) = self.snippet.as_ref().zip(self.line) {
            let underline = AnnotationKind::Primary.span(self.underline.clone());
            group = group.element(Snippet::source(snippet).line_start(line).annotation(underline));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        let rendered = Renderer::plain().render(&[group]);
        // A snippet with no path of its own gets an empty heading.
        let lines: Vec<_> = rendered.lines().filter(|line| line.trim() != ":::").collect();
        f.write_str(&lines.join("\n"))
    }
}

/// Diagnostics in the order of their files and lines. Serializes as a list.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Diagnostics {
    pub(crate) list: Vec<Diagnostic>,
    /// How many more were found than are kept.
    pub(crate) dropped: usize,
}

impl Diagnostics {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.list.iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Blank lines between diagnostics, and no line end after the last.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.iter().take(MAX_PRINTED).enumerate() {
            write!(f, "{}{diagnostic}", if index == 0 { "" } else { "\n\n" })?;
        }
        match self.len().saturating_sub(MAX_PRINTED) + self.dropped {
            0 => Ok(()),
            more => write!(f, "\n\n… and {more} more"),
        }
    }
}

impl std::error::Error for Diagnostics {}

impl Serialize for Diagnostics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.list.serialize(serializer)
    }
}
