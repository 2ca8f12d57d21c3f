//! A call is recorded with only those facts that its configuration cared for. Another may ask about
//! more, so the facts are worked out again from the call's arguments.

use std::path::{Path, PathBuf};

use serde_json::Value;
use volery_core::{CoderEvent, Content, Input, Intent, ToolCall};
use volery_project::wording::arguments;
use volery_spec::{AgentId, CallFacts, Escape, Spec, Targets, Tool};
use volery_store::JournalEntry;
use volery_tools::ToolContext;

use super::host::OfflineHost;
use crate::coder::needs_command;

/// Where coding CLIs have the files of a call.
const PATH_KEYS: [&str; 7] =
    ["path", "file_path", "filePath", "filepath", "notebook_path", "move_path", "movePath"];

/// Gives the entry's calls the facts that they would have had on the `new` host.
pub fn restate_facts(
    JournalEntry { input, contents, .. }: &mut JournalEntry,
    old: &mut OfflineHost,
    new: &mut OfflineHost,
) {
    let (was, is) = (old.project.spec(), new.project.spec());
    let (agent, reply, acts): (_, _, Vec<Option<&mut CallFacts>>) = match input {
        Input::ModelReplied { agent, reply, .. } => (
            &*agent,
            reply.id,
            reply.calls.iter_mut().map(|(intent, _)| facts_in(intent)).collect(),
        ),
        Input::Coder {
            agent, event: CoderEvent::PermissionRequested { call, facts, .. }, ..
        } => (&*agent, call.reply, vec![Some(facts)]),
        _ => return,
    };
    let Some((_, Content::Reply(said))) = contents.iter().find(|(id, _)| *id == reply) else {
        return;
    };
    // Parsing a command starts a process, so skip it unless a relevant setting has changed.
    if (&was.permissions, &was.tools, &was.backend) == (&is.permissions, &is.tools, &is.backend) {
        return;
    }
    let sandbox = |spec: &Spec| (spec.backend.kind, spec.backend.sandbox);
    let is_same_sandbox = sandbox(was) == sandbox(is);
    for (facts, call) in
        acts.into_iter().zip(&said.calls).filter_map(|(facts, call)| Some((facts?, call)))
    {
        let call = &call.clone().unwrapped();
        // What both hosts see alike stays as recorded: the run had its own links and sandbox.
        let Some((was, is)) =
            facts_on(old, agent, facts, call).zip(facts_on(new, agent, facts, call))
        else {
            continue;
        };
        if was.touches != is.touches {
            facts.touches = is.touches;
        }
        let had_no_sandbox = facts.escape == Some(Escape::Unsandboxed) && is_same_sandbox;
        if was.escape != is.escape && !had_no_sandbox {
            facts.escape = is.escape;
        }
    }
}

fn facts_in(intent: &mut Intent) -> Option<&mut CallFacts> {
    if let Intent::Execute(facts) = intent { Some(facts) } else { None }
}

fn facts_on(
    offline: &mut OfflineHost,
    agent: &AgentId,
    recorded: &CallFacts,
    call: &ToolCall,
) -> Option<CallFacts> {
    let toolbox = offline.toolbox(agent)?;
    if offline.project.agent(agent.as_str())?.activation()?.coding.is_none() {
        return toolbox.facts_of(&recorded.tool, call).ok();
    }
    let touches = match recorded.tool.builtin()? {
        Tool::Shell if !needs_command(recorded, offline.project.spec()) => Targets::Unknown,
        tool => touched_by_coder(tool, &arguments(call).ok()?, &toolbox.context)?,
    };
    Some(CallFacts { touches, ..recorded.clone() })
}

/// A coding CLI's request is recorded only as it was shown to a person, so its command, URL or
/// paths are found by the names of its fields.
fn touched_by_coder(tool: Tool, arguments: &Value, context: &ToolContext) -> Option<Targets> {
    let first = |keys: &[&str]| texts_under(keys, arguments).into_iter().next();
    Some(match tool {
        Tool::Shell => {
            let command = first(&["command"]).or_else(|| first(&["title"]))?;
            context.command_targets(command, first(&["cwd", "workdir"]).map(Path::new))
        }
        Tool::WebFetch => ToolContext::url_targets(first(&["url"])?),
        _ => {
            let paths = texts_under(&PATH_KEYS, arguments).into_iter().map(PathBuf::from);
            context.path_targets(&paths.collect::<Vec<_>>())
        }
    })
}

fn texts_under<'a>(keys: &[&str], value: &'a Value) -> Vec<&'a str> {
    let of_field = |(key, field): (&String, &'a Value)| match field.as_str() {
        Some(text) if keys.contains(&key.as_str()) => vec![text],
        _ => texts_under(keys, field),
    };
    match value {
        Value::Object(fields) => fields.iter().flat_map(of_field).collect(),
        Value::Array(items) => items.iter().flat_map(|item| texts_under(keys, item)).collect(),
        _ => Vec::new(),
    }
}
