use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

#[test]
fn an_activation_starts_with_all_due_signals_by_priority_then_age_up_to_the_cap() {
    let mut team = Rig::configured(json!({"scheduler": {"max_signals_per_activation": 4}}));
    for priority in [P3, P2, P3, P0, P1, P2] {
        team.tell("a", priority);
    }
    team.apply(Input::Start);
    team.apply(Input::HostStarted);
    team.reply("a", [WAIT]);
    assert_eq!(team.received("a"), [vec![4, 5, 2, 6], vec![1, 3]]);
}

#[test]
fn p0_interrupts_and_each_open_call_gets_its_true_outcome() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [facts(Tool::FileWrite), facts(Tool::Shell), facts(Tool::Shell)]);
    team.finish_call("a", 0);
    let effects = team.apply(Input::Send(draft("a", P0)));
    assert_eq!(
        team.outcomes("a"),
        [ToolOutcome::Done(TEXT), ToolOutcome::Interrupted, ToolOutcome::NotStarted]
    );
    assert!(matches!(effects[..], [Effect::Abort { .. }, Effect::CallModel { .. }]), "{effects:?}");
    assert_eq!(team.received("a"), [[1], [2]]);
}

#[test]
fn a_reply_that_a_p0_overtook_is_refused() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    let request = team.agent("a").last_request;
    team.tell("a", P0);
    let reply = ReplyMeta { id: TEXT, has_text: true, truncated: false, calls: Vec::new() };
    let late = Input::ModelReplied { agent: "a".into(), request, reply, usage: Usage::default() };
    assert_eq!(team.try_apply(late), Err(Refusal::Stale));
}

#[test]
fn p0_signals_that_did_not_fit_do_not_interrupt_the_activation_that_left_them() {
    let mut team = Rig::configured(json!({"scheduler": {"max_signals_per_activation": 1}}));
    team.tell("a", P0);
    team.tell("a", P0);
    team.apply(Input::Start);
    team.apply(Input::HostStarted);
    assert_eq!(team.received("a"), [[1]]);
}

#[test]
fn p1_joins_at_the_next_tool_boundary_while_p2_waits() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [facts(Tool::Shell)]);
    team.tell("a", P2);
    team.tell("a", P1);
    assert_eq!(team.received("a"), [[1]]);
    team.finish_call("a", 0);
    assert_eq!(team.received("a"), [[1], [3]]);
    assert_eq!(team.agent("a").activation().unwrap().id, ActivationId(1));
    team.reply("a", [WAIT]);
    assert_eq!(team.received("a"), [[1], [3], [2]]);
}

#[test]
fn a_p1_that_arrives_before_an_ending_call_wakes_the_agent_again() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.tell("a", P1);
    team.reply("a", [WAIT]);
    assert_eq!(team.agent("a").activation().unwrap().id, ActivationId(2));
}

#[test]
fn reads_run_together_and_everything_else_in_order() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    let started = team.reply(
        "a",
        [facts(Tool::FileRead), facts(Tool::FileRead), facts(Tool::Shell), facts(Tool::FileRead)],
    );
    assert_eq!(started.len(), 2);
    assert_eq!(team.finish_call("a", 1), []);
    assert!(matches!(
        team.finish_call("a", 0)[..],
        [Effect::RunTool { call: CallId { index: 2, .. }, .. }]
    ));
}

#[test]
fn a_submission_waits_for_the_other_calls_of_its_reply() {
    let mut team = Rig::new(json!({}));
    team.wake("pm");
    team.reply("pm", [SUBMIT, facts(Tool::FileWrite), SUBMIT]);
    assert_eq!(team.project.head().status, Status::Running);
    team.finish_call("pm", 1);
    assert_eq!(
        team.outcomes("pm"),
        [ToolOutcome::Done(TEXT), ToolOutcome::Submitted, ToolOutcome::NotStarted]
    );
}

#[test]
fn an_activation_that_waits_for_a_person_or_a_timer_holds_no_slot() {
    let mut team = Rig::new(
        json!({"limits": {"concurrent_activations": 1}, "permissions": {"ask": ["shell.exec"]}}),
    );
    team.wake("#project");
    assert_eq!(["pm", "a", "b"].map(|id| team.is_thinking(id)), [true, false, false]);
    team.reply("pm", [facts(Tool::Shell)]);
    team.fail("a", RETRY);
    assert!(team.is_thinking("b"));
    assert_eq!(team.apply(Input::Answer { approval: ApprovalId(1), verdict: Verdict::Allow }), []);
    assert!(matches!(team.reply("b", [WAIT])[..], [Effect::RunTool { .. }]));
}

#[test]
fn retries_back_off_and_never_come_before_the_provider_said() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    let waits = [0, 0, 3 * 3_600_000, 0].map(|after_ms| {
        team.fail("a", Remedy::Retry { after_ms, jitter: 0 });
        assert_eq!(team.project.outlook(), Outlook::Waiting);
        team.next_timer()
    });
    assert_eq!(waits, [1000, 2000, 3 * 3_600_000, 8000]);
    assert_eq!(team.agent("a").activation().unwrap().id, ActivationId(1));
}

#[test]
fn max_iterations_ends_the_activation_after_a_whole_round() {
    let mut team = Rig::new(json!({"backend": {"runner": {"max_iterations": 2}}}));
    team.wake("a");
    team.reply("a", [send("user", P3)]);
    team.reply("a", [send("user", P3)]);
    assert!(team.of("a").any(|kind| matches!(
        kind,
        EventKind::ActivationCompleted { finish: Finish::MaxIterations, .. }
    )));
    assert_eq!(team.outcomes("a").len(), 2);
}

#[test]
fn calls_past_max_tool_calls_are_refused_and_a_model_that_keeps_calling_is_stopped() {
    let mut team = Rig::new(json!({"backend": {"runner": {"max_tool_calls": 1}}}));
    team.wake("a");
    team.reply("a", [send("user", P3), send("user", P3)]);
    assert!(refused(&team.outcomes("a")[1]).contains("max_tool_calls"));
    assert!(team.is_thinking("a"));
    team.reply("a", [send("user", P3)]);
    assert_eq!(team.agent("a").state, AgentState::Quiet);
    assert_eq!(team.routes(), ["user>a P3", "a>user P3"]);
}

#[test]
fn an_agent_does_not_go_quiet_on_a_setback_that_it_has_not_seen() {
    for ending in [WAIT, SUBMIT] {
        let mut team = Rig::new(json!({}));
        team.wake("pm");
        team.reply("pm", [ending, send("nobody", P3)]);
        assert!(
            refused(&team.outcomes("pm")[1]).contains("another call of this reply did not succeed")
        );
        assert!(team.is_thinking("pm"));
    }
}

#[test]
fn a_report_waits_until_the_users_urgent_message_has_been_read() {
    let mut team = Rig::new(json!({}));
    team.wake("pm");
    team.tell("pm", P1);
    team.reply("pm", [SUBMIT]);
    assert_eq!(
        (team.received("pm"), team.project.head().status),
        (vec![vec![1], vec![2]], Status::Running)
    );
    team.reply("pm", [SUBMIT]);
    assert_eq!(team.project.head().status, Status::Submitted);
}
