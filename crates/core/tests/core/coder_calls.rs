//! The model calls of coding CLIs, in the budget's queue. Input costs $1 for each thousand tokens, and
//! output $1 for each ten thousand.

use serde_json::{Value, json};
use volery_core::*;

use crate::harness::*;
use crate::task_harness::*;

const RATES: Rates =
    Rates { input: Usd(1_000_000_000_000), output: Usd(100_000_000_000), fee: Usd(0) };

fn with_tasks(changes: Value, tasks: &[&str]) -> Rig {
    let mut rig = Rig::new(changes);
    tasks.iter().for_each(|task| rig.launch(task, cli()));
    rig
}

fn budget(usd: f64) -> Value {
    json!({"limits": {"usd": usd, "concurrent_activations": 0}})
}

/// A call with at most 100 tokens of input, that asks for a cap of 128,000.
fn queue(rig: &mut Rig, id: u64, agent: &str) -> Vec<Effect> {
    let agent = rig.id(agent);
    let turn = rig.agent(agent.as_str()).last_request;
    let estimate = RequestEstimate { max_input: 100, cap: 128_000, rates: Some(RATES), ..QUOTE };
    let request = CoderRequest { id, agent, turn, model: "m".into(), estimate, min_cap: 0 };
    rig.apply(Input::Charge(ChargeOp::QueueCall(request).into()))
}

fn finish(rig: &mut Rig, id: u64, output: u64, met_cap: bool) -> Vec<Effect> {
    let usage = Usage { output, ..Usage::default() }.priced(Some(RATES.cost(0, output)));
    rig.apply(Input::Charge(ChargeOp::FinishCall { id, usage, met_cap }.into()))
}

fn sent(id: u64, cap: u32) -> Effect {
    Effect::AnswerCall { id, cap: Some(cap) }
}

fn is_refused(effects: &[Effect]) -> bool {
    matches!(effects, [Effect::Halt { .. }, Effect::AnswerCall { cap: None, .. }])
}

fn spent(rig: &Rig) -> f64 {
    rig.project.spent(None, rig.now).usd.into()
}

#[test]
fn a_call_keeps_its_cap_where_there_is_room_and_takes_only_a_share_where_there_is_less() {
    assert_eq!(queue(&mut with_tasks(budget(0.0), &["t_1"]), 1, "t_1"), [sent(1, 128_000)]);
    let mut rig = with_tasks(budget(16.1), &["t_1"]);
    assert_eq!(queue(&mut rig, 1, "t_1"), [sent(1, 20_000)]);
    assert_eq!(queue(&mut rig, 2, "t_1"), [sent(2, 17_375)]);
    assert_eq!(queue(&mut rig, 3, "t_1"), [sent(3, 16_384)]);
}

#[test]
fn calls_and_requests_wait_in_one_queue_and_then_get_a_lower_cap() {
    let mut rig = with_tasks(budget(2.0), &["t_1", "t_2"]);
    rig.estimate = RequestEstimate { max_input: 100, cap: 9_000, rates: Some(RATES), ..QUOTE };
    assert_eq!(queue(&mut rig, 1, "t_1"), [sent(1, 16_384)]);
    rig.now = rig.now.plus(1);
    rig.wake("a");
    rig.now = rig.now.plus(1);
    assert_eq!((queue(&mut rig, 2, "t_2"), rig.is_thinking("a")), (vec![], false));

    assert!(matches!(finish(&mut rig, 1, 5_000, false)[..], [Effect::CallModel { .. }]));
    rig.usage = Usage { output: 1, usd: 0.5.into(), ..Usage::default() };
    assert!(rig.reply("a", [WAIT]).contains(&sent(2, 9_000)));
    assert_eq!(rig.progress("t_1").usage.usd, Usd::from(0.5));
}

#[test]
fn a_call_that_cannot_fit_pauses_the_project_and_its_turn_goes_on_once_the_limit_is_raised() {
    let mut rig = with_tasks(budget(0.2), &["t_1", "t_2"]);
    assert!(is_refused(&queue(&mut rig, 1, "t_1")));
    assert!(rig.is_in_turn("t_2"), "its commands may finish");
    assert!(is_refused(&queue(&mut rig, 2, "t_2")));
    assert_eq!(rig.end_turn("t_1", TurnEnd::Interrupted), []);
    assert_eq!(rig.end_turn("t_2", TurnEnd::Failed("API Error: 400".into())), []);
    assert_eq!((rig.limits_reached(), spent(&rig)), (vec![Limit::Usd], 0.0));

    rig.apply(Input::Configure(spec(budget(5.0))));
    assert_eq!(rig.user(TaskOp::Resume).len(), 2);
    assert_eq!(rig.count(|kind| matches!(kind, EventKind::CoderStarted { resumes: true, .. })), 2);
    assert_eq!(queue(&mut rig, 3, "t_2"), [sent(3, 16_384)]);
    rig.end_turn("t_1", TurnEnd::Failed("a fault of its own".into()));
    assert_eq!(rig.status("t_1"), TaskStatus::Failed);
}

#[test]
fn an_agents_own_limit_holds_it_alone() {
    let mut rig = with_tasks(json!({"agents": {"a": {"limits": {"usd": 0.2}}}}), &["t_2"]);
    rig.launch("t_1", TaskDefinition { role: Some("a".into()), ..cli() });
    assert!(is_refused(&queue(&mut rig, 1, "t_1")));
    assert_eq!(rig.end_turn("t_1", TurnEnd::Interrupted), []);
    assert_eq!(rig.limits_reached(), [Limit::AgentUsd]);
    assert_eq!(queue(&mut rig, 2, "t_2"), [sent(2, 16_384)]);
}

#[test]
fn a_pane_is_told_to_go_on_and_a_command_waits_out_the_pause() {
    let mut changes = budget(0.2);
    changes["adapters"] = json!({"script": {"protocol": "command", "command": "x"}});
    let mut rig = Rig::new(changes.clone());
    rig.launch("t_1", pane());
    rig.launch("t_2", TaskDefinition { kind: "script".into(), ..cli() });
    assert_eq!(queue(&mut rig, 1, "t_2"), []);
    assert!(is_refused(&queue(&mut rig, 2, "t_1")));
    rig.end_turn("t_1", TurnEnd::Interrupted);

    changes["limits"]["usd"] = json!(5);
    rig.apply(Input::Configure(spec(changes)));
    assert!(rig.user(TaskOp::Resume).contains(&sent(1, 16_384)));
    assert_eq!(rig.deliveries(rig.id("t_1").as_str()).pop().unwrap()[0].cause, Cause::Resume);
}

#[test]
fn a_reply_that_meets_our_cap_doubles_it_and_does_not_fail_the_turn() {
    let mut rig = with_tasks(budget(10.0), &["t_1"]);
    assert_eq!(queue(&mut rig, 1, "t_1"), [sent(1, 16_384)]);
    finish(&mut rig, 1, 16_384, true);
    let effects = rig.end_turn("t_1", TurnEnd::Failed("it stopped early".into()));
    assert!(matches!(effects[..], [Effect::StartTurn { .. }]));
    assert_eq!(queue(&mut rig, 2, "t_1"), [sent(2, 32_768)]);
}

#[test]
fn a_cli_that_gives_up_waiting_is_resumed() {
    let mut rig = with_tasks(budget(2.0), &["t_1", "t_2"]);
    queue(&mut rig, 1, "t_1");
    assert_eq!([queue(&mut rig, 2, "t_2"), finish(&mut rig, 2, 0, false)], [[], []]);
    let effects = rig.end_turn("t_2", TurnEnd::Failed("timed out".into()));
    assert!(matches!(effects[..], [Effect::StartTurn { .. }]));
}

#[test]
fn a_tasks_clock_stands_still_while_its_call_waits() {
    let mut rig = with_tasks(budget(2.0), &["t_1"]);
    rig.launch("t_2", TaskDefinition { timeout_ms: Some(1_000), ..cli() });
    queue(&mut rig, 1, "t_1");
    queue(&mut rig, 2, "t_2");
    rig.now = rig.now.plus(5_000);
    finish(&mut rig, 1, 0, false);
    assert_eq!(rig.progress("t_2").deadline, Some(Timestamp(6_000)));
}

#[test]
fn with_resume_a_held_call_goes_on_when_the_window_has_room_for_it() {
    let own = json!({"agents": {"a": {"limits": {"usd": 1.8}}}, "limits": {"resume": true}});
    for changes in [own, json!({"limits": {"usd": 1.8, "resume": true}})] {
        let mut rig = Rig::new(changes);
        rig.launch("t_1", TaskDefinition { role: Some("a".into()), timeout_ms: None, ..cli() });
        queue(&mut rig, 1, "t_1");
        finish(&mut rig, 1, 16_000, false);
        assert!(is_refused(&queue(&mut rig, 2, "t_1")));
        rig.end_turn("t_1", TurnEnd::Interrupted);
        assert_eq!(rig.next_timer(), 86_400_000);
        assert_eq!(queue(&mut rig, 3, "t_1"), [sent(3, 16_384)]);
    }
}

#[test]
fn a_cancelled_call_books_what_arrived_and_a_kill_books_the_reservation() {
    let mut rig = with_tasks(budget(3.5), &["t_1", "t_2"]);
    let effects =
        [(1, "t_1"), (2, "t_2"), (3, "t_1"), (4, "t_2")].map(|it| queue(&mut rig, it.0, it.1));
    assert_eq!(effects.concat(), [sent(1, 16_384), sent(2, 16_384)]);
    let refusal = Effect::AnswerCall { id: 3, cap: None };
    assert!(rig.user(TaskOp::Cancel("t_1".into())).contains(&refusal));
    assert_eq!(spent(&rig), 0.0);
    assert_eq!((finish(&mut rig, 1, 1_000, false), spent(&rig)), (vec![], 0.1));

    rig.crash();
    assert_eq!((spent(&rig), rig.progress("t_2").usage.estimated), (1.8384, true));
    assert_eq!(rig.project.head().coder_calls, []);
}
