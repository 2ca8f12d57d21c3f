use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

/// Each request reserves up to $5, and each reply costs $1.
fn priced(changes: Value) -> Rig {
    let mut team = Rig::new(changes);
    team.estimate = QUOTE;
    team.usage = Usage { input: 800, output: 100, ..team.usage }.priced(Some(1.0.into()));
    team
}

fn caps(team: &Rig) -> [Option<u32>; 3] {
    ["pm", "a", "b"].map(|id| team.flight(id).map(|flight| flight.cap))
}

/// Replies until the agent is not asked again, and returns how often.
fn talk(team: &mut Rig, agent: &str, most: usize) -> usize {
    (0..most)
        .take_while(|_| {
            team.is_thinking(agent) && !team.reply(agent, [send("user", P3)]).is_empty()
        })
        .count()
}

#[test]
fn pitfall_18_a_request_that_does_not_fit_waits_and_only_alone_is_its_cap_lowered() {
    let mut team = priced(json!({"limits": {"usd": 6.5}}));
    for id in ["pm", "a", "b"] {
        team.now = team.now.plus(1);
        team.wake(id);
    }
    assert_eq!(caps(&team), [Some(2000), None, None]);
    team.reply("pm", [WAIT]);
    assert_eq!(caps(&team), [None, Some(2000), None]);
    team.reply("a", [WAIT]);
    // $4.50 is left, and the input may cost $1.
    assert_eq!(caps(&team), [None, None, Some(1750)]);
    team.reply("b", [send("user", P3)]);
    assert_eq!(caps(&team), [None, None, Some(1250)]);
    team.reply("b", [send("user", P3)]);
    assert_eq!(
        (team.project.outlook(), team.limits_reached()),
        (Outlook::Limited, vec![Limit::Usd])
    );
}

#[test]
fn a_reached_limit_lets_commands_finish_and_holds_until_a_person_resumes() {
    let mut team = priced(json!({"limits": {"usd": 4}}));
    team.wake("a");
    team.reply("a", [facts(Tool::Shell)]);
    team.wake("b");
    assert_eq!(team.project.outlook(), Outlook::Working);
    assert_eq!(team.finish_call("a", 0), []);
    assert_eq!(
        (team.outcomes("a"), team.project.outlook()),
        (vec![ToolOutcome::Done(TEXT)], Outlook::Limited)
    );

    assert_eq!(team.apply(Input::Configure(spec(json!({"limits": {"usd": 100}})))), []);
    team.wake("pm");
    assert_eq!(caps(&team), [None; 3]);
    team.apply(Input::Run { message: None });
    assert_eq!(caps(&team), [Some(2000); 3]);
}

#[test]
fn spend_leaves_the_window_as_time_passes() {
    let mut team = priced(json!({"limits": {"usd": 4, "window": "1h"}}));
    team.wake("a");
    team.reply("a", [send("user", P3)]);
    for (wait, fits) in [(3_599_999, false), (1, true)] {
        team.now = team.now.plus(wait);
        team.apply(Input::Start);
        assert_eq!(team.is_thinking("a"), fits);
    }
    assert_eq!(team.agent("a").total_usage().usd, 1.0.into());
}

#[test]
fn the_default_token_limit_binds_only_unpriced_calls_and_a_written_one_binds_all() {
    for (limits, is_priced, requests) in [
        (json!({"usd": 0}), false, 3),
        (json!({"usd": 0}), true, 10),
        (json!({"usd": 0, "tokens": 20_000_000}), true, 3),
        (json!({"usd": 0, "tokens": 0}), false, 10),
    ] {
        let mut team = Rig::new(json!({"limits": limits}));
        team.estimate = RequestEstimate { rates: QUOTE.rates.filter(|_| is_priced), ..QUOTE };
        team.usage =
            Usage { input: 5_000_000, ..Usage::default() }.priced(is_priced.then(Usd::default));
        team.wake("a");
        assert_eq!(talk(&mut team, "a", 10), requests, "{limits} {is_priced}");
    }
}

#[test]
fn an_agents_own_limit_holds_only_that_agent() {
    for (limits, limit) in
        [(json!({"usd": 4}), Limit::AgentUsd), (json!({"tokens": 2100}), Limit::AgentTokens)]
    {
        let mut team = priced(json!({"limits": {"usd": 0}, "agents": {"a": {"limits": limits}}}));
        team.wake("a");
        team.wake("b");
        assert_eq!([talk(&mut team, "a", 9), talk(&mut team, "b", 9)], [0, 9]);
        team.wake("a");
        team.reply("b", [WAIT]);
        assert_eq!(
            (team.project.outlook(), team.limits_reached()),
            (Outlook::Limited, vec![limit])
        );
    }
}

#[test]
fn requests_that_are_lost_or_break_off_count_against_the_budget() {
    let mut team = priced(json!({}));
    team.wake("a");
    team.tell("a", P0);
    let request = team.agent("a").last_request;
    team.apply(Input::ModelFailed {
        agent: "a".into(),
        request,
        error: "cut".into(),
        remedy: RETRY,
        billed: Some(500),
        reported: None,
    });
    assert_eq!(team.project.spent(None, team.now).usd, 1.5.into());
}

#[test]
fn the_cap_of_a_summary_is_never_lowered() {
    let mut team = priced(json!({"limits": {"usd": 4.9}}));
    team.estimate.job = ModelJob::Summary;
    team.wake("a");
    assert_eq!(team.limits_reached(), [Limit::Usd]);
}

#[test]
fn a_cancelled_reply_is_booked_before_its_reservation_goes_to_another() {
    let mut team = priced(json!({"limits": {"usd": 6}}));
    team.arrived = 2000;
    team.wake("a");
    team.wake("b");
    team.apply(Input::Interrupt("a".into()));
    assert_eq!(team.project.spent(None, team.now).usd, 4.25.into());
    assert_eq!(team.agent("a").total_usage().output, 2000);
    assert!(!team.is_thinking("b"));
}

#[test]
fn a_request_that_dies_with_its_host_is_booked_at_its_reservation() {
    let mut team = priced(json!({}));
    team.wake("a");
    team.apply(Input::HostLost);
    assert_eq!(team.project.spent(None, team.now).usd, 5.0.into());
}

#[test]
fn a_stated_cost_above_the_rates_raises_later_reservations() {
    // With no rates, with rates that are far too low, and with rates that are half of the truth.
    for per_million in [None, Some(1.0), Some(1000.0)] {
        let mut team = priced(json!({"limits": {"usd": 20}}));
        team.estimate.rates =
            per_million.map(|it| Rates { input: it.into(), output: it.into(), fee: Usd(0) });
        team.usage = Usage { input: 1000, output: 500, usd: 3.0.into(), ..Usage::default() };
        team.wake("a");
        let replies = talk(&mut team, "a", 99);
        assert!((5..=6).contains(&replies), "{replies} replies at {per_million:?}");
    }
}

#[test]
fn another_call_reserves_beside_the_requests_and_is_booked_whole_if_nobody_settles_it() {
    let mut team = priced(json!({"limits": {"usd": 8}, "agents": {"b": {"limits": {"usd": 1}}}}));
    let worth = |dollars: f64| Usage { input: 10, usd: dollars.into(), ..Usage::default() };
    let reserve = |team: &mut Rig, id: &str, agent: Option<&str>, dollars| {
        let (id, agent, model) = (id.into(), agent.map(Into::into), "embed".into());
        let op = ChargeOp::Reserve { id, agent, model, max: worth(dollars) };
        team.try_apply(Input::Charge(op.into())).map(drop).map_err(|why| why.to_string())
    };
    team.wake("a");
    assert!(reserve(&mut team, "w", Some("b"), 2.0).unwrap_err().ends_with("agents.b.limits.usd"));
    reserve(&mut team, "x", None, 2.0).unwrap();
    assert!(reserve(&mut team, "y", None, 2.0).unwrap_err().ends_with(" limits.usd"));
    team.apply(Input::Charge(ChargeOp::Settle { id: "x".into(), usage: worth(0.5) }.into()));
    reserve(&mut team, "y", Some("b"), 1.0).unwrap();
    team.apply(Input::HostStopped);
    team.apply(Input::HostStarted);
    assert_eq!(team.project.head().user_usage["embed"].usd, 0.5.into());
    assert_eq!(team.agent("b").total_usage().usd, 1.0.into());
}
