//! Turns a prompt's blocks into a message and its attachments.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource};
use url::Url;

use crate::exit::Failure;
use crate::session::{Attachment, mention};

/// A file stands in the text where the user named it.
pub fn message(blocks: Vec<ContentBlock>) -> Result<(String, Vec<Attachment>), Failure> {
    let (mut words, mut attachments) = (String::new(), Vec::new());
    let unsupported = |what| Failure::usage(format!("a prompt cannot hold {what}"));
    for block in blocks {
        let (text, attachment) = match block {
            ContentBlock::Text(text) => (text.text, None),
            ContentBlock::Image(image) => {
                let path = image.uri.as_deref().and_then(path_of);
                (String::new(), Some(Attachment::Image { path, base64: image.data }))
            }
            ContentBlock::ResourceLink(link) => {
                let file = |path| Attachment::File { path, lines: lines_of(&link.uri) };
                (name_of(&link.uri), path_of(&link.uri).map(file))
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(it) => {
                    let (path, text) = (path_of(&it.uri), it.text);
                    (name_of(&it.uri), Some(Attachment::Text { name: it.uri, path, text }))
                }
                EmbeddedResourceResource::BlobResourceContents(it) => {
                    let is_image = it.mime_type.is_none_or(|kind| kind.starts_with("image/"));
                    let attachment = match path_of(&it.uri) {
                        // Such as a PDF, which the file tool can read.
                        Some(path) if !is_image => Attachment::File { path, lines: None },
                        path => Attachment::Image { path, base64: it.blob },
                    };
                    (name_of(&it.uri), Some(attachment))
                }
                _ => return Err(unsupported("this kind of resource")),
            },
            _ => return Err(unsupported("audio, or a block of an unknown kind")),
        };
        let touches = !words.is_empty() && !words.ends_with(char::is_whitespace);
        if touches && text.starts_with(|c: char| !c.is_whitespace()) {
            words.push(' ');
        }
        words += &text;
        attachments.extend(attachment);
    }
    Ok((words, attachments))
}

fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

fn name_of(uri: &str) -> String {
    let name = path_of(uri).and_then(|path| Some(mention(path.file_name()?.to_str()?)));
    name.unwrap_or_else(|| uri.into())
}

/// Editors end a link to a selection with `#L10:20` or `#L10-L20`.
fn lines_of(uri: &str) -> Option<RangeInclusive<usize>> {
    let range = uri.rsplit_once("#L")?.1;
    let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
    let lines = first.parse().ok()?..=last.trim_start_matches('L').parse().ok()?;
    (*lines.start() > 0 && !lines.is_empty()).then_some(lines)
}
