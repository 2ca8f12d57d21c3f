//! A tool call with its arguments checked and its defaults and caps applied.

use std::time::Duration;

use serde_json::Value;
use url::Url;
use volery_spec::{Priority, Tool};

use crate::arguments::{Arguments, BadArguments, Result, bad};
use crate::definitions::parameters;
use crate::{Action, Fetch, Format, Operation, Patch, Read, Shell};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;
const MAX_URL_BYTES: usize = 16_384;
/// Linux takes no single argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 128_000;

/// The first three only change the project's state, and the core carries them out.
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
    Action(Action),
}

impl Invocation {
    pub fn parse(tool: Tool, arguments: &Value) -> std::result::Result<Self, BadArguments> {
        let arguments = &Arguments::new(parameters(tool), arguments)?;
        let patch = |operations| Self::Action(Action::Patch(Patch { operations }));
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
        "update" => {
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
        _ => Ok(Operation::Delete { path: path(arguments)? }),
    }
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
