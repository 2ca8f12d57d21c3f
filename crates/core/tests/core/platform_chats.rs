//! One chat talks to the team, and every other to an instance that is kept apart.

use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{AgendaOp, Tool, Workspace};

use crate::agenda_harness::{after, call, with_packs};
use crate::harness::*;
use crate::platforms::*;

#[test]
fn each_further_chat_keeps_its_instance_however_urgent_its_posts_are() {
    for priority in ["P0", "P1", "P2"] {
        let mut team = bridged(json!({"priority": priority}), json!({}));
        for id in ["x1", "y1", "z1"] {
            say(&mut team, id);
        }
        team.reply("pm~1", []);
        say(&mut team, "y2");
        team.reply("pm~2", []);
        team.reply("pm~1", [send("user", P3), WAIT]);
        team.reply("pm", [send("user", P3), WAIT]);
        assert_eq!(sent(&team), ["y1 y", "z1 z", "y2 y", "x1 x"], "{priority}");
        assert_eq!(team.received("pm"), [[1]]);
    }
}

#[test]
fn the_teams_chat_may_be_written_and_gets_all_that_is_local() {
    let mut team = bridged(json!({"team_chat": "y"}), json!({}));
    for id in ["x1", "y1", "x2"] {
        say(&mut team, id);
    }
    assert_eq!(team.received("pm"), [[2]]);
    team.wake("b");
    team.reply("b", []);
    team.wake("a");
    team.reply("a", [SUBMIT]);
    assert!(outbox_entries(&team).all(|entry| entry.lane == "y"));
    assert_eq!(outbox_entries(&team).count(), 2);
}

#[test]
fn nothing_passes_between_the_team_and_a_further_chat() {
    let mut team = Rig::new(with_packs(json!({"platforms": [open_platform()]})));
    say(&mut team, "x1");
    say(&mut team, "y1");
    say(&mut team, "z1");
    let schedule = call(AgendaOp::Schedule(after("pm", 60_000)));
    let plan = call(AgendaOp::ShowPlan { with_archived: true });
    let attempts = ["pm", "a", "#project", "pm~2"].map(|to| send(to, P2));
    team.reply("pm~1", [&attempts[..], &[schedule, plan, SUBMIT]].concat());
    team.reply("pm~1", [Intent::Wait { notify: Some(Notify { to: None, reason: Some(TEXT) }) }]);
    team.reply("pm", [send("pm~1", P2), call(AgendaOp::Schedule(after("pm~1", 60_000)))]);
    let done = |agent| {
        team.outcomes(agent).into_iter().filter(ToolOutcome::is_success).collect::<Vec<_>>()
    };
    assert_eq!((done("pm~1"), done("pm")), (vec![ToolOutcome::Waiting], vec![]));
    assert_eq!(team.routes(), ["user>pm P2", "user>pm~1 P2", "user>pm~2 P2"]);
}

#[test]
fn a_further_chats_approvals_and_failures_go_to_it_alone_and_hold_up_no_run() {
    let mut team =
        bridged(json!({"recipient": "a", "team_chat": "x"}), json!({"default_receive_id": "z"}));
    say(&mut team, "x1");
    team.reply("a", [WAIT]);
    let before = team.project.outlook();
    say(&mut team, "y1");
    team.reply("a~1", [act_in(Tool::Shell, Workspace::Project, None)]);
    assert_eq!(team.project.outlook(), before);
    team.apply(Input::Answer { approval: ApprovalId(1), verdict: Verdict::Deny { reason: None } });
    team.fail("a~1", Remedy::None);
    let targets = [OutboxTarget::ReplyTo("y1".into()), OutboxTarget::Chat("y".into())];
    assert_eq!(
        outbox_entries(&team).map(|it| &it.targets[..]).collect::<Vec<_>>(),
        [&targets[..]; 2]
    );
}

#[test]
fn a_further_chat_goes_on_after_a_crash_and_a_report_and_waits_through_a_stop() {
    let mut team = bridged(json!({}), json!({}));
    say(&mut team, "x1");
    say(&mut team, "y1");
    team.apply(Input::HostLost);
    team.apply(Input::HostStarted);
    assert!(team.is_thinking("pm~1"));

    team.apply(Input::Stop);
    say(&mut team, "z1");
    assert!(last_notice(&team).contains("until the project is started"));
    team.apply(Input::HostStopped);
    team.apply(Input::HostStarted);
    assert!(!team.is_thinking("pm~1") && !team.is_thinking("pm~2"));
    team.apply(Input::Start);
    team.reply("pm", [SUBMIT]);
    team.reply("pm~1", []);
    team.reply("pm~2", []);
    assert_eq!(sent(&team), ["y1 y", "z1 z"]);
}

#[test]
fn changes_that_are_asked_for_elsewhere_do_not_move_the_team_to_that_chat() {
    let mut team = bridged(json!({"allowed_senders": ["ann"]}), json!({}));
    say(&mut team, "x1");
    team.reply("pm", [SUBMIT]);
    let answer_code = last_ticket(&team);
    ask(&mut team, "y1", "ann", PostIntent::RequestChanges(answer_code)).unwrap();
    team.reply("pm", [send("user", P3), SUBMIT]);
    assert_eq!(sent(&team), ["x1 x"]);
    assert_eq!(outbox_entries(&team).next_back().unwrap().lane, "x");
}

#[test]
fn a_fallback_that_is_a_chat_and_is_listened_to_is_the_teams() {
    let mut team = bridged(json!({}), json!({"default_receive_id": "z"}));
    assert!(!team.project.is_team_chat_open());
    say(&mut team, "x1");
    team.wake("b");
    team.reply("b", []);
    say(&mut team, "z1");
    assert_eq!(team.routes()[0], "user>pm~1 P2");
    assert_eq!(team.routes().last().unwrap(), "user>pm P2");
    assert_eq!(sent(&team), ["fallback"]);

    for (inbound, kind) in [(json!({}), "email"), (json!({"allowed_chats": ["x"]}), "chat_id")] {
        let outbound = json!({"default_receive_id": "z", "default_receive_id_type": kind});
        assert!(bridged(inbound, outbound).project.is_team_chat_open());
    }
}

#[test]
fn moving_the_team_to_another_chat_says_what_it_remembers() {
    let mut team = bridged(json!({}), json!({}));
    let notices_after = |team: &mut Rig, chat: &str| {
        let mut platform = open_platform();
        platform["inbound"]["team_chat"] = chat.into();
        team.apply(Input::Configure(spec(json!({"platforms": [platform]}))));
        let is_it = |event: &&Event| matches!(&event.kind, EventKind::Notice { text } if text.contains("said in x") && text.contains("run --new"));
        team.events.iter().filter(is_it).count()
    };
    assert_eq!(notices_after(&mut team, "x"), 0);
    say(&mut team, "x1");
    assert_eq!(["x", "y", "y"].map(|chat| notices_after(&mut team, chat)), [0, 1, 1]);
}
