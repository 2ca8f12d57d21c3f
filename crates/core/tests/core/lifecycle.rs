use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::Tool;

use crate::harness::*;

fn in_status(status: Status) -> Rig {
    if status == Status::Initialized {
        return Rig::configured(json!({}));
    }
    let mut team = Rig::new(json!({}));
    team.wake("pm");
    match status {
        Status::Stopped => team.apply(Input::Stop),
        Status::Running => Vec::new(),
        _ => team.reply("pm", [SUBMIT]),
    };
    if status == Status::Completed {
        team.apply(Input::Approve);
    }
    team
}

#[test]
fn every_transition_is_checked() {
    use Status::*;
    let message = || draft("pm", P2);
    let table = [
        (Input::Start, [Some(Running), Some(Running), None, None, Some(Running)]),
        (Input::Stop, [None, Some(Stopped), None, None, Some(Stopped)]),
        (Input::Approve, [None, None, Some(Completed), None, None]),
        (Input::RequestChanges(message()), [None, None, Some(Running), None, None]),
        (
            Input::Send(message()),
            [Some(Initialized), Some(Running), Some(Submitted), None, Some(Stopped)],
        ),
        (Input::Run { message: None }, [Running, Running, Submitted, Completed, Running].map(Some)),
        (Input::Run { message: Some(message()) }, [Some(Running); 5]),
    ];
    for (input, expected) in table {
        let reached = [Initialized, Running, Submitted, Completed, Stopped].map(|status| {
            let mut team = in_status(status);
            team.try_apply(input.clone()).ok().map(|_| team.project.head().status)
        });
        assert_eq!(reached, expected, "{input:?}");
    }
}

#[test]
fn only_the_first_run_without_a_message_wakes_the_coordinator_with_the_task() {
    for (message, expected) in [(None, 0), (Some(draft("pm", P2)), 1)] {
        let mut team = Rig::configured(json!({}));
        team.apply(Input::Run { message });
        team.apply(Input::Run { message: None });
        assert_eq!(team.received("pm"), Vec::<Vec<u64>>::new(), "nothing runs with no host");
        team.apply(Input::HostStarted);
        assert_eq!(team.received("pm"), [[expected]]);
    }
    assert_eq!(
        Rig::configured(json!({"task": null})).try_apply(Input::Run { message: None }),
        Err(Refusal::NothingToDo)
    );
}

#[test]
fn stop_and_submit_end_live_work_which_goes_on_when_the_project_runs_again() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.reply("a", [facts(Tool::Shell)]);
    assert_eq!(team.apply(Input::Stop), [Effect::Abort { agent: "a".into() }]);
    team.apply(Input::Start);
    team.wake("pm");
    assert_eq!(team.reply("pm", [SUBMIT]), [Effect::Abort { agent: "a".into() }]);
    team.apply(Input::RequestChanges(draft("pm", P2)));
    let causes: Vec<_> =
        team.deliveries("a").into_iter().flatten().skip(1).map(|signal| signal.cause).collect();
    assert_eq!(causes, [Cause::Resume, Cause::Resume]);
}

#[test]
fn after_a_crash_requests_and_reads_run_again_and_nothing_else_does() {
    let mut team = Rig::new(json!({}));
    team.wake("#project");
    team.reply("pm", [send("user", P3)]);
    team.reply("a", [facts(Tool::FileRead)]);
    team.reply("b", [facts(Tool::Shell)]);
    team.apply(Input::HostLost);
    let effects = team.apply(Input::HostStarted);
    assert!(
        matches!(&effects[..], [Effect::RunTool { agent, .. }, Effect::CallModel { .. }, Effect::CallModel { .. }] if agent.as_str() == "a")
    );
    assert_eq!((team.outcomes("a"), team.outcomes("b")), (vec![], vec![ToolOutcome::Unknown]));
    let usage = team.agent("pm").total_usage();
    assert_eq!((usage.estimated, usage.input), (true, 100 + QUOTE.max_input));
}

#[test]
fn a_pause_outlasts_its_host() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.apply(Input::Pause);
    team.apply(Input::HostStopped);
    assert_eq!(team.apply(Input::HostStarted), []);
    assert!(matches!(team.apply(Input::Run { message: None })[..], [Effect::CallModel { .. }]));
    assert_eq!(team.received("a"), [[1]]);
}

#[test]
fn a_removed_agent_keeps_its_mail_until_it_comes_back() {
    let mut team = Rig::new(json!({}));
    team.wake("a");
    team.wake("a");
    team.apply(Input::Configure(spec(json!({"agents": {"a": null}}))));
    assert!(matches!(
        team.try_apply(Input::Send(draft("a", P3))),
        Err(Refusal::UnknownRecipient { .. })
    ));
    assert_eq!(team.project.outlook(), Outlook::Stalled);
    team.apply(Input::Configure(spec(json!({}))));
    assert_eq!(team.received("a"), [vec![1], vec![0, 2]]);
}
