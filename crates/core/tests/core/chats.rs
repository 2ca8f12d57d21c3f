use serde_json::json;
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{Tool, Workspace};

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
    let call = |tool, escape| [act_in(tool, Workspace::Project, escape)];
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
    assert_eq!(team.try_apply(for_chat(4)), Err(Refusal::NotInChat(ApprovalId(4))));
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
}

#[test]
fn a_summary_on_demand_asks_for_nothing_else() {
    let mut team = Rig::new(json!({}));
    chat(&mut team, "pm~1");
    assert_eq!(team.try_apply(Input::Compact("pm~1".into())), Err(Refusal::Busy("pm~1".into())));
    team.reply("pm~1", []);
    team.quote.job = Job::Summary;
    team.apply(Input::Compact("pm~1".into()));
    assert!(team.agent("pm~1").activation().unwrap().squeeze.is_due);
    team.quote.job = Job::Reply;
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
