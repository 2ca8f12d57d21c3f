//! The end of `run`: the result on stdout, what to do next on stderr, and the exit code.

use serde_json::json;
use volery_core::{Outlook, Status};
use volery_project::{AgentStatus, ProjectDir, View, span};

use super::RunEnd;
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::progress::ProgressPrinter;
use crate::project::Context;
use crate::show;

/// The most agents and limits that get a line each.
const SHOWN: usize = 10;

pub(super) fn print(
    context: &Context,
    dir: &ProjectDir,
    view: &View,
    ending: RunEnd,
    progress: &ProgressPrinter,
    first_seq: u64,
) -> Result<Exit, Failure> {
    let status = view.status(false)?;
    let flag = context.project_flag(dir);
    let again = format!("`volery run{flag}`");
    let (exit, advice) = match ending {
        RunEnd::Settled(Outlook::Reported) if status.status == Status::Submitted => (
            Exit::Done,
            format!(
                "Report submitted. Accept it with `volery approve{flag}`, or send it back with `volery request-changes{flag} TEXT`."
            ),
        ),
        RunEnd::Settled(Outlook::Reported) => (Exit::Done, "The project is completed.".into()),
        RunEnd::Settled(Outlook::Quiet | Outlook::NotStarted) => {
            (Exit::Done, "No agent has anything left to do.".into())
        }
        RunEnd::Settled(Outlook::Failed) => {
            let failed = status.agents.iter().filter(|agent| agent.status == AgentStatus::Failed);
            let names: Vec<&str> = failed.map(|agent| agent.id.as_str()).collect();
            let names = volery_spec::text::one_line(&names.join(", "), 80);
            (Exit::Failed, format!("Failed: {names}. Fix the cause, then continue with {again}."))
        }
        RunEnd::Settled(Outlook::NeedsApproval) => {
            status
                .approvals
                .iter()
                .filter(|approval| approval.chat.is_none() && approval.sender.is_none())
                .for_each(|approval| note(format_args!("\n{}", show::approval(approval))));
            let answer = format!(
                "Answer with `volery approvals{flag} allow ID` or `deny ID`, then continue with {again}."
            );
            (Exit::NeedsPerson, format!("The agent team waits for approval. {answer}"))
        }
        RunEnd::Settled(Outlook::Limited) => {
            let mut limits: Vec<&str> =
                status.limits_reached.iter().map(|limit| limit.message.as_str()).collect();
            limits.truncate(SHOWN);
            (
                Exit::NeedsPerson,
                format!(
                    "{}\nPaused, with nothing lost. If an agent is going in circles, send it a message. Otherwise raise the limit. Then continue with {again}.",
                    limits.join("\n")
                ),
            )
        }
        RunEnd::Detached => (
            Exit::Interrupted,
            format!(
                "No longer watching. The project is still running; `volery stop{flag}` stops it."
            ),
        ),
        RunEnd::Settled(Outlook::Stalled) if let Some(why) = &status.report_blocked_by => (
            Exit::NeedsPerson,
            format!(
                "\n{}\n\nThe agent team's report was turned down too often, and does not count. {again} gives the team new tries, and `-m TEXT` a hint.",
                volery_spec::text::printable(why.trim_end())
            ),
        ),
        RunEnd::Settled(Outlook::Stalled) => (
            Exit::NeedsPerson,
            format!(
                "{}The agent team went quiet without finishing. Tell it what to do next with `volery run{flag} -m TEXT`.",
                status
                    .plan
                    .as_ref()
                    .filter(|plan| plan.open_items > 0)
                    .map(|plan| crate::agenda::stalled_plan(plan, &flag))
                    .unwrap_or_default()
            ),
        ),
        RunEnd::Settled(Outlook::Stopped) => {
            (Exit::NeedsPerson, format!("The project was stopped. Continue with {again}."))
        }
        RunEnd::Settled(_) => (Exit::NeedsPerson, format!("Paused. Continue with {again}.")),
        RunEnd::Interrupted => (Exit::Interrupted, format!("Paused. Continue with {again}.")),
        RunEnd::Terminated => (Exit::Terminated, format!("Terminated. Continue with {again}.")),
    };

    let report = if ending == RunEnd::Settled(Outlook::Reported) { view.report()? } else { None };
    let mut replies = view.replies_since(first_seq)?;
    // Replies from an earlier run are printed only as part of a finished result.
    replies.retain(|reply| exit == Exit::Done || reply.seq > first_seq);
    if progress.usage.total() > 0 {
        note(format_args!("\n{}", show::spend(&status, SHOWN)));
    }
    if progress.has_worked {
        note(format_args!(
            "\nThis run: {}, {}.",
            span(progress.elapsed_ms()),
            show::usage(progress.usage)
        ));
    } else if report.is_some() {
        note(format_args!(
            "This report is from an earlier run. `volery run{flag} --new` starts a new one."
        ));
    }
    if report.is_some() && status.unread_messages > 0 {
        note(format_args!(
            "The report was submitted with {} of your messages unread. `volery request-changes{flag} TEXT` delivers them.",
            status.unread_messages
        ));
    }
    show::refused(&status.refused).into_iter().for_each(|list| note(format_args!("\n{list}")));
    if status.unattended && view.project()?.proposal().is_some() {
        note(format_args!(
            "A change to the configuration was not applied. `volery approvals{flag}` shows it."
        ));
    }
    note(advice);
    if status.task_counts.keys().any(|state| state.is_live()) {
        note(format_args!(
            "The project's tasks continue in the background; `volery task list{flag}` shows them."
        ));
    }
    if context.output.json {
        let result = json!({
            "project": status.name,
            "status": status.status,
            "outlook": status.outlook,
            "report": report,
            "report_blocked_by": status.report_blocked_by,
            "replies": replies,
            "approvals": status.approvals,
            "refused": status.refused,
            "limits_reached": status.limits_reached,
            "usage": progress.usage,
        });
        context.output.one(&result, |_| String::new())?;
        return Ok(exit);
    }
    let is_one_voice = replies.iter().all(|reply| reply.from == replies[0].from);
    let said = replies.iter().map(|reply| match is_one_voice {
        true => reply.body.clone(),
        false => format!("{}: {}", reply.from, reply.body),
    });
    let result = report.unwrap_or_else(|| said.collect::<Vec<_>>().join("\n"));
    if !result.is_empty() {
        note("");
        context.output.document(&result)?;
    }
    Ok(exit)
}
