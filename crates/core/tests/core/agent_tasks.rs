use serde_json::{Value, json};
use volery_core::*;
use volery_spec::{AgendaOp, ScheduleRequest, TaskTool, Workspace};

use crate::agenda_harness::{MINUTE, every};
use crate::harness::*;
use crate::platforms::{open_platform, say, sent};
use crate::task_harness::*;

/// `pm` is at work, and has the task tools and the sub-agent `b`.
fn team(limits: Value) -> Rig {
    let pm = json!({"tools": ["*", "volery.*"], "subagents": ["b"]});
    let mut rig = Rig::new(json!({"limits": limits, "agents": {"pm": pm}}));
    rig.wake("pm");
    rig
}

fn call(tool: TaskTool) -> Intent {
    Intent::Execute(CallFacts::new(tool.into(), Workspace::Private))
}

/// The agent's model calls the tool, which asks for `op`.
fn ask(rig: &mut Rig, agent: &str, tool: TaskTool, op: TaskOp) -> Result<(), String> {
    rig.reply(agent, [call(tool)]);
    let outcome = rig.try_apply(Input::AgentTask { agent: agent.into(), op });
    rig.finish_call(agent, 0);
    outcome.map(drop).map_err(|refusal| refusal.to_string())
}

fn start(rig: &mut Rig, agent: &str, id: &str) -> Result<(), String> {
    ask(rig, agent, TaskTool::Submit, submit(id, TaskDefinition { depth: 1, ..cli() }))
}

#[test]
fn only_a_named_tool_starts_a_task_and_only_its_starter_controls_it() {
    let mut rig = team(json!({}));
    rig.wake("a");
    rig.reply("a", [call(TaskTool::Submit)]);
    assert_eq!(refused(&rig.outcomes("a")[0]), "you may not use this tool");
    for agent in ["a", "pm"] {
        let ungated = Input::AgentTask { agent: agent.into(), op: submit("t_9", cli()) };
        assert!(rig.refuses(ungated).contains("may not use"));
    }
    rig.launch("t_0", cli());
    let stranger = ask(&mut rig, "pm", TaskTool::Cancel, TaskOp::Cancel("t_0".into()));
    assert!(stranger.unwrap_err().contains("not a task that you started"));
    let merge = TaskOp::Merge {
        owners: Vec::new(),
        team: None,
        checked_out: Default::default(),
        runs_checks: false,
    };
    assert!(ask(&mut rig, "pm", TaskTool::Submit, merge).unwrap_err().contains("only the user"));
}

#[test]
fn the_run_works_while_its_task_does_and_the_end_wakes_the_starter() {
    let mut rig = team(json!({}));
    start(&mut rig, "pm", "t_1").unwrap();
    rig.reply("pm", []);
    rig.begin("t_1");
    assert_eq!((rig.project.outlook(), rig.project.next_deadline()), (Outlook::Working, None));
    rig.complete("t_1");
    assert!(rig.is_thinking("pm"));
    assert_eq!(rig.mail("pm").last(), Some(&MessageKind::TaskEnded(TaskStatus::Completed)));
}

#[test]
fn a_report_is_turned_down_while_the_teams_task_works() {
    let mut rig = team(json!({}));
    start(&mut rig, "pm", "t_1").unwrap();
    for _ in 0..6 {
        rig.reply("pm", [SUBMIT]);
        assert_eq!(rig.mail("pm").last(), Some(&MessageKind::SentBack));
    }
    assert_eq!(rig.project.outlook(), Outlook::Stalled);
}

#[test]
fn tasks_reopened_tasks_and_sub_agents_share_a_count_that_only_new_work_resets() {
    let mut rig = team(json!({"max_subagents": 3}));
    rig.reply("pm", [task("b")]);
    rig.reply("b~1", []);
    start(&mut rig, "pm", "t_1").unwrap();
    rig.reply("pm", [WAIT]);
    rig.begin("t_1");
    rig.complete("t_1");
    let reopen = TaskOp::Continue { task: "t_1".into(), body: TEXT };
    ask(&mut rig, "pm", TaskTool::SteerTask, reopen).unwrap();
    assert!(start(&mut rig, "pm", "t_2").unwrap_err().contains("max_subagents"));
    rig.reply("pm", [task("b")]);
    assert!(refused(rig.outcomes("pm").last().unwrap()).contains("max_subagents"));
    rig.reply("pm", [WAIT]);
    rig.wake("pm");
    start(&mut rig, "pm", "t_2").unwrap();
}

#[test]
fn by_default_tasks_go_three_deep_and_the_last_has_sub_agents() {
    let mut rig = team(json!({}));
    for (depth, id) in [(3, "t_3"), (4, "t_4")] {
        let role = Some("pm".into());
        rig.user(submit(id, TaskDefinition { role, depth, may_delegate: true, ..built_in() }));
        rig.reply(rig.id(id).as_str(), [task("b")]);
    }
    assert_eq!(rig.project.subagents_of(&rig.id("t_3")).count(), 1);
    assert_eq!(refused(&rig.outcomes("pm~t_4")[0]), "you may not use this tool");
    assert!(rig.refuses_op(Some("t_4"), submit("t_5", cli())).contains("4 deep"));
}

#[test]
fn a_stop_cancels_a_chats_task_without_waking_the_chat() {
    let mut rig = team(json!({}));
    rig.apply(Input::OpenChat(Some("pm".into())));
    rig.apply(Input::Converse(draft("pm~1", volery_spec::Priority::P1)));
    start(&mut rig, "pm~1", "t_1").unwrap();
    rig.reply("pm~1", []);
    rig.apply(Input::Stop);
    assert!(!rig.is_thinking("pm~1"));
    rig.apply(Input::ResumeChat("pm~1".into()));
    assert_eq!(rig.deliveries("pm~1")[1][0].route, Route::Private);
}

#[test]
fn a_schedule_starts_no_task_while_its_last_has_not_ended() {
    let mut rig = Rig::new(json!({}));
    let request = ScheduleRequest { task: Some(TEXT), ..every("pm", MINUTE) };
    rig.apply(Input::Agenda(AgendaOp::Schedule(request).into()));
    rig.next_timer();
    let (schedule, _) = rig.project.needs_scheduled_task().next().unwrap();
    let op = TaskOp::Scheduled { schedule, task: Ok(("t_1".into(), cli().into())) };
    rig.user(op.clone());
    rig.refuses_op(None, op);
    rig.begin("t_1");
    rig.next_timer();
    assert_eq!(rig.project.needs_scheduled_task().count(), 0);
    rig.complete("t_1");
    rig.next_timer();
    assert_eq!(rig.project.needs_scheduled_task().count(), 1);
    assert!(rig.deliveries("pm").is_empty());
}

#[test]
fn the_answer_after_a_tasks_end_goes_to_the_platform_chat_that_asked() {
    let agents = json!({"pm": {"tools": ["volery.*"]}});
    let mut rig = Rig::new(json!({"platforms": [open_platform()], "agents": agents}));
    for (post, agent, id) in [("x1", "pm", "t_1"), ("y1", "pm~2", "t_2")] {
        say(&mut rig, post);
        start(&mut rig, agent, id).unwrap();
        rig.reply(agent, []);
        rig.begin(id);
    }
    for (agent, id) in [("pm~2", "t_2"), ("pm", "t_1")] {
        rig.complete(id);
        rig.reply(agent, []);
    }
    assert_eq!(sent(&rig), ["x1 x", "y1 y", "y1 y", "x1 x"]);
}
