//! The user's message as it was typed, with the files that the API appended to it set apart.

use maud::{Markup, html};
use volery_core::Attached;

use super::typed;
use crate::artifacts::address;
use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::widgets::plain;

pub fn message(
    context: &PageContext,
    text: &str,
    attached: Option<&Attached>,
    extent: Extent,
) -> Markup {
    let parts = attached.and_then(|it| Some((it, text.strip_prefix(&it.words)?)));
    let Some((Attached { words, files, .. }, rest)) = parts else {
        return extent.show(text.trim_end(), typed);
    };
    html! {
        (extent.show(words.trim_end(), typed))
        @if !files.is_empty() {
            .attached {
                @for path in files {
                    a.tag href=(address(context.base, path)) { (plain(path.rsplit('/').next().unwrap_or(path))) }
                }
            }
        } @else {
            details.foldout { summary { "Attached text" } (extent.show(rest.trim_start(), markdown)) }
        }
    }
}
