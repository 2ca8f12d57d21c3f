//! Waiting for a provider or for the budget, and what that does to a task's clock.

use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{Tool, Workspace};

use crate::harness::*;
use crate::task_harness::*;

const HOUR: u64 = 3_600_000;

fn timed(definition: TaskDefinition) -> TaskDefinition {
    TaskDefinition { timeout_ms: Some(1000), ..definition }
}

fn limited(team: &mut Rig, id: &str, resets_in: Option<u64>) {
    let resets_at = resets_in.map(|wait| team.now.plus(wait));
    team.end_turn(id, TurnEnd::Limited { why: "Come back later.".into(), resets_at });
}

fn pass(team: &mut Rig, millis: u64) {
    team.now = team.now.plus(millis);
    let _ = team.try_apply(Input::Tick);
}

/// What is left of its timeout, if its clock runs.
fn running(team: &Rig, task: &str) -> Option<u64> {
    team.progress(task).deadline.map(|due| due.since(team.now))
}

fn summary(team: &Rig, task: &str) -> String {
    let Some(Body::Text(text)) = team.progress(task).summary.clone() else { panic!("no summary") };
    text
}

/// Each request reserves from $3.048 to $5, and each reply costs $1.
fn priced(changes: Value) -> Rig {
    let mut team = Rig::new(changes);
    team.estimate = QUOTE;
    team.usage = Usage { input: 800, output: 100, ..team.usage }.priced(Some(1.0.into()));
    team
}

/// Replies once an hour, until the agent is held.
fn spend(team: &mut Rig, agent: &str) {
    team.wake(agent);
    while team.is_thinking(agent) {
        team.now = team.now.plus(HOUR);
        team.reply(agent, [send("user", P3)]);
    }
}

#[test]
fn a_cli_waits_for_its_reset_with_no_slot_across_a_kill_and_resumes() {
    let mut team = Rig::with_slots(1);
    team.launch("t_1", timed(cli()));
    team.user(submit("t_2", cli()));
    pass(&mut team, 400);
    limited(&mut team, "t_1", Some(5 * HOUR));
    team.begin("t_2");
    team.complete("t_2");
    team.crash();
    assert!(team.project.needs_host() && !team.is_in_turn("t_1"));
    assert_eq!(team.next_timer(), 5 * HOUR + 2000);
    let last = team.of(team.id("t_1").as_str()).last();
    assert!(matches!(last, Some(EventKind::CoderStarted { resumes: true, .. })));
    assert_eq!(running(&team, "t_1"), Some(600));
}

#[test]
fn with_no_reset_it_backs_off_until_max_wait_and_can_then_be_steered_on() {
    let mut team = Rig::new(json!({"limits": {"max_wait": "20s"}}));
    team.launch("t_1", cli());
    let wait = |team: &mut Rig| {
        limited(team, "t_1", None);
        team.next_timer()
    };
    assert_eq!([(); 3].map(|()| wait(&mut team)), [2000, 4000, 8000]);
    team.event("t_1", CoderEvent::Output(TEXT));
    assert_eq!([(); 3].map(|()| wait(&mut team)), [2000, 4000, 8000]);
    limited(&mut team, "t_1", None);
    assert_eq!(team.status("t_1"), TaskStatus::Blocked);
    assert!(summary(&team, "t_1").ends_with("limits.max_wait (20s): Come back later."));
    assert!(!team.project.has_tasks_under_way());
    team.user(steer("t_1"));
    assert!(team.is_in_turn("t_1") && team.agent(team.id("t_1").as_str()).cli_session.is_some());
}

#[test]
fn a_member_waits_too_and_fails_if_the_reset_is_too_far_off() {
    let mut team = Rig::new(json!({"agents": {"a": {"agent_kind": "codex"}}}));
    team.wake("a");
    team.begin("a");
    limited(&mut team, "a", Some(4 * HOUR));
    assert_eq!(team.project.outlook(), Outlook::Waiting);
    team.apply(Input::Start);
    limited(&mut team, "a", Some(4 * HOUR));
    assert_eq!(team.next_timer(), 4 * HOUR + 2000, "a wait that was cut short does not count");
    limited(&mut team, "a", Some(72 * HOUR));
    assert_eq!(team.project.outlook(), Outlook::Failed);
}

#[test]
fn a_limit_after_the_report_is_not_waited_for() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", in_tree(&[], cli()));
    team.report("t_1", "completed");
    limited(&mut team, "t_1", Some(HOUR));
    team.settle("t_1", true);
    assert_eq!(team.status("t_1"), TaskStatus::Completed);
}

#[test]
fn the_built_in_loop_waits_no_longer_either() {
    let mut team = Rig::new(json!({}));
    team.user(submit("t_1", timed(TaskDefinition { role: Some("pm".into()), ..built_in() })));
    team.fail("pm~t_1", Remedy::Retry { after_ms: 5 * HOUR, jitter: 0 });
    assert_eq!(team.next_timer(), 5 * HOUR);
    team.fail("pm~t_1", Remedy::Retry { after_ms: 2 * HOUR, jitter: 0 });
    assert_eq!(team.status("t_1"), TaskStatus::Blocked);
    assert!(summary(&team, "t_1").contains("limits.max_wait (6h)"));
    team.wake("a");
    assert!(team.is_thinking("a"), "nobody else is kept waiting for that long");
}

#[test]
fn the_clock_stands_still_for_a_sub_agents_approval_and_for_a_dead_host() {
    let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
    team.user(submit("t_1", timed(TaskDefinition { role: Some("pm".into()), ..built_in() })));
    team.reply("pm~t_1", [task("a")]);
    pass(&mut team, 100);
    assert_eq!(running(&team, "t_1"), Some(900));
    team.reply("a~2", [act_in(Tool::Shell, Workspace::Project, None)]);
    pass(&mut team, HOUR);
    team.apply(Input::Answer { approval: ApprovalId(1), verdict: Verdict::Allow });
    pass(&mut team, 100);
    team.apply(Input::Site(SiteOp::Ask { agent: "a~2".into(), site: "one.test".into() }));
    pass(&mut team, HOUR);
    team.apply(Input::Answer { approval: ApprovalId(2), verdict: Verdict::Allow });

    let last_seen = team.now.plus(100);
    team.now = last_seen.plus(HOUR);
    team.apply(Input::HostLostSince(last_seen));
    pass(&mut team, HOUR);
    team.apply(Input::HostStarted);
    assert_eq!(team.next_timer(), 700);
    assert_eq!(team.status("t_1"), TaskStatus::TimedOut);
}

#[test]
fn asking_for_help_stops_the_clock_only_once_the_agent_has_stopped_too() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", timed(cli()));
    team.event("t_1", CoderEvent::Retrying);
    pass(&mut team, HOUR);
    team.event("t_1", CoderEvent::Output(TEXT));
    team.report("t_1", "help_requested");
    pass(&mut team, 100);
    team.answer("t_1");
    assert!(!team.project.has_tasks_under_way());
    pass(&mut team, HOUR);
    team.user(steer("t_1"));
    team.begin("t_1");
    assert_eq!(running(&team, "t_1"), Some(900));
}

#[test]
fn a_coordinators_clock_runs_while_one_of_its_tasks_works() {
    let mut team = Rig::new(json!({}));
    team.launch("t_lead", TaskDefinition { may_delegate: true, ..timed(cli()) });
    for id in ["t_1", "t_2"] {
        team.by("t_lead", submit(id, cli()));
        team.begin(id);
    }
    team.answer("t_lead");
    limited(&mut team, "t_1", Some(HOUR));
    pass(&mut team, 100);
    limited(&mut team, "t_2", Some(HOUR));
    team.next_timer();
    assert_eq!(running(&team, "t_lead"), Some(900));
}

#[test]
fn a_panes_clock_runs_while_it_is_silent_or_unhosted_but_not_at_a_dialog() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", timed(pane()));
    team.event("t_1", CoderEvent::Dialog(Some(TEXT)));
    pass(&mut team, HOUR);
    team.event("t_1", CoderEvent::Dialog(None));
    team.event("t_1", CoderEvent::Idle(Some(TEXT)));
    assert_eq!(running(&team, "t_1"), Some(1000));
    let last_seen = team.now;
    team.now = team.now.plus(300);
    team.apply(Input::HostLostSince(last_seen));
    assert_eq!(running(&team, "t_1"), Some(700));
}

#[test]
fn the_project_resumes_once_the_whole_request_fits() {
    let mut team = priced(json!({"limits": {"usd": 7, "resume": true, "window": "200h"}}));
    spend(&mut team, "pm");
    // $4 were spent, at one to four o'clock. Two of them must expire.
    assert_eq!(team.limits_reached(), [Limit::Usd]);
    team.crash();
    assert!(team.project.outlook() == Outlook::Waiting && team.project.needs_host());
    assert_eq!(team.next_timer(), 198 * HOUR);
    assert_eq!(team.flight("pm").unwrap().cap, QUOTE.cap);
}

#[test]
fn an_agent_resumes_by_its_own_timer_and_its_tasks_clock_waits() {
    let limits = json!({"usd": 0, "resume": true, "window": "200h"});
    let mut team = priced(json!({"limits": limits, "agents": {"a": {"limits": {"usd": 7}}}}));
    spend(&mut team, "a");
    team.user(submit("t_1", timed(TaskDefinition { role: Some("a".into()), ..built_in() })));
    assert_eq!(team.limits_reached(), [Limit::AgentUsd; 2]);
    assert_eq!((team.project.outlook(), running(&team, "t_1")), (Outlook::Waiting, None));
    assert_eq!(team.next_timer(), 198 * HOUR);
    assert!(team.is_thinking("a"));
    assert_eq!(team.status("t_1"), TaskStatus::Running);
}

#[test]
fn a_request_that_can_never_fit_waits_for_a_person() {
    for limits in [json!({"usd": 7, "window": "0"}), json!({"usd": 3})] {
        let mut limits = limits;
        limits["resume"] = json!(true);
        let mut team = priced(json!({"limits": limits}));
        team.apply(Input::CoderSpent { agent: "a".into(), model: "cli".into(), usage: team.usage });
        spend(&mut team, "pm");
        assert_eq!(
            (team.project.outlook(), team.project.next_deadline()),
            (Outlook::Limited, None)
        );
    }
}

#[test]
fn a_new_configuration_starts_or_stops_the_timer() {
    let config = |resume| json!({"limits": {"usd": 7, "resume": resume}});
    let mut team = priced(config(false));
    spend(&mut team, "pm");
    for (resume, outlook) in [(true, Outlook::Waiting), (false, Outlook::Limited)] {
        team.apply(Input::Configure(spec(config(resume))));
        assert_eq!(
            (team.project.outlook(), team.project.next_deadline().is_some()),
            (outlook, resume)
        );
    }
}
