//! A tool call as an editor shows it.

use std::path::Path;

use agent_client_protocol_schema::v1::{
    Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCall, ToolCallContent,
    ToolCallId, ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use volery_core::CallId;
use volery_project::{CallProgress, CallStep, FileEdit};
use volery_spec::text::{one_line, printable};
use volery_spec::{Tool, Topic};

/// The arguments that say most about a call, for built-in tools and for coding CLIs'.
const SUBJECTS: [&str; 8] =
    ["command", "pattern", "path", "file_path", "url", "query", "skill", "description"];
const TITLE_CHARS: usize = 200;

pub fn call_id(CallId { reply, index }: CallId) -> ToolCallId {
    format!("call-{reply}-{index}").into()
}

/// Relative paths start at `workspace`.
pub fn whole(call: &CallStep, workspace: &Path) -> ToolCall {
    let (edits, tool) = (call.edits(), Tool::named(&call.name));
    let mut paths: Vec<&str> = edits.iter().map(|edit| edit.path.as_str()).collect();
    paths.dedup();
    let argument = |key: &str| call.arguments[key].as_str();
    let subject = match paths.is_empty() {
        true => SUBJECTS.into_iter().find_map(argument).unwrap_or_default().into(),
        false => paths.join(", "),
    };
    let kind = match tool {
        _ if !edits.is_empty() => ToolKind::Edit,
        Some(Tool::FileRead | Tool::Ls) => ToolKind::Read,
        Some(Tool::Glob | Tool::Grep | Tool::KbSearch) => ToolKind::Search,
        Some(Tool::Task | Tool::Todos) => ToolKind::Think,
        Some(tool) if tool.traits().topic == Some(Topic::Site) => ToolKind::Fetch,
        _ if argument("command").is_some() => ToolKind::Execute,
        _ => ToolKind::Other,
    };
    paths.extend(argument("path").filter(|_| kind == ToolKind::Read));
    let title = printable(&one_line(&format!("{} {subject}", call.name), TITLE_CHARS));
    let ToolCallUpdateFields { status, content, .. } = progress(call, workspace);
    ToolCall::new(call_id(call.id), title)
        .kind(kind)
        .status(status.unwrap_or_default())
        .content(content.unwrap_or_default())
        .locations(paths.iter().map(|path| ToolCallLocation::new(workspace.join(path))).collect())
        .raw_input(call.arguments.clone())
}

pub fn progress(call: &CallStep, workspace: &Path) -> ToolCallUpdateFields {
    let (status, content) = match &call.progress {
        CallProgress::Done { output, exit_code } => {
            let changes = Some(diffs(&call.edits(), workspace)).filter(|it| !it.is_empty());
            let has_failed = exit_code.is_some_and(|code| code != 0);
            let status =
                if has_failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
            (status, changes.unwrap_or_else(|| vec![verbatim(output)]))
        }
        CallProgress::Failed(why) => (ToolCallStatus::Failed, vec![verbatim(why)]),
        CallProgress::Running => (ToolCallStatus::InProgress, Vec::new()),
        CallProgress::Queued | CallProgress::Asking | CallProgress::Unanswered => {
            (ToolCallStatus::Pending, Vec::new())
        }
    };
    ToolCallUpdateFields::new().status(status).content(content)
}

/// One for each hunk.
pub fn diffs(edits: &[FileEdit], workspace: &Path) -> Vec<ToolCallContent> {
    let of_file = |edit: &FileEdit| {
        let (path, is_new) = (workspace.join(&edit.path), edit.is_new);
        let diff = move |(old, new): (String, String)| {
            Diff::new(path.clone(), new).old_text(Some(old).filter(|_| !is_new))
        };
        edit.hunks().into_iter().map(diff)
    };
    edits.iter().flat_map(of_file).map(Into::into).collect()
}

/// An editor renders text as Markdown, in which outside text could load an image from anywhere.
pub fn verbatim(text: &str) -> ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let text = printable(console::strip_ansi_codes(text).replace("\r\n", "\n").trim_end());
    format!("{fence}\n{text}\n{fence}").into()
}

/// The to-do list that the call has written, if it has.
pub fn todo_list(call: &CallStep) -> Option<Plan> {
    let is_written = Tool::named(&call.name) == Some(Tool::Todos)
        && matches!(call.progress, CallProgress::Done { .. });
    let entries = call.arguments["todos"].as_array().filter(|_| is_written)?.iter().map(|todo| {
        let status =
            serde_json::from_value(todo["status"].clone()).unwrap_or(PlanEntryStatus::Pending);
        PlanEntry::new(
            todo["content"].as_str().unwrap_or_default(),
            PlanEntryPriority::Medium,
            status,
        )
    });
    Some(Plan::new(entries.collect()))
}
