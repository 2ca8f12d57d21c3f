use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{Tool, Workspace};

use crate::harness::*;

fn answer(verdict: Verdict) -> Input {
    Input::Answer { approval: ApprovalId(1), verdict }
}

#[test]
fn what_asks_follows_the_workspace_the_lists_and_the_sandbox() {
    use Workspace::{Private, Project};
    let cases = [
        (json!({}), Tool::Shell, Private, None, false),
        (json!({}), Tool::Shell, Project, None, true),
        (json!({}), Tool::FilePatch, Project, None, true),
        (json!({}), Tool::FileRead, Project, None, false),
        (json!({"ask": []}), Tool::Shell, Project, None, false),
        (json!({"ask": ["read_file"]}), Tool::FileRead, Private, None, true),
        (json!({"ask": ["read_file"]}), Tool::FileWrite, Project, None, false),
        (json!({"ask": []}), Tool::Shell, Private, Some(Escape::Network), true),
        (json!({"ask": []}), Tool::Shell, Private, Some(Escape::Unsandboxed), true),
    ];
    for (permissions, tool, workspace, escape, asks) in cases {
        let mut team = Rig::new(json!({"permissions": permissions}));
        team.wake("a");
        let effects = team.reply("a", [act_in(tool, workspace, escape)]);
        assert_eq!(
            (team.project.approvals().count(), effects.len()),
            (asks.into(), (!asks).into()),
            "{permissions} {tool}"
        );
    }
}

#[test]
fn deny_beats_ask_and_the_allow_list_is_checked_on_each_call() {
    let permissions = json!({"ask": ["*"], "deny": ["execute"]});
    let mut team = Rig::new(
        json!({"permissions": permissions, "agents": {"a": {"tools": ["shell.*", "web.fetch"]}}}),
    );
    team.wake("a");
    team.reply("a", [facts(Tool::Shell), facts(Tool::FileRead), facts(Tool::WebFetch)]);
    let outcomes = team.outcomes("a");
    assert_eq!(refused(&outcomes[0]), "shell.exec is denied by this project's policy");
    assert_eq!([refused(&outcomes[1]), refused(&outcomes[2])], ["you may not use this tool"; 2]);
}

#[test]
fn a_call_that_was_denied_by_policy_while_it_waited_does_not_run() {
    let mut team = Rig::new(json!({"permissions": {"ask": ["execute"]}}));
    team.wake("a");
    team.reply("a", [facts(Tool::Shell)]);
    team.apply(Input::Configure(spec(json!({"permissions": {"deny": ["execute"]}}))));
    assert!(matches!(team.apply(answer(Verdict::Allow))[..], [Effect::CallModel { .. }]));
}

#[test]
fn an_approval_is_answered_once_and_holds_up_only_its_agent() {
    let mut team = Rig::new(json!({"permissions": {"ask": ["messages.send"]}}));
    team.wake("a");
    team.wake("b");
    team.reply("a", [send("user", P3)]);
    assert_eq!(team.project.outlook(), Outlook::Working);
    team.reply("b", [WAIT]);
    assert_eq!(team.project.outlook(), Outlook::NeedsApproval);
    team.apply(answer(Verdict::Deny { reason: Some("no".into()) }));
    assert_eq!(team.try_apply(answer(Verdict::Allow)), Err(Refusal::NotOpen(ApprovalId(1))));
    assert_eq!(team.outcomes("a"), [ToolOutcome::Denied(Some("no".into()))]);
}

#[test]
fn yes_cannot_allow_a_call_that_leaves_the_sandbox() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [act_in(Tool::Shell, Workspace::Private, Some(Escape::Network))]);
    assert_eq!(
        team.try_apply(answer(Verdict::AllowUnseen)),
        Err(Refusal::NeedsPerson(ApprovalId(1)))
    );
}

#[test]
fn a_p0_withdraws_an_open_approval() {
    let mut team = Rig::new(json!({"permissions": {"ask": ["execute"]}}));
    team.wake("a");
    team.reply("a", [facts(Tool::Shell)]);
    team.tell("a", P0);
    assert_eq!(team.try_apply(answer(Verdict::Allow)), Err(Refusal::NotOpen(ApprovalId(1))));
    assert_eq!(team.outcomes("a"), [ToolOutcome::NotStarted]);
}

#[test]
fn the_configuration_is_suspect_while_a_command_runs_and_if_it_changed_or_nobody_looked() {
    for (workspace, ending, is_suspect) in [
        (Workspace::Project, Some(false), false),
        (Workspace::Project, Some(true), true),
        (Workspace::Project, None, true),
        (Workspace::Private, None, false),
    ] {
        let mut team = Rig::new(json!({"permissions": {"ask": []}}));
        team.wake("a");
        team.reply("a", [act_in(Tool::Shell, workspace, None)]);
        assert_eq!(team.project.is_config_suspect(), workspace == Workspace::Project);
        let call = CallId { reply: ContentId(1), index: 0 };
        team.apply(ending.map_or(Input::HostLost, |touched_config| Input::ToolFinished {
            agent: "a".into(),
            call,
            output: TEXT,
            fingerprint: Fingerprint(0),
            failed: false,
            exit_code: None,
            touched_config,
        }));
        assert_eq!(team.project.is_config_suspect(), is_suspect);
    }
}

#[test]
fn a_proposed_configuration_needs_a_person_and_only_matching_files_lift_the_suspicion() {
    let mut team = Rig::new(json!({}));
    team.apply(Input::ProposeConfig(ContentId(7)));
    assert_eq!(
        team.try_apply(answer(Verdict::AllowUnseen)),
        Err(Refusal::NeedsPerson(ApprovalId(1)))
    );
    team.apply(Input::ProposeConfig(ContentId(8)));
    assert_eq!(team.try_apply(answer(Verdict::Allow)), Err(Refusal::NotOpen(ApprovalId(1))));
    team.apply(Input::Answer { approval: ApprovalId(2), verdict: Verdict::Allow });
    assert!(team.project.is_config_suspect());
    team.apply(Input::ConfigVerified);
    assert!(!team.project.is_config_suspect());
}
