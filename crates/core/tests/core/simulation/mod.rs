//! A seeded team of erratic agents and users. At every commit the run is forked and the host is
//! killed three ways; each fork must recover, run dry and keep every invariant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use volery_core::*;
use volery_spec::{AgentId, Priority, Spec, TaskId, TeamId, Tool};

use crate::harness::{QUOTE, RETRY, SUBMIT, TEXT, WAIT, act, draft, send, spec, task};

const SEEDS: u64 = 24;
const COMMITS: usize = 110;
const SLOTS: usize = 2;
const BUDGET: f64 = 20.0;
const NAMES: [&str; 6] = ["pm", "a", "b", "mute", "#project", "nobody"];

fn config(variant: bool, usd: f64) -> Arc<Spec> {
    let rule =
        json!({"id": "r", "agent": "a", "initial_delay_ms": 5000, "repeat_delay_ms": 50_000});
    let monitor = json!({"enabled": true, "rules": [rule]});
    spec(json!({
        "agents": {"mute": {"tools": ["file.*"]}, "a": {"model": "either", "subagents": ["b"]}, "pm": {"subagents": ["a", "b"]}},
        "backend": {"runner": {"models": {"presets": {"either": {"model_list": ["x", "y"]}}}}},
        "permissions": {"ask": if variant { ["execute", "messages.send"] } else { ["write_file", "read_file"] }},
        "limits": {"concurrent_activations": SLOTS, "usd": usd, "window": "0", "hops_without_progress": 3, "max_depth": 2, "max_subagents": 5},
        "scheduler": {
            "max_signals_per_activation": 3,
            "failed_nudge": {"enabled": true},
            "all_quiet_nudge": {"enabled": variant},
            "quiet_agent_monitor": monitor,
            "failed_agent_monitor": monitor,
        },
    }))
}

/// The state tables, kept from `Change`s alone.
#[derive(Clone, Default)]
struct Disk {
    spec: Arc<Spec>,
    head: Head,
    agents: BTreeMap<AgentId, Agent>,
    signals: BTreeMap<SignalId, (AgentId, Signal)>,
    timers: BTreeMap<TimerId, Timer>,
    approvals: BTreeMap<ApprovalId, Approval>,
    spend: BTreeMap<(Timestamp, AgentId), Amount>,
    tasks: BTreeMap<TaskId, Task>,
    teams: BTreeMap<TeamId, Team>,
}

impl Disk {
    fn save(&mut self, project: &mut Project) {
        fn put<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, row: Option<V>) {
            match row {
                Some(row) => table.insert(key, row),
                None => table.remove(&key),
            };
        }
        self.spec = project.spec().clone();
        for change in project.changes() {
            match change {
                Change::Head(head) => self.head = head.clone(),
                Change::Agent(id, agent) => put(&mut self.agents, id.clone(), agent.cloned()),
                Change::Signal(id, row) => put(
                    &mut self.signals,
                    id,
                    row.map(|(agent, signal)| (agent.clone(), signal.clone())),
                ),
                Change::Timer(id, row) => put(&mut self.timers, id, row.cloned()),
                Change::Spend(until, agent, row) => {
                    put(&mut self.spend, (until, agent.clone()), row)
                }
                Change::Approval(id, row) => put(&mut self.approvals, id, row.cloned()),
                Change::Task(id, row) => put(&mut self.tasks, id.clone(), row.cloned()),
                Change::Team(id, row) => put(&mut self.teams, id.clone(), row.cloned()),
            }
        }
        project.mark_saved();
    }

    fn open(&self) -> Project {
        let Self { spec, head, agents, signals, timers, approvals, spend, tasks, teams } =
            self.clone();
        Project::restore(Snapshot {
            spec,
            head,
            agents: agents.into_iter().collect(),
            signals: signals.into_values().collect(),
            timers: timers.into_values().collect(),
            approvals: approvals.into_values().collect(),
            spend: spend
                .into_iter()
                .map(|((until, agent), amount)| Spend { until, agent, amount })
                .collect(),
            tasks: tasks.into_values().collect(),
            teams: teams.into_values().collect(),
        })
    }
}

/// What the committed events and the started effects add up to. It knows nothing of the core's state.
#[derive(Clone, Default)]
struct Audit {
    pending: BTreeMap<SignalId, AgentId>,
    signals_seen: BTreeSet<SignalId>,
    active: BTreeMap<AgentId, ActivationId>,
    open_calls: BTreeMap<CallId, AgentId>,
    asking: BTreeMap<ApprovalId, CallId>,
    side_effects: BTreeSet<CallId>,
    children: BTreeMap<CallId, AgentId>,
    spent: Usage,
    messages_sent: u64,
    sends_confirmed: u64,
    /// Which kinds of thing happened, to show that the simulation reaches them.
    seen: BTreeSet<String>,
}

impl Audit {
    fn commit(&mut self, input: &Input, events: &[Event]) {
        if let Input::ModelReplied { agent, reply, .. } = input {
            self.open_calls.extend(
                (0..reply.calls.len())
                    .map(|index| (CallId { reply: reply.id, index }, agent.clone())),
            );
        }
        for Event { agent, kind } in events {
            self.spent += kind.usage();
            if let EventKind::LimitReached { limit } = kind {
                self.seen.insert(format!("{limit:?}"));
            }
            let Some(agent) = agent else { continue };
            self.event(agent, kind);
        }
        assert_eq!(
            self.messages_sent, self.sends_confirmed,
            "a send and its result are one commit"
        );
    }

    fn event(&mut self, agent: &AgentId, kind: &EventKind) {
        let has_open_call = self.open_calls.values().any(|owner| owner == agent);
        if let Some(ended) = kind.ends() {
            assert_eq!(self.active.remove(agent), Some(ended));
            assert!(!has_open_call, "an activation ended with a call open");
        }
        match kind {
            EventKind::SignalCreated(signal) => {
                assert!(self.signals_seen.insert(signal.id));
                self.pending.insert(signal.id, agent.clone());
            }
            EventKind::SignalWithdrawn { signal } => assert!(self.pending.remove(signal).is_some()),
            EventKind::ActivationStarted { activation, signals } => {
                assert_eq!(
                    self.active.insert(agent.clone(), *activation),
                    None,
                    "two activations at once"
                );
                self.deliver(agent, signals);
            }
            EventKind::SignalsJoined { signals, .. } => {
                self.seen.insert("Joined".into());
                self.deliver(agent, signals);
            }
            EventKind::ModelRequested { .. } => {
                assert!(!has_open_call, "a request with a call open")
            }
            EventKind::MessageCreated(message) => {
                self.messages_sent += u64::from(message.kind == MessageKind::Message)
            }
            EventKind::ApprovalRequested(Approval {
                id,
                subject: Subject::Call { call, .. },
                ..
            }) => {
                assert!(self.asking.insert(*id, *call).is_none())
            }
            EventKind::SubagentStarted { call, child } => {
                assert!(
                    self.children.insert(*call, child.clone()).is_none(),
                    "a call started two sub-agents"
                );
            }
            EventKind::ApprovalAnswered { approval, .. }
            | EventKind::ApprovalWithdrawn { approval } => {
                assert!(self.asking.remove(approval).is_some(), "an approval closed twice");
            }
            EventKind::ToolCompleted { call, outcome } => {
                assert!(self.open_calls.remove(call).is_some(), "two results for one call");
                if matches!(outcome, Outcome::NotStarted | Outcome::Denied(_) | Outcome::Refused(_))
                {
                    assert!(
                        !self.side_effects.contains(call),
                        "a call that ran is said not to have"
                    );
                }
                self.sends_confirmed += u64::from(matches!(outcome, Outcome::Sent(_)));
                self.seen.insert(format!("{outcome:?}").split('(').next().unwrap().into());
            }
            _ => {}
        }
    }

    fn deliver(&mut self, agent: &AgentId, signals: &[Signal]) {
        assert!(!signals.is_empty());
        for signal in signals {
            assert_eq!(
                self.pending.remove(&signal.id).as_ref(),
                Some(agent),
                "a signal delivered twice, or astray"
            );
        }
    }

    fn start(&mut self, effect: &Effect) {
        if let Effect::RunTool { call, act, .. } = effect {
            assert!(self.open_calls.contains_key(call), "a call ran after its result");
            assert!(
                self.asking.values().all(|asked| asked != call),
                "a call ran before its approval"
            );
            assert!(
                act.tool.is_read_only() || self.side_effects.insert(*call),
                "an effect was repeated"
            );
        }
    }

    fn matches(&self, disk: &Disk) {
        for (call, child) in &self.children {
            assert_eq!(
                disk.agents.contains_key(child),
                self.open_calls.contains_key(call),
                "an orphan, or a parent left waiting"
            );
        }
        let booked = disk
            .agents
            .iter()
            .filter(|(id, _)| !id.is_instance())
            .map(|(_, agent)| agent.total_usage());
        assert_eq!(booked.sum::<Usage>(), self.spent, "the usage of an instance was lost");
        assert_eq!(
            disk.spend.values().map(|amount| amount.usd.0).sum::<u64>(),
            self.spent.usd.0,
            "spend was lost"
        );
        assert!(
            disk.spec.limits.usd == 0.0 || self.spent.usd <= disk.spec.limits.usd.into(),
            "the budget was passed"
        );
        assert!(self.pending.keys().eq(disk.signals.keys()), "a signal was lost");
        assert!(self.asking.keys().eq(disk.approvals.keys()), "an approval was lost");
    }
}

/// All that outlives the host.
#[derive(Clone)]
struct World {
    rng: Rng,
    now: Timestamp,
    last_reply: ContentId,
    disk: Disk,
    audit: Audit,
}

struct Host {
    world: World,
    project: Project,
    in_flight: Vec<Effect>,
    /// Effects that were aborted, whose results may still turn up.
    late: Vec<Effect>,
}

impl Host {
    fn start(world: World) -> Self {
        Self { project: world.disk.open(), world, in_flight: Vec::new(), late: Vec::new() }
    }

    fn commit(&mut self, input: &Input) -> Result<Decision, Refusal> {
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

    fn act(&mut self, effects: &[Effect]) {
        let owner = |effect: &Effect| match effect {
            Effect::CallModel { agent, .. }
            | Effect::RunTool { agent, .. }
            | Effect::Abort { agent } => agent.clone(),
            _ => unreachable!(),
        };
        for effect in effects.iter().filter(|effect| self.project.wants(effect)) {
            self.world.audit.start(effect);
            match effect {
                Effect::Abort { agent } => {
                    self.late.extend(self.in_flight.extract_if(.., |other| owner(other) == *agent))
                }
                _ => self.in_flight.push(effect.clone()),
            }
        }
        assert!(
            self.in_flight.iter().map(owner).collect::<BTreeSet<_>>().len() <= SLOTS,
            "too many at work"
        );
    }

    fn step(&mut self, input: &Input) {
        if let Ok(decision) = self.commit(input) {
            self.act(&decision.effects);
        }
    }

    fn priority(&mut self) -> Priority {
        [Priority::P0, Priority::P1, Priority::P1, Priority::P2, Priority::P3, Priority::P3]
            [self.world.rng.usize(..6)]
    }

    fn intent(&mut self) -> Intent {
        match self.world.rng.u8(..38) {
            0..8 => send(NAMES[self.world.rng.usize(..NAMES.len())], self.priority()),
            8..14 => act(Tool::Shell),
            14..19 => act(Tool::FileRead),
            19..23 => act(Tool::FileWrite),
            23..26 => WAIT,
            26..28 => Intent::Wait { notify: Some(Notify { to: None, reason: None }) },
            28 => Intent::Invalid { reason: "bad".into() },
            29 => SUBMIT,
            _ => task(["a", "b"][self.world.rng.usize(..2)]),
        }
    }

    fn result(&mut self, effect: Effect, is_tame: bool) -> Input {
        let (agent, request) = match effect {
            Effect::CallModel { agent, request } => (agent, request),
            Effect::RunTool { agent, call, .. } => {
                return Input::ToolFinished {
                    agent,
                    call,
                    output: TEXT,
                    fingerprint: Fingerprint(self.world.rng.u32(..2)),
                    failed: false,
                    touched_config: false,
                };
            }
            _ => unreachable!(),
        };
        let flight =
            self.project.flight(&agent, request).unwrap_or(Flight { quote: QUOTE, cap: 1 });
        let rng = &mut self.world.rng;
        if !is_tame && rng.u8(..6) == 0 {
            let remedy = [RETRY, Remedy::None, Remedy::Compact { window: None }][rng.usize(..3)];
            return Input::ModelFailed {
                agent,
                request,
                error: "down".into(),
                remedy,
                billed: Some(0),
            };
        }
        // Now and then a reply uses all that it may.
        let (input, output) =
            if rng.u8(..8) == 0 { (QUOTE.most_input, flight.cap.into()) } else { (100, 1) };
        let usage = Usage { input, output, ..Usage::default() }
            .priced(QUOTE.rates.map(|rates| rates.cost(input, output)));
        if flight.quote.job == Job::Summary {
            return Input::Summarized { agent, request, digest: TEXT, usage };
        }
        let intents = match is_tame {
            true if agent.as_str() == "mute" || agent.is_instance() => vec![],
            true => vec![WAIT],
            false => (0..rng.u8(..4)).map(|_| self.intent()).collect(),
        };
        let calls = intents.into_iter().map(|intent| (intent, Fingerprint(0))).collect();
        let reply =
            Outline { id: self.world.last_reply.issue(), has_text: true, truncated: false, calls };
        Input::ModelReplied { agent, request, reply, usage }
    }

    fn quote(&self) -> Option<Input> {
        let agent = self.project.needs_quote().next()?.clone();
        let is_due = self.project.agent(agent.as_str())?.activation()?.squeeze.is_due;
        Some(Input::Quoted {
            agent,
            quote: Ok(Quote { job: if is_due { Job::Summary } else { Job::Reply }, ..QUOTE }),
        })
    }

    fn anything(&mut self) -> Input {
        let rng = &mut self.world.rng;
        self.world.now = self.world.now.plus(rng.u64(..2000));
        let approval = self.project.approvals().next().map(|approval| approval.id);
        match (rng.u8(..100), approval) {
            _ if matches!(
                self.project.outlook(),
                Outlook::Reported | Outlook::Stopped | Outlook::Paused | Outlook::Limited
            ) && rng.bool() =>
            {
                Input::Run { message: Some(draft("pm", Priority::P2)) }
            }
            (0..62, _) if !self.in_flight.is_empty() => {
                let effect = self.in_flight.swap_remove(rng.usize(..self.in_flight.len()));
                self.result(effect, false)
            }
            (62..66, _) if !self.late.is_empty() => {
                let effect = self.late.remove(0);
                self.result(effect, false)
            }
            (..76, Some(approval)) => Input::Answer {
                approval,
                verdict: if rng.u8(..4) == 0 {
                    Verdict::Deny { reason: None }
                } else {
                    Verdict::Allow
                },
            },
            (76..84, _) => {
                self.world.now =
                    self.world.now.max(self.project.next_deadline().unwrap_or_default());
                Input::Tick
            }
            (88, _) => Input::Interrupt(NAMES[rng.usize(..2)].into()),
            (84, _) => Input::Stop,
            (85, _) => Input::Pause,
            (86, _) => Input::Approve,
            (87, _) => Input::Configure(config(rng.bool(), BUDGET)),
            _ => Input::Send(draft(NAMES[rng.usize(..NAMES.len())], self.priority())),
        }
    }

    /// Restarts after a kill, and runs with tame agents until nothing is left.
    fn recover(world: World) -> Audit {
        let mut host = Self::start(world);
        let before = host.world.disk.clone();
        host.step(&Input::HostLost);
        assert_eq!(host.world.disk.approvals, before.approvals);
        assert!(
            before.timers.iter().all(|(id, timer)| host.world.disk.timers.get(id) == Some(timer)),
            "a timer was lost"
        );
        host.step(&Input::HostStarted);
        for _ in 0..2000 {
            let approval = host.project.approvals().next().map(|approval| approval.id);
            if let Some(quote) = host.quote() {
                host.step(&quote);
                continue;
            }
            if host.project.head().limit.is_some() && host.project.spec().limits.usd > 0.0 {
                host.step(&Input::Configure(config(false, 0.0)));
            }
            let input = match (host.in_flight.pop(), approval, host.project.outlook()) {
                (Some(effect), ..) => host.result(effect, true),
                (
                    _,
                    _,
                    Outlook::Reported | Outlook::Stopped | Outlook::Paused | Outlook::Limited,
                ) => Input::Run { message: Some(draft("pm", Priority::P3)) },
                (_, Some(approval), _) => Input::Answer { approval, verdict: Verdict::Allow },
                _ if host.world.audit.active.is_empty() => {
                    assert_eq!(
                        host.world.audit.pending,
                        BTreeMap::new(),
                        "signals were never delivered"
                    );
                    return host.world.audit;
                }
                _ => {
                    host.world.now = host.project.next_deadline().expect("an activation is stuck");
                    Input::Tick
                }
            };
            host.step(&input);
        }
        panic!("the team never went quiet");
    }
}

fn simulate(seed: u64) -> BTreeSet<String> {
    let world = World {
        rng: Rng::with_seed(seed),
        now: Timestamp(0),
        last_reply: ContentId(0),
        disk: Disk::default(),
        audit: Audit::default(),
    };
    let mut host = Host::start(world);
    let mut replica = Project::default();
    let mut seen = BTreeSet::new();
    let mut opening = vec![
        Input::HostStarted,
        Input::Run { message: None },
        Input::Configure(config(seed.is_multiple_of(2), BUDGET)),
    ];
    for _ in 0..COMMITS {
        let input = opening.pop().or_else(|| host.quote()).unwrap_or_else(|| host.anything());
        let before = host.world.clone();
        let decided = host.commit(&input);
        assert_eq!(
            before.disk.open().apply(before.now, &input),
            decided,
            "a reopened project decides otherwise"
        );
        let Ok(decision) = decided else { continue };
        let journalled = serde_json::from_str(&serde_json::to_string(&input).unwrap()).unwrap();
        assert_eq!(
            replica.apply(before.now, &journalled).as_ref(),
            Ok(&decision),
            "a replay decides otherwise"
        );

        let committed = host.world.clone();
        host.act(&decision.effects);
        // Killed before the commit, between the commit and its effects, and with the effects under way.
        for world in [before, committed, host.world.clone()]
            .into_iter()
            .filter(|world| world.disk.head.hosted)
        {
            seen.extend(Host::recover(world).seen);
        }
    }
    seen
}

#[test]
fn a_kill_at_any_commit_loses_nothing_and_repeats_nothing() {
    let seeds =
        std::env::var("VOLERY_SIMULATION_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let seen: BTreeSet<String> =
        (0..seeds).inspect(|seed| println!("seed {seed}")).flat_map(simulate).collect();
    let expected = [
        "Denied",
        "Done",
        "HopsWithoutProgress",
        "Interrupted",
        "Joined",
        "NotStarted",
        "Refused",
        "RepeatedCalls",
        "Sent",
        "Submitted",
        "Unanswered",
        "Unknown",
        "Usd",
        "Waiting",
    ];
    assert_eq!(Vec::from_iter(seen), expected);
}
