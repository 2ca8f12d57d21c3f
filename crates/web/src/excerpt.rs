//! Bounds what one piece of text puts on a page.

use maud::{Markup, html};
use volery_project::disk::size;
use volery_spec::text::head;

/// The limit for a text that shares its page with others.
const EXCERPT_BYTES: usize = 8 << 10;
/// The limit for a text that has a page of its own.
pub const WHOLE_BYTES: usize = 2 << 20;

/// How much of a long text to show.
#[derive(Debug, Clone, Copy)]
pub enum Extent<'a> {
    /// Only the start, with a link to the page at this URL for the rest.
    Excerpt(&'a str),
    Whole,
}

impl Extent<'_> {
    pub fn show(self, text: &str, render: impl FnOnce(&str) -> Markup) -> Markup {
        let most = if matches!(self, Self::Whole) { WHOLE_BYTES } else { EXCERPT_BYTES };
        let shown = head(text, most);
        html! {
            (render(shown))
            @if shown.len() < text.len() {
                p.rest {
                    (size((text.len() - shown.len()) as u64)) " more. "
                    @match self {
                        Self::Excerpt(whole) => a href=(whole) { "Show all" },
                        Self::Whole => "The rest is too long to show.",
                    }
                }
            }
        }
    }
}
