//! Starting tasks and teams.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_project::{
    Caution, Error, TaskCommand, TaskRequest, TaskTimeout, TaskView, TeamRequest, TeamView,
};
use volery_spec::{AgentId, AgentKind, Position, TaskId, TeamId};

use crate::{
    CreateTeamArgs, ErrorReport, HostLink, Service, StartTeamArgs, SubmitArgs, SubmitTeamArgs,
    invalid,
};

/// The most tasks that one call can submit.
const MOST_TASKS: usize = 256;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Submitted {
    pub accepted: bool,
    #[serde(flatten)]
    pub task: TaskView,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TeamSubmitted {
    pub team_id: TeamId,
    pub accepted: Vec<Accepted>,
    pub rejected: Vec<Rejected>,
    pub warnings: Vec<Caution>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Accepted {
    pub index: usize,
    pub task_id: TaskId,
    pub agent_kind: AgentKind,
    pub role: Option<AgentId>,
    pub position: Option<Position>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Rejected {
    pub index: usize,
    pub error: ErrorReport,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TeamStarted {
    pub accepted: bool,
    pub team_id: TeamId,
    pub coordinator_task_id: TaskId,
    pub session_id: String,
    pub agent_kind: AgentKind,
    pub role: Option<AgentId>,
    pub model: Option<String>,
}

impl Service {
    pub async fn submit(&self, args: SubmitArgs) -> Result<Submitted, Error> {
        let task = self.submit_on(&mut self.link().await?, args).await?;
        Ok(Submitted { accepted: true, task })
    }

    async fn submit_on(
        &self,
        link: &mut HostLink<'_>,
        args: SubmitArgs,
    ) -> Result<TaskView, Error> {
        let team = args.team_id.as_deref().map(|id| self.team_id(Some(id))).transpose()?;
        let request = TaskRequest {
            objective: args.objective,
            context: args.context,
            constraints: args.constraints,
            inputs: args.inputs,
            expected_output: args.expected_output,
            role: args.role,
            agent_kind: args.agent_kind,
            model: args.model,
            adapter_options: args.adapter_options.unwrap_or_default(),
            cwd: if args.cwd.is_none() && team.is_some() { None } else { self.folder(args.cwd)? },
            worktree: args.worktree,
            from: args.from.iter().map(|id| self.task_id(Some(id))).collect::<Result<_, _>>()?,
            team,
            position: args.position,
            priority: args.priority,
            timeout: args.timeout_ms,
            unattended: args.unattended,
            metadata: args.metadata.map(Value::Object),
            checks: args.checks,
            output_schema: args.output_schema.map(Value::Object),
            tries: args.tries,
            fallbacks: args.fallbacks,
            by_person: self.is_person(),
        };
        let id = created(link.send(TaskCommand::Submit(Box::new(request))).await?.created.task)?;
        Ok(self.view()?.task(id.as_str())?.listed())
    }

    /// Each task is accepted or rejected by itself.
    pub async fn submit_to_team(&self, args: SubmitTeamArgs) -> Result<TeamSubmitted, Error> {
        if !(1..=MOST_TASKS).contains(&args.tasks.len()) {
            return Err(invalid(format!("`tasks` holds from 1 to {MOST_TASKS} tasks")));
        }
        let team_id = self.team_id(args.team_id.as_deref())?;
        let (mut accepted, mut rejected, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        let mut link = self.link().await?;
        for (index, task) in args.tasks.into_iter().enumerate() {
            let submitted = match &task.team_id {
                Some(own) if !team_id.as_str().starts_with(own) => {
                    Err(invalid("its `team_id` names another team"))
                }
                _ => {
                    let task = SubmitArgs { team_id: Some(team_id.to_string()), ..task };
                    self.submit_on(&mut link, task).await
                }
            };
            match submitted {
                Ok(TaskView { task_id, agent_kind, role, position, .. }) => {
                    warnings.extend(position.is_none().then(|| Caution {
                        code: "missing_team_position",
                        message: format!("task {index} has no position"),
                    }));
                    accepted.push(Accepted { index, task_id, agent_kind, role, position });
                }
                Err(error) => rejected.push(Rejected { index, error: error.into() }),
            }
        }
        Ok(TeamSubmitted { team_id, accepted, rejected, warnings })
    }

    pub async fn create_team(&self, args: CreateTeamArgs) -> Result<TeamView, Error> {
        let request = TeamRequest {
            title: Some(args.title),
            objective: args.objective,
            cwd: self.folder(args.cwd)?,
            worktrees: args.worktree,
            metadata: args.metadata.map(Value::Object),
        };
        let id = created(self.send(TaskCommand::CreateTeam(request)).await?.created.team)?;
        self.view()?.team(id.as_str())
    }

    pub async fn start_team(&self, args: StartTeamArgs) -> Result<TeamStarted, Error> {
        let team = TeamRequest {
            title: args.title,
            objective: Some(args.objective),
            cwd: self.folder(args.cwd)?,
            worktrees: args.worktree,
            metadata: None,
        };
        let own = args.coordinator.unwrap_or_default();
        let coordinator = Box::new(TaskRequest {
            role: own.role.or(args.coordinator_role),
            agent_kind: own.agent_kind.or(args.coordinator_agent_kind),
            model: own.model.or(args.coordinator_model),
            timeout: match own.timeout_ms {
                TaskTimeout::Configured => args.coordinator_timeout_ms,
                written => written,
            },
            unattended: args.unattended,
            adapter_options: own.adapter_options.unwrap_or_default(),
            by_person: self.is_person(),
            ..TaskRequest::default()
        });
        let command = TaskCommand::StartStrategy { strategy: args.strategy, team, coordinator };
        let new = self.send(command).await?.created;
        let task = self.view()?.task_named(created(new.task)?.as_str())?;
        Ok(TeamStarted {
            accepted: true,
            team_id: created(new.team)?,
            coordinator_task_id: task.id,
            session_id: self.dir.name().into(),
            agent_kind: task.definition.kind,
            role: task.definition.role,
            model: task.definition.model,
        })
    }

    /// As written, or else the caller's folder if that is in the project. An agent's is inherited.
    fn folder(&self, written: Option<PathBuf>) -> Result<Option<PathBuf>, Error> {
        match (self.here.as_ref().filter(|_| !self.is_agent()), written) {
            (None, written) => Ok(written),
            (Some(here), Some(written)) => Ok(Some(here.join(written))),
            (Some(here), None) => {
                let top = self.top()?;
                Ok(here.starts_with(top).then(|| here.clone()))
            }
        }
    }

    /// The folder that agents work in.
    pub(super) fn top(&self) -> Result<PathBuf, Error> {
        Ok(self.dir.checkout(&*self.view()?.spec()?, &self.dir.origin()?.root))
    }
}

pub(super) fn created<T>(id: Option<T>) -> Result<T, Error> {
    id.ok_or_else(|| Error::HostLost("it did not say what it made".into()))
}
