//! What each tool is said to do and take. One table gives both the schema and the checks.
//!
//! Every word here is sent with every request, so it stays short.

use serde_json::{Map, Value, json};
use volery_spec::Tool;

use crate::agenda;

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
        Tool::Ls => "List a folder.",
        Tool::Glob => "Find files by a glob such as `**/*.rs`. Skips what Git ignores.",
        Tool::Grep => "Search files with a ripgrep regular expression. Skips what Git ignores.",
        Tool::Todos => "Replace your to-do list, to keep track of work that has several steps.",
        Tool::Task => {
            "Give a job to a sub-agent and get its answer. It sees only the description. Several \
             calls in one message run at once."
        }
        Tool::Skill => "Load a skill's instructions.",
        Tool::KbSearch => "Search the knowledge base. Each hit names its file and line.",
        Tool::KbIndex => "Bring the knowledge base's index up to date.",
        Tool::Get => "Send an HTTP GET request.",
        Tool::Post => "Send an HTTP POST request.",
        Tool::Put => "Send an HTTP PUT request.",
        Tool::Delete => "Send an HTTP DELETE request.",
        Tool::WebSearch => "Search the web.",
        Tool::Wikipedia => "Search Wikipedia. Gives each article's introduction.",
        Tool::PlanCreate => "Start the project's plan. Its owner is nudged while items are open.",
        Tool::PlanStatus => "Show the project's plan.",
        Tool::PlanUpdate => "Add or replace the plan's items, or change its settings.",
        Tool::PlanItem => "Set the status of one item of the plan.",
        Tool::PlanClose => "Archive the plan.",
        Tool::ScheduleOnce => "Send a message later. It can be to yourself.",
        Tool::ScheduleRecurring => {
            "Send a message again and again. Give one of: an interval, whose parts add up; `time`; `cron`."
        }
        Tool::ScheduleList => "List the schedules, and tell the time.",
        Tool::ScheduleCancel => "End a schedule.",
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
    Texts,
    List(&'static [Parameter]),
}

pub(crate) const fn required(
    name: &'static str,
    kind: Kind,
    description: &'static str,
) -> Parameter {
    Parameter { name, kind, required: true, description }
}

pub(crate) const fn optional(
    name: &'static str,
    kind: Kind,
    description: &'static str,
) -> Parameter {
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

const FOLDER: Parameter = optional("path", Kind::Text, "Default: your workspace");

const LS: &[Parameter] = &[FOLDER, optional("offset", Kind::Integer, "First entry, from 1")];

const GLOB: &[Parameter] = &[
    required("pattern", Kind::Text, "`*` stays in one folder, `**` crosses folders"),
    FOLDER,
    optional("offset", Kind::Integer, "Results to skip"),
];

const GREP: &[Parameter] = &[
    required("pattern", Kind::Text, ""),
    optional("path", Kind::Text, "A file or folder. Default: your workspace"),
    optional("glob", Kind::Text, "Only these files, such as `*.{ts,tsx}`"),
    optional("type", Kind::Text, "Only this file type, such as `rust` or `py`"),
    optional(
        "output_mode",
        Kind::Choice(&["files_with_matches", "content", "count"]),
        "Default files_with_matches",
    ),
    optional("-A", Kind::Integer, "content: lines after"),
    optional("-B", Kind::Integer, "content: lines before"),
    optional("-C", Kind::Integer, "content: lines around"),
    optional("-i", Kind::Flag, "Ignore case"),
    optional("-n", Kind::Flag, "Line numbers. Default true"),
    optional("multiline", Kind::Flag, "Let a match span lines"),
    optional("head_limit", Kind::Integer, "Files or lines. Default 200"),
    optional("offset", Kind::Integer, "Files or lines to skip"),
];

const TODO_ITEM: &[Parameter] = &[
    required("content", Kind::Text, ""),
    required("status", Kind::Choice(&["pending", "in_progress", "completed"]), ""),
];

const TODOS: &[Parameter] = &[required("todos", Kind::List(TODO_ITEM), "The whole list")];

const TASK: &[Parameter] = &[
    required("subagent_type", Kind::Text, "The sub-agent's id"),
    required("description", Kind::Text, "The whole brief: goal, context and what to report"),
];

const SKILL: &[Parameter] =
    &[required("skill", Kind::Text, "Its name"), optional("args", Kind::Text, "Its input")];

const QUERY: Parameter = required("query", Kind::Text, "");
const KB_SEARCH: &[Parameter] = &[QUERY, optional("top_k", Kind::Integer, "How many hits")];
const KB_INDEX: &[Parameter] = &[optional("paths", Kind::Texts, "Default: all notes")];

const URL: Parameter = required("url", Kind::Text, "In full, or a path if a base URL is set");
const REQUEST_WITH_BODY: &[Parameter] = &[
    URL,
    optional("body", Kind::Text, ""),
    optional("contentType", Kind::Text, "Default: JSON if the body is, else plain text"),
];

/// Names that are taken but not shown, each with the parameter that it means.
pub(crate) const OTHER_NAMES: [(&str, &str); 3] =
    [("file_path", "path"), ("old_string", "search"), ("new_string", "replace")];

/// `file.patch` also takes the arguments of one `update` with no list around them.
pub(crate) const SINGLE_EDIT: &[Parameter] = &[
    PATH,
    required("search", Kind::Text, ""),
    required("replace", Kind::Text, ""),
    optional("replaceAll", Kind::Flag, ""),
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
        Tool::Ls => LS,
        Tool::Glob => GLOB,
        Tool::Grep => GREP,
        Tool::Todos => TODOS,
        Tool::Task => TASK,
        Tool::Skill => SKILL,
        Tool::KbSearch => KB_SEARCH,
        Tool::KbIndex => KB_INDEX,
        Tool::Get | Tool::Delete => &[URL],
        Tool::Post | Tool::Put => REQUEST_WITH_BODY,
        Tool::WebSearch | Tool::Wikipedia => &[QUERY],
        Tool::PlanCreate => agenda::CREATE,
        Tool::PlanStatus => agenda::STATUS,
        Tool::PlanUpdate => agenda::UPDATE,
        Tool::PlanItem => agenda::ITEM,
        Tool::PlanClose => agenda::CLOSE,
        Tool::ScheduleOnce => agenda::ONCE,
        Tool::ScheduleRecurring => agenda::RECURRING,
        Tool::ScheduleList => agenda::LIST,
        Tool::ScheduleCancel => agenda::CANCEL,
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
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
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
