//! Who is obeyed on a chat platform.

use serde_json::json;
use volery_core::*;
use volery_spec::{Tool, Workspace};

use crate::harness::*;
use crate::platforms::*;

fn closed() -> Rig {
    Rig::new(json!({"platforms": [{"id": "f", "kind": "feishu"}]}))
}

fn write(team: &mut Rig, id: &str, sender: &str) -> Result<(), Refusal> {
    ask(team, id, sender, PostIntent::Message).map(drop)
}

fn answer(team: &mut Rig, approval: u64, verdict: Verdict) -> Result<(), Refusal> {
    team.try_apply(Input::Answer { approval: ApprovalId(approval), verdict }).map(drop)
}

#[test]
fn a_stranger_is_one_approval_that_holds_up_nothing_and_only_a_person_answers() {
    let mut team = closed();
    let before = team.project.outlook();
    write(&mut team, "x1", "eve").unwrap();
    for id in ["x2", "y1"] {
        assert_eq!(write(&mut team, id, "eve"), Err(Refusal::Stale));
    }
    assert_eq!((team.project.approvals().count(), team.messages().len()), (1, 0));
    assert_eq!(team.project.outlook(), before);
    assert!(answer(&mut team, 1, Verdict::AllowUnseen).is_err());
    assert!(answer(&mut team, 1, Verdict::AllowForChat).is_err());

    answer(&mut team, 1, Verdict::Allow).unwrap();
    write(&mut team, "x3", "eve").unwrap();
    assert_eq!(team.routes(), ["user>pm P2"; 2], "the first post and the one since");

    team.apply(Input::ForgetSender("eve".into()));
    assert!(team.try_apply(Input::ForgetSender("eve".into())).is_err());
    write(&mut team, "x4", "eve").unwrap();
    assert_eq!((team.project.approvals().count(), team.messages().len()), (1, 2));
}

#[test]
fn a_denied_person_is_not_asked_about_again_and_only_so_many_wait() {
    let mut team = closed();
    let taken = (0..30).filter(|n| write(&mut team, &format!("x{n}"), &format!("p{n}")).is_ok());
    assert_eq!(taken.count(), 20);
    answer(&mut team, 1, Verdict::Deny { reason: None }).unwrap();
    assert_eq!(write(&mut team, "y1", "p0"), Err(Refusal::Stale));
    write(&mut team, "y2", "p29").unwrap();
    assert_eq!(team.messages(), []);
}

#[test]
fn only_a_listed_person_answers_and_a_strangers_command_is_never_carried_out() {
    let mut team = bridged(json!({"allowed_senders": ["ann"]}), json!({}));
    say(&mut team, "x1");
    team.reply("pm", [act_in(Tool::Shell, Workspace::Project, None)]);
    let call = PostIntent::Allow(last_ticket(&team));
    ask(&mut team, "y1", "eve", call.clone()).unwrap();
    assert_eq!(outbox_entries(&team).next_back().unwrap().lane, "y");
    let admit = PostIntent::Allow(last_ticket(&team));
    assert_eq!(ask(&mut team, "y2", "eve", admit.clone()), Err(Refusal::Stale));

    ask(&mut team, "y3", "ann", admit).unwrap();
    ask(&mut team, "y4", "eve", call).unwrap();
    assert!(last_notice(&team).contains("allowed_senders"));
    assert_eq!(team.project.approvals().map(|it| it.id.0).collect::<Vec<_>>(), [1]);
    assert_eq!(team.messages().len(), 1);
}

#[test]
fn a_star_admits_everybody_in_the_chats_that_are_listened_to() {
    let mut team = bridged(json!({"allowed_chats": ["x"]}), json!({}));
    assert_eq!(write(&mut team, "y1", "eve"), Err(Refusal::Stale));
    write(&mut team, "x1", "eve").unwrap();
    assert!(team.is_thinking("pm") && team.project.approvals().count() == 0);
}
