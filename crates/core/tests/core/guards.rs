use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

fn read(team: &mut Rig, agent: &str) {
    team.reply(agent, [facts(Tool::FileRead)]);
    team.finish_call(agent, 0);
}

/// Passes a message round pm, a and b until someone is held. Returns the number of activations.
fn ring(team: &mut Rig, most: usize, mut work: impl FnMut(&mut Rig, &str)) -> usize {
    let hops = [("pm", "a"), ("a", "b"), ("b", "pm")].into_iter().cycle().take(most);
    let mut pass = |(from, to)| {
        team.is_thinking(from) && {
            work(team, from);
            team.reply(from, [send(to, P3), WAIT]);
            true
        }
    };
    hops.take_while(|hop| pass(*hop)).count()
}

#[test]
fn a_repeated_call_is_first_pointed_out_and_then_held() {
    let mut team = Rig::new(json!({}));
    team.is_stuck = true;
    team.wake("a");
    (0..4).for_each(|_| read(&mut team, "a"));
    assert_eq!(
        (team.warnings("a"), team.is_thinking("a")),
        (vec![Warning::RepeatedCalls(4)], true)
    );
    read(&mut team, "a");
    assert_eq!(
        (team.project.outlook(), team.limits_reached()),
        (Outlook::Limited, vec![Limit::RepeatedCalls])
    );
    team.wake("a");
    assert!(team.is_thinking("a"), "a word from the user lifts a loop guard");
    assert_eq!(team.received("a"), [[1], [2]], "and is heard at once");
}

#[test]
fn another_call_in_between_or_a_limit_of_0_lets_repeats_pass() {
    for (limit, breaks_the_run) in [(5, true), (0, false)] {
        let mut team = Rig::new(json!({"limits": {"repeated_calls": limit}}));
        team.wake("a");
        for step in 0..30 {
            team.is_stuck = !breaks_the_run || step % 5 != 4;
            read(&mut team, "a");
        }
        assert!(team.is_thinking("a"));
    }
}

#[test]
fn pitfall_16_a_ring_is_warned_then_held_and_goes_on_when_resumed() {
    let mut team = Rig::new(json!({}));
    team.wake("pm");
    assert_eq!(ring(&mut team, 500, |_, _| {}), 41);
    assert_eq!(team.limits_reached(), [Limit::HopsWithoutProgress]);
    assert_eq!(["pm", "a", "b"].map(|id| team.warnings(id)[0]), [33, 31, 32].map(Warning::Hops));
    team.apply(Input::Run { message: None });
    team.reply("b", [send("pm", P3), WAIT]);
    assert_eq!(ring(&mut team, 500, |_, _| {}), 40);
}

#[test]
fn new_work_is_progress_and_the_same_work_again_is_not() {
    for (is_stuck, activations) in [(false, 100), (true, 43)] {
        let mut team = Rig::new(json!({}));
        team.is_stuck = is_stuck;
        team.wake("pm");
        assert_eq!(ring(&mut team, 100, read), activations);
    }
}

#[test]
fn fan_out_is_not_depth() {
    let mut team = Rig::new(
        json!({"limits": {"hops_without_progress": 2, "concurrent_activations": 0}, "agents": {"w": {"count": 50, "tools": ["*"]}}}),
    );
    team.wake("pm");
    team.reply("pm", [send("#project", P3), WAIT]);
    for number in 1..=50 {
        team.reply(&format!("w-{number}"), [send("pm", P3), WAIT]);
    }
    assert_eq!((team.limits_reached(), team.is_thinking("pm")), (vec![], true));
}

#[test]
fn nudges_that_lead_nowhere_are_a_chain_too() {
    let mut team = Rig::new(
        json!({"limits": {"hops_without_progress": 5}, "scheduler": {"all_quiet_nudge": {"enabled": true}}}),
    );
    team.wake("pm");
    team.reply("pm", [WAIT]);
    for _ in 0..5 {
        team.next_timer();
        team.reply("pm", [WAIT]);
    }
    team.next_timer();
    assert_eq!((team.project.outlook(), team.project.next_deadline()), (Outlook::Limited, None));
}

#[test]
fn a_cycle_of_calls_is_a_repeat_too() {
    let mut team = Rig::new(json!({}));
    team.is_stuck = true;
    team.wake("a");
    let cycle = [1, 2].into_iter().cycle().take(50);
    let go = |calls: &usize| {
        team.is_thinking("a") && team.reply("a", vec![send("user", P3); *calls]).len() < 2
    };
    assert_eq!(
        (cycle.take_while(go).count(), team.limits_reached()),
        (10, vec![Limit::RepeatedCalls])
    );
}

#[test]
fn an_agent_that_owes_an_answer_is_told_of_its_last_step_and_then_held() {
    let mut team =
        Rig::new(json!({"agents": {"a": {"tools": ["file.read"], "max_iterations": 3}}}));
    team.wake("a");
    (0..2).for_each(|_| read(&mut team, "a"));
    assert_eq!(team.warnings("a"), [Warning::LastStep]);
    read(&mut team, "a");
    assert_eq!(team.limits_reached(), [Limit::MaxIterations]);
}

#[test]
fn delayed_pack_signals_that_were_set_at_one_depth_each_deepen_the_chain() {
    let mut team = Rig::new(json!({"limits": {"hops_without_progress": 3}}));
    for due in 1..=4 {
        let not_before = Some(Timestamp(due));
        let facts = PackRequest {
            pack: "p".into(),
            trigger: PackTrigger::Hook,
            to: Some("a".into()),
            priority: None,
            text: TEXT,
            action: PackAction::Signal { kind: "again".into(), not_before, is_useful: true },
        };
        team.apply(Input::PackActs(facts.into()));
    }
    for depth in 1..=3 {
        team.next_timer();
        assert_eq!(team.agent("a").hops, depth);
        team.reply("a", [WAIT]);
    }
    team.next_timer();
    assert_eq!(team.limits_reached(), [Limit::HopsWithoutProgress]);
}
