//! `volery task`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;

use serde_json::json;
use volery_project::Error;
use volery_runtime::Client;
use volery_service::{
    ErrorReport, Handled, ListArgs, ReportArgs, Reported, Service, SteerEvent, SteerTaskArgs,
    Submitted, Sweep, TaskSnapshotArgs, WaitArgs,
};

use super::args::{ReportFlags, SubmitFlags, TaskVerb};
use super::{TargetProject, catalog, input, merge, results, show, watch};
use crate::exit::{Exit, Failure};
use crate::inspect;
use crate::output::{Output, note};
use crate::project::Context;

pub async fn task(context: &Context, verb: TaskVerb) -> Result<Exit, Failure> {
    let output = context.output;
    let serving = |id: Option<&String>| TargetProject::of(context, id)?.service();
    match verb {
        TaskVerb::Submit { task, team } => return submit(context, *task, team).await,
        TaskVerb::List { status, agent, team, limit } => {
            let target = TargetProject::of(context, &team)?;
            let args = ListArgs { status, agent_kind: agent, team_id: team, ..ListArgs::default() };
            let rows =
                if target.is_registered()? { target.service()?.tasks(&args)? } else { Vec::new() };
            let skipped = rows.len().saturating_sub(limit.unwrap_or(usize::MAX));
            let tasks: Vec<_> = rows.into_iter().skip(skipped).map(|(_, task)| task).collect();
            output.table(&tasks, show::tasks, "There are no such tasks.")?;
        }
        TaskVerb::Status { task } => {
            let service = serving(task.as_ref())?;
            let task = service.view()?.task(service.task_id(task.as_deref())?.as_str())?;
            output.one(&task, show::task)?;
            if task.status.is_live()
                && task.needs.is_none()
                && !inspect::is_hosted(service.dir()).await
            {
                note(format_args!(
                    "No process is running this task. Continue with `volery task wait {}`.",
                    task.task_id
                ));
            }
        }
        TaskVerb::Snapshot { task, events, lines } => {
            let service = serving(task.as_ref())?;
            let args =
                TaskSnapshotArgs { task_id: task, event_limit: events, transcript_lines: lines };
            output.one(&service.task_snapshot(args).await?, show::task_snapshot)?;
        }
        TaskVerb::Events { task } => {
            let service = serving(task.as_ref())?;
            let events = service.events(&ListArgs { task_id: task, ..ListArgs::default() })?;
            output.table(&events, show::timeline, "")?;
        }
        TaskVerb::Result { task } => {
            return results::of_task(output, &serving(Some(&task))?, &task);
        }
        TaskVerb::Wait { tasks, wait } => {
            let service = TargetProject::of(context, &tasks)?.service()?;
            return watch::wait(output, &service, WaitArgs { task_ids: tasks, ..wait.into() })
                .await;
        }
        TaskVerb::Steer { task, message, handoff } => {
            let service = serving(Some(&task))?;
            let args = SteerTaskArgs {
                task_id: task,
                message: Some(input::text(message)?),
                event_type: handoff.then_some(SteerEvent::Handoff),
                ..SteerTaskArgs::default()
            };
            output.one(&service.steer_task(args).await?, show::steered)?;
        }
        TaskVerb::Cancel { tasks } => {
            let service = TargetProject::of(context, &tasks)?.service()?;
            check_ids(&service, &tasks)?;
            return cancelled(output, &service.cancel(&tasks).await?);
        }
        TaskVerb::Attach { task } => attach(output, &serving(Some(&task))?, &task).await?,
        TaskVerb::Report { task, report: ReportFlags { kind, message, payload }, verdict } => {
            let (service, message) =
                (serving(task.as_ref())?, message.map(input::text).transpose()?);
            let args = ReportArgs {
                r#type: kind,
                message,
                verdict,
                payload,
                task_id: task,
                child_token: None,
            };
            let words = |it: &Reported| {
                ["Reported."].into_iter().chain(it.next).collect::<Vec<_>>().join(" ")
            };
            output.one(&service.report(args).await?, words)?;
        }
        TaskVerb::Diff { task } => patch(output, &serving(Some(&task))?.diff(&task).await?)?,
        TaskVerb::Merge { tasks, no_check } => {
            let service = TargetProject::of(context, &tasks)?.service()?;
            return merge::follow(
                output,
                &service,
                &service.queue_merges(&tasks, !no_check).await?,
            )
            .await;
        }
        TaskVerb::Continue { task, message, wait } => {
            let message = input::text(message)?;
            let service = TargetProject::of(context, [&task])?.ready().await?;
            let task = service.continue_task(&task, message).await?;
            return started(output, &service, Submitted { accepted: true, task }, wait).await;
        }
        TaskVerb::Cleanup { tasks, status, sweep } if tasks.is_empty() => {
            let ended = Sweep::Ended { team: None, statuses: status };
            output.one(&serving(None)?.sweep(ended, sweep.into()).await?, show::swept)?;
        }
        TaskVerb::Cleanup { tasks, sweep, .. } | TaskVerb::Delete { tasks, sweep } => {
            let service = TargetProject::of(context, &tasks)?.service()?;
            let swept = service.sweep(Sweep::Named(tasks), sweep.into()).await?;
            output.one(&swept, show::swept)?;
            return Ok(exit_of_problems(swept.kept.iter().map(|kept| &kept.error)));
        }
        TaskVerb::Resume => {
            // The files are applied first, so that a raised limit takes effect.
            TargetProject::of(context, None)?.ready().await?.resume().await?;
            output.one(&json!({"ok": true}), |_| "Resumed.".into())?;
        }
        TaskVerb::Roles => catalog::roles(context)?,
        TaskVerb::Engines => catalog::engines(context)?,
    }
    Ok(Exit::Done)
}

pub(super) async fn submit(
    context: &Context,
    flags: SubmitFlags,
    team: Option<String>,
) -> Result<Exit, Failure> {
    let target = TargetProject::at(context, team.iter().chain(&flags.from), flags.cwd.as_deref())?;
    let (output, waits, args) = (context.output, flags.wait, flags.into_args(team)?);
    let service = target.ready().await?;
    started(output, &service, service.submit(args).await?, waits).await
}

async fn started(
    output: Output,
    service: &Service,
    submitted: Submitted,
    waits: bool,
) -> Result<Exit, Failure> {
    let (id, engine) = (submitted.task.task_id.to_string(), show::engine(&submitted.task));
    if !waits {
        output.one(&submitted, |_| id.clone())?;
        if !output.json {
            note(format_args!("Given to {engine}. `volery task wait {id}` prints the result."));
        }
        return Ok(Exit::Done);
    }
    note(format_args!("{id} is given to {engine}."));
    match watch::watch(service, WaitArgs { task_ids: vec![id.clone()], ..WaitArgs::default() })
        .await
        .map_err(|failure| failure.with_resume_command(format!("volery task wait {id}")))?
    {
        Some(waited) => {
            let others = waited.attention.iter().filter(|need| need.task_id.as_str() != id);
            others.map(show::need).for_each(note);
            results::of_task(output, service, &id)
        }
        None => Ok(Exit::Interrupted),
    }
}

/// Checks every id first, so that nothing is changed if one is mistyped.
fn check_ids(service: &Service, ids: &[String]) -> Result<(), Error> {
    ids.iter().try_for_each(|id| service.task_id(Some(id)).map(drop))
}

pub fn cancelled(output: Output, results: &[Handled]) -> Result<Exit, Failure> {
    output.list(results, show::cancelled)?;
    Ok(exit_of_problems(results.iter().filter_map(|it| it.error.as_ref())))
}

/// The exit code of a command that acts on several tasks, and may fail for some.
pub(super) fn exit_of_problems<'a>(mut problems: impl Iterator<Item = &'a ErrorReport>) -> Exit {
    problems.next().map_or(Exit::Done, |report| report.kind.into())
}

/// Prints a patch byte for byte, so that `git apply` accepts it. On a terminal, control characters
/// are escaped.
fn patch(output: Output, bytes: &[u8]) -> io::Result<()> {
    match String::from_utf8_lossy(bytes) {
        text if output.json => output.one(&json!({"diff": text}), |_| String::new()),
        text if io::stdout().is_terminal() && !text.is_empty() => output.document(&text),
        _ => io::stdout().write_all(bytes),
    }
}

async fn attach(output: Output, service: &Service, written: &str) -> Result<(), Failure> {
    let view = service.view()?;
    let task = view.task_named(written)?;
    if let Some([program, args @ ..]) = view.task(written)?.attach_command.as_deref() {
        if output.json {
            let command: Vec<_> = [program].into_iter().chain(args).collect();
            return Ok(output.one(&json!({"attach_command": command}), |_| String::new())?);
        }
        if task.progress.started_at.is_none() {
            let why = format!("{} has not started, so it has no pane yet", task.id);
            return Err(Error::NotReady(why).into());
        }
        let error = std::process::Command::new(program).args(args).exec();
        return Err(Error::NotReady(format!("cannot run {program}: {error}")).into());
    }
    let (mut host, mut cursor) = (Client::attach(service.dir(), true).await?, 0);
    loop {
        let is_live = view.task_named(task.id.as_str())?.progress.status.is_live();
        let entries = view.history(&task.agent, cursor)?;
        cursor = entries.last().map_or(cursor, |entry| entry.seq);
        output.list(&entries, crate::show::history)?;
        let Some(client) = host.as_mut().filter(|_| is_live) else { return Ok(()) };
        match client.changed().await {
            Err(Error::HostLeft) => host = None,
            changed => changed?,
        }
    }
}
