//! What each tool is said to do and take. One table gives both the schema and the checks.
//!
//! Every word here is sent with every request, so it stays short.

use serde_json::{Map, Value, json};
use volery_spec::Tool;

/// A tool as a model is shown it.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub tool: Tool,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

pub fn definition(tool: Tool) -> Definition {
    let description = match tool {
        Tool::Send => "Send a message to one recipient or to one channel.",
        Tool::Wait => "End your turn and sleep until a message or signal arrives.",
        Tool::Submit => "Submit the project's final report. This ends your turn.",
        Tool::FileRead => "Read a text file as numbered lines, view an image, or list a folder.",
        Tool::FileWrite => "Create or replace a file.",
        Tool::FilePatch => "Edit files. The operations apply in order, all or none.",
        Tool::Shell => "Run a bash command. Background processes end with the call.",
        Tool::WebFetch => "Fetch a URL. HTML and PDF come back as text.",
    };
    Definition { tool, description, parameters: object_schema(parameters(tool)) }
}

pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) required: bool,
    description: &'static str,
}

pub(crate) enum Kind {
    Text,
    Integer,
    Flag,
    Choice(&'static [&'static str]),
    List(&'static [Parameter]),
}

const fn required(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter { name, kind, required: true, description }
}

const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter { name, kind, required: false, description }
}

const PATH: Parameter = required("path", Kind::Text, "Relative to your workspace, or absolute");
const CREATE_DIRS: Parameter = optional("createDirs", Kind::Flag, "Create missing folders");

const SEND: &[Parameter] = &[
    required("body", Kind::Text, ""),
    optional("recipient", Kind::Text, "An agent id or `user`. Give this or `channel`"),
    optional("channel", Kind::Text, "A channel name, with its #"),
    optional(
        "priority",
        Kind::Choice(&["P0", "P1", "P2", "P3"]),
        "P0 interrupts, P1 arrives after the current tool call, P2 and P3 wait",
    ),
];

const WAIT: &[Parameter] = &[
    optional("reason", Kind::Text, "What you are waiting for"),
    optional("pm", Kind::Text, "Who is told the reason. Default: the coordinator"),
    optional("notifyPm", Kind::Flag, "false tells nobody"),
];

const SUBMIT: &[Parameter] = &[required("report", Kind::Text, "Markdown")];

const READ: &[Parameter] = &[
    PATH,
    optional("offset", Kind::Integer, "First line, from 1"),
    optional("limit", Kind::Integer, "Lines. Default 200"),
    optional("maxBytes", Kind::Integer, "Default 50000"),
];

const WRITE: &[Parameter] = &[PATH, required("content", Kind::Text, ""), CREATE_DIRS];

const OPERATION: &[Parameter] = &[
    required("op", Kind::Choice(&["add", "update", "delete"]), ""),
    PATH,
    optional("content", Kind::Text, "add: the whole file"),
    CREATE_DIRS,
    optional("search", Kind::Text, "update: exact text that occurs once, without line numbers"),
    optional("replace", Kind::Text, "update: the text to put in its place"),
    optional("replaceAll", Kind::Flag, "update: replace every occurrence"),
];

const PATCH: &[Parameter] = &[required("operations", Kind::List(OPERATION), "")];

const SHELL: &[Parameter] = &[
    required("command", Kind::Text, ""),
    optional("cwd", Kind::Text, "Default: your workspace"),
    optional("timeoutMs", Kind::Integer, "Default 600000"),
    optional("maxOutputBytes", Kind::Integer, "Default 40000"),
    optional("network", Kind::Flag, "Ask for network access, which may need approval"),
];

const FETCH: &[Parameter] = &[
    required("url", Kind::Text, ""),
    optional("offset", Kind::Integer, "Where to continue, as the previous result says"),
    optional("maxBytes", Kind::Integer, "Default 20000"),
    optional("timeoutMs", Kind::Integer, "Default 30000"),
    optional("format", Kind::Choice(&["text", "raw"]), "raw keeps HTML as it is"),
];

pub(crate) fn parameters(tool: Tool) -> &'static [Parameter] {
    match tool {
        Tool::Send => SEND,
        Tool::Wait => WAIT,
        Tool::Submit => SUBMIT,
        Tool::FileRead => READ,
        Tool::FileWrite => WRITE,
        Tool::FilePatch => PATCH,
        Tool::Shell => SHELL,
        Tool::WebFetch => FETCH,
    }
}

fn object_schema(parameters: &[Parameter]) -> Value {
    let mut properties = Map::new();
    for parameter in parameters {
        let mut schema = match parameter.kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
            Kind::List(fields) => json!({"type": "array", "items": object_schema(fields)}),
        };
        if !parameter.description.is_empty() {
            schema["description"] = parameter.description.into();
        }
        properties.insert(parameter.name.into(), schema);
    }
    let required = parameters.iter().filter(|parameter| parameter.required);
    json!({
        "type": "object",
        "properties": properties,
        "required": required.map(|parameter| parameter.name).collect::<Vec<_>>(),
        "additionalProperties": false,
    })
}
