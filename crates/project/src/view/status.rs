//! The project at a glance: each agent, and why it is awake or what it waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    Agent, AgentState, CallState, ContextUsage, ModelJob, Outlook, Phase, Project, Role, Round,
    Status, TimerPurpose, Usage,
};
use volery_spec::AgentId;

use super::event_text::span;
use super::{
    ApprovalView, BudgetView, LimitView, PlanView, RefusedView, ScheduleView, TaskState, Time,
    View, limits,
};
use crate::Error;

#[derive(Debug, Serialize, JsonSchema)]
pub struct StatusView {
    pub name: String,
    pub status: Status,
    pub outlook: Outlook,
    /// Whether a process is running the project.
    pub hosted: bool,
    pub root: PathBuf,
    pub state_folder: PathBuf,
    pub usage: Usage,
    pub usage_by_model: BTreeMap<String, Usage>,
    /// The usage of tasks, which is not part of any configured agent's.
    pub task_usage_by_model: BTreeMap<String, Usage>,
    /// The usage of the user's own calls, such as those of `volery kb index`.
    pub user_usage_by_model: BTreeMap<String, Usage>,
    pub task_counts: BTreeMap<TaskState, usize>,
    pub plan: Option<PlanView>,
    /// The active schedules.
    pub schedules: Vec<ScheduleView>,
    pub budget: BudgetView,
    pub limits_reached: Vec<LimitView>,
    /// The user's messages that no agent has been given yet.
    pub unread_messages: usize,
    pub agents: Vec<AgentView>,
    pub approvals: Vec<ApprovalView>,
    /// Whether the agent team's approvals are refused, because its run is unattended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    /// What the agent team has been refused since it was last given work.
    #[serde(skip_serializing_if = "RefusedView::is_empty")]
    pub refused: RefusedView,
    pub has_report: bool,
    /// Why the agent team's report was last turned down, if that has used up its tries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_blocked_by: Option<String>,
    /// What keeps the bridges to chat platforms from working.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub platform_faults: Vec<super::PlatformFault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AgentView {
    pub id: AgentId,
    pub display_name: String,
    pub role: String,
    /// The agent that started this one, if it is a sub-agent.
    pub parent: Option<AgentId>,
    pub context: ContextUsage,
    pub status: AgentStatus,
    /// Whether the agent is in a turn that cannot continue, because of a pause, a limit, or no
    /// process running the project.
    pub held: bool,
    pub since: Time,
    /// What it is doing, or waiting for.
    pub detail: String,
    pub pending_signals: usize,
    pub usage: Usage,
    pub usage_by_model: BTreeMap<String, Usage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentStatus {
    Quiet,
    Running,
    Failed,
    /// No longer in the configuration. Its history and inbox are kept.
    Removed,
}

impl View {
    /// The caller says whether a host answers, since the journal cannot know that one was killed.
    pub fn status(&self, hosted: bool) -> Result<StatusView, Error> {
        let project = self.project()?;
        let spec = project.spec();
        let others = project
            .agents()
            .map(|(id, _)| id.clone())
            .filter(|id| spec.member(id.as_str()).is_none() || id.is_instance());
        let mut usage_by_model = project.head().task_usage.clone();
        for (model, usage) in &project.head().user_usage {
            *usage_by_model.entry(model.clone()).or_default() += *usage;
        }
        let mut agents = Vec::new();
        for id in spec.members().map(|member| member.id).chain(others) {
            let Some(agent) = project.agent(id.as_str()) else { continue };
            let member = spec.member(id.as_str());
            for (model, usage) in agent.usage.iter().filter(|_| !id.is_instance()) {
                *usage_by_model.entry(model.clone()).or_default() += *usage;
            }
            agents.push(AgentView {
                display_name: member
                    .as_ref()
                    .map_or(id.as_str(), |member| member.display_name())
                    .into(),
                role: match (&agent.role, &member) {
                    (Role::Member, member) => {
                        member.as_ref().map(|member| member.entry.role.clone()).unwrap_or_default()
                    }
                    (Role::Chat { .. }, _) => "chat".into(),
                    (Role::Sub(_), _) => "sub-agent".into(),
                    (Role::Task, _) => "task".into(),
                },
                parent: agent.ancestors().last().cloned(),
                context: agent.context_usage,
                status: match agent.state {
                    _ if member.is_none() => AgentStatus::Removed,
                    AgentState::Quiet => AgentStatus::Quiet,
                    AgentState::Running(_) => AgentStatus::Running,
                    AgentState::Failed { .. } => AgentStatus::Failed,
                },
                held: is_held(&project, &id, agent, hosted),
                since: Time(agent.since),
                detail: self.detail(&project, &id, agent, hosted)?,
                pending_signals: project.inbox(&id).count(),
                usage: agent.total_usage(),
                usage_by_model: agent.usage.clone(),
                id,
            });
        }
        let unread = project
            .agents()
            .flat_map(|(id, _)| project.inbox(id))
            .filter_map(|signal| signal.cause.users_message());
        let (blockers, mut task_counts) = (self.blockers()?, BTreeMap::new());
        for task in project.tasks() {
            *task_counts
                .entry(TaskState::of(task, self.need(task, &blockers)?.as_ref()))
                .or_default() += 1;
        }
        let blocked_by = project.head().report_checks.blocked_by.as_ref();
        Ok(StatusView {
            name: self.dir.name().into(),
            status: project.head().status,
            outlook: project.outlook(),
            hosted,
            root: self.dir.origin()?.root,
            state_folder: self.dir.path().into(),
            usage: usage_by_model.values().copied().sum(),
            usage_by_model,
            task_usage_by_model: project.head().task_usage.clone(),
            user_usage_by_model: project.head().user_usage.clone(),
            task_counts,
            plan: self.plans(&project, false)?.pop(),
            schedules: self.schedules(&project, false)?,
            budget: limits::budget(&project),
            limits_reached: limits::reached(&project),
            unread_messages: unread.collect::<BTreeSet<_>>().len(),
            agents,
            approvals: self.approvals()?,
            unattended: project.head().unattended.is_some(),
            refused: self.refused(&project.head().refused)?,
            platform_faults: super::platforms::faults(spec, project.head()),
            report_blocked_by: blocked_by.map(|why| self.journal.body(why)).transpose()?,
            has_report: project.head().report.is_some(),
        })
    }

    pub(super) fn detail(
        &self,
        project: &Project,
        id: &AgentId,
        agent: &Agent,
        hosted: bool,
    ) -> Result<String, Error> {
        let timer = project
            .timers_of(id)
            .filter(|timer| {
                !matches!(timer.purpose, TimerPurpose::Monitor { .. } | TimerPurpose::Signal { .. })
            })
            .min_by_key(|timer| timer.due);
        let wait = timer
            .filter(|_| project.head().status == Status::Running || !is_of_team(id, agent))
            .map(|timer| span(timer.due.since(crate::now())));
        let activation = match (&agent.state, wait) {
            (AgentState::Running(_), Some(wait)) if project.resumes_at(Some(id)).is_some() => {
                return Ok(format!("its budget has room in {wait}"));
            }
            (AgentState::Running(activation), Some(wait)) => {
                return Ok(format!("retries {} in {wait}", activation.model()));
            }
            (AgentState::Running(activation), None) => activation,
            (AgentState::Failed { error, .. }, Some(wait)) => {
                return Ok(format!("nudge in {wait}; {error}"));
            }
            (AgentState::Failed { error, .. }, None) => return Ok(error.clone()),
            (AgentState::Quiet, None)
                if let Some(due) = project.delayed_signals(id).map(|it| it.due).min() =>
            {
                return Ok(format!("signal in {}", span(due.since(crate::now()))));
            }
            (AgentState::Quiet, wait) => {
                return Ok(wait.map(|wait| format!("nudge in {wait}")).unwrap_or_default());
            }
        };
        for (id, call) in activation.round().into_iter().flat_map(Round::numbered) {
            match (call.state, call.intent.tool()) {
                (CallState::Asking(approval), Some(tool)) => {
                    return Ok(format!("waits for approval {approval}: {tool}"));
                }
                (CallState::Running, Some(tool)) if hosted => return self.call_line(id, &tool),
                _ => {}
            }
        }
        if let Some(open) = project.approvals().find(|open| open.agent() == Some(id)) {
            return Ok(format!("waits for approval {}", open.id));
        }
        Ok(match (&activation.phase, project.head().limit) {
            _ if hosted && activation.waits_for_tasks => "waits for other tasks".into(),
            (Phase::Turn, _) if hosted => format!("works in {}", activation.model()),
            (Phase::Preparing, _) if hosted => "sets up its workspace".into(),
            (Phase::Thinking(request), _)
                if hosted && request.estimate.job == ModelJob::Summary =>
            {
                "summarising".into()
            }
            (Phase::Thinking(_), _) if hosted => "thinking".into(),
            (Phase::Ready, _) if let Some(due) = project.resumes_at(None) => {
                format!("the budget has room in {}", span(due.since(crate::now())))
            }
            (&Phase::Held(limit), _) | (_, Some(limit)) => {
                format!("paused by {}", limits::key(limit))
            }
            (Phase::Round(_), _) if activation.is_blocked() => "waits for its sub-agents".into(),
            _ if is_held(project, id, agent, hosted) => "continues at the next run".into(),
            (Phase::Queued { .. }, _) => "waits for room in the budget".into(),
            _ => "waits for a free slot".into(),
        })
    }
}

/// Whether this is a member of the agent team or its sub-agent, and not part of a chat or a task.
fn is_of_team(id: &AgentId, agent: &Agent) -> bool {
    !agent.ancestors().first().unwrap_or(id).is_instance()
}

fn is_held(project: &Project, id: &AgentId, agent: &Agent, hosted: bool) -> bool {
    agent.activation().is_some_and(|activation| {
        !hosted
            || matches!(activation.phase, Phase::Held(_))
            || project.head().limit.is_some() && !activation.has_slot
            || project.head().paused && is_of_team(id, agent)
            || project.is_parked(agent)
    })
}
