//! Puts a tool's result as text and at most one image. Content that a model cannot take is replaced
//! by a note.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use volery_spec::text::one_line;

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

/// How many brackets of a text are tried as the start of its JSON.
const MAX_STARTS: usize = 8;

pub(crate) fn of(result: CallToolResult) -> CallResult {
    let texts = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str()));
    let texts: Vec<&str> = texts.collect();
    let structured = result.structured_content.filter(|value| !holds(&texts, value));
    let mut content = Content::default();
    for block in result.content {
        match block {
            ContentBlock::Text(block) => content.parts.push(block.text),
            ContentBlock::Image(block) => content.add_image(block.data),
            ContentBlock::Resource(embedded) => content.add_resource(embedded.resource),
            ContentBlock::ResourceLink(link) => {
                let about = describe(&link.uri, &link.name, &link.mime_type, &link.description);
                content.parts.push(format!("[A link to the server's resource {about}]"));
            }
            _ => content.parts.push("[Audio or other media is left out.]".into()),
        }
    }
    content.parts.extend(structured.map(|value| value.to_string()));
    content.finish(result.is_error == Some(true))
}

pub(crate) fn of_read(resources: Vec<ResourceContents>) -> CallResult {
    let mut content = Content::default();
    resources.into_iter().for_each(|resource| content.add_resource(resource));
    content.finish(false)
}

/// A resource or a template, on one line.
pub(crate) fn describe(
    uri: &str,
    name: &str,
    media_type: &Option<String>,
    description: &Option<String>,
) -> String {
    let media_type = media_type.as_ref().map(|it| format!(", {it}")).unwrap_or_default();
    let description = description.as_ref().filter(|it| !it.trim().is_empty());
    let description = description.map(|it| format!(": {it}")).unwrap_or_default();
    format!("{uri} {}", one_line(&format!("({name}{media_type}){description}"), 400))
}

#[derive(Default)]
struct Content {
    parts: Vec<String>,
    image: Option<(String, String)>,
}

impl Content {
    fn add_image(&mut self, data: String) {
        let note = match media_type(&data) {
            Some(media_type) if self.image.is_none() => {
                self.image = Some((media_type.to_owned(), data));
                "[An image is attached.]"
            }
            Some(_) => "[A further image is left out.]",
            None => "[An image is left out, for its size or format.]",
        };
        self.parts.push(note.into());
    }

    fn add_resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                self.parts.push(format!("{uri}:\n{text}"));
            }
            ResourceContents::BlobResourceContents { uri, blob, .. }
                if media_type(&blob).is_some() =>
            {
                self.parts.push(format!("{uri}:"));
                self.add_image(blob);
            }
            ResourceContents::BlobResourceContents { uri, blob, mime_type, .. } => {
                // Servers send any file whose type they do not know as a blob.
                let bytes = BASE64_STANDARD.decode(&blob).ok();
                let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                self.parts.push(match text.filter(|text| !text.contains('\0')) {
                    Some(text) => format!("{uri}:\n{text}"),
                    None => format!(
                        "[The resource {uri} is left out, being binary ({}).]",
                        one_line(mime_type.as_deref().unwrap_or("of unknown type"), 100)
                    ),
                });
            }
            _ => self.parts.push("[A resource is left out.]".into()),
        }
    }

    fn finish(self, failed: bool) -> CallResult {
        let mut text = self.parts.join("\n");
        if text.trim().is_empty() {
            text = "[The tool returned nothing.]".into();
        }
        CallResult { text, image: self.image, failed }
    }
}

/// Whether the texts already say all that the structured result does.
fn holds(texts: &[&str], value: &Value) -> bool {
    let is_in = |text: &&str| {
        let starts = text.match_indices(['{', '[']).take(MAX_STARTS);
        starts.filter_map(|(start, _)| text.get(start..)).any(|rest| {
            let first = serde_json::Deserializer::from_str(rest).into_iter::<Value>().next();
            first.is_some_and(|found| found.is_ok_and(|found| found == *value))
        })
    };
    match value {
        Value::Null => true,
        Value::Object(fields) if fields.is_empty() => !texts.is_empty(),
        // SDKs put a result that is no object under one key, and send the bare value as text.
        Value::Object(fields)
            if fields.len() == 1 && fields.values().all(|it| spell(texts, it)) =>
        {
            true
        }
        _ => spell(texts, value) || texts.iter().any(is_in),
    }
}

/// Whether the texts are the value and no more: one for all of it, or one for each item.
fn spell(texts: &[&str], value: &Value) -> bool {
    let is = |text: &str, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|read| read == *value)
    };
    let is_itemised = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| is(text, item))
    };
    matches!(texts, [text] if is(text, value)) || value.as_array().is_some_and(is_itemised)
}

fn media_type(data: &str) -> Option<&'static str> {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let is_sound = data.len() <= MAX_IMAGE
        && data.len().is_multiple_of(4)
        && data.trim_end_matches('=').bytes().all(is_digit);
    IMAGE_STARTS.iter().find(|(start, _)| is_sound && data.starts_with(start)).map(|known| known.1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn told(texts: &[&str], structured: Value) -> String {
        let content: Vec<_> = texts.iter().map(|it| json!({"type": "text", "text": it})).collect();
        let result = json!({"content": content, "structuredContent": structured});
        of(serde_json::from_value(result).unwrap()).text
    }

    #[test]
    fn a_structured_result_is_added_unless_the_text_holds_it() {
        for (texts, structured) in [
            (&["{\n  \"b\": \"\\u00e9\",\n  \"a\": 1\n}"][..], json!({"a": 1, "b": "é"})),
            (&["Found [2]:\n```json\n{\"a\": 1, \"b\": 2}\n```"], json!({"a": 1, "b": 2})),
            (&["Found 2.", "{\"a\": 1}"], json!({"a": 1})),
            (&["5"], json!({"result": 5})),
            (&["a file's text"], json!({"content": "a file's text"})),
            (&["wren", "{\"a\": 1}"], json!({"result": ["wren", {"a": 1}]})),
            (&["Done."], json!({})),
        ] {
            assert_eq!(told(texts, structured), texts.join("\n"));
        }
        for (text, structured) in [
            ("Found 2.", json!({"birds": ["avocet", "bittern"]})),
            ("Found 12.", json!({"a": 1, "b": 2})),
            ("{\"a\": 1}", json!({"a": 1, "b": 2})),
            ("Done.", json!({"result": []})),
        ] {
            assert_eq!(told(&[text], structured.clone()), format!("{text}\n{structured}"));
        }
        assert_eq!(told(&[], json!({"result": []})), r#"{"result":[]}"#);
    }

    #[test]
    fn resources_in_a_result_are_shown_linked_or_named() {
        let blob = |uri: &str, bytes: &[u8]| {
            let blob = BASE64_STANDARD.encode(bytes);
            json!({"type": "resource", "resource": {"uri": uri, "blob": blob, "mimeType": "a/b"}})
        };
        let link = json!({"type": "resource_link", "uri": "n://1", "name": "One", "description": "A\nnote"});
        let png = blob("n://4", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
        let content = json!([link, blob("n://2", "鸟".as_bytes()), blob("n://3", b"\xff\0"), png]);
        let result = of(serde_json::from_value(json!({"content": content})).unwrap());
        let expected = "[A link to the server's resource n://1 (One): A note]\nn://2:\n鸟\n\
                        [The resource n://3 is left out, being binary (a/b).]\n\
                        n://4:\n[An image is attached.]";
        assert_eq!(result.text, expected);
        assert_eq!(result.image.unwrap().0, "image/png");
    }
}
