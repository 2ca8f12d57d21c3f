//! Carries out a command about tasks: checks its text, stores that, and has the core decide.

use volery_core::{Input, Refusal, ReportKind, TaskOp, TaskReport, TeamSettings};
use volery_project::{Created, ReportRequest, TaskCommand, TaskRequest, TeamRequest};
use volery_spec::{AgentId, Position, TeamId, text};

use super::definition::Submitter;
use super::submission::{Placement, checked, define, keep, keep_json, new_id};
use super::{backlog, scheduled};
use crate::committer::Committer;

const TITLE_CHARS: usize = 120;
const KIND_BYTES: usize = 64;

pub(crate) fn handle(
    committer: &mut Committer,
    by: Option<&AgentId>,
    command: TaskCommand,
) -> Result<Created, Refusal> {
    let op = match command {
        TaskCommand::Submit(request) => {
            let parent = by.and_then(|id| committer.project().task_of(id));
            let team =
                request.team.clone().or(parent.and_then(|task| task.definition.team.clone()));
            let settings =
                team.as_ref().map(|id| committer.project().known_team(id)).transpose()?;
            let team = team.zip(settings.map(|team| team.settings.clone()));
            let (id, definition) =
                define(committer, by, &request, team.as_ref(), Placement::default())?;
            TaskOp::Submit { id, definition }
        }
        TaskCommand::CreateTeam(request) => {
            let id = new_team()?;
            let settings = Box::new(settings(committer, by, &id, request)?);
            TaskOp::CreateTeam { id, settings }
        }
        TaskCommand::RunBacklog(request) => {
            let run = backlog::run(committer, *request)?;
            let team = Some(run.team.clone());
            decide(committer, by, TaskOp::RunBacklog(Box::new(run)))?;
            return Ok(Created { team, ..Created::default() });
        }
        TaskCommand::Schedule { .. } if by.is_some() => {
            return Err(Refusal::Forbidden("only the user may schedule a task".into()));
        }
        TaskCommand::Schedule { tool, arguments, task } => {
            return scheduled::add(committer, tool, &arguments, &task);
        }
        TaskCommand::Continue { task, text } => {
            TaskOp::Continue { task, body: keep(committer, "message", &text)? }
        }
        TaskCommand::StartStrategy { strategy, team, coordinator } => {
            return start_strategy(committer, by, &strategy, team, *coordinator);
        }
        TaskCommand::Steer { task, text, is_handoff } => {
            let text = if is_handoff {
                format!("[HANDOFF]\n{}", checked("message", &text)?)
            } else {
                text
            };
            TaskOp::Steer { task, body: keep(committer, "message", &text)?, is_handoff }
        }
        TaskCommand::Cancel(task) => TaskOp::Cancel(task),
        TaskCommand::Report { task, report } => {
            let report = kept_report(committer, &report)?;
            let claims_completion = report.kind == ReportKind::Completed;
            let outcome = decide(committer, by, TaskOp::Report { task, report });
            if claims_completion && matches!(outcome, Err(Refusal::NotNow(_))) {
                committer.discard_kept();
                // Refused unless it came too early.
                let _ = decide(committer, by, TaskOp::ReportedEarly);
            }
            return outcome;
        }
        TaskCommand::Forget(task) => TaskOp::Forget(task),
        TaskCommand::Note { team, task, position, report } => {
            TaskOp::Note { team, task, position, report: kept_report(committer, &report)? }
        }
        TaskCommand::ForgetTeam(team) => TaskOp::ForgetTeam(team),
        TaskCommand::Merge { owners, team, runs_checks, checked_out } => {
            TaskOp::Merge { owners, team, runs_checks, checked_out }
        }
        TaskCommand::Waiting(waits) => TaskOp::Waiting(waits),
        TaskCommand::Resume => TaskOp::Resume,
    };
    decide(committer, by, op)
}

fn decide(committer: &mut Committer, by: Option<&AgentId>, op: TaskOp) -> Result<Created, Refusal> {
    let input = match by {
        Some(agent) if agent.task().is_none() => Input::AgentTask { agent: agent.clone(), op },
        _ => Input::Task { by: by.and_then(AgentId::task).map(Into::into), op },
    };
    committer.decide(input).map(Created::of)
}

fn start_strategy(
    committer: &mut Committer,
    by: Option<&AgentId>,
    name: &str,
    team: TeamRequest,
    coordinator: TaskRequest,
) -> Result<Created, Refusal> {
    let spec = committer.project().spec().clone();
    let strategy = spec.strategies.get(name).ok_or_else(|| {
        let names = spec.strategies.keys().map(String::as_str);
        Refusal::UnknownStrategy(volery_project::wording::unknown("strategy", name, names))
    })?;
    let objective = checked("objective", team.objective.as_deref().unwrap_or_default())?.to_owned();
    let title = team.title.clone().unwrap_or_else(|| format!("{name}: {objective}"));
    let id = new_team()?;
    let settings = TeamSettings {
        strategy: Some(name.into()),
        checks: if strategy.checks.is_empty() { &spec.checks } else { &strategy.checks }.clone(),
        may_skip_checks: strategy.autonomy.allow_skip_checks == Some(true),
        unattended: Submitter::of(committer, by, None)?.is_unattended(&coordinator),
        requires_reviewer: strategy.autonomy.require_reviewer == Some(true),
        ..settings(committer, by, &id, TeamRequest { title: Some(title), ..team })?
    };
    let mission = volery_project::wording::strategy_prompt(name, strategy, &objective);
    let request = TaskRequest { objective, position: Some(Position::Coordinator), ..coordinator };
    // Resolved first, so that a coordinator that cannot start leaves no team behind.
    let placement = Placement { mission: Some(&mission), ..Placement::default() };
    let (task, definition) =
        define(committer, by, &request, Some(&(id.clone(), settings.clone())), placement)?;
    let submit = TaskOp::Submit { id: task, definition };
    let create = TaskOp::CreateTeam { id: id.clone(), settings: Box::new(settings) };
    decide(committer, by, create)?;
    Ok(Created { team: Some(id), ..decide(committer, by, submit)? })
}

fn settings(
    committer: &mut Committer,
    by: Option<&AgentId>,
    id: &TeamId,
    request: TeamRequest,
) -> Result<TeamSettings, Refusal> {
    Ok(TeamSettings {
        title: text::one_line(
            &committer
                .masked(checked("title", request.title.as_deref().unwrap_or_default())?.into()),
            TITLE_CHARS,
        ),
        cwd: Submitter::of(committer, by, None)?.folder(request.cwd.as_deref())?,
        objective: request.objective.map(|text| keep(committer, "objective", &text)).transpose()?,
        metadata: keep_json(committer, "metadata", request.metadata.as_ref())?,
        worktrees: request.worktrees,
        branch: Some(committer.dir().task_worktree(id.as_str()).1),
        ..TeamSettings::default()
    })
}

fn kept_report(committer: &mut Committer, request: &ReportRequest) -> Result<TaskReport, Refusal> {
    let kind = request.kind.as_str();
    let is_word = kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if kind.is_empty() || kind.len() > KIND_BYTES || !is_word {
        return Err(Refusal::Invalid(
            "the type is one lower-case word, such as `completed` or `progress`".into(),
        ));
    }
    Ok(TaskReport {
        kind: kind.into(),
        message: keep(committer, "message", &request.message)?,
        payload: keep_json(committer, "payload", request.payload.as_ref())?,
        verdict: request.verdict,
    })
}

fn new_team() -> Result<TeamId, Refusal> {
    Ok(new_id("tm_")?.as_str().into())
}
