use serde_json::json;
use volery_core::*;
use volery_spec::{CommandLine, Targets, Tool, Workspace};

use crate::harness::*;
use crate::task_harness::*;

fn running(program: &str) -> CallFacts {
    let line = CommandLine { commands: vec![vec![Some(program.into())]], ..Default::default() };
    CallFacts {
        touches: Targets::CommandLine(line),
        ..CallFacts::new(Tool::Shell.into(), Workspace::Project)
    }
}

fn answer(id: u64, verdict: Verdict) -> Input {
    Input::Answer { approval: ApprovalId(id), verdict }
}

fn offers(team: &Rig) -> Vec<Vec<GrantExtent>> {
    team.project.approvals().map(|open| team.project.offers(open)).collect()
}

#[test]
fn allowing_for_a_task_covers_such_calls_in_its_tree_and_nowhere_else() {
    let mut team = Rig::new(json!({"agents": {"pm": {"subagents": ["a"]}}}));
    for id in ["t_1", "t_2"] {
        team.user(submit(id, TaskDefinition { role: Some("pm".into()), ..built_in() }));
    }
    team.wake("b");
    team.reply("pm~t_1", [task("a"), task("a")]);
    for id in ["a~3", "a~4", "pm~t_2", "b"] {
        team.reply(id, [Intent::Execute(running("ls"))]);
    }
    let task = || vec![GrantExtent::Task];
    assert_eq!(offers(&team), [task(), task(), task(), vec![]]);
    for (id, verdict) in
        [(4, Verdict::AllowForTask), (1, Verdict::AllowForChat), (1, Verdict::AllowForProject)]
    {
        assert!(team.refuses(answer(id, verdict)).contains("cannot be allowed for a whole"));
    }
    assert_eq!(team.apply(answer(1, Verdict::AllowForTask)).len(), 2);
    assert_eq!(offers(&team), [task(), vec![]]);

    team.crash();
    let effects = team.reply("a~3", [Intent::Execute(running("ls"))]);
    assert!(matches!(effects[..], [Effect::RunTool { .. }]));
    assert_eq!(team.reply("a~4", [Intent::Execute(running("pwd"))]), []);
}

#[test]
fn a_coding_clis_request_can_be_allowed_for_its_task() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", cli());
    let ask = |team: &mut Rig, index, program| {
        let (call, fingerprint) = (CallId { reply: TEXT, index }, Fingerprint(index as u32));
        let facts = running(program);
        team.event("t_1", CoderEvent::PermissionRequested { call, facts, fingerprint })
    };
    assert_eq!(ask(&mut team, 0, "ls"), []);
    team.apply(answer(1, Verdict::AllowForTask));
    assert!(matches!(ask(&mut team, 1, "ls")[..], [Effect::Reply { denial: None, .. }]));
    assert_eq!(ask(&mut team, 2, "pwd"), []);
}

#[test]
fn a_host_is_allowed_for_the_work_that_asks_or_for_the_project() {
    let mut team = Rig::new(json!({}));
    team.launch("t_1", cli());
    team.wake("a");
    let agents = [team.id("t_1"), "a".into()];
    for site in ["one.test", "two.test"] {
        for agent in agents.clone() {
            team.apply(Input::Site(SiteOp::Ask { agent, site: site.into() }));
        }
    }
    let [task, run] = [GrantExtent::Task, GrantExtent::Run].map(|it| [it, GrantExtent::Project]);
    assert_eq!(offers(&team), [task, run, task, run]);
    team.refuses(answer(1, Verdict::AllowForChat));
    team.apply(answer(1, Verdict::AllowForTask));
    team.apply(answer(3, Verdict::AllowForProject));
    let standing = |site| agents.clone().map(|agent| team.project.site_standing(&agent, site));
    let open = || SiteStanding::Open(volery_spec::SiteAccess::Allow);
    assert_eq!(standing("one.test"), [open(), SiteStanding::Asked]);
    assert_eq!(standing("two.test"), [open(), open()]);
    assert_eq!(offers(&team), [run]);
}
