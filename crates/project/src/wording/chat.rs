//! How what the user does in a chat, besides writing, is put to a model.

use volery_core::{ChatMode, ChatNote};
use volery_spec::TaskId;
use volery_store::{Reader, Result};

use super::tags::enclose;

/// The user's message that accepts a plan.
pub const PLAN_ACCEPTED: &str = "I accept the plan. Carry it out.";

const PLANNING: &str = "The chat is in plan mode. You and your sub-agents can read and search, but edits, \
    commands and MCP tools are refused. Study what the work touches, and ask if something is unclear. \
    Then answer with a plan: the files to change, the steps, and how you will check the result. The user \
    accepts it or asks for changes.";

pub(super) fn notes(notes: &[ChatNote], journal: &Reader) -> Result<String> {
    let text = |note: &ChatNote| match note {
        ChatNote::Mode(ChatMode::Plan) => Ok(PLANNING.into()),
        ChatNote::Mode(ChatMode::Default) => Ok("Plan mode is over. You may make changes.".into()),
        ChatNote::Text(text) => Ok(journal.content(*text)?.into_text()),
    };
    Ok(notes.iter().map(text).collect::<Result<Vec<_>>>()?.join("\n\n"))
}

pub fn user_command(command: &str, output: &str) -> String {
    format!(
        "The user ran a command in their own shell.\n{}\n{}",
        enclose("command", "", command),
        enclose("output", "", output.trim_end())
    )
}

pub fn handed_over(task: &TaskId, objective: &str) -> String {
    format!(
        "The user handed this work to the task {task}, which does it on a branch of its own. Do not do it here.\n{}",
        enclose("work", "", objective)
    )
}

/// The context of a task that a chat's work was handed to.
pub fn chat_so_far(record: &str) -> String {
    format!(
        "The user handed you this work from a chat with another agent. This is that chat. What it changed \
         is in your folder only if it was committed, so check before you rely on it.\n{}",
        enclose("conversation", "", record)
    )
}

/// `None` if there are no files.
pub fn undone<'a>(mut files: impl Iterator<Item = &'a str>) -> Option<String> {
    const NAMED: usize = 50;
    let mut named: Vec<_> = files.by_ref().take(NAMED).collect();
    named.extend(files.next().map(|_| "and more"));
    let files = enclose("files", "", &named.join("\n"));
    (!named.is_empty()).then(|| {
        format!("The user has undone changes to these files. Read one again before you rely on it, and do not redo the changes unless you are asked to.\n{files}")
    })
}
