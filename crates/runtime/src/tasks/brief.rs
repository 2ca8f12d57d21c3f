//! A task's first prompt. Its role's instructions go in the system prompt instead.

use volery_core::{Project, TaskDefinition, TeamSettings};
use volery_project::TaskRequest;
use volery_project::wording::{bullets, with_sections};
use volery_spec::{AdapterProtocol, Position, TaskId};

/// What a brief says beyond the task's own request.
pub(super) struct Setting<'a> {
    /// It stands in place of the objective.
    pub mission: Option<&'a str>,
    pub team: Option<&'a TeamSettings>,
    pub team_objective: Option<&'a str>,
}

pub(super) fn write(
    project: &Project,
    id: &TaskId,
    request: &TaskRequest,
    definition: &TaskDefinition,
    &Setting { mission, team: settings, team_objective }: &Setting<'_>,
) -> String {
    let has_worktrees = settings.is_some_and(|it| it.worktrees);
    let backlog = settings.filter(|_| definition.item.is_some());
    let inputs = request.inputs.iter().map(|input| format!("{}: {}", input.kind, input.r#ref));
    let has_tools =
        project.spec().adapter(&definition.kind).protocol != Some(AdapterProtocol::Command);
    let sections = [
        ("Context", request.context.clone().unwrap_or_default()),
        ("Team", team(definition, team_objective, has_tools)),
        ("Constraints", bullets(&request.constraints)),
        ("Inputs", bullets(inputs)),
        ("Expected output", request.expected_output.clone().unwrap_or_default()),
        ("Result", request.output_schema.as_ref().map(result).unwrap_or_default()),
        ("Worktree", worktree(definition)),
        ("Checks", checks(definition, backlog)),
        ("Landing", backlog.and_then(|it| it.branch.as_deref()).map(landing).unwrap_or_default()),
        (
            "Branches",
            if has_worktrees && definition.may_delegate { BRANCHES.into() } else { String::new() },
        ),
        ("Unattended", if definition.unattended { UNATTENDED.into() } else { String::new() }),
        ("Reporting", reporting(id, definition, has_tools)),
    ];
    with_sections(mission.unwrap_or(&request.objective).into(), sections)
}

const UNATTENDED: &str = "No person is watching. A call that needs approval is refused, and no person answers a \
    question. Decide for yourself where that is safe, and say in your result what you assumed and what you had to leave out.";

const BRANCHES: &str = "Each member works on a branch of its own, so you do not see its changes in your folder. A worker \
    starts from the work of the workers that have completed, and a reviewer or finisher waits for them all. Give workers \
    that run together different files. Do not merge anything: the user does.";

fn team(definition: &TaskDefinition, team_objective: Option<&str>, has_tools: bool) -> String {
    let is_in_backlog = definition.item.is_some() || definition.reviews.is_some();
    let Some(team) = definition.team.as_ref().filter(|_| !is_in_backlog) else {
        return String::new();
    };
    let place = match definition.position {
        Some(Position::Coordinator) => {
            "You are its coordinator: divide the work, follow it, and sum it up."
        }
        Some(Position::Worker) => "You are a worker: do your part, and leave the others' alone.",
        Some(Position::Reviewer) => {
            "You are a reviewer: judge the work against its objective, and report each fault with its place. Change nothing."
        }
        Some(Position::Finisher) => {
            "You are the finisher: take the reviewed work through its last steps."
        }
        Some(Position::Observer) => "You are an observer: look and report, and change nothing.",
        None => "",
    };
    let blackboard = has_tools.then_some(
        "\nThe `report` tool writes on the team's blackboard, and `get_team_snapshot` reads it.",
    );
    let team_objective =
        team_objective.map(|team_objective| format!("\nThe team's objective: {team_objective}"));
    format!(
        "You belong to the team {team}. {place}{}{}",
        blackboard.unwrap_or_default(),
        team_objective.unwrap_or_default()
    )
}

fn result(schema: &serde_json::Value) -> String {
    format!("Your result must be JSON that fits this schema, with no other text:\n{schema}")
}

fn checks(definition: &TaskDefinition, backlog: Option<&TeamSettings>) -> String {
    let shared = backlog.map_or(&definition.checks, |it| &it.checks);
    let commands = bullets(shared.iter().chain(&definition.own_checks).map(|it| format!("`{it}`")));
    if commands.is_empty() {
        return commands;
    }
    let place = if definition.worktree {
        " They run in a clean copy, which lacks your ignored files."
    } else {
        ""
    };
    format!(
        "When you report completion, Volery runs these, and the task is complete only if they pass. Run them yourself first.{place}\n{commands}"
    )
}

fn landing(branch: &str) -> String {
    format!(
        "Other agents work on other tasks meanwhile, so do only yours. Volery puts your work on the branch {branch} as one commit, \
         and comes back to you if it conflicts. Commit it with a message in this repository's style: your first commit's message must describe the whole change."
    )
}

fn worktree(definition: &TaskDefinition) -> String {
    if !definition.worktree {
        return String::new();
    }
    let sources: Vec<&str> = definition.from.iter().map(TaskId::as_str).collect();
    let start = (!sources.is_empty())
        .then(|| format!(" Its latest commits are the work of {}.", sources.join(", ")));
    let has_merges = sources.len() > 1 && definition.position == Some(Position::Worker);
    let markers = has_merges.then_some(" Where theirs conflicted, the files hold Git's conflict markers: look for those, and resolve them.");
    format!(
        "Your folder is a Git worktree with a branch of its own. You may commit, rebase and merge there. When you are done, Volery keeps your commits and commits the rest.{}{}",
        start.unwrap_or_default(),
        markers.unwrap_or_default()
    )
}

fn reporting(id: &TaskId, definition: &TaskDefinition, has_tools: bool) -> String {
    let how = match (has_tools, definition.pane.is_some()) {
        (false, false) if definition.is_review() => {
            return format!(
                "Your task is {id}, a review. It counts only with a verdict, so end it with \
                 `volery task report --type completed --verdict VERDICT --message TEXT`, where \
                 VERDICT is `approve` or `request_changes`."
            );
        }
        (false, false) => return format!("Your task is {id}. What you print is its result."),
        (false, true) => "run `volery task report --type TYPE --message TEXT`",
        (true, _) => "call the `report_task_event` tool of Volery",
    };
    let verdict = match (definition.is_review(), has_tools) {
        (false, _) => "",
        (true, true) => {
            " A review ends in a verdict: set `verdict` to `approve` or `request_changes`."
        }
        (true, false) => {
            " A review ends in a verdict: add `--verdict approve` or `--verdict request_changes`."
        }
    };
    format!(
        "Your task is {id}. When it is over, {how} with the type `completed` and your whole result as the message.{verdict} \
         If you could not do it, as when a call that it needs was denied, use `failed` or `blocked`, and say why. \
         To ask a question, use `help_requested` and end your turn; the answer comes as a message. \
         Only a report ends the task; plain text does not."
    )
}
