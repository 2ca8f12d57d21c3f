//! Approvals and plans, as requests for the editor's permission.

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use volery_core::{CallId, Verdict};
use volery_project::{ApprovalView, FileEdit};
use volery_spec::text::{one_line, printable};

use super::calls;
use super::peer::EditorReply;
use super::updates::Updates;
use crate::show;

const ALLOW: &str = "allow";
const DENY: &str = "deny";

/// What the user picked.
pub enum Answer {
    Verdict(Verdict),
    /// The turn is being cancelled.
    Cancelled,
}

/// `call` is what it is about, unless that is a site or a configuration.
pub fn request(
    approval: &ApprovalView,
    call: Option<CallId>,
    updates: &Updates,
) -> (ToolCallUpdate, Vec<PermissionOption>) {
    let edits = approval.diff.as_deref().map(FileEdit::of_diff).unwrap_or_default();
    let mut content = match call {
        Some(_) => calls::diffs(&edits, &updates.workspace),
        None => Vec::new(),
    };
    // The heading says if the call leaves the sandbox, and the notes what an offer would cover.
    let text = match content.is_empty() {
        true => show::approval(approval),
        false => [approval.heading()]
            .into_iter()
            .chain(show::approval_notes(approval))
            .collect::<Vec<_>>()
            .join("\n"),
    };
    content.push(calls::verbatim(&text));
    let subject =
        approval.arguments["command"].as_str().map(|it| format!(": {}", one_line(it, 200)));
    let fields = ToolCallUpdateFields::new()
        .status(ToolCallStatus::Pending)
        .title(
            Some(printable(&(approval.heading() + &subject.unwrap_or_default())))
                .filter(|_| call.is_none() || approval.escape.is_some()),
        )
        .content(content);
    let id = call.map_or_else(|| format!("approval-{}", approval.id).into(), calls::call_id);
    let offers = approval.offers.iter().map(|extent| {
        let name = format!("Allow for this {extent}");
        PermissionOption::new(extent.to_string(), name, PermissionOptionKind::AllowAlways)
    });
    let options = [PermissionOption::new(ALLOW, "Allow", PermissionOptionKind::AllowOnce)]
        .into_iter()
        .chain(offers)
        .chain([PermissionOption::new(DENY, "Deny", PermissionOptionKind::RejectOnce)]);
    (ToolCallUpdate::new(id, fields), options.collect())
}

/// The question that follows a plan. `number` tells it from earlier ones.
pub fn plan_request(number: u64) -> (ToolCallUpdate, Vec<PermissionOption>) {
    let fields = ToolCallUpdateFields::new().title("Accept the plan?").kind(ToolKind::SwitchMode);
    let options = vec![
        PermissionOption::new(ALLOW, "Accept, and carry it out", PermissionOptionKind::AllowOnce),
        PermissionOption::new(DENY, "Keep planning", PermissionOptionKind::RejectOnce),
    ];
    (ToolCallUpdate::new(format!("plan-{number}"), fields), options)
}

/// Whatever is not an option that was offered is a denial.
pub fn answer(reply: Option<EditorReply>, offers: &[volery_core::GrantExtent]) -> Answer {
    let response = reply.and_then(|reply| serde_json::from_value(reply.ok()?).ok());
    let chosen = match response.map(|it: RequestPermissionResponse| it.outcome) {
        Some(RequestPermissionOutcome::Cancelled) => return Answer::Cancelled,
        Some(RequestPermissionOutcome::Selected(selected)) => selected.option_id.to_string(),
        _ => String::new(),
    };
    Answer::Verdict(match offers.iter().find(|extent| extent.to_string() == chosen) {
        Some(extent) => extent.verdict(),
        None if chosen == ALLOW => Verdict::Allow,
        None => Verdict::Deny { reason: None },
    })
}
