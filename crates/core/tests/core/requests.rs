use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

const OVERFLOW: Remedy = Remedy::Compact { window: None };

/// `a` and `b` fall back through `x`, `y` and `z`.
fn with_fallback() -> Rig {
    let presets =
        json!({"all": {"model_list": ["x", "rest", "x"]}, "rest": {"model_list": ["y", "z"]}});
    let agent = json!({"model": "all"});
    let mut team = Rig::new(
        json!({"agents": {"a": agent, "b": agent}, "backend": {"runner": {"models": {"presets": presets}}}}),
    );
    team.wake("a");
    team
}

fn asked(team: &Rig, agent: &str) -> String {
    team.of(agent)
        .filter_map(|kind| {
            if let EventKind::ModelRequested { model, .. } = kind {
                Some(model.as_str())
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn a_fallback_goes_on_from_the_same_step_and_lasts_for_the_activation() {
    let mut team = with_fallback();
    team.reply("a", [facts(Tool::Shell)]);
    team.finish_call("a", 0);
    team.fail("a", RETRY);
    team.now = team.now.plus(60_000);
    team.reply("a", [send("user", P3)]);
    team.reply("a", [WAIT]);
    team.wake("a");
    assert_eq!((asked(&team, "a").as_str(), team.outcomes("a").len()), ("xxyyx", 3));
    assert_eq!(
        team.agent("a")
            .usage
            .iter()
            .map(|(model, usage)| (model.as_str(), usage.input))
            .collect::<Vec<_>>(),
        [("x", 100), ("y", 200)]
    );
}

#[test]
fn a_request_that_was_amended_goes_to_the_same_model_at_once_but_not_for_ever() {
    let mut team = with_fallback();
    (0..17).for_each(|_| team.fail("a", Remedy::Amended));
    assert_eq!(asked(&team, "a"), "x".repeat(17) + "y");
}

#[test]
fn with_every_model_down_it_waits_for_the_first_that_may_come_back() {
    let mut team = with_fallback();
    team.fail("a", Remedy::Retry { after_ms: 5000, jitter: 0 });
    team.fail("a", Remedy::None);
    team.fail("a", Remedy::Retry { after_ms: 9000, jitter: 0 });
    assert_eq!(team.next_timer(), 5000);
    team.fail("a", Remedy::None);
    assert_eq!(team.next_timer(), 4000);
    team.fail("a", Remedy::None);
    assert_eq!(asked(&team, "a"), "xyzxz");
    let AgentState::Failed { error, .. } = &team.agent("a").state else { panic!() };
    assert_eq!(error, "every model failed. z: out of order | x: out of order | y: out of order");
}

#[test]
fn pitfall_14_retry_after_binds_other_agents_and_later_activations() {
    let mut team = with_fallback();
    team.fail("a", Remedy::Retry { after_ms: 3 * 3_600_000, jitter: 0 });
    team.wake("b");
    assert_eq!(asked(&team, "b"), "y");

    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.fail("a", Remedy::Retry { after_ms: 3 * 3_600_000, jitter: 0 });
    assert!(matches!(team.apply(Input::Send(draft("a", P0)))[..], [Effect::Abort { .. }]));
    assert_eq!(team.next_timer(), 3 * 3_600_000);
}

#[test]
fn another_model_ends_a_long_wait_at_the_restart_also_under_the_same_name() {
    let presets = json!({"runner": {"models": {"presets": {"x": {"model": "another"}}}}});
    for (edit, models) in [
        (json!({"agents": {"a": {"model": "y"}}}), "xy"),
        (json!({"agents": {"a": {"model": "x"}}, "backend": presets}), "xx"),
    ] {
        let mut team = Rig::new(json!({"agents": {"a": {"model": "x"}}}));
        team.wake("a");
        team.fail("a", Remedy::Retry { after_ms: 3_600_000, jitter: 0 });
        team.apply(Input::HostStopped);
        team.apply(Input::Configure(spec(edit)));
        team.apply(Input::HostStarted);
        assert_eq!((asked(&team, "a").as_str(), team.project.next_deadline()), (models, None));
    }
}

#[test]
fn max_retries_gives_a_model_up() {
    let mut team = Rig::new(json!({"limits": {"max_retries": 2}}));
    team.wake("a");
    for _ in 0..2 {
        team.fail("a", RETRY);
        team.next_timer();
    }
    team.fail("a", RETRY);
    assert!(
        matches!(&team.agent("a").state, AgentState::Failed { error, .. } if error.contains("limits.max_retries"))
    );
}

#[test]
fn overflows_narrow_the_window_a_bounded_number_of_times_and_then_fall_back() {
    let mut team = with_fallback();
    team.estimate.likely_input = 40_000;
    team.fail("a", Remedy::Compact { window: Some(32_000) });
    assert_eq!(team.project.head().windows["x"], 32_000);
    team.fail("a", OVERFLOW);
    assert_eq!(
        team.agent("a").activation().unwrap().overflow,
        OverflowState { window: Some(30_000), overflows: 2, is_due: true }
    );
    // A summary that the provider takes is no proof that the conversation now fits.
    let request = team.agent("a").last_request;
    team.apply(Input::Summarized {
        agent: "a".into(),
        request,
        digest: TEXT,
        usage: Usage::default(),
    });
    (0..3).for_each(|_| team.fail("a", OVERFLOW));
    assert_eq!(asked(&team, "a"), "xxxxxxy");
    assert_eq!(team.agent("a").activation().unwrap().overflow, OverflowState::default());
}

#[test]
fn an_answer_that_was_cut_off_is_asked_for_three_more_times_and_then_fails() {
    for can_grow in [true, false] {
        let mut team = Rig::new(json!({"agents": {"a": {"tools": []}}}));
        team.estimate.can_grow = can_grow;
        team.wake("a");
        for _ in 0..4 {
            assert_eq!(team.messages().len(), 1);
            team.reply_with("a", Vec::new(), true);
        }
        assert_eq!((team.warnings("a"), team.messages().len()), (vec![Warning::CutOff; 3], 2));
        assert_eq!(team.agent("a").cap_doublings > 0, can_grow);
        assert!(matches!(team.agent("a").state, AgentState::Failed { .. }));
    }
}
