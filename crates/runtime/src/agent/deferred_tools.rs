//! MCP tools that an agent holds, but that its requests do not list. It finds them with `mcp.search`,
//! which answers with their schemas, and calls them through a wrapper.
//!
//! Finding a tool changes nothing but the conversation. So the request's tools and system text stay
//! as they are on every protocol, and a summary or a restart has nothing to keep.

use std::sync::Arc;

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};
use volery_config::toolpacks::{check_input, is_fully_usable};
use volery_mcp::RemoteTool;
use volery_spec::{ToolError, ToolName, text};

/// Past either of these, all of an agent's MCP tools are deferred.
const MAX_LISTED: usize = 10;
const MAX_LISTED_BYTES: usize = 8 << 10;

/// For the tools' names in each request. The servers share it.
const OVERVIEW_BYTES: usize = 1200;
/// How many matches come with their schemas, and how many more are named.
const MAX_DESCRIBED: usize = 5;
const MAX_NAMED: usize = 30;
/// No further tool is described past this, so that the result is not cut.
const RESULT_BYTES: usize = 16_000;

pub(super) const WRAPPER_DESCRIPTION: &str = "Run a tool that mcp_search has shown.";

pub(super) fn wrapper_parameters() -> Value {
    let arguments = json!({"type": "object", "additionalProperties": true});
    let properties = json!({"name": {"type": "string"}, "arguments": arguments});
    json!({"type": "object", "properties": properties, "required": ["name", "arguments"]})
}

pub(super) fn are_many(tools: &[Arc<RemoteTool>]) -> bool {
    let size = |tool: &Arc<RemoteTool>| tool.description.len() + tool.parameters.to_string().len();
    tools.len() > MAX_LISTED || tools.iter().map(size).sum::<usize>() > MAX_LISTED_BYTES
}

/// By server, then by name.
pub(super) struct DeferredTools(pub Vec<DeferredTool>);

pub(super) struct DeferredTool {
    /// The name under which the model knows it.
    pub wire_name: String,
    pub remote: Arc<RemoteTool>,
}

impl DeferredTools {
    pub fn get(&self, name: &ToolName) -> Option<&DeferredTool> {
        self.0.iter().find(|tool| tool.remote.name == *name)
    }

    /// A line for each server, with as many of its tools' names as fit.
    pub fn overview(&self) -> String {
        let servers = self.0.chunk_by(|a, b| a.on_server().0 == b.on_server().0);
        let share = OVERVIEW_BYTES / servers.clone().count().max(1);
        let line = |tools: &[DeferredTool]| {
            let names: Vec<&str> = tools.iter().map(|tool| tool.on_server().1).collect();
            let bytes: usize = names.iter().map(|name| name.len() + 2).sum();
            // Names in order begin alike, so a sample says more of the server than the first few do.
            let step = bytes.div_ceil(share.max(1));
            let sample: Vec<&str> = names.iter().step_by(step).copied().collect();
            let (sample, more) = (sample.join(", "), if step > 1 { ", …" } else { "" });
            let server = tools.first().map_or("", |tool| tool.on_server().0);
            format!("\n{server} ({}): {}{more}", tools.len(), text::head(&sample, share))
        };
        servers.map(line).collect()
    }

    pub fn search(&self, query: &str) -> Result<String, ToolError> {
        // Claude's own search takes names after `select:`.
        let query = query.trim().trim_start_matches("select:");
        let named: Option<Vec<_>> = (query.split([',', ' ', '\n']).filter(|word| !word.is_empty()))
            .map(|word| Some(self.named(word)).filter(|tools| !tools.is_empty()))
            .collect();
        let named: Vec<&DeferredTool> = named.into_iter().flatten().flatten().collect();
        // A plain word may be a tool's name and still be meant as a keyword.
        let is_keywords = query.chars().all(|c| c.is_lowercase() || c == ' ');
        if !named.is_empty() && !is_keywords {
            return Ok(describe(&named, named.len()));
        }
        let entries: Vec<_> = self.0.iter().map(DeferredTool::words).collect();
        let ranked = match volery_kb::rank(&format!("{query} {}", query.to_snake_case()), &entries)
        {
            Err(volery_kb::Error::EmptyQuery) => return Ok(self.all_names()),
            ranked => ranked.map_err(ToolError::new)?,
        };
        let is_named = |tool: &DeferredTool| named.iter().any(|it| it.wire_name == tool.wire_name);
        let ranked = ranked.into_iter().filter_map(|position| self.0.get(position));
        let found: Vec<_> =
            named.iter().copied().chain(ranked.filter(|it| !is_named(it))).collect();
        Ok(match found.is_empty() {
            true => format!("No tool matches those words. {}", self.all_names()),
            false => describe(&found, MAX_DESCRIBED),
        })
    }

    fn named(&self, name: &str) -> Vec<&DeferredTool> {
        let has_name =
            |tool: &&DeferredTool| tool.wire_name == name || is_other_name(&tool.remote.name, name);
        self.0.iter().filter(has_name).collect()
    }

    fn all_names(&self) -> String {
        let names: Vec<&str> = self.0.iter().map(|tool| tool.wire_name.as_str()).collect();
        format!("Search for any of these by name, to see its arguments:\n{}", names.join("\n"))
    }
}

/// Whether an MCP tool goes by this name in rules, or in its server's own instructions.
pub(super) fn is_other_name(tool: &ToolName, name: &str) -> bool {
    tool.on_server().is_some_and(|(server, own)| {
        name == own
            || name == tool.as_str()
            || name.strip_prefix("mcp__").and_then(|it| it.strip_prefix(server)?.strip_prefix("__"))
                == Some(own)
    })
}

/// The first tools in full, and then the names of more.
fn describe(tools: &[&DeferredTool], most: usize) -> String {
    let (mut text, mut described) = (String::from("Run these through mcp_call."), 0);
    for entry in tools.iter().take(most).map(|tool| tool.entry()) {
        if described > 0 && text.len() + entry.len() > RESULT_BYTES {
            break;
        }
        text += &format!("\n\n{entry}");
        described += 1;
    }
    let rest: Vec<&str> = tools.iter().skip(described).map(|it| it.wire_name.as_str()).collect();
    if !rest.is_empty() {
        let named = rest.iter().take(MAX_NAMED).copied().collect::<Vec<_>>().join(", ");
        let more = if rest.len() > MAX_NAMED { ", …" } else { "" };
        text += &format!("\n\n{} more match. Search by name to see one: {named}{more}", rest.len());
    }
    text
}

impl DeferredTool {
    fn on_server(&self) -> (&str, &str) {
        self.remote.name.on_server().unwrap_or_default()
    }

    fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.remote.parameters["properties"].as_object().into_iter().flatten()
    }

    /// The title and the body by which it is found.
    fn words(&self) -> [String; 2] {
        let (server, name) = self.on_server();
        let arguments = self.properties().map(|(name, schema)| {
            format!(" {} {}", name.to_snake_case(), schema["description"].as_str().unwrap_or(""))
        });
        let body = format!("{}{}", self.remote.description, String::from_iter(arguments));
        [format!("{server} {}", name.to_snake_case()), body]
    }

    fn entry(&self) -> String {
        let RemoteTool { description, parameters, .. } = &*self.remote;
        format!("{}: {description}\nArguments: {parameters}", self.wire_name)
    }

    /// The model may never have seen the schema, and a server may ignore an argument that it does not
    /// know, such as a misspelt `dry_run`. So the call is checked before anyone is asked to approve it.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        let schema = self.checked_schema();
        match check_input(&schema, arguments) {
            Err(faults) if is_fully_usable(&schema).is_ok() => Err(format!(
                "the arguments do not fit the tool's schema, so it did not run: {faults}\n{}",
                self.entry()
            )),
            _ => Ok(()),
        }
    }

    /// Adds the schema to a failure, if the cause may lie in arguments that were not checked.
    pub fn explain(&self, failure: String) -> String {
        match has_reference(&self.remote.parameters) {
            true => format!("{}\n\nThe call failed:\n{failure}", self.entry()),
            false => failure,
        }
    }

    /// A few references can make a check take for ever, so parts that have one are left to the server.
    fn checked_schema(&self) -> Value {
        let plain = |schema: &Value| if has_reference(schema) { json!({}) } else { schema.clone() };
        let properties: Map<_, _> =
            self.properties().map(|(name, schema)| (name.clone(), plain(schema))).collect();
        let whole = &self.remote.parameters;
        let others = whole.get("additionalProperties").map_or(properties.is_empty().into(), plain);
        let required = whole.get("required").cloned().unwrap_or(json!([]));
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": others,
        })
    }
}

fn has_reference(schema: &Value) -> bool {
    let is_reference = |key: &str| matches!(key, "$ref" | "$dynamicRef" | "$recursiveRef");
    match schema {
        Value::Object(keys) => keys.iter().any(|(key, it)| is_reference(key) || has_reference(it)),
        Value::Array(items) => items.iter().any(has_reference),
        _ => false,
    }
}
