//! Waits for tasks. On a terminal, it shows their progress and asks about their approvals.

use std::io::{self, IsTerminal};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use volery_project::{Command, NeedKind, TaskState, TeamState, View};
use volery_service::{Service, WaitArgs, WaitMode, Waited, Waiter};

use super::{results, show};
use crate::exit::{Exit, Failure};
use crate::output::{Output, note};
use crate::progress::ProgressPrinter;
use crate::prompt::{ApprovalPrompt, unless_answered};

const FRAME_TIME: Duration = Duration::from_millis(100);

/// `task wait` and `team wait`.
pub async fn wait(output: Output, service: &Service, args: WaitArgs) -> Result<Exit, Failure> {
    let mode = args.mode;
    let Some(waited) = watch(service, args).await? else { return Ok(Exit::Interrupted) };
    match (&waited.team, &waited.tasks[..]) {
        _ if output.json => output.one(&waited, |_| String::new())?,
        (Some(team), _) => drop(results::of_team(output, service, team.team_id.as_str())?),
        (None, [only]) => results::print_outcome(output, only)?,
        (None, tasks) => output.list(tasks, show::outcome_with_summary)?,
    }
    // The needs of a team's own tasks were printed with the team.
    let is_shown = |id| {
        waited.team.is_some() && !output.json && waited.tasks.iter().any(|it| it.task_id == id)
    };
    waited
        .attention
        .iter()
        .filter(|need| !is_shown(need.task_id.clone()))
        .map(show::need)
        .for_each(note);
    if waited.timed_out {
        note("The wait timed out. The work continues.");
    }
    let any = |is_so: fn(TaskState) -> bool| waited.tasks.iter().any(|task| is_so(task.status));
    Ok(match &waited.team {
        _ if mode == WaitMode::Any && any(|status| status == TaskState::Completed) => Exit::Done,
        _ if waited.timed_out || !waited.attention.is_empty() => Exit::NeedsPerson,
        Some(team) if team.status == TeamState::Like(TaskState::Completed) => Exit::Done,
        _ if any(TaskState::is_failure) => Exit::Failed,
        // When a member waits for the others, its team still counts as running.
        Some(team) if team.status != TeamState::Like(TaskState::Running) => {
            results::exit_of_team(team.status, &waited.tasks)
        }
        _ if any(|status| status == TaskState::Blocked) => Exit::NeedsPerson,
        _ => Exit::Done,
    })
}

/// Waits as `args` says. Returns `None` if Ctrl-C interrupted the wait.
pub async fn watch(service: &Service, args: WaitArgs) -> Result<Option<Waited>, Failure> {
    if !io::stderr().is_terminal() || service.is_agent() {
        return Ok(Some(service.wait(args).await?));
    }
    let (view, mut waiter) = (service.view()?, service.waiter(args)?);
    let mut progress = ProgressPrinter::new(&*view.spec()?, view.last_seq()?, false);
    waiter.look()?;
    progress.show_only(waiter.concerned());
    progress.begin(&view)?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut prompt = ApprovalPrompt::default();
    let outcome = tokio::select! {
        waited = wait_and_prompt(service, &mut waiter, &view, &mut progress, &mut prompt) => Some(waited),
        _ = interrupt.recv() => None,
    };
    if prompt.is_open() {
        note("");
    }
    progress.finish(&view)?;
    if outcome.is_none() {
        note("No longer waiting. The work continues; `volery task cancel` ends it.");
    }
    outcome.transpose()
}

async fn wait_and_prompt(
    service: &Service,
    waiter: &mut Waiter<'_>,
    view: &View,
    progress: &mut ProgressPrinter,
    prompt: &mut ApprovalPrompt,
) -> Result<Waited, Failure> {
    loop {
        let waited = waiter.look()?;
        progress.show_only(waiter.concerned());
        let needs: Vec<_> = waited.iter().flat_map(|waited| &waited.attention).collect();
        let mut approvals = view.approvals()?;
        approvals.retain(|open| needs.iter().any(|need| need.approval_id == Some(open.id)));
        let only_asks =
            !needs.is_empty() && needs.iter().all(|need| need.kind == NeedKind::Approval);
        let is_timed = waited.as_ref().is_some_and(Waited::will_go_on);
        let goes_on = (only_asks && prompt.can_ask() || is_timed) && !waiter.is_overdue();
        if let Some(waited) = waited.filter(|waited| waited.done || !goes_on) {
            return Ok(waited);
        }
        prompt.keep_only(&approvals.iter().collect::<Vec<_>>());
        // Nothing is printed over an open question.
        if !prompt.is_open() {
            progress.catch_up(view)?;
            if let Some(approval) = approvals.first().filter(|_| prompt.can_ask()) {
                progress.clear();
                prompt.ask(approval);
            }
        }
        let mut next_change = std::pin::pin!(waiter.news());
        loop {
            let is_animated = progress.is_animated() && !prompt.is_open();
            tokio::select! {
                next_change = &mut next_change => break next_change?,
                () = tokio::time::sleep(FRAME_TIME), if is_animated => progress.catch_up(view)?,
                answer = prompt.answer() => {
                    if let Some((id, verdict)) = answer {
                        unless_answered(service.commit(Command::Answer(id, verdict)).await)?;
                    }
                    break;
                }
            }
        }
    }
}
