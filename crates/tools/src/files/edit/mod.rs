//! Search and replace in a file's text.
//!
//! A model sees and sends LF. Matching ignores the difference from CRLF, new lines end as the
//! line at the match does, and every byte outside a match stays as it was.
//!
//! A search that is not in the text is read more loosely, but only in ways that leave no doubt of the
//! edit that was meant. Otherwise the error shows the nearest lines.

mod indentation;
mod loose;
mod nearest;
mod numbers;

use std::ops::Range;

use volery_spec::ToolError;

pub(super) use numbers::without_numbers;

pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_LISTED_LINES: usize = 10;

#[derive(Debug, Clone)]
pub(crate) struct Edit {
    pub search: String,
    pub replace: String,
    pub scope: Scope,
}

/// Which occurrences of the search are meant.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Scope {
    Only,
    All,
    /// Whole lines, as in a hunk of a patch. They must occur once, or else come first below the one
    /// line that is `below`.
    Lines {
        below: Option<String>,
    },
}

pub(super) struct Edited {
    pub text: String,
    pub count: usize,
    /// The line of the first match, if the search was not there exactly.
    pub loosely_at: Option<usize>,
}

struct Replacement {
    range: Range<usize>,
    /// `None` where the search fits but it is unclear what to put there.
    text: Option<String>,
}

impl Edit {
    /// Unless `may_quote`, an error gives only the numbers of lines.
    pub(super) fn apply(
        &self,
        text: &str,
        may_quote: &dyn Fn() -> bool,
    ) -> Result<Edited, ToolError> {
        let [mut plain, search, replace] =
            [text, &self.search, &self.replace].map(|it| it.replace("\r\n", "\n"));
        let edit = Self { search, replace, scope: self.scope.clone() };

        // A model cannot see whether the last line has an end.
        let is_padded = !plain.ends_with('\n')
            && (matches!(edit.scope, Scope::Lines { .. }) || !plain.contains(&edit.search));
        if is_padded {
            plain.push('\n');
        }
        let mut found = edit.exact_matches(&plain)?;
        let is_exact = !found.is_empty();
        if !is_exact {
            found = loose::matches(&plain, &edit);
        }
        if let Some(unnumbered) = found.is_empty().then(|| numbers::unnumbered(&edit)).flatten() {
            found = unnumbered.exact_matches(&plain)?;
            if found.is_empty() {
                found = loose::matches(&plain, &unnumbered);
            }
        }

        let found = edit.meant(&plain, found)?;
        let changes: Option<Vec<_>> =
            found.iter().map(|it| Some((it.range.clone(), it.text.as_deref()?))).collect();
        let Some(changes) = changes.filter(|changes| !changes.is_empty()) else {
            return Err(nearest::not_found(&plain, &edit, may_quote()).into());
        };
        let mut new = spliced(text, &plain, &changes);
        if is_padded && changes.last().is_some_and(|(range, _)| range.end == plain.len()) {
            new.truncate(crate::content::lines::without_line_end(new.as_bytes()).len());
        }
        let loosely_at =
            changes.first().filter(|_| !is_exact).map(|it| line_at(&plain, it.0.start));
        Ok(Edited { text: new, count: changes.len(), loosely_at })
    }

    /// Where only one is meant, those that overlap count too, and a long list is cut.
    fn exact_matches(&self, text: &str) -> Result<Vec<Replacement>, ToolError> {
        let starts: Vec<_> = match self.scope {
            Scope::All => text.match_indices(&self.search).map(|(start, _)| start).collect(),
            Scope::Only => starts_of(text, &self.search).collect(),
            // With the line end before it, which the first line is given.
            Scope::Lines { .. } => {
                starts_of(&format!("\n{text}"), &format!("\n{}", self.search)).collect()
            }
        };
        let each = self.replace.len() + self.replace.matches('\n').count();
        let copies = if self.scope == Scope::All { starts.len() } else { 1 };
        if copies.saturating_mul(each) as u64 > MAX_FILE_BYTES {
            return Err("the result would be too large to patch; use the shell".into());
        }
        let replacement = |start: usize| Replacement {
            range: start..start + self.search.len(),
            text: Some(self.replace.clone()),
        };
        Ok(starts.into_iter().map(replacement).collect())
    }

    /// Those of the matches that are to be replaced.
    fn meant(
        &self,
        text: &str,
        mut found: Vec<Replacement>,
    ) -> Result<Vec<Replacement>, ToolError> {
        if self.scope == Scope::All {
            found.dedup_by(|next, kept| next.range.start < kept.range.end);
            return Ok(found);
        }
        if let Scope::Lines { below: Some(anchor) } = &self.scope
            && let Some(start) = only_line(text, anchor)
        {
            return Ok(found.into_iter().find(|it| it.range.start >= start).into_iter().collect());
        }
        if found.len() <= 1 {
            return Ok(found);
        }
        let lines = found.iter().take(MAX_LISTED_LINES).map(|it| line_at(text, it.range.start));
        let mut lines: Vec<_> = lines.map(|line| line.to_string()).collect();
        lines.dedup();
        Err(format!(
            "`search` occurs {}{} times, at line {}{}; include more of the text around it{}",
            if found.len() == MAX_MATCHES { "at least " } else { "" },
            found.len(),
            lines.join(", "),
            if found.len() > MAX_LISTED_LINES { " and more" } else { "" },
            if self.scope == Scope::Only { ", or set `replaceAll`" } else { "" },
        )
        .into())
    }
}

/// Bounds the time that a search takes in a text that repeats itself.
const MAX_MATCHES: usize = 200;

/// Where `search` starts, overlaps included.
fn starts_of<'a>(text: &'a str, search: &'a str) -> impl Iterator<Item = usize> + 'a {
    let next = move |start: &usize| {
        let from = text.ceil_char_boundary(start + 1);
        Some(from + text.get(from..)?.find(search)?)
    };
    std::iter::successors(text.find(search), next).take(MAX_MATCHES)
}

fn line_at(text: &str, at: usize) -> usize {
    1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count()
}

/// The start of the line that is `wanted`, if there is just one.
fn only_line(text: &str, wanted: &str) -> Option<usize> {
    let mut lines = text.lines().filter(|line| line.trim() == wanted.trim());
    let line = lines.next().filter(|_| lines.next().is_none())?;
    Some(line.as_ptr().addr() - text.as_ptr().addr())
}

/// Makes the changes in `text`. Their ranges are in `plain`, which is the text with LF for CRLF.
fn spliced(text: &str, plain: &str, changes: &[(Range<usize>, &str)]) -> String {
    // Where in `plain` each line end stands, and which of them lost a CR.
    let crlf: Vec<_> =
        text.match_indices("\r\n").zip(0..).map(|((at, _), lost)| at - lost).collect();
    let ends = plain.match_indices('\n').map(|(at, _)| at);
    let line_ends: Vec<_> = ends.filter(|at| at + crlf.len() < text.len()).collect();
    let in_text = |at: usize| text.len().min(at + crlf.partition_point(|end| *end < at));

    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for (range, new) in changes {
        let next_end = line_ends.get(line_ends.partition_point(|end| *end < range.start));
        let uses_crlf =
            next_end.or(line_ends.last()).is_some_and(|it| crlf.binary_search(it).is_ok());
        result.extend(text.get(done..in_text(range.start)));
        result += &new.replace('\n', if uses_crlf { "\r\n" } else { "\n" });
        done = in_text(range.end);
    }
    result.extend(text.get(done..));
    result
}
