//! Puts a tool's result as text and at most one image. Content that a model cannot take is replaced
//! by a note.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::CallResult;

/// The largest image that providers accept, in bytes of base64.
const MAX_IMAGE: usize = 5_000_000;
/// How the base64 of each format that providers take begins. A server's own label may be wrong.
const IMAGE_STARTS: [(&str, &str); 4] = [
    ("iVBORw0KGg", "image/png"),
    ("/9j/", "image/jpeg"),
    ("R0lGOD", "image/gif"),
    ("UklGR", "image/webp"),
];

pub(crate) fn of(result: CallToolResult) -> CallResult {
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let (mut parts, mut image) = (Vec::new(), None);
    for block in result.content {
        parts.push(match block {
            ContentBlock::Text(content) => content.text,
            ContentBlock::Image(content) => match media_type(&content.data) {
                Some(media_type) if image.is_none() => {
                    image = Some((media_type.to_owned(), content.data));
                    "[An image is attached.]".into()
                }
                Some(_) => "[A further image is left out.]".into(),
                None => "[An image is left out, for its size or format.]".into(),
            },
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("{uri}:\n{text}")
                }
                ResourceContents::BlobResourceContents { uri, .. } => {
                    format!("[The binary resource {uri} is left out.]")
                }
                _ => "[A resource is left out.]".into(),
            },
            ContentBlock::ResourceLink(link) => {
                format!("[Resource {}: {}]", link.name, link.uri)
            }
            _ => "[Audio or other media is left out.]".into(),
        });
    }
    // Structured content only repeats the text, so it is used only where there is no text.
    parts.extend(result.structured_content.filter(|_| !has_text).map(|value| value.to_string()));
    let mut text = parts.join("\n");
    if text.trim().is_empty() {
        text = "[The tool returned nothing.]".into();
    }
    CallResult { text, image, failed: result.is_error == Some(true) }
}

fn media_type(data: &str) -> Option<&'static str> {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let is_sound = data.len() <= MAX_IMAGE
        && data.len().is_multiple_of(4)
        && data.trim_end_matches('=').bytes().all(is_digit);
    IMAGE_STARTS.iter().find(|(start, _)| is_sound && data.starts_with(start)).map(|known| known.1)
}
