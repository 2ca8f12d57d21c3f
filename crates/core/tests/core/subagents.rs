use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

/// `pm` may delegate to `a`, and `a` to `b`. `pm` is awake.
fn tree(limits: Value, pm: Value) -> Rig {
    let mut agents = json!({"pm": pm, "a": {"subagents": ["b"]}});
    agents["pm"]["subagents"] = json!(["a"]);
    let mut team = Rig::new(json!({"limits": limits, "agents": agents}));
    team.wake("pm");
    team
}

fn instances(team: &Rig) -> Vec<&str> {
    team.project
        .agents()
        .map(|(id, _)| id)
        .filter(|id| id.is_instance())
        .map(|id| id.as_str())
        .collect()
}

#[test]
fn calls_in_one_reply_run_together_and_the_parent_holds_no_slot() {
    let mut team = tree(json!({"concurrent_activations": 2}), json!({}));
    team.reply(
        "pm",
        [
            task("a"),
            Intent::Invalid { reason: "bad".into() },
            task("a"),
            task("a"),
            facts(Tool::Shell),
        ],
    );
    assert_eq!(["a~1", "a~2", "a~3"].map(|id| team.is_thinking(id)), [true, true, false]);
    team.reply("a~2", []);
    team.fail("a~1", Remedy::None);
    assert!(
        matches!(team.reply("a~3", [])[..], [Effect::RunTool { .. }]),
        "the command waited for all three"
    );
    let unanswered = ToolOutcome::Unanswered("out of order".into());
    assert_eq!(
        team.outcomes("pm")[1..],
        [ToolOutcome::Done(ContentId(2)), unanswered, ToolOutcome::Done(ContentId(3))]
    );
    assert_eq!((instances(&team), team.agent("a").total_usage().input), (vec![], 200));
    assert_eq!(team.routes(), ["user>pm P3"]);
}

#[test]
fn pitfall_17_depth_and_count_are_capped_over_the_whole_tree() {
    let mut team = tree(json!({"max_depth": 1}), json!({}));
    team.reply("pm", [task("b"), task("a")]);
    team.reply("a~1", [task("b")]);
    assert_eq!(refused(&team.outcomes("pm")[0]), "`b` is not one of your sub-agents");
    assert_eq!(refused(&team.outcomes("a~1")[0]), "you may not use this tool");

    let mut team = tree(json!({"max_depth": 2, "max_subagents": 4}), json!({}));
    team.reply("pm", [task("a"), task("a")]);
    team.reply("a~1", vec![task("b"); 48]);
    team.reply("a~2", [task("b")]);
    assert_eq!(instances(&team), ["a~1", "a~2", "b~3", "b~4"]);
    assert!(refused(&team.outcomes("a~2")[0]).contains("limits.max_subagents"));
}

#[test]
fn pitfall_17_cancelling_a_parent_cancels_its_tree() {
    for cancel in [Input::Send(draft("pm", P0)), Input::Interrupt("pm".into()), Input::Stop] {
        let mut team = tree(json!({"max_depth": 2, "concurrent_activations": 1}), json!({}));
        team.reply("pm", [task("a")]);
        team.reply("a~1", [task("b"), task("b")]);
        team.reply("b~2", [facts(Tool::Shell)]);
        assert!(team.apply(cancel).contains(&Effect::Abort { agent: "b~2".into() }));
        assert_eq!(
            (instances(&team), team.outcomes("pm")),
            (vec![], vec![ToolOutcome::Interrupted])
        );
    }
}

#[test]
fn pitfall_17_the_instances_of_an_agent_share_its_budget() {
    let mut team = Rig::new(
        json!({"limits": {"usd": 0}, "agents": {"pm": {"subagents": ["a"]}, "a": {"limits": {"usd": 7}}}}),
    );
    let usage = Usage { input: 1000, output: 2000, ..team.usage };
    (team.estimate, team.usage) = (QUOTE, usage.priced(Some(5.0.into())));
    team.wake("pm");
    team.reply("pm", [task("a"), task("a")]);
    assert_eq!(["a~1", "a~2"].map(|id| team.is_thinking(id)), [true, false]);
    team.reply("a~1", []);
    assert_eq!(
        (team.limits_reached(), team.project.outlook()),
        (vec![Limit::AgentUsd], Outlook::Limited)
    );
}

#[test]
fn pitfall_27_a_parents_own_tools_do_not_bind_its_children_and_its_ceiling_does() {
    for (pm, may_write) in [
        (json!({"disabled_tools": ["write_file"]}), true),
        (json!({"subagent_tools": ["task", "read_file"]}), false),
    ] {
        let mut team = tree(json!({"max_depth": 2}), pm);
        team.reply("pm", [task("a")]);
        team.reply("a~1", [task("b")]);
        team.reply("b~2", [facts(Tool::FileWrite)]);
        assert_eq!(team.outcomes("b~2").is_empty(), may_write);
    }
}

#[test]
fn a_sub_agent_can_neither_send_nor_submit_nor_be_sent_to() {
    let mut team = tree(json!({}), json!({}));
    team.reply("pm", [task("a")]);
    team.reply("a~1", [send("user", P3), SUBMIT]);
    assert!(
        team.outcomes("a~1").iter().all(|outcome| refused(outcome) == "you may not use this tool")
    );
    assert!(team.try_apply(Input::Send(draft("a~1", P1))).is_err());
}

#[test]
fn a_sub_agent_that_runs_out_of_steps_tells_its_parent() {
    let mut team =
        Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}, "a": {"max_iterations": 1}}}));
    team.wake("pm");
    team.reply("pm", [task("a")]);
    team.reply("a~1", [facts(Tool::FileRead)]);
    team.finish_call("a~1", 0);
    assert_eq!(
        team.outcomes("pm"),
        [ToolOutcome::Unanswered("it reached its max_iterations".into())]
    );
}
