use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;

use crate::harness::*;
use crate::task_harness::CHECKS;

/// `pm` and `a` are at work, and `a` works in the checkout.
fn team() -> Rig {
    let mut rig = Rig::new(json!({"checks": ["make"], "agents": {"a": {"workspace": "project"}}}));
    rig.wake("pm");
    prepare(&mut rig, "pm", Ok(None));
    rig.wake("a");
    rig
}

#[track_caller]
fn prepare(rig: &mut Rig, agent: &str, tree: Result<Option<Worktree>, volery_spec::StepFailure>) {
    let activation = rig.agent(agent).activation().unwrap().id;
    rig.apply(Input::Prepared { agent: agent.into(), activation, tree });
}

fn checked(run: u64, passed: bool) -> Input {
    Input::ReportChecked { run, checks: Checks { passed, output: CHECKS }, touched_config: false }
}

#[test]
fn the_team_is_quiet_while_its_report_is_checked_and_a_kill_or_a_pause_only_delays_that() {
    let mut rig = team();
    assert!(rig.reply("pm", [SUBMIT, SUBMIT]).contains(&Effect::CheckReport { run: 1 }));
    assert_eq!(rig.outcomes("pm"), [ToolOutcome::Claimed, ToolOutcome::NotStarted]);
    assert!(!rig.is_thinking("a") && rig.project.head().report.is_none());
    assert_eq!(rig.project.outlook(), Outlook::Working);

    assert_eq!(rig.crash(), [Effect::CheckReport { run: 2 }]);
    assert_eq!(rig.apply(Input::Pause), [Effect::Abort { agent: ReportChecks::runner_id() }]);
    rig.refuses(checked(2, true));
    assert_eq!(rig.apply(Input::Run { message: None }), [Effect::CheckReport { run: 3 }]);
    rig.refuses(checked(1, true));
    rig.apply(checked(3, true));
    assert_eq!(rig.project.outlook(), Outlook::Reported);
}

#[test]
fn after_six_failures_the_team_waits_for_a_person() {
    let mut rig = team();
    for run in 1..=6 {
        assert!(rig.is_thinking("pm") && rig.is_thinking("a"));
        rig.reply("pm", [SUBMIT]);
        rig.apply(checked(run, false));
    }
    rig.crash();
    assert!(!rig.is_thinking("pm") && !rig.is_thinking("a"));
    assert_eq!(rig.project.outlook(), Outlook::Stalled);
    assert_eq!(rig.project.next_deadline(), None);
    rig.tell("a", P2);
    assert!(rig.is_thinking("pm"));
    assert_eq!(rig.project.head().report_checks.send_backs, 0);
}

#[test]
fn a_message_from_the_user_during_the_checks_is_read_before_the_report_counts() {
    let mut rig = team();
    rig.reply("pm", [SUBMIT]);
    rig.tell("pm", P2);
    assert!(!rig.is_thinking("pm"));
    rig.apply(checked(1, true));
    assert!(rig.is_thinking("pm") && rig.project.head().report.is_none());
}

#[test]
fn the_checks_are_tried_until_they_can_run_and_again_after_an_approval() {
    let mut rig = Rig::new(json!({"checks": ["make"], "agents": {"a": {"workspace": "project"}}}));
    rig.wake("pm");
    prepare(&mut rig, "pm", Err("no make".into()));
    assert_eq!(rig.project.outlook(), Outlook::Failed);
    rig.apply(Input::Run { message: None });
    prepare(&mut rig, "pm", Ok(None));
    rig.reply("pm", [SUBMIT]);
    rig.apply(checked(1, true));
    rig.apply(Input::Approve);
    rig.apply(Input::Run { message: Some(draft("pm", P2)) });
    assert_eq!(rig.agent("pm").activation().unwrap().phase, Phase::Preparing);
    assert_eq!(rig.project.head().report_checks.baseline, 1);
}

#[test]
fn a_team_in_private_workspaces_is_not_checked() {
    let mut rig = Rig::new(json!({"checks": ["make"]}));
    rig.wake("pm");
    rig.reply("pm", [SUBMIT]);
    assert_eq!(rig.project.outlook(), Outlook::Reported);
}
