//! Submits tasks by hand, and plays their coding CLIs and worktrees. An id is an agent's or a task's.

use serde_json::json;
use volery_core::*;
use volery_spec::{AgentId, AgentKind, Position, TaskId, TaskPriority, Tool, Workspace};

use crate::harness::{Rig, TEXT};

pub const WORDS: ContentId = ContentId(900);
pub const REPORT: ContentId = ContentId(901);
pub const CHECKS: ContentId = ContentId(902);

pub fn cli() -> TaskDefinition {
    TaskDefinition {
        objective: TEXT,
        brief: TEXT,
        role: None,
        role_reason: None,
        kind: "codex".into(),
        model: None,
        options: Default::default(),
        bypass: false,
        pane: None,
        cwd: Default::default(),
        worktree: false,
        from: Vec::new(),
        team: None,
        position: None,
        priority: TaskPriority::Normal,
        timeout_ms: None,
        metadata: None,
        may_delegate: false,
        depth: 0,
        has_baseline: false,
        unattended: false,
        checks: Vec::new(),
        own_checks: Vec::new(),
        output_schema: None,
        tries: None,
        fallbacks: Vec::new(),
        item: None,
        reviews: None,
    }
}

pub fn built_in() -> TaskDefinition {
    TaskDefinition { kind: AgentKind::BUILT_IN.into(), ..cli() }
}

pub fn pane() -> TaskDefinition {
    TaskDefinition { pane: Some(json!("pane")), ..cli() }
}

pub fn in_tree(from: &[&str], definition: TaskDefinition) -> TaskDefinition {
    TaskDefinition {
        worktree: true,
        from: from.iter().map(|id| (*id).into()).collect(),
        ..definition
    }
}

/// In the team `tm_1`.
pub fn member(position: Position, definition: TaskDefinition) -> TaskDefinition {
    let may_delegate = definition.may_delegate || position == Position::Coordinator;
    TaskDefinition {
        team: Some("tm_1".into()),
        position: Some(position),
        may_delegate,
        ..definition
    }
}

pub fn submit(id: &str, definition: TaskDefinition) -> TaskOp {
    TaskOp::Submit { id: id.into(), definition: Box::new(definition) }
}

pub fn steer(task: &str) -> TaskOp {
    TaskOp::Steer { task: task.into(), body: TEXT, is_handoff: false }
}

pub fn report(task: &str, kind: &str) -> TaskOp {
    let report = TaskReport { kind: kind.into(), message: REPORT, payload: None, verdict: None };
    TaskOp::Report { task: task.into(), report }
}

pub fn review(task: &str, verdict: ReviewVerdict) -> TaskOp {
    let (kind, verdict) = (ReportKind::Completed, Some(verdict));
    let report = TaskReport { kind, message: REPORT, payload: None, verdict };
    TaskOp::Report { task: task.into(), report }
}

pub fn settled(
    task: TaskId,
    settlement: u32,
    changes: Option<Result<CommittedChanges, volery_spec::StepFailure>>,
    checks: Option<Checks>,
) -> Input {
    let findings = Findings::default();
    Input::Settled { task, settlement, changes, checks, findings, touched_config: false }
}

pub fn cli_session() -> CliSession {
    CliSession { kind: "codex".into(), data: "thread".into() }
}

/// One that leaves the sandbox asks, unless a rule answers it.
pub fn request_to(tool: Tool, leaves_sandbox: bool) -> CallFacts {
    let escape = leaves_sandbox.then_some(Escape::Unsandboxed);
    CallFacts {
        tool: tool.into(),
        workspace: Workspace::Private,
        escape,
        touches: Default::default(),
        exposure: None,
    }
}

impl Rig {
    pub fn with_slots(slots: u32) -> Self {
        Self::new(json!({"limits": {"concurrent_activations": slots}}))
    }

    #[track_caller]
    pub fn user(&mut self, op: TaskOp) -> Vec<Effect> {
        self.apply(Input::Task { by: None, op })
    }

    #[track_caller]
    pub fn by(&mut self, asker: &str, op: TaskOp) -> Vec<Effect> {
        self.apply(Input::Task { by: Some(asker.into()), op })
    }

    /// Why the input is refused. It must have changed nothing.
    #[track_caller]
    pub fn refuses(&mut self, input: Input) -> String {
        self.project.mark_saved();
        let refusal = self.try_apply(input).unwrap_err();
        assert_eq!(self.project.changes().count(), 0);
        refusal.to_string()
    }

    #[track_caller]
    pub fn refuses_op(&mut self, by: Option<&str>, op: TaskOp) -> String {
        self.refuses(Input::Task { by: by.map(Into::into), op })
    }

    #[track_caller]
    pub fn report(&mut self, task: &str, kind: &str) -> Vec<Effect> {
        self.by(task, report(task, kind))
    }

    /// Submits a task for the user, and has its CLI begin.
    #[track_caller]
    pub fn launch(&mut self, task: &str, definition: TaskDefinition) {
        self.user(submit(task, definition));
        self.begin(task);
    }

    pub fn id(&self, id: &str) -> AgentId {
        self.project.task(id).map_or(id.into(), |task| task.agent.clone())
    }

    pub fn progress(&self, task: &str) -> &TaskProgress {
        &self.project.task(task).unwrap().progress
    }

    pub fn status(&self, task: &str) -> TaskStatus {
        self.progress(task).status
    }

    fn activation(&self, id: &str) -> Option<&Activation> {
        self.project.agent(self.id(id).as_str())?.activation()
    }

    pub fn is_in_turn(&self, id: &str) -> bool {
        self.activation(id).is_some_and(|activation| activation.phase == Phase::Turn)
    }

    #[track_caller]
    pub fn unacked(&self, id: &str) -> Vec<SignalId> {
        let coding = self.activation(id).unwrap().coding.as_ref().unwrap();
        coding.unacked().map(|signal| signal.id).collect()
    }

    #[track_caller]
    pub fn event(&mut self, id: &str, event: CoderEvent) -> Vec<Effect> {
        let agent = self.id(id);
        let request = self.agent(agent.as_str()).last_request;
        self.apply(Input::Coder { agent, request, event })
    }

    /// Its worktree is made if it waits for one; its CLI starts, and hears what it was given.
    #[track_caller]
    pub fn begin(&mut self, id: &str) {
        let (agent, activation) = (self.id(id), self.activation(id).unwrap());
        if activation.phase == Phase::Preparing {
            let (activation, tree) = (activation.id, Ok(Some(Worktree::default())));
            self.apply(Input::Prepared { agent: agent.clone(), activation, tree });
        }
        self.event(id, CoderEvent::Spawned);
        self.apply(Input::CliSessionSaved { agent, cli_session: cli_session() });
        self.hear(id);
    }

    #[track_caller]
    pub fn hear(&mut self, id: &str) {
        self.event(id, CoderEvent::Acked(self.unacked(id)));
    }

    #[track_caller]
    pub fn end_turn(&mut self, id: &str, how: TurnEnd) -> Vec<Effect> {
        self.event(id, CoderEvent::Ended { how, touched_config: false })
    }

    #[track_caller]
    pub fn answer(&mut self, id: &str) -> Vec<Effect> {
        self.end_turn(id, TurnEnd::Answered(Some(WORDS)))
    }

    /// Reports completion, and ends the turn.
    #[track_caller]
    pub fn complete(&mut self, task: &str) -> Vec<Effect> {
        self.report(task, "completed");
        self.answer(task)
    }

    /// Commits the task's worktree, if it has one, and runs the checks that are due.
    #[track_caller]
    pub fn settle(&mut self, task: &str, passed: bool) -> Vec<Effect> {
        let TaskProgress { settlements: settlement, tree, .. } = self.progress(task).clone();
        let changes =
            tree.map(|_| Ok(CommittedChanges { commit: settlement.to_string(), files: TEXT }));
        let task = task.into();
        let checks =
            self.project.checks_due(&task).first().map(|_| Checks { passed, output: CHECKS });
        self.apply(settled(task, settlement, changes, checks))
    }

    /// Kills the host, and starts another.
    pub fn crash(&mut self) -> Vec<Effect> {
        self.apply(Input::HostLost);
        self.apply(Input::HostStarted)
    }

    /// The kinds of the messages to it.
    pub fn mail(&self, id: &str) -> Vec<MessageKind> {
        let to = Address::Agent(self.id(id));
        self.messages().iter().filter(|message| message.to == to).map(|it| it.kind).collect()
    }

    pub fn count(&self, is_it: impl Fn(&EventKind) -> bool) -> usize {
        self.events.iter().filter(|event| is_it(&event.kind)).count()
    }
}
