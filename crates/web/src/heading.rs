//! A project's header: its state in plain words, its task, and what can be done in that state.

use maud::{Markup, html};
use volery_core::{Outlook, Status};
use volery_project::{AgentStatus, StatusView};
use volery_server::{Hosting, Problem};
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::markdown::markdown;
use crate::tabs::ProjectTab;
use crate::widgets::{Colour, action, counted, pill, plain, with_code_spans};

const TASK_CHARS: usize = 140;

/// A project's state as a word for a pill, and a sentence that explains it.
pub(crate) struct StateLabel {
    pub colour: Colour,
    pub word: &'static str,
    pub sentence: String,
}

pub(crate) fn live_tasks(context: &PageContext) -> usize {
    context.workload.under_way().count()
}

pub(crate) fn awake(status: &StatusView) -> usize {
    status.agents.iter().filter(|agent| agent.status == AgentStatus::Running && !agent.held).count()
}

pub(crate) fn state_label(context: &PageContext) -> StateLabel {
    use {Colour::*, Outlook::*};
    let status = context.status;
    let (tasks, agents);
    let (colour, word, sentence) = match status.outlook {
        NotStarted | Quiet if !status.approvals.is_empty() => {
            (NeedsYou, "Needs approval", "An approval waits for your answer.")
        }
        NotStarted | Quiet if !status.limits_reached.is_empty() && awake(status) == 0 => {
            (NeedsYou, "At a limit", "A limit has paused the work. Nothing is lost.")
        }
        NotStarted | Quiet if live_tasks(context) > 0 && status.hosted => {
            tasks = format!("{} under way.", counted(live_tasks(context), "task"));
            (Busy, "Working", tasks.as_str())
        }
        NotStarted | Quiet if live_tasks(context) > 0 => {
            (NeedsYou, "On hold", "There are unfinished tasks, but no process is running them.")
        }
        NotStarted | Quiet if context.workload.stuck().next().is_some() => {
            (NeedsYou, "Blocked", "A task waits for your answer.")
        }
        NotStarted if status.status == Status::Initialized && status.task_counts.is_empty() => {
            (Calm, "Not started", "The agent team has not been started.")
        }
        NotStarted => (Calm, "Quiet", "No chat or task is at work."),
        Working | Waiting if !status.hosted => {
            (NeedsYou, "On hold", "There is work to do, but no process is running the agents.")
        }
        Working => {
            agents = format!("{} awake.", counted(awake(status), "agent"));
            (Busy, "Working", agents.as_str())
        }
        Waiting => {
            (Calm, "Waiting", "The work continues by itself after a retry, a nudge or a schedule.")
        }
        NeedsApproval => (NeedsYou, "Needs approval", "The work waits until you answer."),
        Limited => (NeedsYou, "At a limit", "A limit has paused the work. Nothing is lost."),
        Failed => (Bad, "Failed", "The work has ended in a failure."),
        Stalled => (NeedsYou, "Stalled", "The agent team went quiet without finishing."),
        Quiet => (Calm, "Quiet", "Every agent waits for a message."),
        Reported if status.status == Status::Submitted => {
            (NeedsYou, "Report ready", "The agent team waits for your review.")
        }
        Reported => (Good, "Completed", "You approved the report."),
        Paused => (Calm, "Paused", "Resume continues the work where it stopped."),
        Stopped => (Calm, "Stopped", "Histories and inboxes are kept."),
    };
    StateLabel { colour, word, sentence: sentence.into() }
}

pub(crate) fn heading(context: &PageContext, tab: ProjectTab) -> Result<Markup, Problem> {
    let (spec, state_label) = (context.view.spec()?, state_label(context));
    Ok(html! {
        header #heading .masthead {
            .heading {
                h1 { (plain(&context.status.name)) }
                span #standing role="status" { (pill(state_label.colour, state_label.word)) }
                p.muted.sentence { (state_label.sentence) }
                .row.actions { (actions(context, tab, spec.task.is_some())) }
            }
            @if let Some(task) = spec.task.as_deref().map(str::trim) {
                @let line = one_line(task, TASK_CHARS);
                @if line == task { p.brief { (plain(task)) } } @else {
                    details.brief { summary { (plain(&line)) } .card { (markdown(task)) } }
                }
            }
            @match &context.hosting_state.hosting {
                Hosting::Nobody { reason: Some(reason) } => p.notice.bad {
                    strong { "The server cannot run this project. " } (with_code_spans(reason))
                },
                Hosting::Nobody { reason: None } => p.notice.calm {
                    "No process is running this project's agents. What you send waits for "
                    code { "volery run" } ", or for a server without " code { "--no-scheduler" } "."
                },
                _ => {}
            }
        }
    })
}

fn actions(context: &PageContext, tab: ProjectTab, has_task: bool) -> Markup {
    use Outlook::*;
    let (status, url) = (context.status, |verb| format!("{}/{verb}", context.api));
    let has_refused = matches!(context.hosting_state.hosting, Hosting::Nobody { reason: Some(_) });
    let run = match status.outlook {
        NotStarted if has_task && !status.agents.is_empty() => Some("Run"),
        Paused | Stopped | Limited => Some("Resume"),
        Stalled => Some("Nudge"),
        Failed => Some("Try again"),
        Working | Waiting if has_refused => Some("Try again"),
        _ if !status.limits_reached.is_empty() => Some("Resume"),
        _ => None,
    };
    let can_stop = status.status == Status::Running && status.outlook != NotStarted
        || live_tasks(context) > 0
        || status.agents.iter().any(|agent| agent.status == AgentStatus::Running);
    html! {
        @if let Some(label) = run { (action(&url("run"), label, "primary")) }
        @if status.status == Status::Submitted && tab != ProjectTab::Report {
            a.button.primary href={ (context.base) "/report" } { "Review the report" }
        }
        @if matches!(status.outlook, Working | Waiting) { (action(&url("pause"), "Pause", "")) }
        @if can_stop {
            form #stop .inline data-api=(url("stop"))
                data-confirm="Stop the project? Its agents and chats are interrupted, and tasks under way are cancelled. Blocked tasks stay." {
                button.danger { "Stop" }
            }
        }
    }
}
