//! A driver that commits, starts effects, and recovers from a kill.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use volery_core::*;
use volery_spec::{AgentId, Priority};

use super::Setup;
use super::audit::Audit;
use super::disk::Disk;
use super::turns::Turn;
use crate::harness::draft;
use crate::task_harness::steer;

/// All that outlives the host.
#[derive(Clone)]
pub struct World {
    pub setup: Setup,
    pub rng: Rng,
    pub now: Timestamp,
    pub last_reply: ContentId,
    pub disk: Disk,
    pub audit: Audit,
}

pub struct Host {
    pub world: World,
    pub project: Project,
    pub in_flight: Vec<Effect>,
    /// Effects that were aborted, whose results may still turn up.
    pub late: Vec<Effect>,
    pub turns: BTreeMap<(AgentId, RequestId), Turn>,
}

impl Host {
    pub fn start(world: World) -> Self {
        Self {
            project: world.disk.open(),
            world,
            in_flight: Vec::new(),
            late: Vec::new(),
            turns: BTreeMap::new(),
        }
    }

    pub fn commit(&mut self, input: &Input) -> Result<Decision, Refusal> {
        let decided = self.project.apply(self.world.now, input);
        match &decided {
            Ok(decision) => self.world.audit.commit(input, &decision.events),
            Err(_) => {
                assert_eq!(self.project.changes().count(), 0, "a refused input changed the state")
            }
        }
        self.world.disk.save(&mut self.project);
        self.world.audit.matches(&self.world.disk);
        decided
    }

    pub fn facts(&mut self, effects: &[Effect]) {
        for effect in effects.iter().filter(|effect| self.project.wants(effect)).collect::<Vec<_>>()
        {
            self.world.audit.start(effect);
            match effect {
                Effect::Abort { agent } => {
                    let is_its = |other: &mut Effect| owner(&self.project, other) == *agent;
                    self.late.extend(self.in_flight.extract_if(.., is_its))
                }
                Effect::CallModel { agent, .. }
                | Effect::RunTool { agent, .. }
                | Effect::StartTurn { agent, .. }
                | Effect::Prepare { agent, .. } => {
                    assert!(self.holds_slot(agent), "{agent} works with no slot");
                    self.in_flight.push(effect.clone());
                }
                Effect::Settle { .. } => self.in_flight.push(effect.clone()),
                _ => {}
            }
            self.pass_to_turn(effect);
        }
        self.note_resting_panes();
        let mut at_work = BTreeSet::new();
        for effect in &self.in_flight {
            assert!(self.project.wants(effect), "{effect:?} outlived its activation");
            let agent = owner(&self.project, effect);
            let has_rested = self.turn(effect).is_some_and(|turn| turn.has_rested);
            if let Effect::Settle { .. } = effect {
                let row = self.project.agent(agent.as_str());
                assert!(row.and_then(Agent::activation).is_none(), "settled while at work");
            } else if self.holds_slot(&agent) && !has_rested {
                at_work.insert(agent);
            }
        }
        assert!(at_work.len() <= self.world.setup.slots, "too many at work");
    }

    fn holds_slot(&self, agent: &AgentId) -> bool {
        self.project.agent(agent.as_str()).and_then(Agent::activation).is_some_and(|it| it.has_slot)
    }

    pub fn step(&mut self, input: &Input) {
        if let Ok(decision) = self.commit(input) {
            self.facts(&decision.effects);
            booking(&decision).iter().for_each(|input| self.step(input));
        }
    }

    /// Restarts after a kill, and runs with tame agents and a helpful person until nothing is left.
    pub fn recover(world: World) -> Audit {
        let mut host = Self::start(world);
        let before = host.world.disk.clone();
        host.step(&Input::HostLostSince(Timestamp(host.world.now.0 - 500)));
        assert_eq!(host.world.disk.approvals, before.approvals);
        assert!(
            before.timers.iter().all(|(id, timer)| host.world.disk.timers.get(id) == Some(timer)),
            "a timer was lost"
        );
        host.step(&Input::HostStarted);
        for _ in 0..2000 {
            let approval = host.project.approvals().next().map(|approval| approval.id);
            if let Some(estimate) = host.estimate() {
                host.step(&estimate);
                continue;
            }
            if host.project.head().limit.is_some() && host.project.spec().limits.usd > 0.0 {
                host.step(&Input::Configure(host.world.setup.config(false, 0.0)));
            }
            let movable = host.in_flight.iter().rposition(|effect| host.can_move(effect));
            let needy = host.project.tasks().find(|task| task.progress.need.is_some());
            let in_the_way = (host.project.tasks())
                .flat_map(|task| host.project.awaited_by(task))
                .find(|source| source.progress.status == TaskStatus::Blocked)
                .map(|source| source.id.clone());
            let is_done = host.world.audit.active.is_empty()
                && host.project.tasks().all(|task| !task.progress.status.is_live());
            let input = match (movable, approval, host.project.outlook(), needy) {
                (Some(place), ..) => {
                    let effect = host.in_flight.remove(place);
                    host.result(effect, true)
                }
                (
                    _,
                    _,
                    Outlook::Reported | Outlook::Stopped | Outlook::Paused | Outlook::Limited,
                    _,
                ) => Input::Run { message: Some(draft("pm", Priority::P3)) },
                (_, Some(approval), ..) => Input::Answer { approval, verdict: Verdict::Allow },
                (.., Some(task)) if task.progress.unacked.is_empty() => {
                    Input::Task { by: None, op: steer(task.id.as_str()) }
                }
                _ if let Some(source) = in_the_way => {
                    Input::Task { by: None, op: TaskOp::Cancel(source) }
                }
                _ if is_done => return host.finish(),
                _ => {
                    let due = host.project.next_deadline().expect("an activation or task is stuck");
                    host.world.now = host.world.now.max(due);
                    Input::Tick
                }
            };
            host.step(&input);
        }
        panic!("the team never went quiet");
    }

    fn finish(self) -> Audit {
        for agent in self.world.audit.pending.values() {
            let status = self.project.task_of(agent).map(|task| task.progress.status);
            assert_eq!(status, Some(TaskStatus::Blocked), "a signal never reached {agent}");
        }
        assert!(!self.project.has_tasks_under_way(), "a host for tasks would never leave");
        self.world.audit
    }
}

/// What a host answers to the requests that a decision abandons.
pub fn booking(decision: &Decision) -> Option<Input> {
    let rest = decision.abandoned.iter().filter_map(|it| it.clone().rest(None, 100));
    (!decision.abandoned.is_empty()).then(|| Input::Charge(ChargeOp::Book(rest.collect()).into()))
}

pub fn owner(project: &Project, effect: &Effect) -> AgentId {
    match effect {
        Effect::CallModel { agent, .. }
        | Effect::RunTool { agent, .. }
        | Effect::StartTurn { agent, .. }
        | Effect::Prepare { agent, .. } => agent.clone(),
        Effect::Settle { task, .. } => project.known_task(task).unwrap().agent.clone(),
        _ => unreachable!("it is never in flight"),
    }
}
