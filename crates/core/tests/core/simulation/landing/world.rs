//! The host, the agents and the user of the simulation.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;
use volery_core::*;
use volery_spec::{AgentId, Position, TaskId};

use super::super::disk::Disk;
use super::repository::{Repository, Work};
use crate::harness::{TEXT, spec};
use crate::task_harness::*;

pub const ITEMS: [(&str, &[&str]); 9] = [
    ("base", &[]),
    ("log1", &[]),
    ("log2", &[]),
    ("left", &[]),
    ("right", &[]),
    ("broken", &[]),
    ("log3", &["base"]),
    ("top", &["log3", "left"]),
    ("held", &["broken"]),
];
pub const HOPELESS: [&str; 2] = ["broken", "held"];
const TEAM: &str = "tm_1";
const BRANCH: &str = "night";

pub struct World {
    rng: Rng,
    project: Project,
    disk: Disk,
    repository: Repository,
    /// Each with the number of inputs that it has given.
    in_flight: Vec<(Effect, u8)>,
    /// The commits that a committed event shows to have passed.
    passed: BTreeSet<String>,
    is_tame: bool,
    pub seen: BTreeSet<&'static str>,
}

impl Clone for World {
    fn clone(&self) -> Self {
        Self {
            rng: self.rng.clone(),
            project: self.disk.open(),
            disk: self.disk.clone(),
            repository: self.repository.clone(),
            in_flight: self.in_flight.clone(),
            passed: self.passed.clone(),
            is_tame: self.is_tame,
            seen: self.seen.clone(),
        }
    }
}

impl World {
    pub fn new(rng: Rng) -> Self {
        let (project, disk, repository, in_flight, passed, seen) = Default::default();
        let mut world =
            Self { rng, project, disk, repository, in_flight, passed, is_tame: false, seen };
        let slots = world.rng.u32(2..9);
        world.commit(Input::Configure(spec(json!({"limits": {"concurrent_activations": slots}}))));
        world.commit(Input::HostStarted);
        world.run_backlog(false);
        world
    }

    pub fn with_repository_of(mut self, later: &Self) -> Self {
        self.repository.clone_from(&later.repository);
        self
    }

    pub fn is_merging(&self) -> bool {
        self.project.head().queue.batch.as_ref().is_some_and(|it| it.advance.is_some())
    }

    fn user(&mut self, op: TaskOp) {
        self.commit(Input::Task { by: None, op });
    }

    fn commit(&mut self, input: Input) {
        let reopened = (!self.is_tame).then(|| self.disk.open().apply(Timestamp(0), &input));
        let decided = self.project.apply(Timestamp(0), &input);
        assert!(reopened.is_none_or(|it| it == decided), "a reopened project decides otherwise");
        let Ok(decision) = decided else {
            return assert_eq!(
                self.project.changes().count(),
                0,
                "a refused input changed the state"
            );
        };
        self.disk.save(&mut self.project);
        decision.events.iter().for_each(|event| self.audit(event));
        let is_work = |it: &Effect| {
            matches!(
                it,
                Effect::Prepare { .. }
                    | Effect::StartTurn { .. }
                    | Effect::Settle { .. }
                    | Effect::Merge { .. }
            )
        };
        self.in_flight.extend(decision.effects.into_iter().filter(is_work).map(|it| (it, 0)));
        self.in_flight.retain(|(effect, _)| self.project.wants(effect));
        let unreviewed = self.project.needs_review().next().map(|task| task.id.clone());
        if let Some(author) = unreviewed {
            let review = member(Position::Reviewer, in_tree(&[author.as_str()], cli()));
            self.user(submit(&self.new_id(), TaskDefinition { reviews: Some(author), ..review }));
        }
    }

    fn audit(&mut self, Event { agent, kind }: &Event) {
        let task = agent.as_ref().and_then(|id| self.project.task_of(id));
        match kind {
            EventKind::MergeChecked { commit, checks, owners, .. } => {
                self.passed.extend(checks.passed.then(|| commit.clone()));
                self.seen.extend((!checks.passed && owners.len() > 1).then_some("batch failed"));
            }
            EventKind::TaskStarted { .. } => {
                let after = task.unwrap().definition.item.iter().flat_map(|it| &it.after);
                let landed = self.landed_items();
                after.for_each(|name| {
                    assert!(landed.contains(name.as_str()), "it started before {name} landed")
                });
            }
            EventKind::MergeLanded { target: MergeTarget::Checkout, .. } => {
                _ = self.seen.insert("checkout")
            }
            EventKind::MergeLanded { .. } => {
                assert!(
                    task.unwrap().progress.landing().unwrap().is_approved,
                    "it landed unreviewed"
                );
                self.seen.insert("reviewed");
            }
            EventKind::BacklogHalted { .. } => _ = self.seen.insert("halted"),
            EventKind::TaskTakenOver { .. } => _ = self.seen.insert("taken over"),
            _ => {}
        }
    }

    /// The items that the branch really has.
    pub fn landed_items(&self) -> BTreeSet<&'static str> {
        let history =
            self.repository.history(self.repository.tip(&MergeTarget::Branch(BRANCH.into())));
        let (mut rounds, mut names) = (BTreeSet::new(), BTreeSet::new());
        for (owner, round) in history.filter_map(|(_, it)| Some((it.owner.as_ref()?, it.round))) {
            assert!(rounds.insert((owner, round)), "{owner} landed twice");
            names.extend(
                ITEMS.iter().map(|it| it.0).find(|name| owner.task() == Some(&format!("t_{name}"))),
            );
        }
        names
    }

    fn new_id(&self) -> String {
        format!("t_{}", self.project.head().last_ids.instance)
    }

    fn run_backlog(&mut self, retries: bool) {
        let cleaned = self
            .project
            .team(TEAM)
            .and_then(|team| team.backlog.clone())
            .unwrap_or_default()
            .cleaned;
        let item = |&(name, after): &(&str, &[&str])| {
            let (id, after) = (
                TaskId::from(format!("t_{name}").as_str()),
                after.iter().map(|it| (*it).into()).collect(),
            );
            if self.project.task(id.as_str()).is_some() {
                return ItemRun::Same { task: id, after, unattended: true };
            }
            let entry = BacklogEntry {
                name: name.into(),
                after,
                work: name.into(),
                options: String::new(),
            };
            let next = Fallback {
                kind: "pi".into(),
                model: None,
                options: Default::default(),
                bypass: false,
                brief: TEXT,
            };
            let definition = TaskDefinition {
                team: Some(TEAM.into()),
                item: Some(entry),
                tries: Some(2),
                fallbacks: vec![next],
                ..in_tree(&[], cli())
            };
            ItemRun::New { id, definition: Box::new(definition) }
        };
        let items = ITEMS
            .iter()
            .filter(|(name, _)| !cleaned.get(*name).is_some_and(|it| it.has_landed))
            .map(item)
            .collect();
        let settings = TeamSettings {
            checks: vec!["test".into()],
            branch: Some(BRANCH.into()),
            ..TeamSettings::default()
        };
        let run = BacklogRun {
            team: TEAM.into(),
            settings,
            file: "backlog.yaml".into(),
            review: Some(TEXT),
            renamed: Vec::new(),
            rewritten: Vec::new(),
            items,
            retries,
        };
        self.user(TaskOp::RunBacklog(Box::new(run)));
    }

    pub fn take_any_step(&mut self) {
        let tasks: Vec<Task> = self.project.tasks().cloned().collect();
        let task = self.rng.choice(tasks).unwrap();
        match self.rng.u8(..150) {
            0 => self.commit(Input::Stop),
            1..4 => self.user(TaskOp::Cancel(task.id)),
            4..6 if task.has_landed_in_backlog() => self.user(TaskOp::Forget(task.id)),
            6..9 if task.definition.reviews.is_none() => {
                self.user(TaskOp::Continue { task: task.id, body: TEXT })
            }
            9 => {
                let target = MergeTarget::Branch(BRANCH.into());
                let tip = self.repository.tip(&target);
                let own = self
                    .repository
                    .commit(tip, Work { touches_changelog: true, ..Work::default() });
                self.repository.advance(&target, tip, own);
            }
            10..13 => {
                let loose =
                    TaskDefinition { own_checks: vec!["test".into()], ..in_tree(&[], cli()) };
                self.user(submit(&self.new_id(), loose))
            }
            13..25 => {
                let loose = self.project.tasks().filter(|it| it.definition.team.is_none());
                let owners = loose
                    .filter(|it| it.progress.status == TaskStatus::Completed)
                    .map(|it| it.agent.clone());
                self.user(TaskOp::Merge {
                    owners: owners.collect(),
                    team: None,
                    checked_out: Default::default(),
                    runs_checks: true,
                })
            }
            25..29 => self.run_backlog(false),
            _ if self.in_flight.is_empty() => self.run_backlog(true),
            _ => {
                let place = self.rng.usize(..self.in_flight.len());
                // Checks are slow, so work gathers in the queue.
                let is_slow =
                    matches!(self.in_flight[place].0, Effect::Merge { .. }) && self.rng.u8(..4) > 0;
                self.advance(if is_slow { self.in_flight.len() - 1 } else { place })
            }
        }
    }

    /// Kills the host, and runs the backlog again with agents that mend what they can.
    pub fn finish(&mut self) {
        (self.project, self.is_tame) = (self.disk.open(), true);
        self.in_flight.clear();
        self.commit(Input::HostLost);
        self.commit(Input::HostStarted);
        for _ in 0..3 {
            for _ in 0..2000 {
                if self.in_flight.is_empty() {
                    break;
                }
                self.advance(0);
            }
            assert!(!self.project.has_tasks_under_way(), "a host for tasks would never leave");
            assert!(
                self.project.team(TEAM).unwrap().completed_at.is_some(),
                "the backlog never came to rest"
            );
            let phase = &self.project.team(TEAM).unwrap().backlog.as_ref().unwrap().phase;
            let is_empty = self.project.tasks().all(|it| !it.progress.is_landing());
            assert!(
                is_empty || matches!(phase, BacklogPhase::Halted(_)),
                "work is stuck in the queue"
            );
            if self.landed_items().len() + HOPELESS.len() == ITEMS.len() {
                return;
            }
            self.run_backlog(true);
        }
    }

    fn errs(&mut self, one_in: u8) -> bool {
        !self.is_tame && self.rng.u8(..one_in) == 0
    }

    /// Gives the next input of an effect.
    fn advance(&mut self, place: usize) {
        let (effect, stage) = self.in_flight[place].clone();
        self.in_flight[place].1 = stage.saturating_add(1);
        let input = match effect {
            Effect::Prepare { agent, activation } => {
                let tree = Ok(Some(self.prepare(&agent)));
                Input::Prepared { agent, activation, tree }
            }
            Effect::StartTurn { agent, request } => self.take_turn(agent, request, stage),
            Effect::Settle { task, settlement } => {
                let work =
                    &self.repository.worktrees[&self.project.known_task(&task).unwrap().agent];
                let checks = Checks { passed: !work.has_bug, output: TEXT };
                let checks = self.project.checks_due(&task).first().map(|_| checks);
                settled(
                    task,
                    settlement,
                    Some(Ok(CommittedChanges { commit: "work".into(), files: TEXT })),
                    checks,
                )
            }
            Effect::Merge { step } => Input::Merge { step, event: self.merge() },
            _ => unreachable!("it has no result"),
        };
        self.commit(input);
    }

    fn prepare(&mut self, agent: &AgentId) -> Worktree {
        let task = self.project.task_of(agent).unwrap();
        let (name, known) = (
            task.definition.item.as_ref().map_or("log", |it| &it.name),
            task.progress.tree.as_ref(),
        );
        let start = known.map(|it| it.pending_merge.as_ref().unwrap_or(&it.base));
        let base = start
            .or(self.project.backlog_of(task).and_then(|it| it.tip.as_ref()))
            .map_or(0, |it| it.parse().unwrap());
        let mut work = self.repository.worktrees.get(agent).cloned().unwrap_or(Work {
            owner: Some(agent.clone()),
            base,
            touches_changelog: name.starts_with("log"),
            side: ["left", "right"].iter().position(|it| *it == name).map(|it| it == 0),
            has_bug: name == "broken",
            ..Work::default()
        });
        let is_landed =
            |(_, it): (usize, &Work)| (&it.owner, it.round) == (&work.owner, work.round);
        if self.repository.history(base).any(is_landed) {
            work.round += 1;
        }
        work.has_markers |= self.repository.conflicts(&work, base);
        self.seen.extend(work.has_markers.then_some("conflict"));
        self.repository.worktrees.insert(agent.clone(), Work { base, ..work });
        Worktree { base: base.to_string(), ..Worktree::default() }
    }

    fn take_turn(&mut self, agent: AgentId, request: RequestId, stage: u8) -> Input {
        let coding = self
            .project
            .agent(agent.as_str())
            .and_then(Agent::activation)
            .and_then(|it| it.coding.as_ref());
        let unacked: Vec<_> = coding.unwrap().unacked().map(|it| it.id).collect();
        let task = self.project.task_of(&agent).unwrap().clone();
        let event = match stage {
            0 => CoderEvent::Spawned,
            _ if !unacked.is_empty() => CoderEvent::Acked(unacked),
            _ if task.progress.claim.is_none() && stage < 8 => {
                return Input::Task { op: self.work_on(&task), by: Some(task.id) };
            }
            _ => CoderEvent::Ended { how: TurnEnd::Answered(None), touched_config: false },
        };
        Input::Coder { agent, request, event }
    }

    fn work_on(&mut self, task: &Task) -> TaskOp {
        let (gives_up, is_careless, objects) = (self.errs(12), self.errs(4), self.errs(6));
        if task.definition.is_review() && !gives_up {
            let verdict =
                if objects { ReviewVerdict::RequestChanges } else { ReviewVerdict::Approve };
            return review(task.id.as_str(), verdict);
        }
        let mut work = self.repository.worktrees[&task.agent].clone();
        let clashes = |(_, it): (usize, &Work)| it.side.is_some() && it.side != work.side;
        if !is_careless && self.repository.history(work.base).any(clashes) {
            work.side = None;
        }
        work.has_markers &= is_careless;
        self.seen.extend(work.has_markers.then_some("markers"));
        self.repository.worktrees.insert(task.agent.clone(), work);
        report(task.id.as_str(), if gives_up { "failed" } else { "completed" })
    }

    fn merge(&mut self) -> MergeEvent {
        let batch = self.project.head().queue.batch.clone().unwrap();
        if self.errs(25) {
            return MergeEvent::Failed("the branch is checked out".into());
        }
        let Some(Advance { from, to, .. }) = &batch.advance else {
            return MergeEvent::Tried(Box::new(self.repository.try_merge(&batch)));
        };
        assert!(from == to || self.passed.contains(to), "a branch moved to an unchecked commit");
        let [from, to] = [from, to].map(|it| it.parse().unwrap());
        assert!(self.repository.passes(to), "a branch moved to a commit that fails");
        assert!(self.repository.history(to).all(|(_, it)| !it.has_markers), "markers landed");
        self.repository.advance(&batch.target, from, to)
    }
}
