//! Carries out an order, by the same code as the commands. The result is a line for the user.

use volery_core::Verdict;
use volery_project::{Command, Error, UserMessage};
use volery_runtime::Client;
use volery_service::{Handled, SteerTaskArgs, SteerTeamArgs, SubmitArgs, Sweep, SweepOptions};
use volery_spec::Priority;

use super::detail::already_answered;
use super::model::{ApprovalAnswer, UiAction, UiCommand};
use super::rows::fingerprint;
use crate::exit::Failure;
use crate::project::Context;
use crate::steer;
use crate::tasks::{TargetProject, show};

pub async fn act(context: &Context, command: UiCommand) -> Result<String, Failure> {
    let UiCommand { project, action, text } = command;
    let context = Context { name: Some(project), ..context.clone() };
    let target = TargetProject::of(&context, None)?;
    let service = target.service()?;
    let commit =
        async |command, done: &str| Ok(steer::commit(&context, command, done).await?.words);
    let sweep = async |sweep| {
        let swept = service.sweep(sweep, SweepOptions::default()).await?;
        result_of(swept.kept.is_empty(), show::swept(&swept))
    };
    let check_report = |report_hash| {
        let report = service.view()?.report()?;
        report
            .filter(|text| fingerprint(text) == report_hash)
            .map(drop)
            .ok_or_else(already_answered)
    };
    match action {
        UiAction::Send(to, priority) => {
            let message = UserMessage { to: Some(to.to_string()), priority, text };
            let command = if to.is_instance() { Command::Converse } else { Command::Send };
            commit(command(message), &format!("Sent to {to}.")).await
        }
        UiAction::Interrupt(agent) => {
            commit(Command::Interrupt(agent.clone()), &format!("Interrupted {agent}.")).await
        }
        UiAction::Start => commit(Command::Start, "Started.").await,
        UiAction::Stop => Ok(steer::stop(&context).await?.words),
        UiAction::Approve(report_hash) => {
            check_report(report_hash)?;
            commit(Command::Approve, "Approved. The project is completed.").await
        }
        UiAction::RequestChanges(report_hash) => {
            check_report(report_hash)?;
            let message = UserMessage { to: None, priority: Priority::P2, text };
            commit(Command::RequestChanges(message), "Changes requested.").await
        }
        UiAction::Answer(id, asked_at, answer) => {
            let open = service.view()?.approvals()?;
            let open = open.iter().find(|it| it.id == id && it.asked_at.0 == asked_at);
            let open = open.ok_or_else(already_answered)?;
            // A task goes on at once, as it does when it is steered.
            let _host = match open.task_id {
                Some(_) => Some(Client::for_tasks(service.dir()).await?),
                None => None,
            };
            let reason = Some(text).filter(|text| !text.trim().is_empty());
            let (verdict, done) = match answer {
                ApprovalAnswer::Allow => (Verdict::Allow, format!("Allowed #{id}.")),
                ApprovalAnswer::AllowForChat => {
                    (Verdict::AllowForChat, crate::steer::allowed_for_chat(open))
                }
                ApprovalAnswer::Deny => (Verdict::Deny { reason }, format!("Denied #{id}.")),
            };
            commit(Command::Answer(id, verdict), &done).await
        }
        UiAction::Submit => {
            let (service, warning) = target.configured().await?;
            // A new task works in the project's root, unless the user stands within that.
            let root = service.dir().origin()?.root;
            let cwd = (!context.cwd.starts_with(&root)).then_some(root);
            let args = SubmitArgs { objective: text, cwd, ..SubmitArgs::default() };
            let task = service.submit(args).await?.task;
            let (id, engine) = (&task.task_id, show::engine(&task));
            Ok(format!("{id} is given to {engine}. {}", warning.unwrap_or_default()))
        }
        UiAction::ResumeTasks => {
            let (service, warning) = target.configured().await?;
            service.resume().await?;
            Ok(format!("Resumed. {}", warning.unwrap_or_default()))
        }
        UiAction::SteerTask(task) => {
            let task_id = task.to_string();
            let args = SteerTaskArgs { task_id, message: Some(text), ..SteerTaskArgs::default() };
            Ok(show::steered(&service.steer_task(args).await?))
        }
        UiAction::SteerTeam(team) => {
            let team_id = Some(team.to_string());
            let args = SteerTeamArgs { team_id, message: text, ..SteerTeamArgs::default() };
            let result = service.steer_team(args).await?;
            let is_done = result.failed.is_empty() && !result.steered.is_empty();
            result_of(is_done, show::team_steered(&result))
        }
        UiAction::CancelTask(task) => cancelled(&service.cancel(&[task.to_string()]).await?),
        UiAction::CancelTeam(team) => cancelled(&service.cancel_team(&team).await?),
        UiAction::DeleteTask(task) => sweep(Sweep::Named(vec![task.to_string()])).await,
        UiAction::CleanUpTasks => sweep(Sweep::Ended { team: None, statuses: Vec::new() }).await,
        UiAction::CleanUpTeam(team) => {
            sweep(Sweep::Ended { team: Some(team), statuses: Vec::new() }).await
        }
        UiAction::DeleteTeam(team) => {
            service.delete_team(&team).await?;
            Ok(format!("Removed {team}."))
        }
    }
}

fn cancelled(results: &[Handled]) -> Result<String, Failure> {
    let words: Vec<_> = results.iter().map(show::cancelled).collect();
    let words =
        if words.is_empty() { "Nothing was left to cancel.".into() } else { words.join(" ") };
    result_of(results.iter().all(|it| it.ok), words)
}

fn result_of(is_done: bool, words: String) -> Result<String, Failure> {
    if is_done { Ok(words) } else { Err(Error::Usage(words).into()) }
}
