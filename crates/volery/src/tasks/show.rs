//! Formats tasks and task teams as text for the terminal.

use std::fmt::Display;

use volery_project::{
    LandingStatus, NeedKind, NeedView, TaskState, TaskView, TeamSnapshot, TeamView, TestsView,
    TimelineEntry, TimelineSource, now, span,
};
use volery_service::{Delivery, Handled, Steered, Swept, TaskSnapshot, TeamSteered};
use volery_spec::text::{head, one_line};
use volery_spec::{PermissionMode, Span};

use crate::show::{clock, cost, indent, name, refused, table, usage};

const CELL_CHARS: usize = 50;
const LINE_CHARS: usize = 120;
const FILES_SHOWN: usize = 20;
/// The indentation that lines up with the values of `fields`.
const MARGIN: &str = "           ";

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn commit(id: &str) -> &str {
    head(id, 12)
}

pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn fields<const N: usize>(heading: String, fields: [(&str, Option<String>); N]) -> String {
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!("\n{label:<0$}{1}", MARGIN.len(), indent(&value?, MARGIN).trim_start()))
    };
    heading + &fields.into_iter().filter_map(line).collect::<String>()
}

fn took(task: &TaskView) -> Option<String> {
    task.started_at.map(|start| span(task.ended_at.map_or_else(now, |end| end.0).since(start.0)))
}

/// Describes what runs the task: its engine, model, role and pane.
pub fn engine(task: &TaskView) -> String {
    let model = task.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
    let role = task.role.as_ref().map(|role| format!(" as {role}")).unwrap_or_default();
    let pane = task.backend.map(|backend| format!(", in a {} pane", backend.name()));
    let bypass = if task.permissions == PermissionMode::Bypass { ", with BYPASS" } else { "" };
    format!("{}{model}{role}{}{bypass}", task.agent_kind, pane.unwrap_or_default())
}

pub fn need(NeedView { task_id, kind, message, command, .. }: &NeedView) -> String {
    let (what, how) = match kind {
        NeedKind::Help => ("asks", "Answer with"),
        NeedKind::Blocked => ("is blocked", "Cancel it, or unblock it with"),
        NeedKind::Approval => (
            "waits for approval",
            "`volery approvals` shows the whole call. Deny it, or allow it with",
        ),
        NeedKind::Dialog => ("is waiting at a dialog in its terminal", "Answer it with"),
        NeedKind::Backlog => ("cannot start", "See why with"),
        NeedKind::Limit => (
            "is paused by a limit",
            "If it is going in circles, steer or cancel it. Otherwise raise the limit, and run",
        ),
    };
    format!("{task_id} {what}:{}\n{how} `{command}`.", indent(message, "    "))
}

fn files(files: &[String]) -> String {
    let more =
        files.len().checked_sub(FILES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
    let shown = files.iter().take(FILES_SHOWN).map(|file| one_line(file, LINE_CHARS));
    if files.is_empty() { "none".into() } else { shown.chain(more).collect::<Vec<_>>().join("\n") }
}

/// `None` if no test was touched.
fn tests(tests: &TestsView) -> Option<String> {
    Some(tests.lines()).filter(|lines| !lines.is_empty()).map(|lines| files(&lines))
}

/// Its status, with a review's verdict.
pub fn state(task: &TaskView) -> String {
    task.verdict.map_or(task.status.to_string(), |verdict| format!("{}, {verdict}", task.status))
}

pub fn task(task: &TaskView) -> String {
    let position = task.position.map(|position| format!(", as {position}")).unwrap_or_default();
    let limit = task.timeout_ms.map(|millis| format!(", of at most {}", Span(millis)));
    let idle =
        task.attention_hint.and(task.idle_ms).map(|idle| format!("; silent for {}", span(idle)));
    let branch = task.worktree.as_ref().map(|tree| match &tree.merged_into {
        Some(into) => format!("{}, merged as {}", tree.branch, commit(into)),
        None => tree.branch.clone(),
    });
    let changes = task.worktree.as_ref().and_then(|tree| tree.commit.as_ref());
    let checks =
        task.checks.as_ref().map(|it| if it.passed { "passed".into() } else { it.output.clone() });
    let unattended = if task.unattended { ", unattended" } else { "" };
    let folder = task.worktree.as_ref().map_or(&task.cwd, |tree| &tree.path);
    let summary = task.summary.clone().filter(|_| task.needs.is_none());
    let lost = task.undelivered.iter().map(|text| one_line(text, LINE_CHARS)).collect::<Vec<_>>();
    let about = fields(
        format!("{}: {}", task.task_id, state(task)),
        [
            ("objective", Some(one_line(&task.objective, LINE_CHARS))),
            ("engine", Some(engine(task))),
            (
                "role",
                task.role
                    .as_ref()
                    .zip(task.role_selection_reason.as_ref())
                    .map(|(role, why)| format!("{role}: {why}")),
            ),
            (
                "mode",
                Some(format!(
                    "{}{unattended}, permissions: {}",
                    name(&task.mode),
                    name(&task.permissions)
                )),
            ),
            ("team", task.team_id.as_ref().map(|team| format!("{team}{position}"))),
            ("folder", Some(folder.display().to_string())),
            ("waits for", task.waits_for.clone()),
            (
                "time",
                took(task)
                    .map(|took| took + &limit.unwrap_or_default() + &idle.unwrap_or_default()),
            ),
            ("usage", (task.usage.total() > 0).then(|| usage(task.usage))),
            (
                "denied",
                (task.denied_calls > 0).then(|| format!("{} of its calls", task.denied_calls)),
            ),
            ("refused", (!task.refused.is_empty()).then(|| task.refused.lines().join("\n"))),
            ("branch", branch),
            ("landing", task.landing.as_ref().map(ToString::to_string)),
            ("changed", changes.and(task.files_changed.as_deref()).map(files)),
            ("tests", task.tests.as_ref().and_then(tests)),
            ("checks", checks),
            ("not read", (!lost.is_empty()).then(|| lost.join("\n"))),
            (if task.reported { "report" } else { "no report" }, summary),
        ],
    );
    paragraphs([about].into_iter().chain(task.needs.iter().map(need)))
}

/// The task's status, with its time, usage and any changes to existing tests.
fn status_line(task: &TaskView) -> String {
    let mut text = format!("{}: {}", task.task_id, state(task));
    text.extend(took(task).map(|took| format!(", {took}")));
    text.extend((task.usage.total() > 0).then(|| format!(", {}", usage(task.usage))));
    text.extend(
        (task.denied_calls > 0).then(|| format!("; {} of its calls denied", task.denied_calls)),
    );
    match task.status {
        _ if task.reported => {}
        TaskState::Completed => text += "; this is what it printed, not a report",
        TaskState::Blocked => text += "; Volery stopped it",
        _ => {}
    }
    let touched = task.tests.as_ref().and_then(tests);
    text.extend(touched.map(|lines| format!("\nExisting tests:{}", indent(&lines, "    "))));
    text.extend(refused(&task.refused).map(|list| format!("\n{list}")));
    text.extend(
        task.waits_until.and(task.waits_for.as_ref()).map(|it| format!("\nIt waits for {it}.")),
    );
    text
}

/// Lists the task's unmerged changes, starting with a line break. It is empty if there are none.
fn unmerged(task: &TaskView) -> String {
    if let Some(landing) = task.landing.as_ref().filter(|_| task.name.is_some()) {
        return format!("\nIts work: {landing}");
    }
    let is_unmerged = task.worktree.as_ref().is_some_and(|tree| tree.merged_into.is_none());
    let is_done_with_work = task.status == TaskState::Completed && task.verdict.is_none();
    let changed = match task.files_changed.as_deref().filter(|_| is_unmerged) {
        Some(changed @ [_, ..]) => changed,
        // The agent's own report may claim a fix.
        Some([]) if is_done_with_work => return "\nIt changed no file.".into(),
        Some([]) | None => return String::new(),
    };
    let (id, changed) = (&task.task_id, indent(&files(changed), "    "));
    let inherited = match &task.from[..] {
        [] => String::new(),
        from => format!(
            "\nIts branch also holds the work of {}.",
            from.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(", ")
        ),
    };
    format!(
        "\nIt changed:{changed}{inherited}\n`volery task diff {id}` shows the changes, and `volery task merge {id}` merges them."
    )
}

pub fn outcome(task: &TaskView) -> String {
    status_line(task) + &unmerged(task)
}

pub fn outcome_with_summary(task: &TaskView) -> String {
    status_line(task)
        + &indent(task.summary.as_deref().unwrap_or_default(), "    ")
        + &unmerged(task)
}

pub fn tasks(tasks: &[TaskView]) -> String {
    let row = |task: &TaskView| {
        [
            task.task_id.to_string(),
            state(task),
            task.agent_kind.to_string(),
            or_dash(
                task.position
                    .map(|it| it.to_string())
                    .or(task.role.as_ref().map(ToString::to_string)),
            ),
            or_dash(took(task)),
            or_dash((task.usage.total() > 0).then(|| cost(task.usage))),
            one_line(&task.objective, CELL_CHARS),
        ]
    };
    table(["TASK", "STATUS", "ENGINE", "AS", "TIME", "COST", "OBJECTIVE"], tasks.iter().map(row))
}

pub fn timeline(entries: &[TimelineEntry]) -> String {
    let row = |it: &TimelineEntry| {
        let kind = if it.source == TimelineSource::Report {
            format!("reports {}", it.label())
        } else {
            it.kind.clone()
        };
        [clock(it.at), or_dash(it.task_id.as_ref()), kind, one_line(&it.message, LINE_CHARS)]
    };
    table(["TIME", "TASK", "EVENT", ""], entries.iter().map(row))
}

pub fn task_snapshot(snapshot: &TaskSnapshot) -> String {
    paragraphs([
        task(&snapshot.task),
        timeline(&snapshot.latest_events),
        snapshot.transcript_tail.clone(),
    ])
}

pub fn teams(teams: &[TeamView]) -> String {
    let row = |team: &TeamView| {
        let title = one_line(&team.title, CELL_CHARS);
        [team.team_id.to_string(), team.status.to_string(), team.run_summary.clone(), title]
    };
    table(["TEAM", "STATUS", "TASKS", "TITLE"], teams.iter().map(row))
}

pub fn team(team: &TeamView, members: &[TaskView]) -> String {
    let checks = members.iter().rev().find_map(|task| task.checks.as_ref());
    let about = fields(
        format!("{}: {}", team.team_id, team.status),
        [
            ("title", Some(team.title.clone())),
            ("strategy", team.strategy.clone()),
            ("branch", team.branch.clone()),
            ("review", team.verdict.map(|verdict| verdict.to_string())),
            ("tests", tests(&team.tests)),
            ("refused", (!team.refused.is_empty()).then(|| team.refused.lines().join("\n"))),
            (
                "checks",
                checks.map(|it| if it.passed { "passed".into() } else { it.output.clone() }),
            ),
            ("usage", (team.usage.total() > 0).then(|| usage(team.usage))),
        ],
    );
    let needs = members.iter().filter_map(|task| task.needs.as_ref()).map(need);
    let is_on_branch = |task: &&TaskView| {
        task.landing.as_ref().is_some_and(|it| it.status == LandingStatus::Landed)
    };
    let work = members.iter().filter(|task| !is_on_branch(task)).map(|task| {
        let refusal = task.landing.as_ref().filter(|it| it.why.is_some() && task.name.is_none());
        (
            task,
            refusal.map(|it| format!("\nIts work is {it}")).unwrap_or_default() + &unmerged(task),
        )
    });
    let work = work.filter(|(_, text)| !text.is_empty());
    let result = team.branch.as_ref().filter(|_| !team.is_backlog).map(|branch| {
        format!("`git diff HEAD...{branch}` shows the team's work, and `volery team merge {}` merges it.", team.team_id)
    });
    let work =
        work.map(|(task, text)| format!("{}: {}{text}", task.task_id, task.status)).chain(result);
    paragraphs(
        [about]
            .into_iter()
            .chain((!members.is_empty()).then(|| tasks(members)))
            .chain(work)
            .chain(needs),
    )
}

pub fn team_snapshot(snapshot: &TeamSnapshot) -> String {
    let entry = |it: &TimelineEntry| {
        let author = it.task_id.as_ref().map_or("user", |task| task.as_str());
        format!("{}  {author}  {}{}", clock(it.at), it.kind, indent(&it.message, "    "))
    };
    let entries: Vec<_> = snapshot.blackboard_events.iter().map(entry).collect();
    let blackboard = (!entries.is_empty()).then(|| format!("Blackboard\n{}", entries.join("\n")));
    let warnings =
        snapshot.observability.warnings.iter().map(|it| format!("{}: {}", it.code, it.message));
    let first = [team(&snapshot.team, &snapshot.members), timeline(&snapshot.recent_events)];
    paragraphs(first.into_iter().chain(blackboard).chain(warnings))
}

pub fn steered(Steered { task_id, delivery, .. }: &Steered) -> String {
    match delivery {
        Delivery::Heard => format!("{task_id} has received the message."),
        Delivery::Queued => format!("Queued. {task_id} gets the message at its next step."),
    }
}

pub fn team_steered(result: &TeamSteered) -> String {
    let skipped = result.skipped.iter().map(|it| {
        let way =
            if it.status == TaskState::Blocked { " Name it with --task to steer it." } else { "" };
        format!("Skipped {}, which is {}.{way}", it.task_id, it.status)
    });
    let failed = result
        .failed
        .iter()
        .filter_map(|it| Some(format!("Failed: {}", it.error.as_ref()?.message)));
    let lines: Vec<_> = result.steered.iter().map(steered).chain(skipped).chain(failed).collect();
    if lines.is_empty() { "The team has no such member.".into() } else { lines.join("\n") }
}

pub fn cancelled(it: &Handled) -> String {
    match &it.error {
        None => format!("Cancelled {}.", it.task_id),
        Some(error) => format!("Not cancelled: {}", error.message),
    }
}

pub fn swept(swept: &Swept) -> String {
    let verb = if swept.dry_run { "Would remove" } else { "Removed" };
    let ids = swept
        .removed
        .iter()
        .map(String::as_str)
        .chain(swept.teams_removed.iter().map(|id| id.as_str()));
    let kept = swept.kept.iter().map(|kept| format!("Kept {}: {}", kept.id, kept.error.message));
    let lines: Vec<_> = ids.map(|id| format!("{verb} {id}.")).chain(kept).collect();
    if lines.is_empty() { "There is nothing to remove.".into() } else { lines.join("\n") }
}
