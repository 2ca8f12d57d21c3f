//! The checks before any agent works: which state the project continues from, and whether the user
//! meant that.

use std::sync::Arc;

use volery_admin::launch;
use volery_core::Refusal;
use volery_project::{
    ApprovalView, Command, Error, Origin, ProjectDir, Receipt, UserMessage, View,
};
use volery_runtime::Client;
use volery_spec::Spec;

use crate::exit::Failure;
use crate::output::note;
use crate::prompt::{ApprovalPrompt, send_answer};
use crate::show;

pub async fn register(spec: &Spec, origin: &Origin, is_new: bool) -> Result<ProjectDir, Failure> {
    Ok(launch::register(&volery_project::trust::home_of(&origin.root)?, spec, origin, is_new)
        .await?)
}

/// Asks about a configuration that an agent may have written. Returns false if it is left open.
pub async fn confirm_config(client: &mut Client, view: &View, flag: &str) -> Result<bool, Failure> {
    let is_config =
        |approval: &&ApprovalView| approval.agent.is_none() && approval.sender.is_none();
    if let Some(approval) = view.approvals()?.iter().find(is_config) {
        let mut prompt = ApprovalPrompt::default();
        let answer = if prompt.can_ask() {
            prompt.ask(approval);
            prompt.answer().await
        } else {
            note(show::approval(approval));
            None
        };
        let Some((id, verdict)) = answer else {
            note(format_args!(
                "Answer with `volery approvals{flag} allow {0}` or `deny {0}`, and run this again.",
                approval.id
            ));
            return Ok(false);
        };
        send_answer(client, id, verdict).await?;
    }
    if view.project()?.head().declined.is_some() {
        note(
            "The configuration files hold a change that you denied, so the previous configuration still applies.",
        );
    }
    Ok(true)
}

/// Sends a command that starts agents. If a server lacks an API key for them, it gives up the
/// project, since this process may have the key. This process is then the host, and must still call
/// `go_live`.
pub async fn send_or_host(
    client: &mut Client,
    dir: &ProjectDir,
    command: Command,
) -> Result<Receipt, Error> {
    match client.deliver(command.clone()).await {
        Err(lack @ Error::Refused(Refusal::NotReady(_))) if client.host_status().is_served => {
            // Reconnect first, since a connection that has sent a command keeps the server from
            // giving up the project.
            *client = Client::attach(dir, true).await?.ok_or(Error::HostLeft)?;
            let Ok(_reservation) = volery_runtime::reserve(dir).await else { return Err(lack) };
            *client = Client::open(dir, true).await?;
            client.deliver(command).await
        }
        outcome => outcome,
    }
}

pub async fn new_run(
    spec: &Arc<Spec>,
    origin: &Origin,
    message: Option<&UserMessage>,
) -> Result<ProjectDir, Failure> {
    let (dir, archive) = launch::archive_and_register(
        &volery_project::trust::home_of(&origin.root)?,
        spec,
        origin,
        message,
    )
    .await?;
    if let Some(launch::Archive { path, unsent }) = archive {
        note(format_args!("The earlier run is kept in {}.", path.display()));
        if unsent > 0 {
            note(format_args!(
                "Its unsent messages to chat platforms will never be sent: {unsent}."
            ));
        }
    }
    Ok(dir)
}

/// Registers the project to continue its run. Also returns the message, unless the last run already
/// sent it and got no reply.
pub async fn resume(
    spec: &Arc<Spec>,
    origin: &Origin,
    mut message: Option<UserMessage>,
) -> Result<(ProjectDir, Option<UserMessage>), Failure> {
    let home = volery_project::trust::home_of(&origin.root)?;
    if let Some(dir) = home.find(&spec.name)?
        && let known = dir.origin()?
        && known.root == origin.root
    {
        let view = View::open(&dir)?;
        let project = view.project()?;
        launch::check_same_task((&project, &known), (spec, origin), message.is_some())?;
        if project.head().begun && project.spec() != spec && !project.is_config_suspect() {
            note("The configuration has changed since the last run. The new one applies.");
        }
        // After a missing key or a wrong URL, people run the same command again.
        if !project.head().hosted
            && message.as_ref().map(|message| view.is_unanswered(message)).transpose()?
                == Some(true)
        {
            note("That message is still waiting from the last run, so it is not sent twice.");
            message = None;
        }
    }
    Ok((register(spec, origin, false).await?, message))
}
