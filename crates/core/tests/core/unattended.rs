//! What is refused when nobody is there.

use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{Position, Tool, Workspace};

use crate::harness::*;
use crate::task_harness::*;

fn command() -> Intent {
    act_in(Tool::Shell, Workspace::Project, None)
}

fn unattended(definition: TaskDefinition) -> TaskDefinition {
    TaskDefinition { unattended: true, ..definition }
}

fn as_pm() -> TaskDefinition {
    TaskDefinition { role: Some("pm".into()), ..built_in() }
}

fn run_unattended(team: &mut Rig, yes: bool) {
    team.apply(Input::RunUnattended { message: None, run: UnattendedRun { yes } });
}

fn ask(team: &mut Rig, id: &str, index: usize) -> Vec<Effect> {
    let (call, facts) = (CallId { reply: TEXT, index }, request_to(Tool::Shell, true));
    let fingerprint = Fingerprint(index as u32);
    team.event(id, CoderEvent::PermissionRequested { call, facts, fingerprint })
}

fn askers(refused: &RefusedRequests) -> Vec<&str> {
    refused.first.iter().map(|it| it.agent.as_str()).collect()
}

#[test]
fn an_unattended_run_refuses_what_is_open_and_what_comes_until_the_next_run() {
    let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
    team.wake("pm");
    team.reply("pm", [command()]);
    team.apply(Input::OpenChat(None));
    team.apply(Input::Converse(draft("pm~1", P1)));
    run_unattended(&mut team, false);
    assert!(refused(&team.outcomes("pm")[0]).contains("this work is unattended"));

    team.crash();
    team.apply(Input::ResumeChat("pm~1".into()));
    team.reply("pm", [task("a")]);
    team.reply("a~2", [command()]);
    team.apply(Input::Site(SiteOp::Ask { agent: "a~2".into(), site: "one.test".into() }));
    let standing = team.project.site_standing(&"a~2".into(), "one.test");
    assert!(matches!(standing, SiteStanding::Refused(why) if why.contains("unattended")));
    assert_eq!(askers(&team.project.head().refused), ["pm", "a~2", "a~2"]);
    team.reply("pm~1", [command()]);
    assert_eq!(team.project.approvals().count(), 1, "a chat has its own person");

    team.apply(Input::Run { message: Some(draft("b", P3)) });
    team.reply("a~2", [command()]);
    assert_eq!(team.project.approvals().count(), 2);
    assert!(team.project.head().refused.is_empty());
}

#[test]
fn yes_keeps_the_routine_approvals_of_an_unattended_run() {
    let mut team = Rig::new(json!({}));
    run_unattended(&mut team, true);
    team.reply("pm", [act_in(Tool::Shell, Workspace::Project, Some(Escape::Network)), command()]);
    assert!(refused(&team.outcomes("pm")[0]).contains("unattended"));
    assert!(team.project.approvals().next().unwrap().is_routine());
}

#[test]
fn a_changed_configuration_waits_for_the_morning_and_holds_nothing_up() {
    let only_reads = json!({"tools": ["file.read"]});
    let agents = json!({"pm": only_reads, "a": null, "b": null});
    let mut team = Rig::new(json!({"agents": agents, "permissions": {"answer_within": "1s"}}));
    run_unattended(&mut team, false);
    team.apply(Input::ProposeConfig(TEXT));
    team.reply("pm", []);
    assert!(team.project.proposal().is_some());
    assert_eq!((team.project.outlook(), team.project.next_deadline()), (Outlook::Quiet, None));
}

#[test]
fn an_approval_is_refused_after_its_time_but_not_while_no_host_runs() {
    let mut team = Rig::new(json!({"permissions": {"answer_within": "10m"}}));
    team.wake("pm");
    team.reply("pm", [command()]);
    assert!(team.project.needs_host());
    team.crash();
    assert_eq!(team.next_timer(), 600_000);
    assert!(refused(&team.outcomes("pm")[0]).contains("nobody answered within 10m"));

    team.reply("pm", [command()]);
    team.now = team.now.plus(3_600_000);
    team.apply(Input::HostLost);
    team.apply(Input::Answer { approval: ApprovalId(2), verdict: Verdict::Allow });
    assert!(matches!(team.apply(Input::HostStarted)[..], [Effect::RunTool { .. }]));
}

#[test]
fn an_agent_that_keeps_asking_is_held_however_it_varies_its_calls() {
    let mut team = Rig::new(json!({}));
    run_unattended(&mut team, false);
    let tries = (0..100).take_while(|_| {
        let is_thinking = team.is_thinking("pm");
        is_thinking.then(|| team.reply("pm", [command(), command(), command()]));
        is_thinking
    });
    assert_eq!(tries.count(), 7);
    assert_eq!(team.limits_reached(), [Limit::RefusedCalls]);
    let refused = &team.project.head().refused;
    assert_eq!((refused.first.len(), refused.more), (20, 1));
    assert_eq!(team.project.outlook(), Outlook::Limited);
}

#[test]
fn a_cli_that_keeps_asking_is_halted_and_its_coordinator_is_told() {
    let mut team = Rig::new(json!({}));
    team.user(TaskOp::CreateTeam { id: "tm_1".into(), settings: Box::default() });
    team.launch("t_lead", member(Position::Coordinator, unattended(cli())));
    team.by("t_lead", submit("t_1", member(Position::Worker, unattended(cli()))));
    team.answer("t_lead");
    team.begin("t_1");
    for index in 0..19 {
        let effects = ask(&mut team, "t_1", index);
        let [Effect::Reply { denial: Some(why), .. }] = &effects[..] else { panic!("{effects:?}") };
        assert!(why.contains("unattended") && !why.contains("the user"), "{why}");
    }
    assert!(matches!(ask(&mut team, "t_1", 19)[0], Effect::Halt { .. }));
    team.end_turn("t_1", TurnEnd::Interrupted);
    assert_eq!(team.status("t_1"), TaskStatus::Blocked);
    assert_eq!(team.mail("t_lead"), [MessageKind::TaskEnded(TaskStatus::Blocked)]);
    assert_eq!(team.progress("t_lead").refused, team.progress("t_1").refused);
    team.by("t_lead", steer("t_1"));
    assert!(team.is_in_turn("t_1"));
}

#[test]
fn a_loop_guard_blocks_an_unattended_task_with_its_sub_agents() {
    let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
    team.user(submit("t_1", unattended(as_pm())));
    team.reply("pm~t_1", [task("a")]);
    team.is_stuck = true;
    while team.is_thinking("a~2") {
        team.reply("a~2", [command()]);
    }
    assert_eq!(team.limits_reached(), [Limit::RepeatedCalls]);
    assert_eq!((team.status("t_1"), team.project.agent("a~2")), (TaskStatus::Blocked, None));
    assert_eq!(askers(&team.progress("t_1").refused), ["a~2"; 5]);
    assert!(!team.project.has_tasks_under_way());
}

#[test]
fn a_question_goes_back_to_its_task_a_few_times_and_then_blocks_it() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", unattended(cli()));
    for _ in 0..3 {
        assert!(matches!(team.report("t_1", "help_requested")[..], [Effect::Steer { .. }]));
        assert_eq!(team.progress("t_1").need, None);
        team.hear("t_1");
    }
    team.report("t_1", "help_requested");
    let progress = team.progress("t_1");
    assert_eq!(progress.status, TaskStatus::Blocked);
    assert_eq!(progress.summary, Some(Body::Stored(REPORT)));
    assert_eq!(progress.refused.first[0].what, Asked::Question(REPORT));
}

#[test]
fn a_members_question_is_refused_only_once_its_coordinator_has_left_it_unanswered() {
    let mut team = Rig::new(json!({}));
    team.launch("t_lead", TaskDefinition { may_delegate: true, ..unattended(cli()) });
    team.by("t_lead", submit("t_1", unattended(cli())));
    team.answer("t_lead");
    team.begin("t_1");
    team.report("t_1", "help_requested");
    team.answer("t_1");
    team.begin("t_lead");
    assert_eq!(team.progress("t_1").need, Some(Need::Help(REPORT)));
    team.answer("t_lead");
    assert!(team.is_in_turn("t_1"));
}

#[test]
fn a_question_keeps_a_host_until_its_time_is_up() {
    let mut team = Rig::new(json!({"permissions": {"answer_within": "10m"}}));
    team.launch("t_1", cli());
    team.report("t_1", "help_requested");
    team.answer("t_1");
    assert!(team.project.has_tasks_under_way());
    assert_eq!(team.next_timer(), 600_000);
    assert!(team.is_in_turn("t_1"));
}
