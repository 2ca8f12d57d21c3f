//! Cuts a note into passages: a section, or a part of a long one.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};
use volery_spec::text::one_line;

/// With its headings, a passage fits in an embedding request of the default size.
const MAX_CHARS: usize = 1000;
const MAX_HEADING: usize = 120;

#[derive(Debug, PartialEq)]
pub(crate) struct Passage {
    /// The line of its first character, counted from 1.
    pub line: usize,
    pub heading: String,
    pub body: String,
}

pub(crate) fn of(note: &str) -> Vec<Passage> {
    let note = note.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (frontmatter, mut rest) = split_frontmatter(&note);
    let mut splitter = PassageSplitter { passages: Vec::new(), line: 1 };
    // A title in the frontmatter counts as a heading above all the others.
    let title = frontmatter.lines().find_map(|line| line.strip_prefix("title:"));
    let title = title.map(|title| one_line(title.trim().trim_matches(['"', '\'']), MAX_HEADING));
    let mut breadcrumbs: Vec<_> = title.map(|title| (None, title)).into_iter().collect();
    splitter.section(
        &breadcrumbs,
        &frontmatter.lines().map(|line| value_of(line).to_owned() + "\n").collect::<String>(),
    );
    let mut taken = 0;
    for (start, level, text) in headings(rest) {
        let section;
        (section, rest) = rest.split_at(start - taken);
        taken = start;
        splitter.section(&breadcrumbs, section);
        breadcrumbs.retain(|(above, _)| *above < Some(level));
        breadcrumbs.push((Some(level), one_line(&text, MAX_HEADING)));
    }
    splitter.section(&breadcrumbs, rest);
    splitter.passages
}

fn split_frontmatter(note: &str) -> (&str, &str) {
    let mut length = 0;
    for (number, line) in note.split_inclusive('\n').enumerate() {
        length += line.len();
        match (number, line.trim_end()) {
            (0, "---") => {}
            (0, _) | (1, "") => break,
            (_, "---" | "...") => return note.split_at(length),
            _ => {}
        }
    }
    ("", note)
}

/// Every note has the same keys, so only values are worth finding.
fn value_of(line: &str) -> &str {
    let is_key = |key: &str| key.trim().chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    match line.split_once(": ").or(line.strip_suffix(':').map(|key| (key, ""))) {
        Some((key, value)) if is_key(key) => value,
        _ if matches!(line.trim_end(), "---" | "...") => "",
        _ => line,
    }
}

/// Where each heading starts, with its level and plain text.
fn headings(markdown: &str) -> Vec<(usize, HeadingLevel, String)> {
    let mut found = Vec::new();
    let mut open: Option<(usize, HeadingLevel, String)> = None;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                open = Some((range.start, level, String::new()));
            }
            (Event::End(TagEnd::Heading(_)), _) => found.extend(open.take()),
            (Event::Text(part) | Event::Code(part), Some((.., text))) => text.push_str(&part),
            (Event::SoftBreak, Some((.., text))) => text.push(' '),
            _ => {}
        }
    }
    found
}

struct PassageSplitter {
    passages: Vec<Passage>,
    line: usize,
}

impl PassageSplitter {
    fn section(&mut self, breadcrumbs: &[(Option<HeadingLevel>, String)], text: &str) {
        let mut names: Vec<_> = breadcrumbs.iter().map(|(_, name)| name.as_str()).collect();
        names.dedup();
        let heading = names.join(" > ");
        for piece in pieces(text, MAX_CHARS) {
            let body = piece.trim_start_matches('\n');
            if body.contains(char::is_alphanumeric) {
                let line = self.line + (piece.len() - body.len());
                self.passages.push(Passage {
                    line,
                    heading: heading.clone(),
                    body: body.trim_end().into(),
                });
            }
            self.line += piece.matches('\n').count();
        }
    }
}

/// Splits `text` into pieces, preferring the end of a paragraph, then of a line, a sentence or a
/// word.
pub(crate) fn pieces(mut text: &str, max_chars: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.char_indices().nth(max_chars).map_or(text.len(), |(limit, _)| {
            let room = text.split_at(limit).0;
            let ends = ["\n\n", "\n", ". ", "。", "，", "、", " "].into_iter();
            let mut ends = ends.filter_map(|mark| Some(room.rfind(mark)? + mark.len()));
            ends.find(|end| *end > limit / 2).unwrap_or(limit)
        });
        let piece;
        (piece, text) = text.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}
