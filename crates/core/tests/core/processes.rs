use serde_json::json;
use volery_core::*;
use volery_spec::{Tool, Workspace};

use crate::harness::*;

const MINUTE: u64 = 60_000;

/// Wakes `a`, which starts process 1 in this workspace and is then asked for its next step.
fn with_process(workspace: Workspace) -> Rig {
    let mut team = Rig::new(json!({"permissions": {"ask": []}}));
    team.wake("a");
    team.reply("a", [act_in(Tool::Shell, workspace, None)]);
    let started = ProcessOp::Started { agent: "a".into(), number: 1, command: "make".into() };
    team.apply(Input::Process(started.into()));
    team.finish_call("a", 0);
    team
}

fn ended(end: ProcessEnd) -> Input {
    let agent = "a".into();
    Input::Process(ProcessOp::Ended { agent, number: 1, end, output: None, is_told: false }.into())
}

fn last_causes(team: &Rig) -> Vec<Cause> {
    team.deliveries("a").pop().unwrap().into_iter().map(|signal| signal.cause).collect()
}

fn news(end: Option<ProcessEnd>) -> Cause {
    Cause::Process(ProcessNews { number: 1, command: "make".into(), end, output: None }.into())
}

#[test]
fn an_agent_that_waits_for_its_process_is_not_nudged_until_that_is_hours_old() {
    let mut team = with_process(Workspace::Private);
    let waits = [(); 8].map(|()| {
        team.reply("a", []);
        assert_eq!(team.project.outlook(), Outlook::Waiting);
        let wait = team.next_timer() / MINUTE;
        assert_eq!(last_causes(&team), [news(None)]);
        wait
    });
    assert_eq!(waits, [5, 5, 10, 20, 40, 80, 160, 320]);
    team.reply("a", []);
    team.next_timer();
    assert_eq!(last_causes(&team)[0].nudge().unwrap().kind, NudgeKind::NoEffect);
}

#[test]
fn a_stop_ends_a_process_and_its_agent_is_told_when_work_goes_on() {
    let mut team = with_process(Workspace::Private);
    team.reply("a", []);
    assert!(
        team.apply(Input::Stop).contains(&Effect::StopProcess { agent: "a".into(), number: 1 })
    );
    team.apply(ended(ProcessEnd::Stopped));
    assert!(!team.is_thinking("a"));
    team.apply(Input::Start);
    assert_eq!(last_causes(&team), [news(Some(ProcessEnd::Stopped))]);
}

#[test]
fn a_process_ends_when_the_rules_that_confine_it_change() {
    let mut team = with_process(Workspace::Private);
    let stop = Effect::StopProcess { agent: "a".into(), number: 1 };
    let other = spec(json!({"task": "Another.", "permissions": {"ask": []}}));
    assert!(!team.apply(Input::Configure(other)).contains(&stop));
    let stricter = spec(json!({"permissions": {"deny": [{"path": "keys"}]}}));
    assert!(team.apply(Input::Configure(stricter)).contains(&stop));
}

#[test]
fn a_process_in_the_checkout_may_be_changing_the_configuration_until_it_is_gone() {
    assert!(!with_process(Workspace::Private).project.is_config_suspect());
    let mut team = with_process(Workspace::Project);
    team.apply(Input::Stop);
    let _ = team.try_apply(Input::ConfigVerified);
    assert!(team.project.is_config_suspect());
    team.apply(ended(ProcessEnd::Stopped));
    assert!(team.project.is_config_suspect());
    team.apply(Input::ConfigVerified);
    assert!(!team.project.is_config_suspect());
}
