//! What a strategy's coordinator is told first.

use volery_spec::{Autonomy, Slot, Strategy};

use super::sections::{bullets, with_sections};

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
