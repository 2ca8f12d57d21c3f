use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;
use crate::task_harness::*;

/// `a` is a coding CLI, in its first turn.
fn mixed(mut changes: Value) -> Rig {
    changes["agents"]["a"]["agent_kind"] = json!("codex");
    let mut rig = Rig::new(changes);
    rig.wake("a");
    rig.begin("a");
    rig
}

fn ask(rig: &mut Rig, id: &str, tool: Tool, fingerprint: u32) -> Vec<Effect> {
    let call = CallId { reply: ContentId(rig.events.len() as _), index: 0 };
    let (facts, fingerprint) = (request_to(tool, tool != Tool::FileRead), Fingerprint(fingerprint));
    rig.event(id, CoderEvent::PermissionRequested { call, facts, fingerprint })
}

fn decide(rig: &mut Rig, verdict: Verdict) -> Vec<Effect> {
    let approval = rig.project.approvals().next().unwrap().id;
    rig.apply(Input::Answer { approval, verdict })
}

/// Whether each request is allowed.
fn replies(effects: Vec<Effect>) -> Vec<bool> {
    let reply = |effect| match effect {
        Effect::Reply { denial, .. } => Some(denial.is_none()),
        _ => None,
    };
    effects.into_iter().filter_map(reply).collect()
}

/// Returns whose turns are halted.
fn spend(rig: &mut Rig, id: &str, input: u64, usd: Option<f64>) -> Vec<String> {
    let usage = Usage { input, ..Usage::default() }.priced(usd.map(Usd::from));
    let effects = rig.apply(Input::CoderSpent { agent: rig.id(id), model: "codex".into(), usage });
    let halted = |effect| match effect {
        Effect::Halt { agent, .. } => agent.to_string(),
        other => panic!("{other:?}"),
    };
    effects.into_iter().map(halted).collect()
}

fn acts(intent: Intent) -> Input {
    Input::CoderActs { agent: "a".into(), intent }
}

#[test]
fn a_cli_and_a_model_write_to_each_other() {
    let mut rig = mixed(json!({}));
    assert!(rig.refuses(acts(send("nobody", P2))).contains("no recipient"));
    rig.apply(acts(send("pm", P2)));
    let effects = rig.reply("pm", [send("a", P1), send("a", P2), WAIT]);
    assert!(matches!(effects[..], [Effect::Steer { .. }]));
    rig.hear("a");
    rig.apply(acts(WAIT));
    rig.answer("a");
    assert_eq!(rig.received("a"), [[1], [3], [4]]);
    rig.tell("a", P1);
    assert!(rig.refuses(acts(SUBMIT)).contains("the user has just sent"));
    rig.begin("a");
    assert_eq!(rig.apply(acts(SUBMIT)), [Effect::Abort { agent: "a".into() }]);
    assert_eq!(rig.project.outlook(), Outlook::Reported);
}

#[test]
fn each_turns_words_go_to_those_whom_it_heard() {
    let mut rig = mixed(json!({"agents": {"a": {"tools": []}}}));
    rig.wake("pm");
    rig.reply("pm", [send("a", P1), WAIT]);
    rig.answer("a");
    rig.begin("a");
    rig.answer("a");
    assert_eq!(rig.routes()[3..], ["a>user P3", "a>pm P3"]);
}

#[test]
fn what_a_cancelled_turn_never_heard_goes_to_the_next() {
    let mut rig = mixed(json!({}));
    let request = rig.agent("a").last_request;
    rig.tell("a", P1);
    rig.tell("a", P0);
    assert_eq!(rig.unacked("a"), [SignalId(2), SignalId(3)]);
    let event = CoderEvent::Ended { how: TurnEnd::Interrupted, touched_config: false };
    rig.refuses(Input::Coder { agent: "a".into(), request, event });
}

#[test]
fn a_rule_answers_at_once_and_a_persons_answer_waits_for_a_slot() {
    let limits = json!({"concurrent_activations": 1});
    let mut rig = mixed(json!({"limits": limits, "permissions": {"deny": ["write_file"]}}));
    rig.wake("b");
    assert_eq!(replies(ask(&mut rig, "a", Tool::FileRead, 1)), [true]);
    assert_eq!(replies(ask(&mut rig, "a", Tool::FileWrite, 2)), [false]);
    assert!(matches!(ask(&mut rig, "a", Tool::Shell, 3)[..], [Effect::CallModel { .. }]));
    assert_eq!(decide(&mut rig, Verdict::Allow), []);
    assert_eq!(replies(rig.reply("b", [WAIT])), [true]);
    ask(&mut rig, "a", Tool::Shell, 3);
    assert_eq!(rig.project.outlook(), Outlook::NeedsApproval, "an answer holds once");
    rig.end_turn("a", TurnEnd::Failed("gone".into()));
    assert_eq!(rig.project.approvals().count(), 0);
}

#[test]
fn a_question_outlives_a_crash_and_its_answer_holds_for_the_same_request_only() {
    for (verdict, is_allowed) in [(Verdict::Allow, true), (Verdict::Deny { reason: None }, false)] {
        let mut rig = Rig::with_slots(1);
        rig.launch("t_1", cli());
        ask(&mut rig, "t_1", Tool::Shell, 1);
        assert_eq!(rig.crash(), []);
        let effects = rig.apply(Input::Answer { approval: ApprovalId(1), verdict });
        assert!(matches!(effects[..], [Effect::StartTurn { .. }]));
        rig.begin("t_1");
        assert_eq!(ask(&mut rig, "t_1", Tool::Shell, 2), []);
        assert_eq!(replies(ask(&mut rig, "t_1", Tool::Shell, 1)), [is_allowed]);
        assert_eq!(rig.progress("t_1").denied_calls, u32::from(!is_allowed));
    }
}

#[test]
fn a_task_that_has_reported_is_allowed_nothing_more() {
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", cli());
    rig.report("t_1", "completed");
    assert_eq!(replies(ask(&mut rig, "t_1", Tool::FileRead, 1)), [false]);
}

#[test]
fn a_spent_budget_halts_the_turns_that_can_be_resumed_and_loses_nothing() {
    let script = json!({"protocol": "command", "command": "script"});
    let mut rig = mixed(json!({"limits": {"usd": 1}, "adapters": {"script": script}}));
    rig.launch("t_1", cli());
    rig.launch("t_2", cli());
    rig.launch("t_3", pane());
    rig.launch("t_4", TaskDefinition { kind: "script".into(), ..cli() });
    assert_eq!(spend(&mut rig, "a", 10, Some(0.5)), [""; 0]);
    assert_eq!(spend(&mut rig, "t_1", 10, Some(0.5)), ["a", "task~t_1", "task~t_2"]);
    assert_eq!(rig.end_turn("t_1", TurnEnd::Interrupted), []);
    rig.complete("t_2");
    assert_eq!(rig.status("t_2"), TaskStatus::Completed);
    assert_eq!(rig.user(TaskOp::Resume), [], "the budget is still spent");
    assert_eq!(rig.limits_reached(), [Limit::Usd; 2]);
    rig.apply(Input::Configure(spec(json!({"limits": {"usd": 2}}))));
    assert!(matches!(rig.user(TaskOp::Resume)[..], [Effect::StartTurn { .. }]));
}

#[test]
fn usage_that_costs_nothing_counts_against_token_limits() {
    let mut rig = mixed(json!({"limits": {"tokens": 100}}));
    assert_eq!(spend(&mut rig, "a", 0, Some(0.0)), [""; 0]);
    assert_eq!(spend(&mut rig, "a", 100, Some(0.0)), ["a"]);
    assert_eq!(spend(&mut rig, "a", 0, Some(0.0)), ["a"]);
    assert_eq!(rig.limits_reached(), [Limit::Tokens]);

    let mut rig = mixed(json!({}));
    assert_eq!(spend(&mut rig, "a", 20_000_000, Some(0.0)), [""; 0]);
    assert_eq!(spend(&mut rig, "a", 20_000_000, None), ["a"]);
}

#[test]
fn an_agents_own_limit_holds_it_alone_and_covers_its_tasks() {
    let mut rig = mixed(json!({"agents": {"a": {"limits": {"usd": 1}}}}));
    rig.launch("t_1", TaskDefinition { role: Some("a".into()), ..cli() });
    rig.launch("t_2", cli());
    rig.user(TaskOp::Cancel("t_1".into()));
    spend(&mut rig, "t_1", 10, Some(0.75));
    assert_eq!(rig.progress("t_1").usage.usd, Usd::from(0.75), "spend after an abort counts");
    assert_eq!(spend(&mut rig, "a", 10, Some(0.25)), ["a"]);
    rig.end_turn("a", TurnEnd::Interrupted);
    assert_eq!((rig.limits_reached(), rig.is_in_turn("t_2")), (vec![Limit::AgentUsd], true));
    assert_eq!(rig.agent("a").total_usage().usd, Usd::from(1.0));
}

#[test]
fn a_crashed_cli_resumes_three_times() {
    let mut rig = mixed(json!({}));
    for _ in 0..4 {
        assert_eq!(rig.unacked("a"), [], "it has its conversation");
        rig.end_turn("a", TurnEnd::Crashed("killed".into()));
    }
    assert_eq!(rig.count(|kind| matches!(kind, EventKind::CoderStarted { resumes: true, .. })), 3);
    assert!(matches!(rig.agent("a").state, AgentState::Failed { .. }));
    assert_eq!(rig.messages().pop().unwrap().kind, MessageKind::Failure);
}

#[test]
fn a_cli_that_lost_its_conversation_is_told_again_and_a_command_is_not_rerun() {
    let mut rig = mixed(json!({"adapters": {"script": {"protocol": "command", "command": "x"}}}));
    rig.launch("t_1", TaskDefinition { kind: "script".into(), ..cli() });
    rig.event("a", CoderEvent::SessionLost);
    assert!(matches!(rig.crash()[..], [.., Effect::StartTurn { .. }]));
    assert_eq!((rig.unacked("a"), rig.status("t_1")), (vec![SignalId(1)], TaskStatus::Failed));
}
