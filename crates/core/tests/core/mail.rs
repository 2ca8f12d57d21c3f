use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;

use crate::harness::*;

fn wait_and_tell(to: Option<&str>) -> Intent {
    Intent::Wait { notify: Some(Notify { to: to.map(String::from), reason: Some(TEXT) }) }
}

#[test]
fn a_channel_message_wakes_everyone_but_its_sender() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [send("#blocked", P2), WAIT]);
    assert_eq!(["pm", "a", "b"].map(|id| team.received(id)), [[[2]], [[1]], [[2]]]);
}

#[test]
fn an_unknown_recipient_is_refused_with_the_valid_ones() {
    let mut team = Rig::new(json!({"agents": {"b": {"display_name": "Ren"}, "w": {"count": 50}}}));
    team.wake("a");
    team.reply("a", [send("Ren", P3), send("#projcet", P3), send("w-51", P3), send("w-050", P3)]);
    let outcomes = team.outcomes("a");
    assert_eq!(
        refused(&outcomes[0]),
        "there is no recipient `Ren`. Did you mean `b`? Valid recipients: pm, a, b, w-1 to w-50, user, #project, #blocked"
    );
    assert!(refused(&outcomes[1]).contains("Did you mean `#project`?"));
    assert_eq!(team.routes(), ["user>a P3"]);
}

#[test]
fn waiting_tells_the_coordinator_unless_it_is_the_one_who_waits() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [wait_and_tell(None)]);
    team.reply("pm", [wait_and_tell(None)]);
    assert_eq!(team.routes(), ["user>a P3", "a>pm P2"]);
}

#[test]
fn the_communication_policy_binds_every_path_that_sends() {
    let policy = json!({"restrict_non_coordinator_to_coordinator": true, "non_coordinator_max_priority": "P3"});
    let mut team = Rig::new(json!({"communication": policy, "agents": {"b": {"tools": []}}}));
    team.wake("a");
    team.reply("a", [send("b", P3), send("user", P3), send("#project", P3), send("pm", P2)]);
    team.reply("a", [wait_and_tell(Some("b"))]);
    assert_eq!(
        team.outcomes("a")
            .iter()
            .filter(|outcome| refused(outcome).contains("communication policy"))
            .count(),
        5
    );
    team.reply("a", [wait_and_tell(None)]);
    team.wake("b");
    team.reply("b", []);
    team.reply("pm", [send("#project", P0)]);
    assert_eq!(team.routes(), ["user>a P3", "a>pm P3", "user>b P3", "b>pm P3", "pm>#project P0"]);
}

#[test]
fn an_agent_with_no_tool_to_speak_answers_each_sender_and_an_answer_is_not_answered() {
    let mute = json!({"tools": ["coordination.wait_for_signal"]});
    let mut team = Rig::new(json!({"agents": {"a": mute}}));
    team.apply(Input::Pause);
    team.wake("a");
    team.wake("pm");
    team.apply(Input::Start);
    team.reply("pm", [send("a", P1), WAIT]);
    team.reply("a", [Intent::Invalid { reason: "a boundary".into() }]);
    team.reply("a", []);
    assert_eq!(team.routes()[3..], ["a>user P3", "a>pm P3"]);
    assert_eq!(team.project.timers_of(&"a".into()).count(), 0, "an answer is a useful effect");
    assert!(matches!(team.deliveries("pm")[1][0].cause, Cause::Message { requester: None, .. }));
}

#[test]
fn an_answer_reaches_the_asker_even_after_a_failure_in_between() {
    let mut team = Rig::new(json!({"agents": {"a": {"tools": []}}}));
    team.wake("a");
    team.fail("a", Remedy::None);
    team.apply(Input::Run { message: None });
    team.reply("a", []);
    let kinds: Vec<_> = team
        .messages()
        .iter()
        .filter(|message| message.to == Address::User)
        .map(|message| message.kind)
        .collect();
    assert_eq!(kinds, [MessageKind::Failure, MessageKind::Answer]);
}

#[test]
fn a_failure_goes_to_whoever_woke_the_agent_and_does_not_bounce() {
    let mut team = Rig::new(json!({}));
    team.wake("pm");
    team.reply("pm", [send("a", P3), WAIT]);
    team.reply("a", [send("pm", P3)]);
    team.fail("pm", Remedy::None);
    team.fail("a", Remedy::None);
    while let Some(id) = ["a", "pm"].into_iter().find(|id| team.is_thinking(id)) {
        team.fail(id, Remedy::None);
        assert!(team.messages().len() < 10, "the errors echo");
    }
    assert_eq!(team.routes()[3..], ["pm>a P2", "a>pm P2"]);
    assert_eq!(
        team.messages()[4].body,
        Body::Text("a failed before finishing its work: out of order".into())
    );
    assert_eq!(team.project.outlook(), Outlook::Failed);
}
