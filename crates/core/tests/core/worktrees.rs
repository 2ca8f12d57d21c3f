use serde_json::json;
use volery_core::TaskStatus::*;
use volery_core::*;

use crate::harness::*;
use crate::task_harness::*;

#[test]
fn a_task_ends_and_its_followers_start_only_once_its_work_is_committed() {
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", in_tree(&[], cli()));
    rig.user(submit("t_2", in_tree(&["t_1"], cli())));
    assert_eq!(rig.report("t_1", "completed"), [], "its turn may still write");
    assert!(rig.refuses_op(None, steer("t_1")).contains("has reported"));
    assert_eq!(rig.answer("t_1"), [Effect::Settle { task: "t_1".into(), settlement: 1 }]);
    assert_eq!(rig.crash(), [Effect::Settle { task: "t_1".into(), settlement: 2 }]);
    assert_eq!((rig.status("t_1"), rig.status("t_2")), (Running, Queued));
    assert!(matches!(rig.settle("t_1", true)[..], [Effect::Prepare { .. }]));
    assert_eq!((rig.status("t_1"), rig.status("t_2")), (Completed, Running));
    assert_eq!(rig.refuses_op(None, TaskOp::Forget("t_1".into())), "t_2 is yet to start from t_1");
}

#[test]
fn a_follower_waits_for_a_blocked_source_and_fails_if_that_does_not_complete() {
    for (end, follower) in [("completed", Running), ("failed", Failed)] {
        let mut rig = Rig::with_slots(0);
        rig.launch("t_1", in_tree(&[], pane()));
        rig.user(submit("t_2", in_tree(&["t_1"], cli())));
        rig.report("t_1", "blocked");
        rig.settle("t_1", true);
        assert_eq!((rig.status("t_2"), rig.project.has_tasks_under_way()), (Queued, false));
        rig.user(steer("t_1"));
        rig.begin("t_1");
        rig.report("t_1", end);
        let effects = rig.settle("t_1", true);
        let is_prepared = effects.iter().any(|effect| matches!(effect, Effect::Prepare { .. }));
        assert_eq!((rig.status("t_2"), is_prepared), (follower, follower == Running));
    }
}

#[test]
fn a_cancelled_task_is_committed_afterwards() {
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", in_tree(&[], cli()));
    let effects = rig.user(TaskOp::Cancel("t_1".into()));
    assert!(matches!(effects[..], [Effect::Abort { .. }, Effect::Settle { .. }]));
    assert!(rig.refuses_op(None, TaskOp::Forget("t_1".into())).contains("still being committed"));
    rig.settle("t_1", true);
    assert!(rig.progress("t_1").tree.as_ref().unwrap().changes.is_some());
    assert_eq!(rig.status("t_1"), Cancelled);
}

#[test]
fn work_that_could_not_be_committed_is_not_complete() {
    let mut rig = Rig::with_slots(0);
    rig.launch("t_1", in_tree(&[], pane()));
    rig.report("t_1", "completed");
    let (task, changes) = ("t_1".into(), Some(Err("disk full".into())));
    rig.apply(settled(task, 1, changes, None));
    assert_eq!((rig.status("t_1"), rig.progress("t_1").is_reported), (Blocked, false));
}

#[test]
fn work_after_a_merge_counts_as_unmerged() {
    let agent = json!({"agent_kind": "codex", "workspace": "worktree"});
    let mut rig = Rig::new(json!({"agents": {"a": agent}}));
    rig.launch("t_1", in_tree(&[], pane()));
    rig.report("t_1", "blocked");
    rig.settle("t_1", true);
    rig.wake("a");
    rig.begin("a");
    let merged = |rig: &Rig| {
        ["a", "t_1"].map(|id| rig.project.worktree_of(&rig.id(id)).unwrap().merged_into.is_some())
    };
    for id in ["a", "t_1"] {
        rig.user(TaskOp::Merged { owner: rig.id(id), into: "abc".into() });
    }
    assert_eq!(merged(&rig), [true, true]);
    assert_eq!(rig.answer("a"), [Effect::Commit { agent: "a".into() }]);
    rig.user(steer("t_1"));
    rig.begin("t_1");
    rig.report("t_1", "completed");
    rig.settle("t_1", true);
    assert_eq!(merged(&rig), [false, false]);
}
