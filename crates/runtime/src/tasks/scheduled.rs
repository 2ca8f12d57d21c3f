//! Schedules that start a task. The request is kept, and is filled in anew at each firing.

use serde_json::Value;
use volery_core::{ContentId, Input, Refusal, TaskDefinition, TaskOp};
use volery_project::{Created, TaskRequest};
use volery_spec::{AgendaOp, ScheduleRequest, TaskId, Tool};
use volery_tools::Invocation;

use super::submission::{Placement, define, keep};
use crate::committer::Committer;

pub(super) fn add(
    committer: &mut Committer,
    tool: Tool,
    arguments: &Value,
    task: &TaskRequest,
) -> Result<Created, Refusal> {
    let invalid = |why: &dyn ToString| Refusal::Invalid(why.to_string());
    let op = match Invocation::parse(tool, arguments).map_err(|bad| invalid(&bad))? {
        Invocation::Agenda(op) => op,
        _ => return Err(invalid(&"that tool makes no schedule")),
    };
    // A mistake is named now, and not in the night.
    define(committer, None, task, None, Placement::default())?;
    committer.discard_kept();
    let op =
        op.map_text(&mut |text| committer.keep(volery_core::Content::Text(committer.masked(text))));
    let AgendaOp::Schedule(when) = op else { return Err(invalid(&"that tool makes no schedule")) };
    let request = serde_json::to_string(task).map_err(|error| invalid(&error))?;
    let task = Some(keep(committer, "task", &request)?);
    let input = Input::Agenda(AgendaOp::Schedule(ScheduleRequest { task, ..when }).into());
    committer.decide_and_answer(input).map(|(_, answer)| Created { answer, ..Created::default() })
}

/// Submits the task of each schedule that has fired.
pub(crate) fn submit_scheduled(committer: &mut Committer) -> Result<(), Refusal> {
    while let Some((schedule, request)) = { committer.project().needs_scheduled_task().next() } {
        let task =
            defined(committer, request).map_err(|why| committer.masked(why.to_string()).into());
        if task.is_err() {
            committer.discard_kept();
        }
        committer.decide(Input::Task { by: None, op: TaskOp::Scheduled { schedule, task } })?;
    }
    Ok(())
}

fn defined(
    committer: &mut Committer,
    request: ContentId,
) -> Result<(TaskId, Box<TaskDefinition>), Refusal> {
    let request = serde_json::from_str(&committer.text(request)?);
    let mut request: TaskRequest = request.map_err(|error| Refusal::NotReady(error.to_string()))?;
    if committer.project().head().unattended.is_some() {
        request.unattended = Some(true);
    }
    define(committer, None, &request, None, Placement::default())
}
