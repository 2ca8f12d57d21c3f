//! Looks through one part of a request, such as a message or a tool. It masks secrets, and keeps the
//! provider from reaching the web, or running up costs, on the sandbox's behalf.

use serde_json::{Map, Value};
use volery_secrets::Secrets;
use volery_spec::Protocol;

use crate::rejection::Rejection;

/// No provider counts more for an image, however many bytes it has.
const IMAGE_TOKENS: u64 = 8_000;
/// How a data URL, and a PNG, JPEG, GIF or WebP in base64 start.
const IMAGE_STARTS: [&str; 5] = ["data:image/", "iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR"];

/// The types of the tools that the CLI runs itself, or that cost and reach nothing, by how they start.
const HARMLESS_TOOLS: [&str; 10] = [
    "apply_patch",
    "bash_",
    "computer",
    "custom",
    "function",
    "local_shell",
    "memory_",
    "namespace",
    "text_editor_",
    "tool_search",
];

/// How many searches are reserved for, if the request sets no limit.
const USUAL_SEARCHES: u64 = 3;

/// How much of the web a provider may reach for the sandbox. It follows `backend.network`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WebAccess {
    None,
    /// It may search its own index, and fetch no address that the request chooses.
    Search,
    Open,
}

/// What a part adds to its request's price.
#[derive(Clone, Copy, Default)]
pub(crate) struct PartCost {
    /// The bytes that are not counted as text, since they are an image's.
    pub image_bytes: u64,
    pub searches: u64,
    /// It asks for a cache entry that lasts an hour.
    pub has_long_cache: bool,
}

pub(crate) struct Inspector<'a> {
    pub protocol: Protocol,
    pub secrets: &'a Secrets,
    pub web: WebAccess,
    pub cost: PartCost,
    pub has_changed: bool,
}

impl Inspector<'_> {
    /// Returns whether the tool stays in the request.
    pub fn tool(&mut self, tool: &mut Value) -> bool {
        let Some(fields) = tool.as_object_mut() else { return true };
        self.cost.has_long_cache |= fields.get("cache_control").is_some_and(|it| it["ttl"] == "1h");
        if self.protocol == Protocol::Google {
            let before = fields.len();
            fields.retain(|key, _| match key.as_str() {
                "functionDeclarations" | "function_declarations" => true,
                "googleSearch" | "google_search" => self.may_search(None),
                "urlContext" | "url_context" => self.web == WebAccess::Open,
                _ => false,
            });
            self.has_changed |= fields.len() < before;
            return !fields.is_empty();
        }
        self.nested_tools(fields);
        let kind = fields.get("type").and_then(Value::as_str).unwrap_or("custom").to_owned();
        let most_uses = fields.get("max_uses").and_then(Value::as_u64);
        match kind.as_str() {
            _ if HARMLESS_TOOLS.iter().any(|start| kind.starts_with(start)) => true,
            _ if kind.starts_with("web_fetch") => self.web == WebAccess::Open,
            _ if !kind.starts_with("web_search") => false,
            _ if self.protocol == Protocol::Anthropic || self.web == WebAccess::Open => {
                self.may_search(most_uses)
            }
            // OpenAI's search opens pages too, unless it is kept to its cache.
            "web_search" => {
                let old = fields.insert("external_web_access".into(), false.into());
                self.has_changed |= old != Some(false.into());
                self.may_search(most_uses)
            }
            _ => false,
        }
    }

    fn may_search(&mut self, most_uses: Option<u64>) -> bool {
        let may = self.web != WebAccess::None;
        let searches = if may { most_uses.unwrap_or(USUAL_SEARCHES) } else { 0 };
        self.cost.searches = self.cost.searches.saturating_add(searches);
        may
    }

    fn nested_tools(&mut self, holder: &mut Map<String, Value>) {
        if let Some(Value::Array(tools)) = holder.get_mut("tools") {
            let before = tools.len();
            tools.retain_mut(|tool| self.tool(tool));
            self.has_changed |= tools.len() < before;
        }
    }

    /// A message, an item of the input, or any other field of the request.
    pub fn message(&mut self, message: &mut Value) -> Result<(), Rejection> {
        message.as_object_mut().into_iter().for_each(|fields| self.nested_tools(fields));
        // What the model wrote has come from the provider, which may have signed it.
        let kind = message["type"].as_str().unwrap_or_default();
        let is_models = matches!(message["role"].as_str(), Some("assistant" | "model"))
            || matches!(kind, "reasoning" | "compaction")
            || kind.ends_with("_call");
        self.walk("", message, !is_models)
    }

    fn walk(&mut self, key: &str, value: &mut Value, masks: bool) -> Result<(), Rejection> {
        if self.web != WebAccess::Open && is_fetched(key, value) {
            return Err(Rejection::for_good(
                "a request may not have the provider fetch a URL, unless `backend.network` is `on`",
            ));
        }
        match value {
            Value::String(text) if is_image(key, text) => {
                self.cost.image_bytes += (text.len() as u64).saturating_sub(IMAGE_TOKENS);
            }
            Value::String(text) if key == "ttl" => self.cost.has_long_cache |= text == "1h",
            Value::String(text) if masks && !is_label(key) => {
                let masked = self.secrets.mask(text.clone());
                self.has_changed |= masked != *text;
                *text = masked;
            }
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.walk(key, item, masks))?
            }
            Value::Object(fields) => {
                // A tool call's arguments have any shape, and mean nothing to the provider.
                let is_looked_at = |key: &str| masks || !matches!(key, "input" | "args" | "action");
                for (key, value) in fields.iter_mut().filter(|(key, _)| is_looked_at(key)) {
                    self.walk(key, value, masks)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether it is the address of an image or a file, which the provider would fetch.
fn is_fetched(key: &str, value: &Value) -> bool {
    let is_remote = |url: &Value| url.as_str().is_some_and(|url| !url.starts_with("data:"));
    match key {
        "source" => value["type"] == "url",
        "image_url" | "video_url" | "file_url" | "fileUri" | "file_uri" => {
            is_remote(value) || is_remote(&value["url"])
        }
        "file_data" => value.as_str().is_some_and(|it| it.contains("://")),
        _ => false,
    }
}

fn is_image(key: &str, text: &str) -> bool {
    matches!(key, "data" | "image_url" | "url")
        && IMAGE_STARTS.iter().any(|start| text.starts_with(start))
        && !text.contains(' ')
}

/// Whether the key's value is for the provider, and not for the model to read.
fn is_label(key: &str) -> bool {
    matches!(key, "type" | "role" | "id" | "name" | "signature" | "thoughtSignature")
        || key.ends_with("_id")
        || key.starts_with("encrypted_")
}
