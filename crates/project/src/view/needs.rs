//! Why a task cannot go on by itself, and the command that answers it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Agent, Approval, ApprovalId, Need, Phase, Subject, Task, TaskStatus};
use volery_spec::{AgentId, TaskId};

use super::phrases::call_words;
use super::{LimitView, Time, View, limits};
use crate::Error;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NeedView {
    pub task_id: TaskId,
    pub kind: NeedKind,
    /// The task's question, the call that needs approval, what its pane shows, or the limit.
    pub message: String,
    pub command: String,
    /// When `permissions.answer_within` refuses it, and the task goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_at: Option<Time>,
    #[serde(skip)]
    pub approval_id: Option<ApprovalId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NeedKind {
    Help,
    Blocked,
    Approval,
    Dialog,
    Limit,
    /// Its backlog cannot get to it.
    Backlog,
}

impl NeedKind {
    /// Whether a message answers it, so that an agent can.
    pub fn is_for_steering(self) -> bool {
        matches!(self, Self::Help | Self::Blocked)
    }
}

/// The approvals and limits that hold tasks up, which are not in the tasks' own rows. They are read
/// once for any number of tasks.
pub struct Blockers {
    /// The oldest open approval of each task or chat, including those of its sub-agents.
    approvals: BTreeMap<AgentId, Approval>,
    /// The limit that holds each task or chat.
    limits: BTreeMap<AgentId, LimitView>,
    project_limit: Option<LimitView>,
}

impl View {
    pub fn blockers(&self) -> Result<Blockers, Error> {
        let top = |id: &AgentId, agent: &Agent| agent.ancestors().first().unwrap_or(id).clone();
        let mut approvals = BTreeMap::new();
        for approval in self.journal.approvals()? {
            if let Some(agent) = approval.agent()
                && let Some(row) = self.journal.agent(agent)?
            {
                approvals.entry(top(agent, &row)).or_insert(approval);
            }
        }
        let (held, limit) = (self.journal.held_agents()?, self.journal.head()?.limit);
        if held.is_empty() && limit.is_none() {
            return Ok(Blockers { approvals, limits: BTreeMap::new(), project_limit: None });
        }
        let project = self.project()?;
        let words = |limit, agent| limits::explain(&project, limit, agent);
        let limits = held.iter().filter_map(|(id, agent)| match agent.activation()?.phase {
            Phase::Held(limit) => Some((top(id, agent), words(limit, Some(id)))),
            _ => None,
        });
        let project_limit = limit.map(|limit| words(limit, None));
        Ok(Blockers { approvals, limits: limits.collect(), project_limit })
    }

    /// Whether a coding CLI is in a turn. A limit cannot pause it until the turn ends, by which
    /// time it may be done.
    fn is_in_turn(&self, task: &Task) -> Result<bool, Error> {
        let agent = self.journal.agent(&task.agent)?;
        Ok(agent.as_ref().and_then(Agent::activation).is_some_and(|open| open.phase == Phase::Turn))
    }

    pub(super) fn limits_on<'a>(
        &self,
        task: &Task,
        blockers: &'a Blockers,
    ) -> Result<impl Iterator<Item = &'a LimitView> + use<'a>, Error> {
        let shared = match &blockers.project_limit {
            Some(limit) if !self.is_in_turn(task)? => Some(limit),
            _ => None,
        };
        Ok(shared.into_iter().chain(blockers.limits.get(&task.agent)))
    }

    pub fn need(&self, task: &Task, blockers: &Blockers) -> Result<Option<NeedView>, Error> {
        let is_held = task.definition.item.is_some() && task.progress.status == TaskStatus::Queued;
        let team = task
            .definition
            .team
            .as_ref()
            .filter(|_| is_held)
            .map(|id| self.team_named(id.as_str()));
        match team.transpose()?.filter(|team| team.completed_at.is_some()) {
            Some(team) => Ok(Some(NeedView {
                task_id: task.id.clone(),
                kind: NeedKind::Backlog,
                message: "Its backlog is halted, or a task that it comes after did not land."
                    .into(),
                command: format!("volery backlog status {}", team.id),
                refused_at: None,
                approval_id: None,
            })),
            None => self.own_need(task, blockers),
        }
    }

    /// Leaves out what holds its backlog up.
    pub(super) fn own_need(
        &self,
        task: &Task,
        blockers: &Blockers,
    ) -> Result<Option<NeedView>, Error> {
        let (id, progress, project) = (&task.id, &task.progress, self.dir.name());
        let steer = || format!("volery task steer {id} MESSAGE");
        let limit = self.limits_on(task, blockers)?.find(|limit| limit.resumes_at.is_none());
        let (kind, message, command) = match progress.need {
            _ if progress.status == TaskStatus::Blocked => {
                (NeedKind::Blocked, self.summary(task)?.unwrap_or_default(), steer())
            }
            _ if !progress.status.is_live() || progress.claim.is_some() => return Ok(None),
            _ if let Some(Approval { id: approval, subject, .. }) =
                blockers.approvals.get(&task.agent) =>
            {
                (
                    NeedKind::Approval,
                    match subject {
                        Subject::Call { call, .. } => call_words(&self.journal.call(*call)?),
                        Subject::Site { site, .. } => format!("reach {site}"),
                        Subject::Config(_) | Subject::Sender(_) => String::new(),
                    },
                    format!("volery approvals -p {project} allow {approval}"),
                )
            }
            Some(Need::Dialog(screen)) => {
                (NeedKind::Dialog, self.text(screen)?, format!("volery task attach {id}"))
            }
            Some(Need::Help(question)) => (NeedKind::Help, self.text(question)?, steer()),
            None if let Some(limit) = limit => {
                (NeedKind::Limit, limit.message.clone(), format!("volery task resume -p {project}"))
            }
            None => return Ok(None),
        };
        let approval = blockers.approvals.get(&task.agent);
        let asked_at = match kind {
            NeedKind::Approval => approval.map(|approval| approval.asked_at),
            NeedKind::Help if task.definition.pane.is_none() => progress.asked_at,
            _ => None,
        };
        let refused_at = match asked_at {
            Some(at) => self.spec()?.permissions.patience().map(|span| Time(at.plus(span.0))),
            None => None,
        };
        let approval_id = approval.map(|approval| approval.id);
        Ok(Some(NeedView { task_id: id.clone(), kind, message, command, refused_at, approval_id }))
    }
}

impl NeedView {
    /// What a model is to do about it.
    pub fn advice(&self) -> String {
        let Self { task_id, command, .. } = self;
        match self.kind {
            NeedKind::Help => format!("{task_id} asks for help. Answer it with steer_task."),
            NeedKind::Blocked => format!("{task_id} is blocked. Steer it or cancel it."),
            _ => format!("{task_id} needs the user, who can answer with `{command}`."),
        }
    }
}
