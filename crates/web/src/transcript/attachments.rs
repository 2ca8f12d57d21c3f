//! The user's message as it was typed, with the files that the API appended to it set apart.

use maud::{Markup, html};
use volery_project::wording::attachments::AttachedMessage;

use super::typed;
use crate::artifacts::address;
use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::widgets::plain;

pub fn message(context: &PageContext, text: &str, extent: Extent) -> Markup {
    let AttachedMessage { words, files, quoted } = AttachedMessage::read(text);
    html! {
        (extent.show(words, typed))
        @if !files.is_empty() {
            .attached {
                @for path in files {
                    a.tag href=(address(context.base, path)) { (plain(path.rsplit('/').next().unwrap_or(path))) }
                }
            }
        }
        @if !quoted.is_empty() {
            details.foldout { summary { "Attached text" } (extent.show(quoted, markdown)) }
        }
    }
}
