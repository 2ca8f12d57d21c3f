//! A task's first prompt. Its role's instructions go in the system prompt instead.

use volery_core::{Project, TaskDefinition};
use volery_spec::{AdapterProtocol, Autonomy, Position, Slot, Strategy, TaskId};

use super::TaskRequest;

/// `mission` stands in place of the objective. `aim` is the team's objective, and `apart` whether its
/// members get worktrees.
pub(super) fn write(
    project: &Project,
    id: &TaskId,
    request: &TaskRequest,
    definition: &TaskDefinition,
    mission: Option<&str>,
    aim: Option<&str>,
    apart: bool,
) -> String {
    let inputs = request.inputs.iter().map(|input| format!("{}: {}", input.kind, input.r#ref));
    let has_tools =
        project.spec().adapter(&definition.kind).protocol != Some(AdapterProtocol::Command);
    let sections = [
        ("Context", request.context.clone().unwrap_or_default()),
        ("Team", team(definition, aim, has_tools)),
        ("Constraints", bullets(&request.constraints)),
        ("Inputs", bullets(inputs)),
        ("Expected output", request.expected_output.clone().unwrap_or_default()),
        ("Worktree", worktree(definition)),
        (
            "Branches",
            if apart && definition.may_delegate { BRANCHES.into() } else { String::new() },
        ),
        ("Reporting", reporting(id, definition, has_tools)),
    ];
    with_sections(mission.unwrap_or(&request.objective).into(), sections)
}

/// What a strategy's coordinator is told first.
pub fn strategy_prompt(name: &str, strategy: &Strategy, objective: &str) -> String {
    let mut slots: Vec<_> = strategy.recommended_team.iter().collect();
    slots.sort_by_key(|(name, _)| *name);
    let checks = match bullets(&strategy.checks) {
        list if list.is_empty() => list,
        list => format!(
            "Volery runs these when you report completion, and sends a failure back to you. It runs the scripts that they name as the user wrote them, so a change to those has no effect.\n{list}"
        ),
    };
    let sections = [
        ("Objective", objective.into()),
        ("Intent", strategy.intent.clone().unwrap_or_default()),
        ("Recommended team", bullets(slots.into_iter().map(|(name, slot)| slot_line(name, slot)))),
        ("Guardrails", bullets(&strategy.guardrails)),
        ("Success criteria", bullets(&strategy.success_criteria)),
        ("Checks", checks),
        ("Autonomy", bullets(autonomy(&strategy.autonomy))),
        ("How to lead", bullets(LEADING)),
    ];
    with_sections(format!("You coordinate a team under the strategy `{name}`."), sections)
}

const BRANCHES: &str = "Each member works on a branch of its own, so you do not see its changes in your folder. A worker \
    starts from the work of the workers that have completed, and a reviewer or finisher waits for them all. Give workers \
    that run together different files. Do not merge anything: the user does.";

const LEADING: [&str; 6] = [
    "Start members with `submit_team_tasks`. Give each a position and an objective that stands alone. One with only a position gets the recommended role, agent and model.",
    "Then call `wait` for the team with `follow_new_tasks`, or end your turn: a member's end or question wakes you.",
    "Read the attention items of `get_team_snapshot`. Answer a member that is blocked or stalled with `steer_task`.",
    "Have the work reviewed, and add a finisher only if the objective calls for one.",
    "Report your progress now and then.",
    "Report completion only when every member has ended or been cancelled.",
];

fn slot_line(name: &str, slot: &Slot) -> String {
    let fields = [
        ("position", slot.position.map(|it| it.to_string())),
        ("role", slot.role.as_ref().map(ToString::to_string)),
        ("agent_kind", slot.agent.as_ref().map(ToString::to_string)),
        ("model", slot.model.clone()),
        ("objective", slot.objective.clone()),
    ];
    let written =
        fields.into_iter().filter_map(|(key, value)| Some(format!("{key} {}", value?.trim())));
    format!("{name}: {}", written.collect::<Vec<_>>().join(", "))
}

fn autonomy(flags: &Autonomy) -> impl Iterator<Item = &'static str> {
    [
        (
            flags.allow_additional_workers,
            "You may add workers beyond those recommended.",
            "Add no workers beyond those recommended.",
        ),
        (
            flags.allow_parallel_reviewers,
            "You may run several reviewers at once.",
            "Run one reviewer at a time.",
        ),
        (
            flags.require_reviewer,
            "Your completion is refused until a reviewer gives the verdict `approve` on the latest work. After any further change, yours too, have it reviewed again.",
            "A review is optional.",
        ),
        (
            flags.allow_skip_checks,
            "You may complete although a check fails; say why.",
            "Every check must pass.",
        ),
    ]
    .into_iter()
    .filter_map(|(flag, yes, no)| Some(if flag? { yes } else { no }))
}

fn team(definition: &TaskDefinition, aim: Option<&str>, has_tools: bool) -> String {
    let Some(team) = &definition.team else { return String::new() };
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
    let aim = aim.map(|aim| format!("\nThe team's objective: {aim}"));
    format!(
        "You belong to the team {team}. {place}{}{}",
        blackboard.unwrap_or_default(),
        aim.unwrap_or_default()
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
        "Your folder is a Git worktree with a branch of its own. Volery commits it when you are done.{}{}",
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

fn bullets(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("- {}\n", line.as_ref().trim())).collect()
}

fn with_sections<const N: usize>(mut text: String, sections: [(&str, String); N]) -> String {
    for (title, body) in sections.iter().filter(|(_, body)| !body.trim().is_empty()) {
        text.push_str(&format!("\n\n# {title}\n{}", body.trim_end()));
    }
    text
}
