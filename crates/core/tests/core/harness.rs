//! Drives a project by hand, with a clock of its own.

use std::sync::Arc;

use serde_json::{Value, json};
use volery_core::*;
use volery_spec::{AgentId, Priority, Spec, Tool, Workspace};

/// `pm`, `a` and `b` hold every tool. `changes` is merged over that.
pub fn spec(changes: Value) -> Arc<Spec> {
    fn merge(base: &mut Value, change: Value) {
        match (base, change) {
            (Value::Object(base), Value::Object(change)) => {
                for (key, value) in change {
                    match value {
                        Value::Null => drop(base.shift_remove(&key)),
                        value => merge(base.entry(key).or_insert(Value::Null), value),
                    }
                }
            }
            (base, change) => *base = change,
        }
    }
    let mut spec = serde_json::to_value(Spec::default()).unwrap();
    let agent = json!({"tools": ["*"]});
    let team = json!({"name": "test", "task": "Work.", "tools": {"toolpacks": ["core", "shell"]}, "agents": {"pm": agent, "a": agent, "b": agent}});
    merge(&mut spec, team);
    merge(&mut spec, changes);
    Arc::new(serde_json::from_value(spec).unwrap())
}

pub const TEXT: ContentId = ContentId(0);

/// A dollar for each thousand tokens in, and two for each thousand out: at most $5 in all.
pub const QUOTE: RequestEstimate = RequestEstimate {
    job: ModelJob::Reply,
    bytes: 1000,
    likely_input: 250,
    max_input: 1000,
    window: 100_000,
    cap: 2000,
    can_grow: false,
    rates: Some(Rates {
        input: Usd(1_000_000_000_000),
        output: Usd(2_000_000_000_000),
        fee: Usd(0),
    }),
};

pub const RETRY: Remedy = Remedy::Retry { after_ms: 0, jitter: 0 };

pub fn draft(to: &str, priority: Priority) -> UnroutedMessage {
    UnroutedMessage { to: Some(to.into()), priority, body: TEXT }
}

pub fn send(to: &str, priority: Priority) -> Intent {
    Intent::Send(draft(to, priority))
}

pub fn facts(tool: Tool) -> Intent {
    act_in(tool, Workspace::Private, None)
}

pub fn act_in(tool: Tool, workspace: Workspace, escape: Option<Escape>) -> Intent {
    Intent::Execute(CallFacts {
        tool: tool.into(),
        workspace,
        escape,
        touches: Default::default(),
        exposure: None,
    })
}

pub fn task(agent: &str) -> Intent {
    Intent::Delegate(Delegation {
        tool: Tool::Task,
        agent: agent.into(),
        objective: TEXT,
        model: None,
        with_context: false,
    })
}

pub const WAIT: Intent = Intent::Wait { notify: None };
pub const SUBMIT: Intent = Intent::Submit { report: TEXT };

pub struct Rig {
    pub project: Project,
    pub now: Timestamp,
    pub events: Vec<Event>,
    /// Given to every request.
    pub estimate: RequestEstimate,
    /// What every reply uses.
    pub usage: Usage,
    /// The tokens that have arrived of a reply when it is cancelled.
    pub arrived: u64,
    /// Makes every call and result like the last. Otherwise each is new.
    pub is_stuck: bool,
    last_reply: ContentId,
}

impl Rig {
    pub fn configured(changes: Value) -> Self {
        let mut team = Self {
            project: Project::default(),
            now: Timestamp(0),
            events: Vec::new(),
            estimate: RequestEstimate { rates: None, ..QUOTE },
            usage: Usage { input: 100, output: 10, ..Usage::default() },
            arrived: 0,
            is_stuck: false,
            last_reply: ContentId(0),
        };
        team.apply(Input::Configure(spec(changes)));
        team
    }

    /// A project that is running and has a host, with nobody woken yet.
    pub fn new(changes: Value) -> Self {
        let mut team = Self::configured(changes);
        team.apply(Input::Start);
        team.apply(Input::HostStarted);
        team
    }

    pub fn try_apply(&mut self, input: Input) -> Result<Vec<Effect>, Refusal> {
        let decision = self.project.apply(self.now, &input)?;
        self.events.extend(decision.events);
        let mut effects = decision.effects;
        if !decision.abandoned.is_empty() {
            let rest = decision.abandoned.into_iter().filter_map(|it| it.rest(None, self.arrived));
            effects.extend(self.apply(Input::Charge(ChargeOp::Book(rest.collect()).into())));
        }
        let next = self.project.needs_estimate().next().cloned();
        if let Some(agent) = next {
            effects.extend(self.apply(Input::Estimated { agent, estimate: Ok(self.estimate) }));
        }
        Ok(effects)
    }

    #[track_caller]
    pub fn apply(&mut self, input: Input) -> Vec<Effect> {
        self.try_apply(input).unwrap()
    }

    #[track_caller]
    pub fn tell(&mut self, to: &str, priority: Priority) {
        self.apply(Input::Send(draft(to, priority)));
    }

    pub fn wake(&mut self, agent: &str) {
        self.tell(agent, Priority::P3);
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint(if self.is_stuck { 1 } else { self.events.len() as u32 })
    }

    /// Replies with these calls. With no intents, the reply is text alone.
    #[track_caller]
    pub fn reply(&mut self, agent: &str, intents: impl Into<Vec<Intent>>) -> Vec<Effect> {
        self.reply_with(agent, intents.into(), false)
    }

    #[track_caller]
    pub fn reply_with(
        &mut self,
        agent: &str,
        intents: Vec<Intent>,
        truncated: bool,
    ) -> Vec<Effect> {
        let calls = intents.into_iter().map(|intent| (intent, self.fingerprint())).collect();
        let reply = ReplyMeta { id: self.last_reply.issue(), has_text: true, truncated, calls };
        self.apply(Input::ModelReplied {
            agent: agent.into(),
            request: self.agent(agent).last_request,
            reply,
            usage: self.usage,
        })
    }

    #[track_caller]
    pub fn fail(&mut self, agent: &str, remedy: Remedy) {
        let request = self.agent(agent).last_request;
        self.apply(Input::ModelFailed {
            agent: agent.into(),
            request,
            error: "out\nof order".into(),
            remedy,
            billed: None,
            reported: None,
        });
    }

    #[track_caller]
    pub fn finish_call(&mut self, agent: &str, index: usize) -> Vec<Effect> {
        let call =
            CallId { reply: self.agent(agent).activation().unwrap().round().unwrap().reply, index };
        self.apply(Input::ToolFinished {
            agent: agent.into(),
            call,
            output: TEXT,
            fingerprint: Fingerprint(0),
            failed: false,
            exit_code: None,
            touched_config: false,
        })
    }

    /// Moves the clock to the next timer and fires it. Returns how long that took.
    #[track_caller]
    pub fn next_timer(&mut self) -> u64 {
        let waited = self.project.next_deadline().unwrap().since(self.now);
        self.now = self.now.plus(waited);
        self.apply(Input::Tick);
        waited
    }

    pub fn agent(&self, id: &str) -> &Agent {
        self.project.agent(id).unwrap()
    }

    pub fn flight(&self, id: &str) -> Option<InFlightRequest> {
        self.project.flight(&id.into(), self.project.agent(id)?.last_request)
    }

    pub fn is_thinking(&self, id: &str) -> bool {
        self.flight(id).is_some()
    }

    pub fn warnings(&self, agent: &str) -> Vec<Warning> {
        self.of(agent)
            .filter_map(|kind| {
                if let EventKind::Warned { warning } = kind { Some(*warning) } else { None }
            })
            .collect()
    }

    pub fn limits_reached(&self) -> Vec<Limit> {
        self.events
            .iter()
            .filter_map(|event| {
                if let EventKind::LimitReached { limit } = event.kind { Some(limit) } else { None }
            })
            .collect()
    }

    pub fn of<'a>(&'a self, agent: &str) -> impl Iterator<Item = &'a EventKind> + use<'a> {
        let agent = Some(AgentId::from(agent));
        self.events.iter().filter(move |event| event.agent == agent).map(|event| &event.kind)
    }

    /// Each delivery to the agent.
    pub fn deliveries(&self, agent: &str) -> Vec<Vec<Signal>> {
        let signals = |kind: &EventKind| match kind {
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => Some(signals.clone()),
            _ => None,
        };
        self.of(agent).filter_map(signals).collect()
    }

    /// Each delivery, as its message ids. Any other signal is 0.
    pub fn received(&self, agent: &str) -> Vec<Vec<u64>> {
        let id =
            |signal: &Signal| if let Cause::Message { id, .. } = signal.cause { id.0 } else { 0 };
        self.deliveries(agent).iter().map(|signals| signals.iter().map(id).collect()).collect()
    }

    pub fn outcomes(&self, agent: &str) -> Vec<ToolOutcome> {
        let outcome = |kind: &EventKind| {
            if let EventKind::ToolCompleted { outcome, .. } = kind {
                Some(outcome.clone())
            } else {
                None
            }
        };
        self.of(agent).filter_map(outcome).collect()
    }

    pub fn messages(&self) -> Vec<Message> {
        let message = |event: &Event| {
            if let EventKind::MessageCreated(message) = &event.kind {
                Some(message.clone())
            } else {
                None
            }
        };
        self.events.iter().filter_map(message).collect()
    }

    /// Each message as `sender>recipient priority`.
    pub fn routes(&self) -> Vec<String> {
        self.messages()
            .iter()
            .map(|message| format!("{}>{} {}", message.from, message.to, message.priority))
            .collect()
    }
}

pub fn refused(outcome: &ToolOutcome) -> &str {
    let ToolOutcome::Refused(reason) = outcome else { panic!("{outcome:?} is no refusal") };
    reason
}
