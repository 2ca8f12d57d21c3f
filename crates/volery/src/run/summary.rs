//! The end of `run`: the result on stdout, what to do next on stderr, and the exit code.

use serde_json::json;
use volery_core::{Outlook, Status};
use volery_runtime::{AgentStatus, ProjectDir, View, span};

use super::{Ending, Progress};
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::show;

pub(super) fn conclude(
    context: &Context,
    dir: &ProjectDir,
    view: &View,
    ending: Ending,
    progress: &Progress,
    first_seq: u64,
) -> Result<Exit, Failure> {
    let status = view.status(false)?;
    let flag = context.flag_for(dir);
    let again = format!("`volery run{flag}`");
    let (exit, advice) = match ending {
        Ending::Settled(Outlook::Reported) if status.status == Status::Submitted => (
            Exit::Done,
            format!(
                "Report submitted. Accept it with `volery approve{flag}`, or send it back with `volery request-changes{flag} TEXT`."
            ),
        ),
        Ending::Settled(Outlook::Reported) => (
            Exit::Done,
            format!("The project is completed. `volery run{flag} --new` starts afresh."),
        ),
        Ending::Settled(Outlook::Quiet) => (Exit::Done, "All is quiet.".into()),
        Ending::Settled(Outlook::Failed) => {
            let failed = status.agents.iter().filter(|agent| agent.status == AgentStatus::Failed);
            let names: Vec<&str> = failed.map(|agent| agent.id.as_str()).collect();
            let names = volery_spec::text::one_line(&names.join(", "), 80);
            (
                Exit::Failed,
                format!(
                    "Failed: {names}. Once the cause is put right, {again} picks up the same work."
                ),
            )
        }
        Ending::Settled(Outlook::NeedsApproval) => {
            status
                .approvals
                .iter()
                .for_each(|approval| note(format_args!("\n{}", show::approval(approval))));
            let answer = format!(
                "Answer with `volery approvals{flag} allow ID` or `deny ID`, then {again} goes on."
            );
            (Exit::NeedsPerson, format!("The team waits for approval. {answer}"))
        }
        Ending::Settled(Outlook::Stalled) => (
            Exit::NeedsPerson,
            format!(
                "The team went quiet without finishing. `volery run{flag} -m TEXT` tells it how to go on."
            ),
        ),
        Ending::Settled(Outlook::Stopped) => {
            (Exit::NeedsPerson, format!("The project was stopped. {again} resumes it."))
        }
        Ending::Settled(_) => (Exit::NeedsPerson, format!("Paused. {again} resumes.")),
        Ending::Interrupted => (Exit::Interrupted, format!("Paused. {again} resumes.")),
        Ending::Terminated => (Exit::Terminated, format!("Terminated. {again} resumes.")),
    };

    let report = if ending == Ending::Settled(Outlook::Reported) { view.report()? } else { None };
    let replies = view.replies_since(first_seq)?;
    note(format_args!(
        "\n{advice}\n{}, tokens: {}",
        span(progress.elapsed_ms()),
        show::tokens(progress.usage)
    ));
    if context.output.json {
        let result = json!({
            "project": status.name,
            "status": status.status,
            "outlook": status.outlook,
            "report": report,
            "replies": replies,
            "approvals": status.approvals,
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
