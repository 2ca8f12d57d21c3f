//! Reads one project into a summary: its header, and a bounded number of rows for each list.

use std::cmp::Reverse;

use volery_core::{Outlook, Status, Task};
use volery_project::{AgentStatus, AgentView, BudgetView, Error, StatusView, TaskState, View};
use volery_service::Accounts;
use volery_spec::Limits;

use super::backlogs;
use super::model::{Indicator, KeyBinding, OnPress, ProjectSummary, Row, RowId, UiAction};
use super::rows::{RowReader, WakeCauses, binding};
use crate::show;

/// The most ended tasks or teams that are listed, and the most unfinished ones.
const ENDED: usize = 100;
const OPEN: usize = 400;

pub fn read(
    view: &View,
    is_hosted: bool,
    wake_causes: &mut WakeCauses,
    accounts: &mut Accounts,
) -> Result<ProjectSummary, Error> {
    let (status, project) = (view.status(is_hosted)?, view.project()?);
    let reader = RowReader { view, project: &project, status: &status };
    let (tasks, old_tasks) =
        window(project.tasks().collect(), |task| (task.progress.status.is_final(), task.number));
    let teams = project.teams().filter(|team| team.backlog.is_none());
    let (teams, old_teams) = window(teams.collect(), |team| {
        let has_ended = |task: &&Task| task.progress.status.is_final();
        (project.members_of(&team.id).iter().all(has_ended), team.number)
    });
    let tasks = tasks.into_iter().map(|task| reader.task(task)).collect::<Result<Vec<_>, _>>()?;
    let mut rows = reader.agents(&tasks, wake_causes)?;
    let (backlogs, unlisted_in_backlogs) = backlogs::read(&reader, &tasks, accounts)?;
    rows.extend(tasks.into_iter().chain(backlogs));
    for team in teams {
        rows.push(reader.team(view.team(team.id.as_str())?));
    }
    rows.extend(status.approvals.iter().map(|approval| reader.approval(approval)));
    rows.extend(view.open_report()?.map(|(report, code)| reader.report(&report, code)));
    let (state, indicator, needs) = (show::state(&status), indicator(&status), needs(&status));
    // A limit or a missing host has no row of its own, so the project's row is marked.
    let is_held = is_unhosted(&status) || !status.limits_reached.is_empty();
    let row_indicator = if is_held { Indicator::NeedsPerson } else { indicator };
    let (budget, share_used) = budget(&status.budget);
    rows.push(Row {
        about: needs.iter().chain([&budget]).cloned().collect::<Vec<_>>().join(" · "),
        ..reader.row(RowId::Project, &status.name, &state, row_indicator)
    });
    Ok(ProjectSummary {
        name: status.name.clone(),
        spent: status.budget.spent.usd,
        unlisted: old_tasks + old_teams,
        unlisted_in_backlogs,
        bindings: project_bindings(&status),
        state,
        indicator,
        budget,
        share_used,
        needs,
        rows,
    })
}

/// A project whose journal cannot be read still has its row.
pub fn unreadable(name: &str, error: &Error) -> ProjectSummary {
    let row = Row::new(name, RowId::Project, name.into(), "unreadable".into(), Indicator::Bad);
    ProjectSummary {
        name: name.into(),
        state: format!("unreadable: {error}"),
        indicator: Indicator::Bad,
        rows: vec![Row { about: error.to_string(), ..row }],
        ..ProjectSummary::default()
    }
}

/// Returns the unfinished items and then the ended ones, each newest first, and how many were left
/// out.
fn window<T>(all: Vec<T>, rank: impl Fn(&T) -> (bool, u64)) -> (Vec<T>, usize) {
    let total = all.len();
    let (mut ended, mut open): (Vec<T>, Vec<T>) = all.into_iter().partition(|it| rank(it).0);
    ended.sort_by_cached_key(|it| Reverse(rank(it).1));
    // In a long queue the oldest tasks are the ones running, so those are kept.
    open.sort_by_cached_key(|it| rank(it).1);
    let kept = open.into_iter().take(OPEN).rev().chain(ended.into_iter().take(ENDED));
    let kept: Vec<T> = kept.collect();
    let left_out = total - kept.len();
    (kept, left_out)
}

fn tasks_that(status: &StatusView, is_so: impl Fn(TaskState) -> bool) -> usize {
    status.task_counts.iter().filter(|(state, _)| is_so(**state)).map(|(_, count)| count).sum()
}

fn is_unhosted(status: &StatusView) -> bool {
    let has_work = matches!(status.outlook, Outlook::Working | Outlook::Waiting);
    !status.hosted && (has_work || tasks_that(status, TaskState::is_live) > 0)
}

fn indicator(status: &StatusView) -> Indicator {
    match status.outlook {
        _ if status.status == Status::Completed => Indicator::Good,
        _ if is_unhosted(status) => Indicator::NeedsPerson,
        Outlook::NeedsApproval | Outlook::Limited | Outlook::Stalled | Outlook::Reported => {
            Indicator::NeedsPerson
        }
        Outlook::NotStarted | Outlook::Quiet if !status.approvals.is_empty() => {
            Indicator::NeedsPerson
        }
        Outlook::Failed => Indicator::Bad,
        Outlook::Working | Outlook::Waiting => Indicator::Busy,
        _ if tasks_that(status, TaskState::is_live) > 0 => Indicator::Busy,
        _ => Indicator::Idle,
    }
}

fn needs(status: &StatusView) -> Vec<String> {
    let counted = |count: usize, one: &str, many: &str| {
        (count > 0).then(|| format!("{count} {}", if count == 1 { one } else { many }))
    };
    let waiting =
        tasks_that(status, |state| matches!(state, TaskState::InputRequired | TaskState::Blocked));
    let has_failed = |it: &&AgentView| it.status == AgentStatus::Failed && !it.id.is_instance();
    let host = match tasks_that(status, TaskState::is_live) {
        0 => "not running: use `volery run` or `volery serve`",
        _ => "not running: R resumes the tasks",
    };
    let needs = [
        counted(status.approvals.len(), "approval", "approvals"),
        (status.status == Status::Submitted).then(|| "a report to review".into()),
        counted(waiting, "task waits", "tasks wait"),
        status
            .limits_reached
            .iter()
            .find(|it| it.resumes_at.is_none())
            .map(|limit| format!("{} is reached", limit.key)),
        counted(status.agents.iter().filter(has_failed).count(), "agent failed", "agents failed"),
        (status.outlook == Outlook::Stalled).then(|| match status.report_blocked_by {
            Some(_) => "the agent team's report was turned down".into(),
            None => "the agent team has stalled".into(),
        }),
        is_unhosted(status).then(|| host.into()),
    ];
    needs.into_iter().flatten().collect()
}

/// Describes the spend in dollars, and also in tokens if the token limit is closer to being
/// reached.
fn budget(BudgetView { window, spent, usd, tokens }: &BudgetView) -> (String, Option<f64>) {
    let share = |used: u64, most: u64| (most > 0).then(|| used as f64 / most as f64);
    let (used, most) =
        tokens.map_or((spent.unpriced, Limits::UNPRICED_TOKENS), |most| (spent.tokens, most));
    let (of_usd, of_tokens) = (share(spent.usd.0, usd.0), share(used, most));
    let mut text = spent.usd.to_string();
    text.extend(of_usd.map(|_| format!(" of {usd}")));
    let is_tokens = used > 0 && of_tokens > of_usd;
    text.extend(
        is_tokens.then(|| format!(", {} of {} tokens", show::count(used), show::count(most))),
    );
    text.extend((window.0 > 0).then(|| format!(" in {window}")));
    (text, if is_tokens { of_tokens } else { of_usd })
}

fn project_bindings(status: &StatusView) -> Vec<KeyBinding> {
    let live = tasks_that(status, TaskState::is_live);
    let ended = tasks_that(status, |state| !state.is_live());
    let can_start = matches!(status.status, Status::Initialized | Status::Stopped)
        || status.outlook == Outlook::Paused;
    let has_agents = status.agents.iter().any(|agent| !agent.id.is_instance());
    let is_held = live > 0 && (!status.hosted || !status.limits_reached.is_empty());
    let stop =
        "Stop the project? Its agents are interrupted, and its unfinished tasks are cancelled.";
    let clean_up =
        "Remove every ended or blocked task, with its worktree and pane? Unmerged work is kept.";
    let bindings = [
        is_held.then(|| binding('R', "resume tasks", OnPress::Do(UiAction::ResumeTasks))),
        (can_start && has_agents).then(|| binding('S', "start", OnPress::Do(UiAction::Start))),
        (status.status == Status::Running || live > 0)
            .then(|| binding('X', "stop", OnPress::Confirm(stop.into(), UiAction::Stop))),
        Some(binding(
            'N',
            "new task",
            OnPress::Write("A new task's objective".into(), UiAction::Submit),
        )),
        (ended > 0).then(|| {
            binding('C', "clean up", OnPress::Confirm(clean_up.into(), UiAction::CleanUpTasks))
        }),
    ];
    bindings.into_iter().flatten().collect()
}
