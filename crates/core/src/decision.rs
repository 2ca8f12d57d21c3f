//! What the core gives back for an input: events to commit, and effects to carry out afterwards.

use volery_spec::{AgentId, TaskId};

use crate::{AbandonedRequest, ActivationId, AgendaAnswer, CallFacts, CallId, Event, RequestId};

/// What an input led to.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
    /// The result of a plan or schedule call by the user, a coding CLI or a script.
    pub answer: Option<Box<AgendaAnswer>>,
    /// Requests that were given up in flight. If there are any, the next input must be a
    /// `ChargeOp::Book` for them.
    pub abandoned: Vec<AbandonedRequest>,
}

/// Work for the host, to be started only after the commit.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    CallModel {
        agent: AgentId,
        request: RequestId,
    },
    RunTool {
        agent: AgentId,
        call: CallId,
        facts: CallFacts,
    },
    /// Ends whatever is in flight for the agent.
    Abort {
        agent: AgentId,
    },
    StopProcess {
        agent: AgentId,
        number: u32,
    },
    /// Starts the agent's coding CLI, or finds its pane again.
    StartTurn {
        agent: AgentId,
        request: RequestId,
    },
    /// Passes on the signals that the CLI has not been given.
    Steer {
        agent: AgentId,
        request: RequestId,
    },
    Reply {
        agent: AgentId,
        request: RequestId,
        call: CallId,
        denial: Option<String>,
    },
    /// Asks the CLI to end its turn, which it then reports.
    Halt {
        agent: AgentId,
        request: RequestId,
    },
    /// Lets a coding CLI's model call go with this output cap, or with `None`, refuses it.
    AnswerCall {
        id: u64,
        cap: Option<u32>,
    },
    ClosePane(serde_json::Value),
    /// Makes or finds the agent's worktree, and a task's baseline.
    Prepare {
        agent: AgentId,
        activation: ActivationId,
    },
    /// Commits a configured agent's worktree.
    Commit {
        agent: AgentId,
    },
    /// Commits a task's worktree, and runs the checks that `checks_due` gives.
    Settle {
        task: TaskId,
        settlement: u32,
    },
    /// Runs the project's checks on the agent team's work.
    CheckReport {
        run: u64,
    },
    /// Takes the next step of the merge queue's batch: a trial merge, or the move of its target.
    Merge {
        step: u64,
    },
    /// Removes a task's worktree and branch, unless they hold work that is nowhere else.
    RemoveWorktree {
        agent: AgentId,
    },
}
