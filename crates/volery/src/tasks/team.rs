//! `volery team`.

use std::path::absolute;

use serde_json::json;
use volery_project::TaskTimeout;
use volery_service::{
    CreateTeamArgs, GroupKind, ListArgs, NoteArgs, Service, StartTeamArgs, SteerTeamArgs, Sweep,
    TeamSnapshotArgs, TeamStarted, WaitArgs,
};

use super::args::ReportFlags;
use super::team_args::TeamVerb;
use super::{TargetProject, input, results, show, task, watch};
use crate::exit::{Exit, Failure};
use crate::output::{Output, note};
use crate::project::Context;

pub async fn team(context: &Context, verb: TeamVerb) -> Result<Exit, Failure> {
    let output = context.output;
    let serving = |written: Option<&String>| {
        let service = TargetProject::of(context, written)?.service()?;
        let id = service.team_id(written.map(String::as_str))?;
        Ok::<_, Failure>((service, id))
    };
    match verb {
        TeamVerb::Create { title, objective, metadata, workspace } => {
            let target = TargetProject::at(context, None, workspace.cwd.as_deref())?;
            let args = CreateTeamArgs {
                title,
                objective: objective.map(input::text).transpose()?,
                cwd: workspace.cwd.map(absolute).transpose()?,
                session_id: None,
                worktree: workspace.worktree,
                metadata,
            };
            output.one(&target.ready().await?.create_team(args).await?, |team| {
                team.team_id.to_string()
            })?;
        }
        TeamVerb::Start {
            strategy,
            objective,
            title,
            workspace,
            coordinator,
            unattended,
            wait,
        } => {
            let target = TargetProject::at(context, None, workspace.cwd.as_deref())?;
            let (coordinator, fallbacks) = coordinator.split();
            if !fallbacks.is_empty() {
                return Err(Failure::usage("a coordinator takes one engine and one model"));
            }
            let args = StartTeamArgs {
                strategy,
                objective: input::text(objective)?,
                title,
                cwd: workspace.cwd.map(absolute).transpose()?,
                worktree: workspace.worktree,
                coordinator: Some(coordinator),
                unattended,
                ..StartTeamArgs::default()
            };
            return start(output, &target.ready().await?, args, wait).await;
        }
        TeamVerb::Submit { team, task } => return task::submit(context, *task, Some(team)).await,
        TeamVerb::List { status } => {
            let (target, args) =
                (TargetProject::of(context, None)?, ListArgs { status, ..ListArgs::default() });
            let rows =
                if target.is_registered()? { target.service()?.teams(&args)? } else { Vec::new() };
            let teams: Vec<_> = rows.into_iter().map(|(_, team)| team).collect();
            output.table(&teams, show::teams, "There are no such teams.")?;
        }
        TeamVerb::Status { team } => {
            let (service, id) = serving(team.as_ref())?;
            output
                .one(&service.view()?.team(id.as_str())?, |team| show::team(team, &team.tasks))?;
        }
        TeamVerb::Snapshot { team, events } => {
            let (service, _) = serving(team.as_ref())?;
            let args = TeamSnapshotArgs { team_id: team, event_limit: events };
            output.one(&service.team_snapshot(args)?, show::team_snapshot)?;
        }
        TeamVerb::Merge { team, no_check } => {
            let (service, id) = serving(Some(&team))?;
            return super::merge::follow(
                output,
                &service,
                &service.queue_team_merge(&id, !no_check).await?,
            )
            .await;
        }
        TeamVerb::Result { team } => {
            return results::of_team(output, &serving(Some(&team))?.0, &team);
        }
        TeamVerb::Wait { team, wait } => {
            let (service, id) = serving(team.as_ref())?;
            return watch::wait(output, &service, whole(id.as_str(), wait.into())).await;
        }
        TeamVerb::Steer { team, message, position, task, no_blackboard } => {
            let (service, _) = serving(Some(&team))?;
            let args = SteerTeamArgs {
                team_id: Some(team),
                message: input::text(message)?,
                position,
                task_ids: task,
                include_blackboard: Some(!no_blackboard),
                ..SteerTeamArgs::default()
            };
            let result = service.steer_team(args).await?;
            output.one(&result, show::team_steered)?;
            let is_done = result.failed.is_empty() && !result.steered.is_empty();
            return Ok(if is_done { Exit::Done } else { Exit::Failed });
        }
        TeamVerb::Report { team, report: ReportFlags { kind, message, payload } } => {
            let (service, _) = serving(team.as_ref())?;
            let message = input::text(message.unwrap_or_default())?;
            let args = NoteArgs {
                team_id: team,
                event_type: kind,
                message,
                payload,
                ..NoteArgs::default()
            };
            output.one(&service.note(args).await?, |_| "Noted.".into())?;
        }
        TeamVerb::Cancel { team } => {
            let (service, id) = serving(Some(&team))?;
            let results = service.cancel_team(&id).await?;
            if results.is_empty() {
                note("All of the team's tasks have already ended.");
            }
            return task::cancelled(output, &results);
        }
        TeamVerb::Cleanup { team, sweep } => {
            let (service, id) = serving(Some(&team))?;
            let ended = Sweep::Ended { team: Some(id), statuses: Vec::new() };
            output.one(&service.sweep(ended, sweep.into()).await?, show::swept)?;
        }
        TeamVerb::Delete { team } => {
            let (service, id) = serving(Some(&team))?;
            service.delete_team(&id).await?;
            output.one(&json!({"ok": true, "team_id": id}), |_| format!("Removed {id}."))?;
        }
    }
    Ok(Exit::Done)
}

fn whole(team: &str, args: WaitArgs) -> WaitArgs {
    WaitArgs { kind: GroupKind::Team, team_id: Some(team.into()), follow_new_tasks: true, ..args }
}

async fn start(
    output: Output,
    service: &Service,
    args: StartTeamArgs,
    waits: bool,
) -> Result<Exit, Failure> {
    let started = service.start_team(args).await?;
    let TeamStarted { team_id: id, coordinator_task_id: leader, agent_kind, .. } = &started;
    if !waits {
        output.one(&started, |_| id.to_string())?;
        if !output.json {
            note(format_args!(
                "Its coordinator is {leader}, on {agent_kind}. `volery team wait {id}` prints the result."
            ));
        }
        return Ok(Exit::Done);
    }
    note(format_args!("Started {id}. Its coordinator is {leader}, on {agent_kind}."));
    let args = WaitArgs { timeout_ms: TaskTimeout::Never, ..WaitArgs::default() };
    let waited = watch::watch(service, whole(id.as_str(), args)).await;
    match waited.map_err(|failure| failure.with_resume_command(format!("volery team wait {id}")))? {
        Some(_) => results::of_team(output, service, id.as_str()),
        None => Ok(Exit::Interrupted),
    }
}
