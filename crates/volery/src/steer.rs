//! Commands that change a project as a whole, and what the user is told of each.

use clap::Subcommand;
use serde_json::json;
use volery_core::{AnswerCode, ApprovalId, GrantExtent, Outlook, Verdict};
use volery_project::{ApprovalView, Command, ProjectDir, Receipt, UserMessage, View};
use volery_service::Committed;
use volery_spec::Priority;

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;
use crate::show;

#[derive(Debug, Subcommand)]
pub enum SteerVerb {
    /// Send a message to an agent or a channel
    Send {
        /// An agent's id, or a #channel
        to: String,
        /// The message
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// P0 interrupts the agent, P1 reaches it at its next tool call, P2 and P3 wait until it is
        /// quiet
        #[arg(long, default_value = "P2")]
        priority: Priority,
    },
    /// Let a new, stopped or paused agent team work, without sending it the task
    Start,
    /// Cancel unfinished tasks and interrupt all agents, until the next `run`
    Stop,
    /// Accept the agent team's report, which completes the project
    Approve,
    /// Send the report back to the agent team, and say what to change
    RequestChanges {
        /// What to change
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Who gets the request [default: the coordinator]
        #[arg(long, value_name = "AGENT|#CHANNEL")]
        to: Option<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum ApprovalsVerb {
    /// List the open approvals, with their exact arguments
    List,
    /// Let the call run
    Allow {
        /// The approval's number, as `volery approvals` lists it
        id: u64,
        /// Also allow later calls in the same chat that have this command prefix, path or host
        #[arg(long, group = "extent")]
        for_chat: bool,
        /// Also allow later calls of the same task that have this command prefix, path or host
        #[arg(long, group = "extent")]
        for_task: bool,
        /// Allow the host for the rest of the agent team's run
        #[arg(long, group = "extent")]
        for_run: bool,
        /// Allow the host for every agent of the project, from now on
        #[arg(long, group = "extent")]
        for_project: bool,
    },
    /// Refuse the call
    Deny {
        /// The approval's number, as `volery approvals` lists it
        id: u64,
        /// The reason, which the agent is told
        #[arg(long)]
        reason: Option<String>,
    },
}

/// The result of a command, as JSON and as text.
pub struct CommandResult {
    json: serde_json::Value,
    /// What was done, and what has to happen next.
    pub words: String,
}

impl CommandResult {
    fn print(self, context: &Context) -> Result<(), Failure> {
        Ok(context.output.one(&self.json, |_| self.words.clone())?)
    }
}

pub async fn command(context: &Context, verb: SteerVerb) -> Result<(), Failure> {
    let command = match verb {
        SteerVerb::Send { to, text, priority } => {
            Command::Send(UserMessage::new(Some(to), priority, text))
        }
        SteerVerb::Start => Command::Start,
        SteerVerb::Stop => Command::Stop,
        SteerVerb::Approve => Command::Approve,
        SteerVerb::RequestChanges { text, to } => {
            Command::RequestChanges(UserMessage::new(to, Priority::P2, text))
        }
    };
    commit(context, command, None).await?.print(context)
}

pub async fn approvals(context: &Context, verb: Option<ApprovalsVerb>) -> Result<(), Failure> {
    let (id, verdict) = match verb.unwrap_or(ApprovalsVerb::List) {
        ApprovalsVerb::Allow { id, for_chat: true, .. } => (id, GrantExtent::Chat.verdict()),
        ApprovalsVerb::Allow { id, for_task: true, .. } => (id, GrantExtent::Task.verdict()),
        ApprovalsVerb::Allow { id, for_run: true, .. } => (id, GrantExtent::Run.verdict()),
        ApprovalsVerb::Allow { id, for_project: true, .. } => (id, GrantExtent::Project.verdict()),
        ApprovalsVerb::Allow { id, .. } => (id, Verdict::Allow),
        ApprovalsVerb::Deny { id, reason } => (id, Verdict::Deny { reason }),
        ApprovalsVerb::List => {
            let approvals = View::open(&context.project()?)?.approvals()?;
            if approvals.is_empty() && !context.output.json {
                note("No call waits for approval.");
            }
            return Ok(context.output.list(&approvals, show::approval)?);
        }
    };
    commit(context, Command::Answer(ApprovalId(id), verdict), None).await?.print(context)
}

/// Commits a command. If it answers a report or an approval that the user was shown, `shown` says
/// which.
pub async fn commit(
    context: &Context,
    command: Command,
    shown: Option<AnswerCode>,
) -> Result<CommandResult, Failure> {
    let dir = context.project()?;
    let committed = volery_runtime::for_user(&dir).answer(shown.as_ref(), command.clone()).await?;
    let words = done(&command, &committed) + &next_step(context, &dir, &command, &committed)?;
    let Receipt { created, host_status } = committed.receipt;
    let json = json!({
        "project": dir.name(),
        "message_id": created.message,
        "outlook": host_status.outlook,
        "hosted": host_status.hosted,
    });
    Ok(CommandResult { json, words })
}

fn done(command: &Command, committed: &Committed) -> String {
    match command {
        Command::Send(message) | Command::Converse(message) => {
            format!("Sent to {}.", message.to.as_deref().unwrap_or("the coordinator"))
        }
        Command::Interrupt(agent) => format!("Interrupted {agent}."),
        Command::Start => "Started.".into(),
        Command::Stop => match committed.cancelled_tasks {
            0 => "Stopped.".into(),
            1 => "Stopped, and cancelled 1 task.".into(),
            count => format!("Stopped, and cancelled {count} tasks."),
        },
        Command::Approve => "Approved. The project is completed.".into(),
        Command::RequestChanges(_) => "Changes requested.".into(),
        Command::Answer(_, verdict)
            if let Some(approval) = verdict.extent().and(committed.approval.as_ref()) =>
        {
            allowed_for(verdict, approval)
        }
        Command::Answer(_, Verdict::Deny { .. }) => "Denied.".into(),
        Command::Answer(..) => "Allowed.".into(),
        _ => "Done.".into(),
    }
}

fn allowed_for(verdict: &Verdict, approval: &ApprovalView) -> String {
    let extent = approval.offers.iter().find(|extent| extent.verdict() == *verdict);
    match extent.zip(approval.scope.as_ref()) {
        Some((extent, scope)) => format!("Allowed for this {extent}: {scope}."),
        None => "Allowed once. The call is too large to recognise again.".into(),
    }
}

/// What the user must do for the work to go on, if anything. It starts with a space.
fn next_step(
    context: &Context,
    dir: &ProjectDir,
    command: &Command,
    committed: &Committed,
) -> Result<String, Failure> {
    let (Receipt { created, host_status }, flag) = (&committed.receipt, context.project_flag(dir));
    if let Some(chat) = committed.approval.as_ref().and_then(|approval| approval.chat.as_ref())
        && let project = View::open(dir)?.project()?
        && project.agent(chat.as_str()).is_some_and(|chat| project.is_parked(chat))
    {
        return Ok(format!(" Continue with `volery chat{flag} --continue {chat}`."));
    }
    Ok(match host_status.outlook {
        Outlook::Reported if created.message.is_some() => {
            format!(
                " The message waits until the report is sent back with `volery request-changes{flag}`."
            )
        }
        Outlook::Reported => String::new(),
        Outlook::Stopped => format!(" `volery run{flag}` resumes the project."),
        _ if host_status.hosted || matches!(command, Command::Stop) => String::new(),
        Outlook::NotStarted if host_status.has_tasks => {
            format!(" Continue with `volery task resume{flag}`.")
        }
        _ => format!(" No agent works until `volery run{flag}`."),
    })
}
