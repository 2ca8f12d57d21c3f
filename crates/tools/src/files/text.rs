//! Turns text as the model saw it back into the file's own form, when the file is written.
//!
//! A model sees Unicode with LF, masks in place of secrets, and long lines cut. A line that it gives
//! back as it saw it becomes the line that it stood for. Where that is in doubt, the write is refused.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};
use volery_secrets::MASK;
use volery_spec::ToolError;

use crate::content::decode::{OR_UNREADABLE_TEXT, encoding_of, is_legacy};
use crate::content::lines::{CUT_MARK, shown_line};
use crate::content::pdf::is_pdf;
use crate::context::ToolContext;
use crate::masking::holds_mask;
use crate::paths::{open, reason};

/// A text file's content.
#[derive(Clone)]
pub(super) struct FileText {
    pub body: String,
    encoding: &'static Encoding,
    /// Whether it starts with a byte order mark.
    is_marked: bool,
}

/// Why a file gives no `FileText`.
pub(super) enum NotText {
    Missing,
    /// No read has shown any of it.
    Binary,
    Pdf,
    /// Its text would not give the same bytes again, from this line on.
    Lossy(&'static Encoding, usize),
    TooLarge(u64),
    Unreadable(String),
}

impl From<NotText> for ToolError {
    fn from(why: NotText) -> Self {
        match why {
            NotText::Missing => reason(io::ErrorKind::NotFound.into()).into(),
            NotText::Binary => format!("is a binary file, {OR_UNREADABLE_TEXT}").into(),
            NotText::Pdf => "is a PDF, whose text cannot be edited".into(),
            NotText::Lossy(encoding, line) => format!(
                "line {line} has bytes that are not valid {}, which an edit would lose; convert or \
                 edit the file with the shell",
                encoding.name()
            )
            .into(),
            NotText::TooLarge(max) => {
                format!("is over {} MiB; edit it with the shell", max >> 20).into()
            }
            NotText::Unreadable(why) => why.into(),
        }
    }
}

impl FileText {
    pub fn of(content: &str) -> Self {
        let rest = content.strip_prefix('\u{feff}');
        Self { body: rest.unwrap_or(content).into(), encoding: UTF_8, is_marked: rest.is_some() }
    }

    pub fn read(real: &Path, max_bytes: u64) -> Result<Self, NotText> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => NotText::Missing,
            _ => NotText::Unreadable(error.to_string()),
        };
        let (file, metadata) = open(real).map_err(failed)?;
        if metadata.is_dir() {
            return Err(NotText::Unreadable("is a folder".into()));
        }
        let mut bytes = Vec::new();
        file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > max_bytes {
            return Err(NotText::TooLarge(max_bytes));
        }
        if is_pdf(&bytes) {
            return Err(NotText::Pdf);
        }
        let is_marked = Encoding::for_bom(&bytes).is_some();
        if !is_marked && bytes.contains(&0) {
            return Err(NotText::Binary);
        }
        let (body, encoding, _) = encoding_of(&bytes).decode(&bytes);
        if body.contains('\0') {
            return Err(NotText::Binary);
        }
        let text = Self { body: body.into(), encoding, is_marked };
        let again = text.bytes();
        if again != bytes {
            let same = bytes.iter().zip(again.iter()).take_while(|(old, new)| old == new);
            let line = 1 + same.filter(|(byte, _)| **byte == b'\n').count();
            return Err(NotText::Lossy(encoding, line));
        }
        Ok(text)
    }

    pub fn with_body(&self, body: String) -> Self {
        Self { body, ..*self }
    }

    /// Right only if it has passed [`Self::check_encodable`].
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        let units = || "\u{feff}".encode_utf16().chain(self.body.encode_utf16());
        match self.encoding {
            it if it == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            _ if self.is_marked => format!("\u{feff}{}", self.body).into_bytes().into(),
            it => it.encode(&self.body).0,
        }
    }

    /// The name of its encoding, if that is no form of Unicode.
    pub fn legacy_encoding(&self) -> Option<&'static str> {
        is_legacy(self.encoding).then(|| self.encoding.name())
    }

    pub fn check_encodable(&self) -> Result<(), ToolError> {
        let Some(name) = self.legacy_encoding() else { return Ok(()) };
        let is_lost = |text: &str| {
            self.encoding.decode_without_bom_handling(&self.encoding.encode(text).0).0 != text
        };
        let Some(line) = self.body.lines().find(|line| is_lost(line)) else { return Ok(()) };
        let lost = line.chars().find(|it| is_lost(&it.to_string())).unwrap_or_default();
        Err(format!(
            "is in {name}, which has no `{lost}`. Do without it, or convert the file with the shell"
        )
        .into())
    }

    /// As `file.read` shows it, without the numbers.
    pub fn as_shown(&self, context: &ToolContext) -> String {
        let lines = shown_lines(&self.body, context).into_iter();
        lines.map(|(shown, line)| shown + if line.end.is_empty() { "" } else { "\n" }).collect()
    }

    /// `content` in this file's form. Content that has a CRLF of its own keeps its line ends.
    pub fn replaced_by(&self, content: &str, context: &ToolContext) -> Result<Self, ToolError> {
        let new = Self::of(content);
        let is_marked = self.is_marked || new.is_marked && self.encoding == UTF_8;
        let encoding = self.encoding;
        let keeps_ends = self.body.contains("\r\n") && !new.body.contains("\r\n");
        if !keeps_ends && !has_stand_in(&new.body) {
            return Ok(Self { encoding, is_marked, ..new });
        }
        let old = shown_lines(&self.body, context);
        let new: Vec<_> = TextLine::all(&new.body).collect();
        let crlf_lines = old.iter().filter(|(_, line)| line.end == "\r\n").count();
        let usual_end =
            if 2 * crlf_lines >= self.body.matches('\n').count() { "\r\n" } else { "\n" };
        let mut meanings: HashMap<&str, HashSet<&str>> = HashMap::new();
        for (shown, line) in old.iter().filter(|(shown, _)| has_stand_in(shown)) {
            meanings.entry(shown).or_default().insert(line.text);
        }
        let has_masks = old.iter().any(|(shown, line)| shown.contains(MASK) && shown != line.text);
        let may_be_mask = has_masks
            || holds_mask(content) && !holds_mask(&self.body) && context.may_have_seen_mask();
        let may_be_cut = old.iter().any(|(shown, _)| shown.ends_with(CUT_MARK));

        let mut body = String::with_capacity(content.len());
        for (number, (line, same)) in (1..).zip(new.iter().zip(aligned(&old, &new))) {
            let known = meanings.get(line.text);
            body += match (known.filter(|it| it.len() == 1).and_then(|it| it.iter().next()), same) {
                (Some(only), _) => only,
                // Two secrets can look the same, and then only the line above tells which is meant.
                (None, Some(UnchangedLine { line, follows_same: true })) => line.text,
                _ if may_be_mask
                    && (holds_mask(line.text) || has_masks && line.text.contains(MASK)) =>
                {
                    return Err(format!("line {number} has {}", context.mask_advice()).into());
                }
                _ if line.text.ends_with(CUT_MARK) && may_be_cut => {
                    return Err(format!(
                        "line {number} was cut when it was shown to you. Keep it as it was shown, or edit within it with `file.patch`"
                    ).into());
                }
                _ => line.text,
            };
            body += match same.map(|it| it.line.end).filter(|end| !end.is_empty()) {
                _ if !keeps_ends || line.end.is_empty() => line.end,
                end => end.unwrap_or(usual_end),
            };
        }
        Ok(Self { body, encoding, is_marked })
    }
}

pub(super) fn has_stand_in(text: &str) -> bool {
    text.contains(MASK) || text.contains(CUT_MARK)
}

#[derive(Clone, Copy)]
struct TextLine<'a> {
    text: &'a str,
    end: &'a str,
}

impl<'a> TextLine<'a> {
    fn all(text: &'a str) -> impl Iterator<Item = Self> {
        text.split_inclusive('\n').map(|whole| {
            let (text, end) = whole.split_at(whole.lines().next().map_or(0, str::len));
            Self { text, end }
        })
    }
}

fn shown_lines<'a>(text: &'a str, context: &ToolContext) -> Vec<(String, TextLine<'a>)> {
    context.secrets.learn_keys(text);
    let shown = |text| shown_line(text, &context.secrets);
    TextLine::all(text).map(|line| (shown(line.text), line)).collect()
}

/// The old line that a new one repeats.
#[derive(Clone, Copy)]
struct UnchangedLine<'a> {
    line: TextLine<'a>,
    /// Whether the line above is unchanged too, or both are the first line.
    follows_same: bool,
}

/// For each new line, the old line that it repeats.
fn aligned<'a>(
    old: &[(String, TextLine<'a>)],
    new: &[TextLine<'_>],
) -> Vec<Option<UnchangedLine<'a>>> {
    let shown: Vec<&str> = old.iter().map(|(shown, _)| shown.as_str()).collect();
    let given: Vec<&str> = new.iter().map(|line| line.text).collect();
    // Past the deadline fewer lines are matched, which can only lead to a refusal.
    let deadline = Instant::now() + Duration::from_secs(1);
    let mut same = vec![None; new.len()];
    for op in capture_diff_slices_deadline(Algorithm::Patience, &shown, &given, Some(deadline)) {
        if let DiffOp::Equal { old_index, new_index, len } = op {
            let pairs = old.iter().skip(old_index).zip(same.iter_mut().skip(new_index));
            for (index, ((_, line), slot)) in pairs.take(len).enumerate() {
                let follows_same = index > 0 || old_index + new_index == 0;
                *slot = Some(UnchangedLine { line: *line, follows_same });
            }
        }
    }
    same
}
