//! A tool call with its arguments checked and its defaults and caps applied.

use std::time::Duration;

use serde_json::Value;
use url::Url;
use volery_spec::{AgendaOp, HttpMethod, Priority, Tool};

use crate::arguments::{Arguments, BadArguments, Result, bad};
use crate::definitions::{SINGLE_EDIT, parameters};
use crate::{
    Action, Fetch, Format, Glob, Grep, GrepMode, Operation, Patch, Read, Request, Search,
    SearchSource, Shell, Todo, TodoStatus, Todos,
};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;
const MAX_QUERY_BYTES: usize = 4096;
/// A search holds the results that it skips.
const MAX_OFFSET: usize = 100_000;
const MAX_URL_BYTES: usize = 16_384;
/// Linux takes no single argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 128_000;

/// This crate carries out only the last. The others need the project's state or its services.
#[derive(Debug, Clone, PartialEq)]
pub enum Invocation {
    /// Has exactly one of `recipient` and `channel`.
    Send {
        body: String,
        recipient: Option<String>,
        channel: Option<String>,
        priority: Option<Priority>,
    },
    Wait {
        reason: Option<String>,
        pm: Option<String>,
        notify_pm: Option<bool>,
    },
    Submit {
        report: String,
    },
    Task {
        subagent_type: String,
        /// The whole brief.
        description: String,
    },
    Skill {
        skill: String,
        args: Option<String>,
    },
    KbSearch {
        query: String,
        top_k: Option<u32>,
    },
    KbIndex {
        /// None means all.
        paths: Vec<String>,
    },
    Agenda(Box<AgendaOp<String>>),
    Action(Action),
}

impl Invocation {
    pub fn parse(tool: Tool, arguments: &Value) -> std::result::Result<Self, BadArguments> {
        let patch = |operations| Self::Action(Action::Patch(Patch { operations }));
        let has = |key| arguments.get(key).is_some_and(|value| !value.is_null());
        if tool == Tool::FilePatch && !has("operations") && (has("old_string") || has("search")) {
            return Ok(patch(vec![update(&Arguments::new(SINGLE_EDIT, arguments)?)?]));
        }
        let arguments = &Arguments::new(parameters(tool), arguments)?;
        let query = || arguments.filled("query", MAX_QUERY_BYTES);
        let search = |source, query| Self::Action(Action::Search(Search { source, query }));
        Ok(match tool {
            Tool::Send => send(arguments)?,
            Tool::Wait => Self::Wait {
                reason: arguments.optional("reason", MAX_MESSAGE_BYTES)?,
                pm: name(arguments, "pm")?,
                notify_pm: arguments.flag("notifyPm")?,
            },
            Tool::Submit => Self::Submit { report: arguments.filled("report", MAX_MESSAGE_BYTES)? },
            Tool::FileRead => Self::Action(Action::Read(read(arguments)?)),
            Tool::FileWrite => patch(vec![add(arguments)?]),
            Tool::FilePatch => patch(arguments.list("operations", operation)?),
            Tool::Shell => Self::Action(Action::Shell(shell(arguments)?)),
            Tool::WebFetch => Self::Action(Action::Fetch(fetch(arguments)?)),
            Tool::Ls => Self::Action(Action::List(Read {
                path: folder(arguments)?,
                offset: arguments.at_least("offset", 0)?.unwrap_or_default().max(1),
                limit: 200,
                max_bytes: 50_000,
            })),
            Tool::Glob => {
                let pattern = arguments.filled("pattern", MAX_QUERY_BYTES)?;
                Self::Action(Action::Glob(Glob::new(
                    &folder(arguments)?,
                    &pattern,
                    skipped(arguments)?,
                )))
            }
            Tool::Grep => Self::Action(Action::Grep(grep(arguments)?)),
            Tool::Todos => Self::Action(Action::Todos(todos(arguments)?)),
            Tool::Task => Self::Task {
                subagent_type: arguments.filled("subagent_type", MAX_NAME_BYTES)?.trim().into(),
                description: arguments.filled("description", MAX_MESSAGE_BYTES)?,
            },
            Tool::Skill => Self::Skill {
                skill: arguments.filled("skill", MAX_NAME_BYTES)?.trim().into(),
                args: arguments.optional("args", MAX_MESSAGE_BYTES)?,
            },
            Tool::KbSearch => Self::KbSearch {
                query: query()?,
                top_k: arguments.at_least("top_k", 1)?.map(|count| count.min(100) as u32),
            },
            Tool::KbIndex => Self::KbIndex { paths: arguments.texts("paths")? },
            Tool::Get => request(HttpMethod::Get, arguments)?,
            Tool::Post => request(HttpMethod::Post, arguments)?,
            Tool::Put => request(HttpMethod::Put, arguments)?,
            Tool::Delete => request(HttpMethod::Delete, arguments)?,
            Tool::WebSearch => search(SearchSource::Web, query()?),
            Tool::Wikipedia => search(SearchSource::Wikipedia, query()?),
            Tool::PlanCreate
            | Tool::PlanStatus
            | Tool::PlanUpdate
            | Tool::PlanItem
            | Tool::PlanClose
            | Tool::ScheduleOnce
            | Tool::ScheduleRecurring
            | Tool::ScheduleList
            | Tool::ScheduleCancel => Self::Agenda(crate::agenda::parse(tool, arguments)?.into()),
        })
    }
}

fn name(arguments: &Arguments, name: &str) -> Result<Option<String>> {
    Ok(arguments.optional(name, MAX_NAME_BYTES)?.map(|text| text.trim().into()))
}

fn path(arguments: &Arguments) -> Result<String> {
    arguments.filled("path", MAX_NAME_BYTES)
}

fn timeout(arguments: &Arguments, default: usize, cap: usize) -> Result<Duration> {
    Ok(Duration::from_millis(arguments.limit("timeoutMs", default, cap)? as u64))
}

fn send(arguments: &Arguments) -> Result<Invocation> {
    let body = arguments.filled("body", MAX_MESSAGE_BYTES)?;
    let (recipient, channel) = (name(arguments, "recipient")?, name(arguments, "channel")?);
    if recipient.is_some() == channel.is_some() {
        return bad("give exactly one of `recipient` (an agent id or `user`) and `channel`");
    }
    let priority = arguments.choice("priority")?.map(str::parse).transpose().or_else(bad)?;
    Ok(Invocation::Send { body, recipient, channel, priority })
}

fn read(arguments: &Arguments) -> Result<Read> {
    Ok(Read {
        path: path(arguments)?,
        offset: arguments.at_least("offset", 1)?.unwrap_or(1),
        limit: arguments.limit("limit", 200, 2000)?,
        max_bytes: arguments.limit("maxBytes", 50_000, 100_000)?,
    })
}

fn add(arguments: &Arguments) -> Result<Operation> {
    Ok(Operation::Add {
        path: path(arguments)?,
        content: arguments.text("content")?,
        create_dirs: arguments.flag("createDirs")?.unwrap_or_default(),
    })
}

fn operation(arguments: &Arguments) -> Result<Operation> {
    let Some(op) = arguments.choice("op")? else { return arguments.missing("op") };
    // `add` with a `search` would overwrite a file that the model meant to edit.
    for (name, owner) in [("content", "add"), ("search", "update"), ("replace", "update")] {
        if op != owner && arguments.optional(name, usize::MAX)?.is_some() {
            return bad(format!(
                "`{op}` takes no `{name}`: add takes `content`, update takes `search` and \
                 `replace`, and delete takes only `path`"
            ));
        }
    }
    match op {
        "add" => add(arguments),
        "update" => update(arguments),
        _ => Ok(Operation::Delete { path: path(arguments)? }),
    }
}

fn update(arguments: &Arguments) -> Result<Operation> {
    let search = arguments.text("search")?;
    if search.is_empty() {
        return bad("`search` must not be empty; `add` writes a whole file");
    }
    Ok(Operation::Update {
        path: path(arguments)?,
        search,
        replace: arguments.text("replace")?,
        replace_all: arguments.flag("replaceAll")?.unwrap_or_default(),
    })
}

fn folder(arguments: &Arguments) -> Result<String> {
    Ok(arguments.optional("path", MAX_NAME_BYTES)?.unwrap_or_else(|| ".".into()))
}

fn skipped(arguments: &Arguments) -> Result<usize> {
    match arguments.at_least("offset", 0)?.unwrap_or_default() {
        offset @ ..=MAX_OFFSET => Ok(offset),
        _ => bad(format!("`offset` is over {MAX_OFFSET}; narrow the search")),
    }
}

fn grep(arguments: &Arguments) -> Result<Grep> {
    let around = arguments.at_least("-C", 0)?.unwrap_or_default();
    let context = |name| Ok(arguments.at_least(name, 0)?.unwrap_or_default().max(around).min(100));
    let mode = match arguments.choice("output_mode")? {
        Some("content") => GrepMode::Content {
            before: context("-B")?,
            after: context("-A")?,
            numbered: arguments.flag("-n")?.unwrap_or(true),
        },
        Some("count") => GrepMode::Count,
        _ => GrepMode::Files,
    };
    // White space is a pattern like any other.
    let pattern = arguments.text("pattern")?;
    if pattern.is_empty() || pattern.len() > MAX_QUERY_BYTES {
        return bad(format!("`pattern` must have from 1 to {MAX_QUERY_BYTES} bytes"));
    }
    Ok(Grep {
        pattern,
        path: folder(arguments)?,
        glob: name(arguments, "glob")?,
        file_type: name(arguments, "type")?,
        mode,
        ignore_case: arguments.flag("-i")?.unwrap_or_default(),
        multiline: arguments.flag("multiline")?.unwrap_or_default(),
        offset: skipped(arguments)?,
        // Models write 0 for "no limit of my own".
        limit: arguments.at_least("head_limit", 0)?.filter(|it| *it > 0).unwrap_or(200).min(2000),
    })
}

fn todos(arguments: &Arguments) -> Result<Todos> {
    if arguments.is_empty_list("todos") {
        return Ok(Todos(Vec::new()));
    }
    let todos = arguments.list("todos", |todo| {
        let status = match todo.choice("status")? {
            Some("pending") => TodoStatus::Pending,
            Some("in_progress") => TodoStatus::InProgress,
            Some(_) => TodoStatus::Completed,
            None => return todo.missing("status"),
        };
        Ok(Todo { content: todo.filled("content", Todos::MAX_ITEM_BYTES)?, status })
    })?;
    if todos.len() > Todos::MAX_ITEMS {
        return bad(format!("`todos` has over {} items", Todos::MAX_ITEMS));
    }
    Ok(Todos(todos))
}

fn request(method: HttpMethod, arguments: &Arguments) -> Result<Invocation> {
    let url = arguments.filled("url", MAX_URL_BYTES)?.trim().into();
    let mut request = Request { method, url, body: None, content_type: None };
    if matches!(method, HttpMethod::Post | HttpMethod::Put) {
        request.body = arguments.text_or_json("body");
        request.content_type = name(arguments, "contentType")?;
    }
    Ok(Invocation::Action(Action::Request(request)))
}

fn shell(arguments: &Arguments) -> Result<Shell> {
    Ok(Shell {
        command: arguments.filled("command", MAX_COMMAND_BYTES)?,
        cwd: arguments.optional("cwd", MAX_NAME_BYTES)?,
        timeout: timeout(arguments, 600_000, 7_200_000)?,
        max_output_bytes: arguments.limit("maxOutputBytes", 40_000, 200_000)?,
        network: arguments.flag("network")?.unwrap_or_default(),
    })
}

fn fetch(arguments: &Arguments) -> Result<Fetch> {
    let url = Url::parse(&arguments.filled("url", MAX_URL_BYTES)?)
        .or_else(|error| bad(format!("`url` must be a full http or https URL: {error}")))?;
    crate::web::check_form(&url).or_else(bad)?;
    Ok(Fetch {
        url,
        offset: arguments.at_least("offset", 0)?.unwrap_or_default(),
        max_bytes: arguments.limit("maxBytes", 20_000, 100_000)?,
        timeout: timeout(arguments, 30_000, 120_000)?,
        format: if arguments.choice("format")? == Some("raw") { Format::Raw } else { Format::Text },
    })
}
