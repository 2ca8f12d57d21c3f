use serde_json::json;
use volery_core::TaskStatus::*;
use volery_core::*;
use volery_spec::{TaskPriority, Tool};

use crate::harness::*;
use crate::task_harness::*;

fn timed(definition: TaskDefinition) -> TaskDefinition {
    TaskDefinition { timeout_ms: Some(5000), ..definition }
}

#[test]
fn the_queue_goes_by_priority_then_age() {
    use TaskPriority::*;
    let mut rig = Rig::with_slots(1);
    for (id, priority) in
        [("t_1", Low), ("t_2", Low), ("t_3", Normal), ("t_4", High), ("t_5", High)]
    {
        rig.user(submit(id, TaskDefinition { priority, ..cli() }));
    }
    rig.user(steer("t_2"));
    for id in ["t_1", "t_4", "t_5", "t_3", "t_2"] {
        assert_eq!(rig.project.tasks().filter(|task| task.progress.status == Running).count(), 1);
        rig.begin(id);
        rig.complete(id);
    }
    assert_eq!(rig.received("task~t_2"), [[0, 1]], "the objective comes first");
    assert!(!rig.project.has_tasks_under_way());
}

#[test]
fn a_timeout_counts_from_the_spawn_and_lasts_through_a_crash() {
    let mut rig = Rig::with_slots(1);
    rig.user(submit("t_1", timed(cli())));
    rig.user(submit("t_2", timed(cli())));
    rig.now = Timestamp(60_000);
    assert_eq!(rig.project.next_deadline(), None);
    rig.begin("t_1");
    rig.user(steer("t_1"));
    rig.now = Timestamp(62_000);
    rig.crash();
    rig.event("t_1", CoderEvent::Spawned);
    assert_eq!(rig.next_timer(), 3000);
    assert_eq!((rig.status("t_1"), rig.status("t_2")), (TimedOut, Running));
    assert_eq!(rig.progress("t_1").undelivered, [MessageId(1)]);
    assert_eq!(rig.count(|kind| matches!(kind, EventKind::TaskStarted { .. })), 1);
}

#[test]
fn a_report_beats_last_words_and_a_task_that_ignores_two_reminders_is_blocked() {
    let mut rig = Rig::with_slots(0);
    for id in ["t_1", "t_2", "t_3", "t_4"] {
        rig.launch(id, cli());
    }
    rig.report("t_1", "failed");
    rig.answer("t_1");
    rig.report("t_2", "progress");
    rig.answer("t_2");
    rig.end_turn("t_3", TurnEnd::Answered(None));
    for id in ["t_2", "t_3", "t_2", "t_3"] {
        rig.begin(id);
        rig.end_turn(id, TurnEnd::Answered(None));
    }
    rig.end_turn("t_4", TurnEnd::Failed("no\nkey".into()));
    let ends = rig.project.tasks().map(|Task { progress, .. }| {
        (progress.status, progress.summary.clone().unwrap(), progress.is_reported)
    });
    assert_eq!(
        ends.collect::<Vec<_>>(),
        [
            (Failed, Body::Stored(REPORT), true),
            (Blocked, Body::Stored(WORDS), false),
            (Blocked, Body::Text("It ended its turns with no report and no text.".into()), false),
            (Failed, Body::Text("no key".into()), false),
        ]
    );
    assert_eq!(rig.project.agents().filter(|(id, _)| id.is_instance()).count(), 2);
}

#[test]
fn a_turn_that_goes_on_after_its_report_is_cut_short() {
    let mut rig = Rig::with_slots(1);
    rig.user(submit("t_1", cli()));
    rig.user(submit("t_2", cli()));
    rig.user(report("t_1", "completed"));
    rig.begin("t_1");
    assert_eq!((rig.status("t_1"), rig.status("t_2")), (Completed, Queued));
    assert_eq!(rig.next_timer(), 60_000);
    assert_eq!((rig.status("t_1"), rig.status("t_2")), (Completed, Running));
}

#[test]
fn the_built_in_loop_does_a_task_and_its_sub_agents_count_towards_it() {
    let mut rig = Rig::new(json!({"agents": {"a": {"subagents": ["b"]}}}));
    rig.user(submit("t_1", TaskDefinition { role: Some("a".into()), ..built_in() }));
    rig.reply("a~t_1", [task("b"), send("pm", volery_spec::Priority::P2)]);
    rig.user(steer("t_1"));
    rig.reply("b~2", []);
    assert_eq!(refused(&rig.outcomes("a~t_1")[1]), "you may not use this tool");
    assert_eq!(rig.received("a~t_1"), [[0], [1]]);
    rig.reply("a~t_1", [facts(Tool::Shell)]);
    rig.report("t_1", "completed");
    assert_eq!(rig.finish_call("a~t_1", 0), [], "it makes no further request");
    assert_eq!((rig.status("t_1"), rig.progress("t_1").usage.input), (Completed, 300));
    assert_eq!(["a", "b"].map(|id| rig.agent(id).total_usage().input), [200, 100]);
}

#[test]
fn a_blocked_task_has_no_timeout_until_it_is_steered_and_can_be_cancelled() {
    let mut rig = Rig::with_slots(1);
    rig.launch("t_1", timed(cli()));
    rig.report("t_1", "blocked");
    rig.answer("t_1");
    assert_eq!((rig.status("t_1"), rig.project.has_tasks_under_way()), (Blocked, false));
    rig.now = Timestamp(100_000);
    rig.user(steer("t_1"));
    rig.begin("t_1");
    assert_eq!((rig.status("t_1"), rig.progress("t_1").is_reported), (Running, false));
    assert_eq!(rig.project.next_deadline(), Some(Timestamp(105_000)));
    rig.report("t_1", "blocked");
    rig.user(TaskOp::Cancel("t_1".into()));
    assert_eq!((rig.status("t_1"), rig.is_in_turn("t_1")), (Cancelled, false));
    assert!(rig.refuses_op(None, steer("t_1")).contains("is cancelled, so it cannot be steered"));
}

#[test]
fn an_agent_hears_its_steering_before_it_may_report_but_the_user_need_not_wait() {
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", cli());
    assert!(matches!(rig.user(steer("t_1"))[..], [Effect::Steer { .. }]));
    assert!(rig.refuses_op(Some("t_1"), report("t_1", "completed")).contains("on its way"));
    assert!(matches!(rig.answer("t_1")[..], [Effect::StartTurn { .. }]));
    rig.begin("t_1");
    rig.user(steer("t_1"));
    rig.user(report("t_1", "failed"));
    assert_eq!(
        (rig.status("t_1"), &rig.progress("t_1").undelivered),
        (Failed, &vec![MessageId(2)])
    );
}

#[test]
fn a_task_that_asks_for_help_waits_with_no_slot() {
    for definition in [cli(), pane()] {
        let mut rig = Rig::with_slots(1);
        rig.launch("t_1", definition.clone());
        rig.user(submit("t_2", cli()));
        rig.report("t_1", "help_requested");
        if definition.pane.is_none() {
            rig.answer("t_1");
        }
        assert_eq!((rig.status("t_1"), rig.status("t_2")), (Running, Running));
        assert_eq!(rig.progress("t_1").need, Some(Need::Help(REPORT)));
        rig.user(steer("t_1"));
        assert_eq!(rig.progress("t_1").need, None);
    }
}

#[test]
fn a_pane_that_is_still_asks_for_help_until_it_stirs() {
    let mut rig = Rig::with_slots(1);
    rig.launch("t_1", pane());
    rig.event("t_1", CoderEvent::Idle(Some(TEXT)));
    assert_eq!(rig.progress("t_1").need, Some(Need::Help(TEXT)));
    rig.event("t_1", CoderEvent::Idle(None));
    assert_eq!(rig.progress("t_1").need, None);
}

#[test]
fn a_dialog_that_comes_and_goes_leaves_a_request_for_help_standing() {
    let mut rig = Rig::with_slots(1);
    rig.launch("t_1", pane());
    rig.user(submit("t_2", pane()));
    rig.event("t_1", CoderEvent::Dialog(Some(TEXT)));
    assert_eq!(rig.status("t_2"), Queued, "a pane at a dialog keeps its slot");
    rig.report("t_1", "help_requested");
    rig.event("t_1", CoderEvent::Dialog(Some(TEXT)));
    assert_eq!(rig.progress("t_1").need, Some(Need::Dialog(TEXT)));
    rig.event("t_1", CoderEvent::Dialog(None));
    assert_eq!(rig.progress("t_1").need, Some(Need::Help(REPORT)));
}

#[test]
fn a_pane_stays_after_its_report_and_closes_when_cancelled_or_forgotten() {
    let closes = |effects: Vec<Effect>| effects.contains(&Effect::ClosePane(json!("pane")));
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", pane());
    rig.launch("t_2", pane());
    assert!(matches!(rig.crash()[..], [Effect::StartTurn { .. }, Effect::StartTurn { .. }]));
    rig.user(steer("t_1"));
    rig.event("t_1", CoderEvent::NotAcked { signals: rig.unacked("t_1"), why: "no proof".into() });
    assert!(!closes(rig.report("t_1", "completed")));
    assert_eq!((rig.status("t_1"), rig.progress("t_1").undelivered.len()), (Completed, 1));
    assert!(closes(rig.user(TaskOp::Cancel("t_2".into()))));
    assert!(closes(rig.user(TaskOp::Forget("t_1".into()))));
}

#[test]
fn tasks_go_on_whatever_the_status_until_the_project_is_stopped() {
    let mut rig = Rig::configured(json!({}));
    assert_eq!(rig.user(submit("t_1", cli())), []);
    rig.apply(Input::HostStarted);
    assert!(rig.is_in_turn("t_1") && rig.project.head().status == Status::Initialized);
    rig.apply(Input::Run { message: None });
    rig.apply(Input::Pause);
    rig.apply(Input::Start);
    rig.reply("pm", [SUBMIT]);
    assert_eq!(rig.count(|kind| matches!(kind, EventKind::CoderStarted { .. })), 1);
    assert!(rig.is_in_turn("t_1") && rig.project.needs_host());
    rig.apply(Input::Stop);
    assert_eq!((rig.status("t_1"), rig.project.head().status), (Cancelled, Status::Submitted));
}

#[test]
fn a_host_for_tasks_leaves_configured_agents_alone() {
    let mut rig = Rig::with_slots(0);
    rig.wake("a");
    rig.wake("b");
    rig.fail("b", RETRY);
    rig.apply(Input::HostLost);
    assert_eq!(rig.apply(Input::HostStartedForTasks), []);
    rig.launch("t_1", cli());
    assert_eq!(rig.complete("t_1"), []);
    assert_eq!((rig.project.next_deadline(), rig.project.needs_host()), (None, false));
    rig.apply(Input::Start);
    assert!(rig.is_thinking("a") && rig.project.next_deadline().is_some());
}
