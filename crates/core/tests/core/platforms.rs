//! What goes out to a chat platform, and where to.

use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{AgendaOp, Tool, Workspace};

use crate::agenda_harness::{after, call, with_packs};
use crate::harness::*;

/// Everybody is admitted, unless `inbound` has a list.
pub fn bridged(mut inbound: Value, outbound: Value) -> Rig {
    inbound.as_object_mut().unwrap().entry("allowed_senders").or_insert(json!(["*"]));
    Rig::new(json!({
        "agents": {"a": {"subagents": ["b"]}, "b": {"tools": []}},
        "platforms": [{"id": "f", "kind": "feishu", "inbound": inbound, "outbound": outbound}],
    }))
}

pub fn open_platform() -> Value {
    json!({"id": "f", "kind": "feishu", "inbound": {"allowed_senders": ["*"]}})
}

/// `id` is the chat's letter and a number.
pub fn ask(
    team: &mut Rig,
    id: &str,
    sender: &str,
    intent: PostIntent,
) -> Result<Vec<Effect>, Refusal> {
    let post =
        Post { platform: "f".into(), chat: id.chars().take(1).collect(), message_id: id.into() };
    let event = BridgeEvent::Received { post, sender: vec![sender.into()], intent, text: TEXT };
    team.try_apply(Input::Bridge(event.into()))
}

pub fn say(team: &mut Rig, id: &str) {
    ask(team, id, "ann", PostIntent::Message).unwrap();
}

pub fn outbox_entries(team: &Rig) -> impl DoubleEndedIterator<Item = &OutboxEntry> {
    team.events.iter().filter_map(|event| match &event.kind {
        EventKind::Queued(entry) => Some(entry),
        _ => None,
    })
}

/// Where each message would be tried.
pub fn sent(team: &Rig) -> Vec<String> {
    let name = |target: &OutboxTarget| match target {
        OutboxTarget::ReplyTo(id) | OutboxTarget::Chat(id) => id.clone(),
        OutboxTarget::Fallback => "fallback".into(),
    };
    let messages =
        outbox_entries(team).filter(|entry| matches!(entry.payload, Payload::Message(_)));
    messages.map(|it| it.targets.iter().map(name).collect::<Vec<_>>().join(" ")).collect()
}

pub fn last_notice(team: &Rig) -> &str {
    match &outbox_entries(team).next_back().unwrap().payload {
        Payload::Notice(text) => text,
        other => panic!("{other:?}"),
    }
}

/// Each as its chat and its text.
fn notices(team: &Rig) -> Vec<String> {
    let notice = |entry: &OutboxEntry| match &entry.payload {
        Payload::Notice(text) => Some(format!("{}: {text}", entry.lane)),
        _ => None,
    };
    outbox_entries(team).filter_map(notice).collect()
}

fn answer(team: &mut Rig) {
    team.reply("pm", [send("user", P3), WAIT]);
}

pub fn last_ticket(team: &Rig) -> AnswerCode {
    match &outbox_entries(team).next_back().unwrap().payload {
        Payload::Approval(_, answer_code) | Payload::Report(_, answer_code) => answer_code.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_answer_follows_its_cause_through_other_agents() {
    let mut team = bridged(json!({"team_chat": "x"}), json!({"default_receive_id": "z"}));
    say(&mut team, "x1");
    team.reply("pm", [send("b", P2), WAIT]);
    say(&mut team, "y1");
    team.reply("b", []);
    team.reply("pm~1", []);
    team.reply("pm", [send("user", P3), WAIT]);
    assert_eq!(sent(&team), ["y1 y", "x1 x"]);
}

#[test]
fn an_urgent_post_joins_the_work_for_its_own_chat() {
    let mut team = bridged(json!({"priority": "P1"}), json!({"reply_to_last_inbound": false}));
    say(&mut team, "x1");
    say(&mut team, "x2");
    team.reply("pm", [send("user", P3)]);
    assert_eq!(team.received("pm"), [[1], [2]]);
    assert_eq!(sent(&team), ["x"]);
}

#[test]
fn a_local_p0_interrupts_and_the_chat_is_answered_afterwards() {
    let mut team = bridged(json!({"team_chat": "x"}), json!({"default_receive_id": "z"}));
    say(&mut team, "x1");
    team.tell("pm", P0);
    team.reply("pm", [send("user", P3), WAIT]);
    team.reply("pm", [send("user", P3), WAIT]);
    assert_eq!(sent(&team), ["x1 x fallback", "x1 x"]);
}

#[test]
fn nudges_and_sub_agents_keep_the_route() {
    let mut team = bridged(json!({"recipient": "a"}), json!({}));
    say(&mut team, "x1");
    team.reply("a", []);
    if !team.is_thinking("a") {
        team.next_timer();
    }
    team.reply("a", [send("user", P3), task("b")]);
    assert_eq!(sent(&team), ["x1 x"]);
    assert_eq!(team.agent("b~1").route.post().unwrap().message_id, "x1");
}

#[test]
fn local_work_goes_to_the_teams_chat_and_a_local_chat_nowhere() {
    let mut team = bridged(json!({}), json!({}));
    say(&mut team, "x1");
    team.wake("b");
    team.reply("b", []);
    assert_eq!(sent(&team), ["x1 x"]);

    let mut team = bridged(json!({"team_chat": "x"}), json!({"default_receive_id": "z"}));
    team.apply(Input::OpenChat(Some("a".into())));
    team.apply(Input::Converse(draft("a~1", P2)));
    team.reply("a~1", []);
    say(&mut team, "x1");
    team.reply("pm", [send("a~1", P2), WAIT]);
    team.reply("a~1", []);
    assert_eq!(team.routes().iter().filter(|it| *it == "a~1>user P3").count(), 2);
    assert_eq!(sent(&team), [""; 0]);
}

#[test]
fn what_nobody_asked_for_goes_to_the_teams_chat() {
    let mut team =
        bridged(json!({"recipient": "a", "team_chat": "x"}), json!({"default_receive_id": "z"}));
    team.apply(Input::Run { message: None });
    team.reply("pm", [send("user", P3)]);
    say(&mut team, "x1");
    team.reply("pm", [send("user", P3)]);
    assert_eq!(sent(&team), ["fallback", "x1 x fallback"]);
}

#[test]
fn the_sender_and_the_outbound_recipient_can_be_others_than_the_user() {
    let mut team = bridged(json!({"sender": "ops"}), json!({"recipient": "ops"}));
    say(&mut team, "x1");
    team.reply("pm", [send("ops", P3), WAIT]);
    assert_eq!(team.routes(), ["ops>pm P2", "pm>user P3"]);
    assert_eq!(sent(&team), ["x1 x"]);

    let mut team = bridged(json!({}), json!({"recipient": "pm"}));
    say(&mut team, "x1");
    team.reply("pm", [send("user", P3), send("a", P2), WAIT]);
    assert_eq!(sent(&team), [""; 0]);
    team.reply("a", [send("pm", P2), WAIT]);
    assert_eq!(sent(&team), ["x1 x"]);
}

#[test]
fn an_approval_is_answered_once_by_a_listed_sender_with_its_code() {
    for listed in [json!({}), json!({"allowed_senders": ["*", "ann"]})] {
        let mut team = bridged(listed.clone(), json!({}));
        say(&mut team, "x1");
        team.reply("pm", [act_in(Tool::Shell, Workspace::Project, None)]);
        let allow = PostIntent::Allow(last_ticket(&team));
        ask(&mut team, "x2", "ann", PostIntent::Allow(AnswerCode("1".into()))).unwrap();
        let _ = ask(&mut team, "x3", "bob", allow.clone());
        assert_eq!(team.project.approvals().count(), 1);
        let effects = ask(&mut team, "x4", "ann", allow.clone()).unwrap();
        if listed == json!({}) {
            assert!(effects.is_empty() && last_notice(&team).contains("allowed_senders"));
            continue;
        }
        assert!(matches!(effects[..], [Effect::RunTool { .. }]));
        assert_eq!(ask(&mut team, "x5", "ann", allow).unwrap(), []);
        assert_eq!(last_notice(&team), "Not done: no open approval has that code");
    }
}

#[test]
fn an_earlier_reports_code_does_not_approve_a_later_one() {
    let mut team = bridged(json!({"allowed_senders": ["ann"]}), json!({}));
    say(&mut team, "x1");
    team.reply("pm", [Intent::Submit { report: ContentId(7) }]);
    let first = last_ticket(&team);
    ask(&mut team, "x2", "ann", PostIntent::RequestChanges(first.clone())).unwrap();
    team.reply("pm", [Intent::Submit { report: ContentId(8) }]);
    let second = last_ticket(&team);
    ask(&mut team, "x3", "ann", PostIntent::Approve(first)).unwrap();
    assert_eq!(team.project.head().status, Status::Submitted);
    ask(&mut team, "x4", "ann", PostIntent::Approve(second)).unwrap();
    say(&mut team, "x5");
    assert!(last_notice(&team).contains("the project is completed"));
}

#[test]
fn a_loop_guard_is_announced_and_so_is_leaving_its_work_for_a_local_message() {
    let mut team = bridged(json!({}), json!({}));
    team.is_stuck = true;
    say(&mut team, "x1");
    while team.is_thinking("pm") {
        team.reply("pm", [send("nobody", P2)]);
    }
    team.wake("pm");
    let [paused, left] = &notices(&team)[..] else { panic!("{:?}", notices(&team)) };
    assert!(paused.starts_with("x: A loop guard has paused pm"), "{paused}");
    assert!(left.starts_with("x: pm has left the work"), "{left}");
    assert!(team.of("pm").any(|kind| matches!(
        kind,
        EventKind::ActivationCancelled { reason: Cancellation::Displaced, .. }
    )));
}

#[test]
fn a_spent_budget_is_announced_and_later_posts_hear_that_they_wait() {
    let limits = json!({"limits": {"tokens": 1}});
    for mut changes in [limits.clone(), json!({"agents": {"pm": limits}})] {
        changes["platforms"] = json!([open_platform()]);
        let mut team = Rig::new(changes);
        say(&mut team, "x1");
        say(&mut team, "x2");
        let [spent, waits] = &notices(&team)[..] else { panic!("{:?}", notices(&team)) };
        assert!(spent.starts_with("x: ") && spent.contains("used up its budget"), "{spent}");
        assert!(waits.starts_with("x: Your message is kept"), "{waits}");
    }
}

#[test]
fn an_answer_for_a_renamed_entry_is_recorded_as_skipped() {
    let mut team = bridged(json!({}), json!({}));
    say(&mut team, "x1");
    team.apply(Input::Configure(spec(json!({"platforms": [{"id": "g", "kind": "feishu"}]}))));
    answer(&mut team);
    assert!(team.events.iter().any(
        |it| matches!(&it.kind, EventKind::OutboundSkipped { why, .. } if why.contains("`f`"))
    ));
}

#[test]
fn a_report_keeps_its_chat_through_local_changes_and_its_approval_tells_unread_posts() {
    let mut team = bridged(json!({}), json!({}));
    say(&mut team, "x1");
    team.reply("pm", [SUBMIT]);
    team.apply(Input::RequestChanges(draft("pm", P1)));
    team.reply("pm", [send("user", P3), SUBMIT]);
    assert_eq!(sent(&team), ["x1 x"]);
    say(&mut team, "x2");
    say(&mut team, "y1");
    say(&mut team, "y2");
    team.apply(Input::Approve);
    let unread = notices(&team).into_iter().filter(|it| it.contains("has not been read"));
    assert_eq!(unread.map(|it| it.starts_with("x: ")).collect::<Vec<_>>(), [true]);
}

#[test]
fn of_several_entries_only_one_that_does_not_listen_mirrors_the_teams_chat() {
    let outbound = json!({"default_receive_id": "z"});
    let mut team = Rig::new(json!({"platforms": [
        open_platform(),
        {"id": "listens", "kind": "feishu", "inbound": {"team_chat": "x"}, "outbound": outbound},
        {"id": "sends", "kind": "feishu", "inbound": {"enabled": false}, "outbound": outbound},
    ]}));
    say(&mut team, "x1");
    answer(&mut team);
    say(&mut team, "y1");
    team.reply("pm~1", []);
    assert_eq!(
        outbox_entries(&team).map(|it| &it.platform).collect::<Vec<_>>(),
        ["f", "sends", "f"]
    );
    assert_eq!(sent(&team), ["x1 x", "fallback", "y1 y"]);
}

#[test]
fn a_schedule_keeps_the_route_of_the_work_that_set_it() {
    let mut team = Rig::new(with_packs(json!({"platforms": [open_platform()]})));
    say(&mut team, "x1");
    team.reply("pm", [call(AgendaOp::Schedule(after("pm", 60_000))), WAIT]);
    say(&mut team, "x2");
    answer(&mut team);
    team.next_timer();
    answer(&mut team);
    assert_eq!(sent(&team), ["x2 x", "x1 x"]);
}
