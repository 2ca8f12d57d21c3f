//! Commands that change a project. With no host, they commit and exit without running any agent.

use clap::Subcommand;
use serde_json::json;
use volery_admin::launch::Stopping;
use volery_core::{ApprovalId, Outlook, Verdict};
use volery_project::{Command, Created, Receipt, UserMessage, View};
use volery_runtime::Client;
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
        /// P0 interrupts, P1 joins at the next tool call, P2 and P3 wait
        #[arg(long, default_value = "P2")]
        priority: Priority,
    },
    /// Let a new or stopped project's agents work
    Start,
    /// Cancel the live tasks, and interrupt all other work until the project is started or run again
    Stop,
    /// Accept the submitted report, which completes the project
    Approve,
    /// Send the submitted report back to the team
    RequestChanges {
        /// What to change
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Where the request goes [default: the coordinator]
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
        id: u64,
        /// Also later calls in the same chat with this command prefix, path or host
        #[arg(long)]
        for_chat: bool,
    },
    /// Refuse the call
    Deny {
        id: u64,
        /// Why; the agent is told
        #[arg(long)]
        reason: Option<String>,
    },
}

/// A command that is on disk.
pub struct Committed {
    receipt: serde_json::Value,
    /// What was done, and what has to happen next.
    pub words: String,
}

impl Committed {
    fn print(self, context: &Context) -> Result<(), Failure> {
        Ok(context.output.one(&self.receipt, |_| self.words.clone())?)
    }
}

pub async fn command(context: &Context, verb: SteerVerb) -> Result<(), Failure> {
    let (command, done) = match verb {
        SteerVerb::Send { to, text, priority } => {
            let done = format!("Sent to {to}.");
            (Command::Send(UserMessage { to: Some(to), priority, text }), done)
        }
        SteerVerb::Start => (Command::Start, "Started.".into()),
        SteerVerb::Stop => return stop(context).await?.print(context),
        SteerVerb::Approve => (Command::Approve, "Approved. The project is completed.".into()),
        SteerVerb::RequestChanges { text, to } => (
            Command::RequestChanges(UserMessage { to, priority: Priority::P2, text }),
            "Changes requested.".into(),
        ),
    };
    commit(context, command, &done).await?.print(context)
}

pub async fn stop(context: &Context) -> Result<Committed, Failure> {
    let stopping = Stopping::prepare(&context.project()?).await?;
    let done = match stopping.tasks {
        0 => "Stopped.".into(),
        1 => "Stopped, and cancelled 1 task.".into(),
        count => format!("Stopped, and cancelled {count} tasks."),
    };
    commit(context, Command::Stop, &done).await
}

pub async fn approvals(context: &Context, verb: Option<ApprovalsVerb>) -> Result<(), Failure> {
    let (id, verdict, done) = match verb.unwrap_or(ApprovalsVerb::List) {
        ApprovalsVerb::Allow { id, for_chat: false } => (id, Verdict::Allow, "Allowed.".into()),
        ApprovalsVerb::Allow { id, for_chat: true } => {
            let open = View::open(&context.project()?)?.approvals()?;
            let done = open.iter().find(|it| it.id == ApprovalId(id)).map(allowed_for_chat);
            (id, Verdict::AllowForChat, done.unwrap_or_default())
        }
        ApprovalsVerb::Deny { id, reason } => (id, Verdict::Deny { reason }, "Denied.".into()),
        ApprovalsVerb::List => {
            let approvals = View::open(&context.project()?)?.approvals()?;
            if approvals.is_empty() && !context.output.json {
                note("No call waits for approval.");
            }
            return Ok(context.output.list(&approvals, show::approval)?);
        }
    };
    commit(context, Command::Answer(ApprovalId(id), verdict), &done).await?.print(context)
}

pub fn allowed_for_chat(approval: &volery_project::ApprovalView) -> String {
    match &approval.chat_scope {
        Some(scope) => format!("Allowed for this chat: {scope}."),
        None => "Allowed once. The call is too large to recognise again.".into(),
    }
}

pub async fn commit(context: &Context, command: Command, done: &str) -> Result<Committed, Failure> {
    let dir = context.project()?;
    let chat = match &command {
        Command::Answer(id, _) => {
            let open = View::open(&dir)?.approvals()?;
            open.into_iter().find(|approval| approval.id == *id).and_then(|approval| approval.chat)
        }
        _ => None,
    };
    let is_stop = matches!(command, Command::Stop);
    let Receipt { created: Created { message, .. }, host_status } =
        Client::once(&dir, command).await?;
    let flag = context.project_flag(&dir);
    let project = chat.as_ref().map(|_| View::open(&dir)?.project()).transpose()?;
    let shelved = chat.zip(project).filter(|(id, project)| {
        project.agent(id.as_str()).is_some_and(|chat| project.is_shelved(chat))
    });
    let next = match host_status.outlook {
        _ if let Some((chat, _)) = shelved => {
            format!(" `volery chat{flag} --continue {chat}` goes on.")
        }
        Outlook::Reported if message.is_some() => {
            format!(" It waits until the report is sent back with `volery request-changes{flag}`.")
        }
        Outlook::Reported => String::new(),
        Outlook::Stopped => format!(" `volery run{flag}` resumes the project."),
        _ if host_status.hosted || is_stop => String::new(),
        Outlook::NotStarted if host_status.has_tasks => {
            format!(" `volery task resume{flag}` goes on.")
        }
        _ => format!(" No agent works until `volery run{flag}`."),
    };
    let receipt = json!({"project": dir.name(), "message_id": message, "outlook": host_status.outlook, "hosted": host_status.hosted});
    Ok(Committed { receipt, words: format!("{done}{next}") })
}
