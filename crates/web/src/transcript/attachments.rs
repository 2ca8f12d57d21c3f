//! The user's message as it was typed, with the files that the API appended to it set apart.

use maud::{Markup, html};

use super::typed;
use crate::artifacts::address;
use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::widgets::plain;

const MARK: &str = "Attached: `";

pub fn message(context: &PageContext, text: &str, extent: Extent) -> Markup {
    let (mut words, mut files) = (text, Vec::new());
    loop {
        let (before, last) = words.rsplit_once("\n\n").unwrap_or(("", words));
        let Some(path) = upload(last) else { break };
        files.push(path);
        words = before;
    }
    let (words, quoted) = words.split_at(first_quote(words).unwrap_or(words.len()));
    html! {
        (extent.show(words.trim_end(), typed))
        @if !files.is_empty() {
            .attached {
                @for path in files.iter().rev() {
                    a.tag href=(address(context.base, path)) { (plain(path.rsplit('/').next().unwrap_or(path))) }
                }
            }
        }
        @if !quoted.is_empty() {
            details.foldout { summary { "Attached text" } (extent.show(quoted, markdown)) }
        }
    }
}

/// Parses a paragraph that names an attached file, and returns its path among the artifacts.
fn upload(paragraph: &str) -> Option<&str> {
    let (path, size) = paragraph.strip_prefix(MARK)?.strip_suffix(" bytes)")?.rsplit_once("` (")?;
    size.parse::<u64>().ok()?;
    Some(path.rsplit_once("/artifacts/")?.1)
}

/// Finds where quoted attachments start. An agent that cannot open files is sent their text in the
/// message.
fn first_quote(text: &str) -> Option<usize> {
    text.match_indices(MARK).map(|(at, _)| at).find(|at| {
        let (before, after) = text.split_at(*at);
        (before.is_empty() || before.ends_with("\n\n"))
            && after.split_once('\n').is_some_and(|(_, rest)| rest.starts_with("\n```"))
    })
}
