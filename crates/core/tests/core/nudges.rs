use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;

use crate::harness::*;

fn last_signal(team: &Rig, agent: &str) -> Signal {
    team.deliveries(agent).pop().unwrap().pop().unwrap()
}

fn texts(team: &Rig) -> Vec<String> {
    let text =
        |message: Message| if let Body::Text(text) = message.body { Some(text) } else { None };
    team.messages()
        .into_iter()
        .filter(|message| message.kind == MessageKind::Monitor)
        .filter_map(text)
        .collect()
}

#[test]
fn no_effect_nudges_back_off_to_their_cap_and_three_are_worth_waiting_for() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    let rounds = [(); 6].map(|()| {
        team.reply("a", []);
        (team.project.outlook() == Outlook::Waiting, team.next_timer() / 1000)
    });
    assert_eq!(
        rounds,
        [(true, 30), (true, 60), (true, 120), (false, 240), (false, 300), (false, 300)]
    );
    assert_eq!(last_signal(&team, "a").priority, P2);
}

#[test]
fn running_a_stalled_team_again_gives_it_three_more_nudges() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    for _ in 0..3 {
        team.reply("a", []);
        team.next_timer();
    }
    team.reply("a", []);
    assert_eq!(team.project.outlook(), Outlook::Stalled);
    team.apply(Input::Run { message: None });
    team.reply("a", []);
    assert_eq!(team.project.outlook(), Outlook::Waiting);
}

#[test]
fn a_nudge_is_withdrawn_when_something_else_wakes_the_agent() {
    let mut team = Rig::new(json!({"limits": {"concurrent_activations": 1}}));
    team.wake("a");
    team.reply("a", []);
    team.wake("a");
    assert_eq!(team.project.next_deadline(), None);

    // Also once it is due, and waits for a slot.
    team.reply("a", []);
    team.wake("b");
    team.next_timer();
    team.wake("a");
    team.reply("b", [WAIT]);
    assert_eq!(team.received("a"), [[1], [2], [4]]);
}

#[test]
fn failed_nudges_are_off_by_default_and_stop_at_max_consecutive() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.fail("a", Remedy::None);
    assert_eq!(team.project.next_deadline(), None);

    let mut team =
        Rig::new(json!({"scheduler": {"failed_nudge": {"enabled": true, "message": "Again."}}}));
    team.wake("a");
    let waits = [(); 3].map(|()| {
        team.fail("a", Remedy::None);
        team.next_timer() / 1000
    });
    assert_eq!(waits, [60, 120, 240]);
    let nudge = Nudge { kind: NudgeKind::Failed, attempt: 3 };
    assert_eq!(last_signal(&team, "a").cause, Cause::Nudge { nudge, text: Some("Again.".into()) });
    team.fail("a", Remedy::None);
    assert_eq!((team.project.next_deadline(), team.project.outlook()), (None, Outlook::Failed));
}

#[test]
fn the_all_quiet_nudge_keeps_its_cooldown_and_a_failed_agent_blocks_it() {
    let mut team =
        Rig::new(json!({"scheduler": {"all_quiet_nudge": {"enabled": true, "target_agent": "b"}}}));
    assert_eq!(team.project.next_deadline(), None, "a team that has not begun is not quiet");
    team.wake("a");
    team.reply("a", [WAIT]);
    assert_eq!(team.next_timer(), 0);
    team.now = team.now.plus(100_000);
    team.reply("b", [WAIT]);
    assert_eq!(team.next_timer(), 200_000);
    team.reply("b", [WAIT]);
    team.wake("a");
    assert_eq!(team.project.next_deadline(), None);
    team.fail("a", Remedy::None);
    assert_eq!(team.project.next_deadline(), None);
}

const SHARED: &str = "{{project}} {{ agent }} {{agentId}} {{recipient}} {{sender}} {{now}} {{attempt}} {{initialDelayMs}} {{repeatDelayMs}} {{ruleId}}";

#[test]
fn the_quiet_monitor_fills_every_variable_and_repeats_while_the_quiet_lasts() {
    let message = format!(
        "{SHARED} | {{{{quietMs}}}} {{{{quietMinutes}}}} {{{{quietSince}}}} {{{{error}}}} {{{{nope}}}}"
    );
    let rules = json!([{"id": "watch", "agent": "a", "recipient": "user", "message": message}, {"id": "off", "agent": "a", "enabled": false}]);
    let mut team =
        Rig::new(json!({"scheduler": {"quiet_agent_monitor": {"enabled": true, "rules": rules}}}));
    assert_ne!(team.project.outlook(), Outlook::Waiting, "a monitor alone is not waited for");
    assert_eq!([team.next_timer(), team.next_timer()], [1_800_000, 900_000]);
    assert_eq!(
        texts(&team)[1],
        "test a a user monitor 1970-01-01T00:45:00.000Z 2 1800000 900000 watch | 2700000 45 1970-01-01T00:00:00.000Z {{error}} {{nope}}"
    );
    team.wake("a");
    assert_eq!(team.project.next_deadline(), None);
    team.reply("a", [WAIT]);
    assert_eq!(team.next_timer(), 1_800_000);
}

#[test]
fn the_failed_monitor_fills_every_variable_and_wakes_its_recipient() {
    let message = format!(
        "{SHARED} | {{{{failedMs}}}} {{{{failedMinutes}}}} {{{{failedSince}}}} {{{{activationId}}}} {{{{error}}}}"
    );
    let rules = json!([{"id": "r", "agent": "a", "sender": "ops", "priority": "P1", "initial_delay_ms": 90_000, "message": message}]);
    let mut team =
        Rig::new(json!({"scheduler": {"failed_agent_monitor": {"enabled": true, "rules": rules}}}));
    team.wake("a");
    team.now = Timestamp(1000);
    team.fail("a", Remedy::None);
    team.next_timer();
    assert_eq!(
        texts(&team),
        [
            "test a a pm ops 1970-01-01T00:01:31.000Z 1 90000 900000 r | 90000 1 1970-01-01T00:00:01.000Z 1 out of order"
        ]
    );
    assert_eq!(last_signal(&team, "pm").priority, P1);
}

#[test]
fn repeats_missed_during_downtime_become_one_and_time_before_the_start_does_not_count() {
    let rules = json!([{"id": "r", "agent": "a", "recipient": "user"}]);
    let mut team = Rig::configured(
        json!({"scheduler": {"quiet_agent_monitor": {"enabled": true, "rules": rules}}}),
    );
    team.now = team.now.plus(86_400_000);
    team.apply(Input::Start);
    team.apply(Input::HostStarted);
    assert_eq!(team.try_apply(Input::Tick), Err(Refusal::Stale));
    team.now = team.now.plus(86_400_000);
    team.apply(Input::Tick);
    assert_eq!(texts(&team).len(), 1);
    assert_eq!(team.next_timer(), 900_000);
}
