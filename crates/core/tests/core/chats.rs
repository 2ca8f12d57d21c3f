use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{CommandLine, Targets, Tool, Workspace};

use crate::harness::*;

fn chat(team: &mut Rig, id: &str) {
    team.apply(Input::OpenChat(None));
    team.apply(Input::Converse(draft(id, P1)));
}

#[test]
fn a_chat_answers_with_text_and_leaves_the_team_as_it_was() {
    let mut team = Rig::configured(json!({"scheduler": {"all_quiet_nudge": {"enabled": true}}}));
    team.apply(Input::HostStarted);
    chat(&mut team, "pm~1");
    team.reply("pm~1", [SUBMIT]);
    team.reply("pm~1", []);
    assert_eq!(team.routes(), ["user>pm~1 P1", "pm~1>user P3"]);
    assert_eq!((team.project.outlook(), team.project.next_deadline()), (Outlook::NotStarted, None));
    team.apply(Input::Run { message: None });
    assert_eq!(team.deliveries("pm")[0][0].cause, Cause::Task);
}

#[test]
fn allowing_for_a_chat_covers_such_calls_in_its_tree_and_nowhere_else() {
    let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
    let running = |program: &str, tool: Tool, escape| {
        let line = CommandLine { commands: vec![vec![Some(program.into())]], ..Default::default() };
        let touches = Targets::CommandLine(line);
        [Intent::Execute(CallFacts {
            tool: tool.into(),
            workspace: Workspace::Project,
            escape,
            touches,
            exposure: None,
        })]
    };
    let call = |tool, escape| running("ls", tool, escape);
    let asking = |team: &Rig| {
        team.project
            .approvals()
            .filter_map(Approval::agent)
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    chat(&mut team, "pm~1");
    chat(&mut team, "pm~2");
    team.wake("b");
    team.reply("pm~1", [task("a"), task("a")]);
    for id in ["a~3", "a~4", "pm~2", "b"] {
        team.reply(id, call(Tool::Shell, None));
    }
    let for_chat = |id| Input::Answer { approval: ApprovalId(id), verdict: Verdict::AllowForChat };
    assert_eq!(
        team.try_apply(for_chat(4)),
        Err(Refusal::NotOffered(ApprovalId(4), GrantExtent::Chat))
    );
    team.apply(for_chat(1));
    assert_eq!(asking(&team), ["pm~2", "b"]);

    for (id, tool, escape) in
        [("a~3", Tool::FileWrite, None), ("a~4", Tool::Shell, Some(Escape::Network))]
    {
        team.finish_call(id, 0);
        assert!(matches!(team.reply(id, call(Tool::Shell, None))[..], [Effect::RunTool { .. }]));
        team.finish_call(id, 0);
        team.reply(id, call(tool, escape));
    }
    assert_eq!(asking(&team), ["pm~2", "b", "a~3", "a~4"]);

    team.apply(for_chat(3));
    team.finish_call("pm~2", 0);
    team.reply("pm~2", running("pwd", Tool::Shell, None));
    assert_eq!(asking(&team), ["b", "a~3", "a~4", "pm~2"]);
}

#[test]
fn a_summary_on_demand_asks_for_nothing_else() {
    let mut team = Rig::new(json!({}));
    chat(&mut team, "pm~1");
    assert_eq!(team.try_apply(Input::Compact("pm~1".into())), Err(Refusal::Busy("pm~1".into())));
    team.reply("pm~1", []);
    team.estimate.job = ModelJob::Summary;
    team.apply(Input::Compact("pm~1".into()));
    assert!(team.agent("pm~1").activation().unwrap().overflow.is_due);
    team.estimate.job = ModelJob::Reply;
    let request = team.agent("pm~1").last_request;
    assert_eq!(
        team.apply(Input::Summarized {
            agent: "pm~1".into(),
            request,
            digest: TEXT,
            usage: Usage::default()
        }),
        []
    );
    assert_eq!(
        (&team.agent("pm~1").state, team.agent("pm~1").digest),
        (&AgentState::Quiet, Some(TEXT))
    );
}

#[test]
fn a_chat_works_beside_a_team_at_rest_and_leaves_it_so() {
    for (inputs, submits) in [
        (vec![], true),
        (vec![Input::Approve], true),
        (vec![Input::Stop], false),
        (vec![Input::Pause], false),
    ] {
        let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
        team.wake("pm");
        if submits {
            team.reply("pm", [SUBMIT]);
        }
        inputs.into_iter().for_each(|input| drop(team.apply(input)));
        let rest = |team: &Rig| {
            let requests = ["pm", "b"].map(|id| team.agent(id).last_request);
            (team.project.head().status, team.project.outlook(), requests)
        };
        let before = rest(&team);

        chat(&mut team, "pm~1");
        assert!(team.project.needs_host());
        team.fail("pm~1", RETRY);
        team.now = team.project.next_deadline().unwrap();
        team.apply(Input::Tick);
        team.reply("pm~1", [send("b", P2), task("a")]);
        team.reply("a~2", [act_in(Tool::Shell, Workspace::Project, None)]);
        team.apply(Input::Answer { approval: ApprovalId(1), verdict: Verdict::Allow });
        team.finish_call("a~2", 0);
        team.reply("a~2", []);
        team.reply("pm~1", []);
        assert_eq!(team.routes().last().unwrap(), "pm~1>user P3");
        assert!(!team.project.needs_host());
        team.apply(Input::ResumeChat("pm~1".into()));
        team.estimate.job = ModelJob::Summary;
        team.apply(Input::Compact("pm~1".into()));
        assert!(team.agent("pm~1").activation().is_some());
        assert_eq!(rest(&team), before);
        assert_eq!(team.project.inbox(&"b".into()).count(), 1);
    }
}

#[test]
fn stop_ends_a_chats_turn_and_a_report_does_not() {
    let mut team = Rig::new(json!({}));
    chat(&mut team, "pm~1");
    team.wake("pm");
    team.reply("pm", [SUBMIT]);
    assert!(team.agent("pm~1").activation().is_some());
    team.apply(Input::Converse(draft("pm~1", P1)));
    team.apply(Input::Stop);
    assert!(team.agent("pm~1").activation().is_none());
    team.apply(Input::Approve);
    team.apply(Input::ResumeChat("pm~1".into()));
    assert!(team.agent("pm~1").activation().is_some());
}

#[test]
fn the_budget_holds_a_chat_in_a_stopped_project_until_it_is_raised() {
    let mut team = Rig::new(json!({"limits": {"usd": 0.5}}));
    team.estimate = QUOTE;
    team.apply(Input::Stop);
    chat(&mut team, "pm~1");
    team.apply(Input::ResumeChat("pm~1".into()));
    assert_eq!(team.limits_reached(), [Limit::Usd; 2]);
    team.apply(Input::Configure(spec(json!({"limits": {"usd": 50}}))));
    let effects = team.apply(Input::ResumeChat("pm~1".into()));
    assert!(matches!(effects[..], [Effect::CallModel { .. }]));
    assert_eq!(team.project.head().status, Status::Stopped);
}

#[test]
fn a_project_without_a_task_is_resumed_and_its_team_is_not_begun() {
    for halt in [Input::Stop, Input::Pause] {
        let mut team = Rig::new(json!({"task": null}));
        team.apply(halt);
        team.apply(Input::Run { message: None });
        assert_eq!(team.project.outlook(), Outlook::NotStarted);
        assert_eq!(team.try_apply(Input::Run { message: None }), Err(Refusal::NothingToDo));
    }
}
