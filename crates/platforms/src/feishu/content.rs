//! Each type of message as plain text.

use serde_json::Value;

use super::mention::UserMention;

const EVERYONE: &str = "@_all";
/// A post may come in several languages, which say the same.
const LOCALES: [&str; 3] = ["zh_cn", "en_us", "ja_jp"];

pub(super) struct ContentReader<'a> {
    pub mentions: &'a [UserMention],
    pub bot: &'a str,
}

impl ContentReader<'_> {
    pub fn text(&self, kind: &str, content: &str) -> String {
        let text = match (kind, serde_json::from_str::<Value>(content)) {
            ("merge_forward", _) => "[forwarded messages]".into(),
            (_, Err(_)) => self.with_names(content),
            ("text", Ok(body)) => self.with_names(field(&body, "text")),
            ("post", Ok(body)) => self.post(&body),
            ("interactive", Ok(body)) => format!("[card]\n{}", self.post(&body)),
            ("todo", Ok(body)) => format!("[task]\n{}", self.post(&body["summary"])),
            (_, Ok(body)) => placeholder(kind, &body),
        };
        text.trim().into()
    }

    fn post(&self, body: &Value) -> String {
        let body = body.get("post").unwrap_or(body);
        let others = body.as_object().into_iter().flat_map(|locales| locales.values());
        let versions = [body].into_iter().chain(LOCALES.map(|name| &body[name])).chain(others);
        versions.map(|it| self.document(it)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    fn document(&self, document: &Value) -> String {
        let title = Some(field(document, "title").to_owned()).filter(|title| !title.is_empty());
        let lines = list(&document["content"]).chain(list(&document["elements"]));
        title.into_iter().chain(lines.map(|line| self.line(line))).collect::<Vec<_>>().join("\n")
    }

    fn line(&self, elements: &Value) -> String {
        let (mut line, mut follows_block) = (String::new(), false);
        for element in list(elements) {
            let is_block = matches!(field(element, "tag"), "code_block" | "hr");
            if (is_block || follows_block) && !line.is_empty() {
                line.push('\n');
            }
            line += &self.element(element);
            follows_block = is_block;
        }
        line
    }

    fn element(&self, element: &Value) -> String {
        let text = field(element, "text");
        match field(element, "tag") {
            // Without the marks, a word that was struck out would read as if it were meant.
            "text" if list(&element["style"]).any(|style| style == "lineThrough") => {
                format!("~~{text}~~")
            }
            "text" => text.into(),
            "md" => self.with_names(text),
            "a" => match field(element, "href") {
                href if text.is_empty() || text == href => href.into(),
                "" => text.into(),
                href => format!("[{text}]({href})"),
            },
            "at" => {
                let id = field(element, "user_id");
                let mention = self.mentions.iter().find(|it| it.key == id || it.is_of(id));
                match (mention, field(element, "user_name")) {
                    (Some(mention), _) => self.name(mention),
                    _ if id == self.bot => String::new(),
                    _ if id == EVERYONE || id == "all" => "@all".into(),
                    (None, "") => format!("@{}", id.trim_start_matches('@')),
                    (None, name) => format!("@{name}"),
                }
            }
            "emotion" => format!(":{}:", field(element, "emoji_type")),
            "code_block" => {
                let language = field(element, "language").to_lowercase();
                format!("```{language}\n{}\n```", text.trim_end_matches('\n'))
            }
            "hr" => "---".into(),
            "note" => self.line(&element["elements"]),
            "" => text.into(),
            other => placeholder(other, element),
        }
    }

    /// Replaces the keys of mentions with names. It takes one pass, so that a name which looks like
    /// a key is left alone.
    fn with_names(&self, text: &str) -> String {
        let (mut named, mut rest) = (String::new(), text);
        while let Some(at) = rest.find("@_") {
            let (before, from) = rest.split_at(at);
            named += before;
            let after = |key: &str| {
                let after = from.strip_prefix(key).filter(|_| !key.is_empty());
                after.filter(|after| !after.starts_with(|c: char| c.is_ascii_digit()))
            };
            let mention =
                self.mentions.iter().find_map(|it| Some((self.name(it), after(&it.key)?)));
            let (name, after) = mention
                .or_else(|| Some(("@all".into(), after(EVERYONE)?)))
                .unwrap_or_else(|| ("@_".into(), from.split_at(2).1));
            rest = after.strip_prefix(' ').filter(|_| name.is_empty()).unwrap_or(after);
            named += &name;
        }
        named + rest
    }

    /// The text for a mention, which is empty for a mention of the bot.
    fn name(&self, mention: &UserMention) -> String {
        match mention.name.as_deref() {
            _ if mention.is_of(self.bot) => String::new(),
            _ if mention.key == EVERYONE => "@all".into(),
            None | Some("") => mention.key.clone(),
            Some(name) => format!("@{name}"),
        }
    }
}

/// Stands in for content that is not text: its kind, and the fields that identify it.
fn placeholder(kind: &str, body: &Value) -> String {
    let (name, fields): (_, &[&str]) = match kind {
        "image" | "img" => ("image", &["image_key"]),
        "media" | "video" => ("video", &["file_name", "file_key"]),
        "file" | "folder" | "audio" | "sticker" => (kind, &["file_name", "file_key"]),
        "share_chat" => ("chat", &["chat_id"]),
        "share_user" => ("person", &["user_id"]),
        "location" => (kind, &["name", "latitude", "longitude"]),
        "calendar" | "general_calendar" | "share_calendar_event" => ("event", &["summary"]),
        "video_chat" => ("call", &["topic"]),
        "vote" => ("poll", &["topic", "options"]),
        _ => (kind, &["text"]),
    };
    let values = fields.iter().flat_map(|name| list(&body[name]).chain([&body[name]]));
    let details: Vec<_> = values
        .filter_map(|value| match value {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
        .collect();
    if details.is_empty() {
        format!("[{name}]")
    } else {
        format!("[{name}: {}]", details.join(", "))
    }
}

fn field<'a>(value: &'a Value, name: &str) -> &'a str {
    value[name].as_str().unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
