//! A call is recorded with only those facts that its configuration cared for. Another may ask about
//! more, so the facts are worked out again from the call's arguments.

use std::path::{Path, PathBuf};

use serde_json::Value;
use volery_core::*;
use volery_spec::{Act, AgentId, Escape, Spec, Tool, Touches};
use volery_store::Entry;
use volery_tools::Desk;

use super::stage::Stage;
use crate::agent::arguments;

/// Where coding CLIs have the files of a call.
const PATH_KEYS: [&str; 7] =
    ["path", "file_path", "filePath", "filepath", "notebook_path", "move_path", "movePath"];

/// Gives the entry's calls the facts that they would have had on the `new` stage.
pub(super) fn restate(Entry { input, contents, .. }: &mut Entry, old: &mut Stage, new: &mut Stage) {
    let (was, is) = (old.project.spec(), new.project.spec());
    let (agent, reply, acts): (_, _, Vec<Option<&mut Act>>) = match input {
        Input::ModelReplied { agent, reply, .. } => {
            (&*agent, reply.id, reply.calls.iter_mut().map(|(intent, _)| act_in(intent)).collect())
        }
        Input::Coder { agent, news: CoderNews::Asks { call, act, .. }, .. } => {
            (&*agent, call.reply, vec![Some(act)])
        }
        _ => return,
    };
    let Some((_, Content::Reply(said))) = contents.iter().find(|(id, _)| *id == reply) else {
        return;
    };
    // Reading a command takes a process, so most changes are spared it.
    if (&was.permissions, &was.tools, &was.backend) == (&is.permissions, &is.tools, &is.backend) {
        return;
    }
    let sandbox = |spec: &Spec| (spec.backend.kind, spec.backend.sandbox);
    let is_same_sandbox = sandbox(was) == sandbox(is);
    for (act, call) in
        acts.into_iter().zip(&said.calls).filter_map(|(act, call)| Some((act?, call)))
    {
        // What both stages see alike stays as recorded: the run had its own links and sandbox.
        let Some((was, is)) = facts(old, agent, act, call).zip(facts(new, agent, act, call)) else {
            continue;
        };
        if was.touches != is.touches {
            act.touches = is.touches;
        }
        let had_no_sandbox = act.escape == Some(Escape::Unsandboxed) && is_same_sandbox;
        if was.escape != is.escape && !had_no_sandbox {
            act.escape = is.escape;
        }
    }
}

fn act_in(intent: &mut Intent) -> Option<&mut Act> {
    if let Intent::Act(act) = intent { Some(act) } else { None }
}

fn facts(stage: &mut Stage, agent: &AgentId, recorded: &Act, call: &ToolCall) -> Option<Act> {
    let toolbox = stage.toolbox(agent)?;
    if stage.project.agent(agent.as_str())?.activation()?.coding.is_none() {
        return toolbox.act_of(&recorded.tool, call).ok();
    }
    let touches =
        touched_by_coder(recorded.tool.builtin()?, &arguments(call).ok()?, &toolbox.desk)?;
    Some(Act { touches, ..recorded.clone() })
}

/// A CLI's request is recorded as it is shown to a person, in which the names tell what is what.
fn touched_by_coder(tool: Tool, arguments: &Value, desk: &Desk) -> Option<Touches> {
    let first = |keys: &[&str]| texts_under(keys, arguments).into_iter().next();
    Some(match tool {
        Tool::Shell => {
            let command = first(&["command"]).or_else(|| first(&["title"]))?;
            desk.touched_by_command(command, first(&["cwd", "workdir"]).map(Path::new))
        }
        Tool::WebFetch => Desk::touched_by_url(first(&["url"])?),
        _ => {
            let paths = texts_under(&PATH_KEYS, arguments).into_iter().map(PathBuf::from);
            desk.touched_by_paths(&paths.collect::<Vec<_>>())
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
