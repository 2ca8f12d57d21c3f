//! Carries out a [`UiCommand`] with the same code as the command line, and returns a line for the
//! user.

use volery_core::Verdict;
use volery_project::{Command, Error, UserMessage};
use volery_service::{Handled, SteerTaskArgs, SteerTeamArgs, SubmitArgs, Sweep, SweepOptions};
use volery_spec::Priority;

use super::model::{ApprovalAnswer, UiAction, UiCommand};
use crate::exit::Failure;
use crate::project::Context;
use crate::steer;
use crate::tasks::{TargetProject, show};

pub async fn act(context: &Context, command: UiCommand) -> Result<String, Failure> {
    let UiCommand { project, action, text } = command;
    let context = Context { name: Some(project), ..context.clone() };
    let target = TargetProject::of(&context, None)?;
    let service = target.service()?;
    let commit = async |command, shown| Ok(steer::commit(&context, command, shown).await?.words);
    let sweep = async |sweep| {
        let swept = service.sweep(sweep, SweepOptions::default()).await?;
        result_of(swept.kept.is_empty(), show::swept(&swept))
    };
    match action {
        UiAction::Send(to, priority) => {
            let message = UserMessage::new(Some(to.to_string()), priority, text);
            let command = if to.is_instance() { Command::Converse } else { Command::Send };
            commit(command(message), None).await
        }
        UiAction::Interrupt(agent) => commit(Command::Interrupt(agent), None).await,
        UiAction::Start => commit(Command::Start, None).await,
        UiAction::Stop => commit(Command::Stop, None).await,
        UiAction::Approve(report) => commit(Command::Approve, Some(report)).await,
        UiAction::RequestChanges(report) => {
            let message = UserMessage::new(None, Priority::P2, text);
            commit(Command::RequestChanges(message), Some(report)).await
        }
        UiAction::Answer(id, code, answer) => {
            let verdict = match answer {
                ApprovalAnswer::Allow => Verdict::Allow,
                ApprovalAnswer::AllowFor(extent) => extent.verdict(),
                ApprovalAnswer::Deny => {
                    Verdict::Deny { reason: Some(text).filter(|text| !text.trim().is_empty()) }
                }
            };
            commit(Command::Answer(id, verdict), Some(code)).await
        }
        UiAction::Submit => {
            let (service, warning) = target.configured().await?;
            // A new task works in the working directory if that is inside the project, and
            // otherwise in its root.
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
        UiAction::ContinueTask(task) => {
            let (service, warning) = target.configured().await?;
            service.continue_task(task.as_str(), text).await?;
            Ok(format!("{task} goes on. {}", warning.unwrap_or_default()))
        }
        // The queue can take minutes. The task's row follows it, and quitting does not wait for it.
        UiAction::MergeTask(task) => {
            service.queue_merges(&[task.to_string()], true).await?;
            Ok(format!("Queued {task} for merging."))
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
