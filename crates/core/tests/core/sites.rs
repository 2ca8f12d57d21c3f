//! Approvals for the network hosts that commands want.

use serde_json::json;
use volery_core::*;
use volery_spec::{SiteAccess, Tool};

use crate::harness::*;

const SITE: &str = "example.org";
const OPEN: SiteStanding = SiteStanding::Open(SiteAccess::Allow);

/// Each of these agents runs a command.
fn running(agents: &[&str]) -> Rig {
    let mut team = Rig::new(json!({}));
    for agent in agents {
        team.wake(agent);
        team.reply(agent, [facts(Tool::Shell)]);
    }
    team
}

fn ask(team: &mut Rig, agent: &str, site: &str) -> Result<(), Refusal> {
    team.try_apply(Input::Site(SiteOp::Ask { agent: agent.into(), site: site.into() })).map(drop)
}

fn answer(team: &mut Rig, approval: u64, verdict: Verdict) -> Result<(), Refusal> {
    team.try_apply(Input::Answer { approval: ApprovalId(approval), verdict }).map(drop)
}

fn standing(team: &Rig, agent: &str) -> SiteStanding {
    team.project.site_standing(&agent.into(), SITE)
}

#[test]
fn once_lasts_until_the_end_of_the_call_that_uses_it() {
    let mut team = running(&["a"]);
    ask(&mut team, "a", SITE).unwrap();
    assert_eq!(ask(&mut team, "a", SITE), Err(Refusal::Stale));
    assert_eq!(team.project.outlook(), Outlook::NeedsApproval);
    assert!(answer(&mut team, 1, Verdict::AllowUnseen).is_err());
    answer(&mut team, 1, Verdict::Allow).unwrap();
    assert_eq!(team.project.outlook(), Outlook::Working);

    team.finish_call("a", 0);
    assert_eq!([standing(&team, "a"), standing(&team, "b")], [OPEN, SiteStanding::Undecided]);
    team.reply("a", [facts(Tool::Shell)]);
    team.apply(Input::Site(SiteOp::Use { agent: "a".into(), site: SITE.into() }));
    assert_eq!(standing(&team, "a"), OPEN);
    team.finish_call("a", 0);
    assert_eq!(standing(&team, "a"), SiteStanding::Undecided);
}

#[test]
fn an_answer_for_the_project_settles_every_agent_that_asked() {
    let mut team = running(&["a", "b"]);
    for agent in ["a", "b"] {
        ask(&mut team, agent, SITE).unwrap();
    }
    answer(&mut team, 1, Verdict::AllowForProject).unwrap();
    assert_eq!((team.project.approvals().count(), standing(&team, "b")), (0, OPEN));
    let narrower = SiteOp::Remember { site: SITE.into(), access: SiteAccess::Download };
    assert_eq!(team.try_apply(Input::Site(narrower)), Err(Refusal::Stale));
}

#[test]
fn listing_a_site_answers_its_approval() {
    let mut team = running(&["a"]);
    ask(&mut team, "a", SITE).unwrap();
    team.apply(Input::Configure(spec(json!({"backend": {"network": {"download": [SITE]}}}))));
    assert_eq!(team.project.approvals().count(), 0);
    assert_eq!(standing(&team, "a"), SiteStanding::Open(SiteAccess::Download));
}

#[test]
fn only_so_many_hosts_wait_and_none_outlives_its_activation() {
    let mut team = running(&["a"]);
    assert_eq!((0..20).filter(|n| ask(&mut team, "a", &format!("h{n}.org")).is_ok()).count(), 8);
    team.apply(Input::Interrupt("a".into()));
    assert_eq!(team.project.approvals().count(), 0);
    assert_eq!(ask(&mut team, "a", SITE), Err(Refusal::Stale));
}
