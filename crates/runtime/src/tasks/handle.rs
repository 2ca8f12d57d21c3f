//! Carries out a command about tasks: checks its text, stores that, and has the core decide.

use serde_json::Value;
use volery_core::{
    Content, ContentId, Input, Refusal, TaskDefinition, TaskOp, TaskReport, TeamSettings,
};
use volery_project::{Created, ReportRequest, TaskCommand, TaskRequest, TeamRequest};
use volery_spec::{Position, TaskId, TeamId, text};

use super::brief;
use super::definition::{self, Submitter};
use crate::committer::Committer;

/// The most text in one field.
const TEXT_BYTES: usize = 1 << 20;
const TITLE_CHARS: usize = 120;
const KIND_BYTES: usize = 64;

pub(crate) fn handle(
    committer: &mut Committer,
    by: Option<TaskId>,
    command: TaskCommand,
) -> Result<Created, Refusal> {
    let op = match command {
        TaskCommand::Submit(request) => {
            let parent = by.as_ref().and_then(|id| committer.project().task(id.as_str()));
            let team =
                request.team.clone().or(parent.and_then(|task| task.definition.team.clone()));
            let settings =
                team.as_ref().map(|id| committer.project().known_team(id)).transpose()?;
            let team = team.zip(settings.map(|team| team.settings.clone()));
            submission(committer, by.as_ref(), &request, team, None)?
        }
        TaskCommand::CreateTeam(request) => TaskOp::CreateTeam {
            id: new_team()?,
            settings: Box::new(settings(committer, by.as_ref(), request)?),
        },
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
            TaskOp::Report { task, report: kept_report(committer, &report)? }
        }
        TaskCommand::Forget(task) => TaskOp::Forget(task),
        TaskCommand::Note { team, task, position, report } => {
            TaskOp::Note { team, task, position, report: kept_report(committer, &report)? }
        }
        TaskCommand::ForgetTeam(team) => TaskOp::ForgetTeam(team),
        TaskCommand::Merged { owner, into } => TaskOp::Merged { owner, into },
        TaskCommand::Waiting(waits) => TaskOp::Waiting(waits),
        TaskCommand::Resume => TaskOp::Resume,
    };
    committer.decide(Input::Task { by, op }).map(Created::of)
}

fn start_strategy(
    committer: &mut Committer,
    by: Option<TaskId>,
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
    let settings = TeamSettings {
        strategy: Some(name.into()),
        checks: strategy.checks.clone(),
        may_skip_checks: strategy.autonomy.allow_skip_checks == Some(true),
        unattended: Submitter::of(committer, by.as_ref(), None)?.is_unattended(&coordinator),
        requires_reviewer: strategy.autonomy.require_reviewer == Some(true),
        ..settings(committer, by.as_ref(), TeamRequest { title: Some(title), ..team })?
    };
    let (id, mission) =
        (new_team()?, volery_project::wording::strategy_prompt(name, strategy, &objective));
    let request = TaskRequest { objective, position: Some(Position::Coordinator), ..coordinator };
    // Resolved first, so that a coordinator that cannot start leaves no team behind.
    let submit = submission(
        committer,
        by.as_ref(),
        &request,
        Some((id.clone(), settings.clone())),
        Some(&mission),
    )?;
    let create = TaskOp::CreateTeam { id: id.clone(), settings: Box::new(settings) };
    committer.decide(Input::Task { by: by.clone(), op: create })?;
    Ok(Created { team: Some(id), ..Created::of(committer.decide(Input::Task { by, op: submit })?) })
}

/// `mission` stands in the brief in place of the objective.
fn submission(
    committer: &mut Committer,
    by: Option<&TaskId>,
    request: &TaskRequest,
    team: Option<(TeamId, TeamSettings)>,
    mission: Option<&str>,
) -> Result<TaskOp, Refusal> {
    let id = TaskId::from(new_id("t_")?.as_str());
    let objective = keep(committer, "objective", &request.objective)?;
    let metadata = keep_json(committer, "metadata", request.metadata.as_ref())?;
    let submitter = Submitter::of(committer, by, team.as_ref())?;
    let mut definition =
        TaskDefinition { metadata, ..definition::resolve(&submitter, &id, request, objective)? };
    let team_objective =
        team.as_ref().and_then(|(_, settings)| settings.objective).filter(|_| mission.is_none());
    let team_objective =
        team_objective.map(|team_objective| committer.text(team_objective)).transpose()?;
    let brief = brief::write(
        committer.project(),
        &id,
        request,
        &definition,
        mission,
        team_objective.as_deref(),
        team.as_ref().is_some_and(|(_, settings)| settings.worktrees),
    );
    if brief.len() > 2 * TEXT_BYTES {
        return Err(Refusal::Invalid(
            "the whole prompt holds at most 2 MiB; put longer text in a file".into(),
        ));
    }
    definition.brief = committer.keep(Content::Text(committer.masked(brief)));
    Ok(TaskOp::Submit { id, definition: Box::new(definition) })
}

fn settings(
    committer: &mut Committer,
    by: Option<&TaskId>,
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

fn checked<'a>(what: &str, text: &'a str) -> Result<&'a str, Refusal> {
    Err(Refusal::Invalid(match text {
        _ if text.trim().is_empty() => format!("the {what} is empty"),
        _ if text.len() > TEXT_BYTES => {
            format!("the {what} holds at most 1 MiB; put longer text in a file")
        }
        _ if text.contains('\0') => format!("the {what} holds a NUL byte; is it text?"),
        _ => return Ok(text),
    }))
}

fn keep(committer: &mut Committer, what: &str, text: &str) -> Result<ContentId, Refusal> {
    let text = committer.masked(checked(what, text)?.into());
    Ok(committer.keep(Content::Text(text)))
}

fn keep_json(
    committer: &mut Committer,
    what: &str,
    value: Option<&Value>,
) -> Result<Option<ContentId>, Refusal> {
    value.map(|value| keep(committer, what, &value.to_string())).transpose()
}

fn new_team() -> Result<TeamId, Refusal> {
    Ok(new_id("tm_")?.as_str().into())
}

/// Random, so that an id names one task among all projects.
fn new_id(prefix: &str) -> Result<String, Refusal> {
    let digits =
        volery_project::random_hex::<6>().map_err(|error| Refusal::NotReady(error.to_string()))?;
    Ok(format!("{prefix}{digits}"))
}
