//! Prints the result of a task or a task team, and chooses the exit code for it.

use std::io;

use volery_project::{TaskState, TaskView, TeamState};
use volery_service::Service;

use super::show;
use crate::exit::{Exit, Failure};
use crate::output::{Output, note};

pub fn of_task(output: Output, service: &Service, written: &str) -> Result<Exit, Failure> {
    let task = service.view()?.task(written)?;
    match output.json {
        true if task.status.is_live() => output.one(&task, |_| String::new())?,
        true => output.one(&service.task_result(Some(written))?, |_| String::new())?,
        false => print_outcome(output, &task)?,
    }
    task.needs.iter().map(show::need).for_each(note);
    Ok(exit_of(task.status))
}

/// Prints the task's summary on stdout, and the rest on stderr.
pub fn print_outcome(output: Output, task: &TaskView) -> io::Result<()> {
    note(show::outcome(task));
    let summary = task.summary.as_ref().filter(|_| !task.status.is_live() && task.needs.is_none());
    summary.map_or(Ok(()), |summary| output.document(summary))
}

/// Prints the team's final summary on stdout, and its members on stderr.
pub fn of_team(output: Output, service: &Service, written: &str) -> Result<Exit, Failure> {
    let result = service.view()?.team_result(written)?;
    let exit = exit_of_team(result.team.status, &result.team.tasks);
    if output.json {
        output.one(&result, |_| String::new())?;
    } else {
        note(show::team(&result.team, &result.team.tasks));
        if let Some(summary) = result.final_summary.filter(|_| exit != Exit::NeedsPerson) {
            note("");
            output.document(&summary)?;
        }
    }
    Ok(exit)
}

pub fn exit_of(status: TaskState) -> Exit {
    match status {
        TaskState::Completed => Exit::Done,
        _ if status.is_failure() => Exit::Failed,
        _ => Exit::NeedsPerson,
    }
}

pub fn exit_of_team(status: TeamState, tasks: &[TaskView]) -> Exit {
    match status {
        TeamState::Like(status) => exit_of(status),
        _ if tasks.iter().any(|task| task.needs.is_some()) => Exit::NeedsPerson,
        TeamState::Mixed | TeamState::Empty => Exit::Failed,
    }
}
