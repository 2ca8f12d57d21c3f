use serde_json::json;
use volery_core::*;
use volery_spec::ItemStatus::*;
use volery_spec::{PlanEdit, Priority, Tool};

use crate::agenda_harness::*;
use crate::harness::*;

fn planned(edit: PlanEdit<ContentId>) -> Rig {
    let mut rig = Rig::new(with_packs(json!({})));
    rig.as_user(create(edit)).unwrap();
    rig
}

#[test]
fn the_owner_is_nudged_while_items_are_open() {
    let mut rig = planned(edit("a", 2));
    assert_eq!(rig.next_timer(), 0);
    rig.reply("a", [call(mark(1, Done)), WAIT]);
    assert_eq!((rig.project.outlook(), rig.next_timer()), (Outlook::Waiting, MINUTE));
    rig.reply("a", [call(mark(2, WontDo)), WAIT]);
    assert_eq!(rig.project.plan().unwrap().headline().status, PlanStatus::Done);
    assert_eq!(rig.project.next_deadline(), None);

    rig.as_user(mark(1, Tbd)).unwrap();
    assert_eq!(rig.next_timer(), MINUTE);
    assert_eq!(rig.project.plan().unwrap().nudges, 3);
}

#[test]
fn max_nudges_ends_them() {
    let mut rig = planned(PlanEdit { max_nudges: Some(2), cooldown_ms: Some(5), ..edit("a", 1) });
    for wait in [0, 5] {
        assert_eq!(rig.next_timer(), wait);
        rig.reply("a", [WAIT]);
    }
    assert_eq!((rig.project.next_deadline(), rig.project.outlook()), (None, Outlook::Stalled));
}

#[test]
fn nudges_that_move_nothing_back_off_until_the_team_is_run_again() {
    let mut rig = planned(edit("a", 1));
    let rounds: Vec<_> = (0..15)
        .map(|_| {
            let round = (rig.project.outlook(), rig.next_timer() / MINUTE);
            rig.reply("a", [WAIT]);
            round
        })
        .collect();
    use Outlook::{Stalled, Waiting};
    assert_eq!(rounds[..5], [(Waiting, 0), (Waiting, 1), (Waiting, 1), (Stalled, 2), (Stalled, 4)]);
    assert_eq!(rounds[14], (Stalled, 24 * 60));

    rig.apply(Input::Run { message: None });
    rig.reply("a", [WAIT]);
    assert_eq!((rig.project.outlook(), rig.next_timer()), (Waiting, MINUTE));
}

#[test]
fn plan_and_no_effect_nudges_do_not_keep_each_other_alive() {
    let mut rig = planned(edit("a", 1));
    for _ in 0..12 {
        if rig.project.outlook() == Outlook::Waiting {
            rig.next_timer();
            rig.reply("a", []);
        }
    }
    assert_eq!(rig.project.outlook(), Outlook::Stalled);
}

#[test]
fn new_work_on_a_long_item_counts_as_movement() {
    let mut rig = planned(edit("a", 1));
    for _ in 0..6 {
        rig.next_timer();
        rig.reply("a", [facts(Tool::FileRead)]);
        rig.finish_call("a", 0);
        rig.reply("a", [WAIT]);
        assert_eq!(rig.project.outlook(), Outlook::Waiting);
    }
}

#[test]
fn a_nudge_whose_cause_has_passed_is_withdrawn_and_not_counted() {
    for finishes in [true, false] {
        let mut rig = Rig::new(with_packs(json!({"limits": {"concurrent_activations": 1}})));
        rig.wake("pm");
        rig.as_agent("pm", create(edit("a", 1))).unwrap();
        rig.next_timer();
        assert_eq!(rig.project.inbox(&"a".into()).count(), 1);
        rig.reply(
            "pm",
            [if finishes { call(mark(1, Done)) } else { send("a", Priority::P3) }, WAIT],
        );
        assert_eq!(rig.received("a"), if finishes { vec![] } else { vec![vec![2]] });
        assert_eq!(rig.project.plan().unwrap().nudges, 0);
    }
}

#[test]
fn an_unfinished_plan_is_neither_replaced_nor_done_by_accident() {
    let mut rig = planned(edit("a", 2));
    let close = |abandons| Op::ClosePlan { abandons, reason: None };
    let update = |edit| Op::UpdatePlan { title: None, edit, replaces_items: false };
    let before = rig.project.plan().cloned();
    for (op, why) in [
        (create(edit("b", 1)), "replaceActive"),
        (close(false), "2 of 2 items"),
        (mark(3, Done), "item_1 to item_2"),
        (mark(0, Done), "no item_0"),
        (update(edit("a", 99)), "100 items"),
        (update(edit("nobody", 1)), "no recipient"),
        (update(edit("#project", 1)), "one configured agent"),
    ] {
        let error = rig.as_user(op).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(rig.project.plan().cloned(), before);

    for _ in 0..30 {
        rig.as_user(Op::CreatePlan { title: TEXT, edit: edit("b", 1), replaces_active: true })
            .unwrap();
    }
    assert_eq!(rig.project.timers_of(&"a".into()).count(), 0);
    rig.as_user(close(true)).unwrap();
    let archived: Vec<_> = rig.project.archived_plans().map(|plan| plan.id.0).collect();
    assert_eq!(archived, (12..=31).rev().collect::<Vec<_>>());
    assert_eq!((rig.project.plan(), rig.project.next_deadline()), (None, None));
}

#[test]
fn a_restricted_agent_cannot_write_to_a_peer_through_a_plan() {
    let policy = json!({"communication": {"restrict_non_coordinator_to_coordinator": true}});
    let mut rig = Rig::new(with_packs(policy));
    rig.wake("a");
    assert!(rig.as_agent("a", create(edit("b", 1))).unwrap_err().contains("policy"));
    rig.as_agent("a", create(edit("a", 1))).unwrap();
    rig.as_user(Op::UpdatePlan { title: None, edit: edit("b", 0), replaces_items: false }).unwrap();
    assert!(rig.as_agent("a", mark(1, Done)).unwrap_err().contains("policy"));
}

#[test]
fn a_removed_owner_is_nudged_only_once_it_is_back() {
    let mut rig = planned(edit("a", 1));
    rig.apply(Input::Configure(spec(with_packs(json!({"agents": {"a": null}})))));
    assert_eq!(rig.project.next_deadline(), None);
    rig.apply(Input::Configure(spec(with_packs(json!({})))));
    rig.next_timer();
    assert!(rig.is_thinking("a"));
}

#[test]
fn a_sub_agent_holds_none_of_the_tools() {
    let mut rig = Rig::new(with_packs(json!({"agents": {"pm": {"subagents": ["a"]}}})));
    rig.wake("pm");
    rig.reply("pm", [task("a")]);
    for op in [create(edit("a", 1)), Op::Schedule(after("pm", 1))] {
        assert_eq!(rig.as_agent("a~1", op).unwrap_err(), "you may not use this tool");
    }
}

#[test]
fn flipping_an_item_is_no_movement() {
    let mut rig = planned(PlanEdit { cooldown_ms: Some(0), ..edit("a", 1) });
    for _ in 0..10 {
        if rig.project.outlook() == Outlook::Waiting {
            rig.next_timer();
            rig.reply("a", [call(mark(1, Done)), call(mark(1, Tbd)), WAIT]);
        }
    }
    assert_eq!((rig.project.outlook(), rig.project.plan().unwrap().nudges), (Outlook::Stalled, 4));
}

#[test]
fn an_endless_row_of_new_plans_is_paced() {
    let mut rig = planned(edit("a", 1));
    let waits = Vec::from_iter((0..110).map(|_| {
        let wait = rig.next_timer();
        rig.reply("a", [call(mark(1, Done)), call(create(edit("a", 1))), WAIT]);
        wait
    }));
    assert_eq!((waits[99], waits[109]), (0, 10_000));
}

#[test]
fn a_restricted_agent_can_work_on_the_coordinators_plan_but_not_undo_it() {
    let policy = json!({"communication": {"restrict_non_coordinator_to_coordinator": true}});
    let mut rig = Rig::new(with_packs(policy));
    rig.wake("a");
    rig.as_user(create(edit("pm", 2))).unwrap();
    for op in [
        Op::UpdatePlan { title: None, edit: edit("a", 0), replaces_items: false },
        Op::UpdatePlan { title: None, edit: edit("pm", 1), replaces_items: true },
        Op::CreatePlan { title: TEXT, edit: edit("a", 1), replaces_active: true },
        Op::ClosePlan { abandons: true, reason: None },
    ] {
        assert!(rig.as_agent("a", op).unwrap_err().contains("own or made"));
    }
    rig.as_agent("a", mark(1, Done)).unwrap();
}
