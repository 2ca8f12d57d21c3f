use serde_json::json;
use volery_core::ReviewVerdict::*;
use volery_core::TaskStatus::*;
use volery_core::*;
use volery_spec::Position::*;

use crate::harness::*;
use crate::task_harness::*;

/// `t_0` coordinates `tm_1`, and is at work.
fn led(mut rig: Rig, settings: TeamSettings, engine: TaskDefinition) -> Rig {
    let settings = Box::new(TeamSettings { strategy: Some("plan".into()), ..settings });
    rig.user(TaskOp::CreateTeam { id: "tm_1".into(), settings });
    rig.launch("t_0", member(Coordinator, engine));
    rig
}

fn team(settings: TeamSettings) -> Rig {
    led(Rig::with_slots(0), settings, cli())
}

fn checked() -> TeamSettings {
    TeamSettings { checks: vec!["make test".into()], ..TeamSettings::default() }
}

fn delegating() -> TaskDefinition {
    TaskDefinition { may_delegate: true, ..cli() }
}

fn is_complete(rig: &Rig) -> bool {
    rig.project.team("tm_1").unwrap().completed_at.is_some()
}

#[test]
fn with_one_slot_a_coordinator_makes_way_however_it_waits() {
    type Wait = fn(&mut Rig) -> Vec<Effect>;
    let waits: [(TaskDefinition, Wait); 3] = [
        (cli(), |rig| rig.by("t_0", TaskOp::Waiting(true))),
        (cli(), |rig| rig.answer("t_0")),
        (pane(), |_| Vec::new()),
    ];
    for (engine, wait) in waits {
        let mut rig = led(Rig::with_slots(1), TeamSettings::default(), engine);
        rig.by("t_0", submit("t_1", member(Worker, cli())));
        assert!(rig.refuses_op(Some("t_0"), report("t_0", "completed")).contains("t_1"));
        wait(&mut rig);
        rig.begin("t_1");
        rig.complete("t_1");
        assert_eq!(rig.mail("t_0"), [MessageKind::TaskEnded(Completed)]);
        rig.report("t_0", "completed");
        assert!(is_complete(&rig));
    }
}

#[test]
fn failed_checks_go_back_with_their_output_until_they_pass() {
    let mut rig = team(checked());
    rig.report("t_0", "completed");
    assert!(rig.refuses_op(Some("t_0"), submit("t_1", cli())).contains("reported already"));
    rig.answer("t_0");
    rig.settle("t_0", false);
    let sent = rig.messages().pop().unwrap();
    assert_eq!((sent.kind, sent.body), (MessageKind::SentBack, Body::Stored(CHECKS)));
    rig.begin("t_0");
    rig.complete("t_0");
    assert!(!is_complete(&rig));
    rig.settle("t_0", true);
    assert_eq!((rig.status("t_0"), is_complete(&rig)), (Completed, true));
}

#[test]
fn checks_that_keep_failing_need_a_person_unless_they_may_be_skipped() {
    for (may_skip_checks, runs, status) in [(false, 6, Blocked), (true, 1, Completed)] {
        let mut rig = team(TeamSettings { may_skip_checks, ..checked() });
        while rig.is_in_turn("t_0") {
            rig.hear("t_0");
            rig.complete("t_0");
            rig.settle("t_0", false);
        }
        assert_eq!(rig.count(|kind| matches!(kind, EventKind::TaskChecked { .. })), runs);
        assert_eq!((rig.status("t_0"), is_complete(&rig)), (status, may_skip_checks));
        assert!(!rig.progress("t_0").checks.unwrap().passed);
    }
}

#[test]
fn a_completion_after_a_block_is_sent_back_like_any_other() {
    let mut rig = team(checked());
    rig.report("t_0", "blocked");
    rig.report("t_0", "completed");
    rig.answer("t_0");
    rig.settle("t_0", false);
    assert_eq!((rig.status("t_0"), rig.is_in_turn("t_0")), (Running, true));
}

#[test]
fn checks_that_are_cut_off_leave_the_configuration_suspect() {
    let mut rig = team(checked());
    rig.complete("t_0");
    rig.user(TaskOp::Cancel("t_0".into()));
    assert!(rig.project.is_config_suspect());
}

fn reviewed() -> Rig {
    team(TeamSettings { requires_reviewer: true, ..TeamSettings::default() })
}

/// The coordinator submits a member, which begins a moment later.
fn start(rig: &mut Rig, id: &str, definition: TaskDefinition) {
    rig.now = rig.now.plus(1);
    rig.by("t_0", submit(id, definition));
    rig.begin(id);
    rig.now = rig.now.plus(1);
}

fn refusal(rig: &mut Rig) -> String {
    rig.refuses_op(Some("t_0"), report("t_0", "completed"))
}

#[test]
fn an_approving_review_must_begin_after_the_last_worker() {
    let mut rig = reviewed();
    start(&mut rig, "t_1", member(Worker, cli()));
    start(&mut rig, "t_2", member(Reviewer, cli()));
    rig.complete("t_1");
    assert!(rig.refuses_op(Some("t_2"), report("t_2", "completed")).contains("verdict"));
    rig.by("t_2", review("t_2", Approve));
    assert!(refusal(&mut rig).contains("t_2 did not start from the work of t_1"));
    assert!(rig.refuses_op(Some("t_0"), TaskOp::Forget("t_1".into())).contains("not complete"));
    start(&mut rig, "t_3", member(Reviewer, cli()));
    rig.by("t_3", review("t_3", Approve));
    rig.report("t_0", "completed");
    assert!(is_complete(&rig));
}

#[test]
fn an_approval_does_not_outvote_a_reviewer_who_looked_at_the_same_time() {
    let mut rig = reviewed();
    start(&mut rig, "t_1", member(Reviewer, cli()));
    start(&mut rig, "t_2", member(Reviewer, cli()));
    rig.by("t_1", review("t_1", RequestChanges));
    rig.by("t_2", review("t_2", Approve));
    assert_eq!(rig.mail("t_0"), [RequestChanges, Approve].map(MessageKind::Reviewed));
    assert!(refusal(&mut rig).contains("t_1 requested changes"));
}

#[test]
fn a_reviewer_vouches_only_for_the_work_that_its_folder_held() {
    for (worker, reviewer, why) in [
        (in_tree(&[], cli()), cli(), "did not start from"),
        (in_tree(&[], cli()), in_tree(&[], cli()), "did not start from"),
        (cli(), in_tree(&[], cli()), "lacks the work in the checkout"),
    ] {
        let mut rig = reviewed();
        for (id, definition) in
            [("t_1", member(Worker, worker)), ("t_2", member(Reviewer, reviewer))]
        {
            start(&mut rig, id, definition);
            rig.by(id, review(id, Approve));
            rig.answer(id);
            if rig.progress(id).is_settling {
                rig.settle(id, true);
            }
        }
        assert_eq!(rig.progress("t_1").verdict, None, "a worker does not approve itself");
        assert!(refusal(&mut rig).contains(why), "{why}");
    }
}

#[test]
fn a_coordinator_that_never_reports_needs_a_person_also_if_a_member_is_stuck_in_the_queue() {
    let mut rig = led(
        Rig::with_slots(0),
        TeamSettings::default(),
        TaskDefinition { timeout_ms: Some(5000), ..cli() },
    );
    start(&mut rig, "t_1", member(Worker, in_tree(&[], cli())));
    rig.by("t_0", submit("t_2", member(Reviewer, in_tree(&["t_1"], cli()))));
    rig.report("t_1", "blocked");
    rig.answer("t_1");
    rig.settle("t_1", true);
    while rig.is_in_turn("t_0") {
        rig.hear("t_0");
        rig.answer("t_0");
    }
    assert_eq!(["t_0", "t_2"].map(|id| rig.status(id)), [Blocked, Queued]);
    assert!(!rig.project.needs_host());
}

#[test]
fn a_team_with_no_strategy_is_complete_when_all_its_tasks_have_ended() {
    let mut rig = Rig::with_slots(0);
    rig.user(TaskOp::CreateTeam { id: "tm_1".into(), settings: Box::default() });
    rig.launch("t_1", member(Worker, cli()));
    rig.launch("t_2", member(Worker, cli()));
    rig.report("t_1", "blocked");
    rig.complete("t_2");
    assert!(!is_complete(&rig));
    rig.user(TaskOp::Cancel("t_1".into()));
    assert!(is_complete(&rig));
    assert_eq!(rig.count(|kind| matches!(kind, EventKind::TeamStarted { .. })), 1);
    assert!(rig.refuses_op(None, TaskOp::ForgetTeam("tm_1".into())).contains("still has tasks"));
}

#[test]
fn an_agent_reaches_only_its_own_task_its_team_and_those_below_it() {
    let mut rig = team(TeamSettings::default());
    rig.launch("t_1", member(Worker, cli()));
    rig.launch("t_2", delegating());
    rig.launch("t_3", member(Worker, delegating()));
    let note = || {
        let report =
            TaskReport { kind: "finding".into(), message: TEXT, payload: None, verdict: None };
        TaskOp::Note { team: "tm_1".into(), task: Some("t_0".into()), position: None, report }
    };
    for (asker, op, why) in [
        ("t_1", submit("t_9", cli()), "only a coordinator"),
        ("t_1", steer("t_0"), "neither a task"),
        ("t_1", TaskOp::Cancel("t_3".into()), "neither a task"),
        ("t_0", steer("t_2"), "neither a task"),
        ("t_0", report("t_1", "completed"), "your own task"),
        ("t_0", TaskOp::Resume, "only the user"),
        ("t_0", submit("t_9", member(Coordinator, cli())), "has a coordinator"),
        ("t_2", submit("t_9", member(Worker, cli())), "not your team"),
        ("t_2", note(), "not your team"),
    ] {
        assert!(rig.refuses_op(Some(asker), op).contains(why), "{asker}: {why}");
    }
    rig.by("t_1", note());
    let signed = |kind: &EventKind| matches!(kind, EventKind::TeamNoted { task, .. } if *task == Some("t_1".into()));
    assert_eq!(rig.count(signed), 1);
    rig.by("t_0", TaskOp::Cancel("t_1".into()));
    rig.report("t_0", "failed");
    assert!(rig.refuses_op(Some("t_0"), steer("t_3")).contains("has ended"));
    let usurper = submit("t_9", member(Coordinator, cli()));
    assert!(rig.refuses_op(Some("t_3"), usurper).contains("your own team"));
}

#[test]
fn delegation_is_capped_in_depth_and_number_and_a_cancel_reaches_all_of_it() {
    let mut rig = Rig::new(json!({"limits": {"max_depth": 3, "max_subagents": 4}}));
    rig.launch("t_0", delegating());
    for (asker, id) in [("t_0", "t_1"), ("t_1", "t_2"), ("t_2", "t_3"), ("t_0", "t_4")] {
        let depth = rig.project.task(asker).unwrap().definition.depth + 1;
        rig.by(asker, submit(id, TaskDefinition { depth, ..delegating() }));
    }
    assert!(rig.refuses_op(Some("t_3"), submit("t_9", cli())).contains("3 deep"));
    rig.by("t_0", TaskOp::Cancel("t_4".into()));
    rig.by("t_0", TaskOp::Forget("t_4".into()));
    assert!(rig.refuses_op(Some("t_1"), submit("t_9", cli())).contains("max_subagents"));
    rig.report("t_1", "failed");
    rig.user(TaskOp::Cancel("t_0".into()));
    assert_eq!(["t_1", "t_2", "t_3"].map(|id| rig.status(id)), [Failed, Cancelled, Cancelled]);
}

#[test]
fn no_task_may_start_from_one_that_waits_for_it() {
    let mut rig = led(Rig::with_slots(0), TeamSettings::default(), in_tree(&[], cli()));
    rig.by("t_0", submit("t_1", in_tree(&[], delegating())));
    rig.by("t_0", submit("t_2", in_tree(&["t_1"], cli())));
    for (by, source) in [(None, "t_0"), (Some("t_1"), "t_1"), (Some("t_1"), "t_2")] {
        let definition = TaskDefinition {
            team: by.is_none().then(|| "tm_1".into()),
            ..in_tree(&[source], cli())
        };
        assert!(rig.refuses_op(by, submit("t_9", definition)).contains("cannot end before"));
    }
}

#[test]
fn questions_and_answers_that_get_nowhere_are_held() {
    let rig = Rig::new(json!({"limits": {"hops_without_progress": 6}}));
    let mut rig = led(rig, TeamSettings::default(), cli());
    rig.by("t_0", submit("t_1", member(Worker, cli())));
    rig.answer("t_0");
    for (id, op) in
        [("t_1", report("t_1", "help_requested")), ("t_0", steer("t_1"))].iter().cycle().take(20)
    {
        if rig.is_in_turn(id) {
            rig.begin(id);
            rig.by(id, op.clone());
            rig.answer(id);
        }
    }
    assert_eq!(rig.limits_reached(), [Limit::HopsWithoutProgress]);
    assert!(matches!(rig.user(TaskOp::Resume)[..], [Effect::StartTurn { .. }]));
}

#[test]
fn each_early_report_uses_a_try_and_the_last_blocks_with_the_missing_review() {
    let mut rig = team(TeamSettings { requires_reviewer: true, ..TeamSettings::default() });
    for _ in 0..6 {
        assert_eq!(rig.status("t_0"), Running);
        assert!(rig.refuses_op(Some("t_0"), report("t_0", "completed")).contains("a review"));
        rig.by("t_0", TaskOp::ReportedEarly);
    }
    assert_eq!(rig.status("t_0"), Blocked);
    assert!(rig.progress("t_0").missing_review.as_ref().unwrap().contains("no reviewer has"));
    rig.user(steer("t_0"));
    assert_eq!((rig.status("t_0"), rig.progress("t_0").send_backs), (Running, 0));

    team(TeamSettings::default()).refuses_op(Some("t_0"), TaskOp::ReportedEarly);
}
