//! Carries out a command about tasks: checks its text, stores that, and has the core decide.

use serde_json::Value;
use volery_core::*;
use volery_spec::{Position, TaskId, TeamId, text};

use super::order::{self, Setting};
use super::{ReportRequest, TaskCommand, TaskRequest, TeamRequest, brief};
use crate::Made;
use crate::host::Ledger;

/// The most text in one field.
const TEXT_BYTES: usize = 1 << 20;
const TITLE_CHARS: usize = 120;
const KIND_BYTES: usize = 64;

pub(crate) fn obey(
    ledger: &mut Ledger,
    by: Option<TaskId>,
    command: TaskCommand,
) -> Result<Made, Refusal> {
    let op = match command {
        TaskCommand::Submit(request) => {
            let asker = by.as_ref().and_then(|id| ledger.project().task(id.as_str()));
            let team = request.team.clone().or(asker.and_then(|task| task.order.team.clone()));
            let charter = team.as_ref().map(|id| ledger.project().known_team(id)).transpose()?;
            let team = team.zip(charter.map(|team| team.charter.clone()));
            submission(ledger, by.as_ref(), &request, team, None)?
        }
        TaskCommand::CreateTeam(request) => TaskOp::CreateTeam {
            id: new_team()?,
            charter: Box::new(charter(ledger, by.as_ref(), request)?),
        },
        TaskCommand::StartStrategy { strategy, team, coordinator } => {
            return start_strategy(ledger, by, &strategy, team, *coordinator);
        }
        TaskCommand::Steer { task, text, is_handoff } => {
            let text = if is_handoff {
                format!("[HANDOFF]\n{}", checked("message", &text)?)
            } else {
                text
            };
            TaskOp::Steer { task, body: keep(ledger, "message", &text)?, is_handoff }
        }
        TaskCommand::Cancel(task) => TaskOp::Cancel(task),
        TaskCommand::Report { task, report } => {
            TaskOp::Report { task, report: kept_report(ledger, &report)? }
        }
        TaskCommand::Forget(task) => TaskOp::Forget(task),
        TaskCommand::Note { team, task, position, report } => {
            TaskOp::Note { team, task, position, report: kept_report(ledger, &report)? }
        }
        TaskCommand::ForgetTeam(team) => TaskOp::ForgetTeam(team),
        TaskCommand::Merged { owner, into } => TaskOp::Merged { owner, into },
        TaskCommand::Waiting(waits) => TaskOp::Waiting(waits),
        TaskCommand::Resume => TaskOp::Resume,
    };
    ledger.decide(Input::Task { by, op }).map(Made::of)
}

fn start_strategy(
    ledger: &mut Ledger,
    by: Option<TaskId>,
    name: &str,
    team: TeamRequest,
    coordinator: TaskRequest,
) -> Result<Made, Refusal> {
    let spec = ledger.project().spec().clone();
    let strategy = spec.strategies.get(name).ok_or_else(|| {
        let names = spec.strategies.keys().map(String::as_str);
        Refusal::UnknownStrategy(order::unknown("strategy", name, names))
    })?;
    let objective = checked("objective", team.objective.as_deref().unwrap_or_default())?.to_owned();
    let title = team.title.clone().unwrap_or_else(|| format!("{name}: {objective}"));
    let charter = Charter {
        strategy: Some(name.into()),
        checks: strategy.checks.clone(),
        may_skip_checks: strategy.autonomy.allow_skip_checks == Some(true),
        requires_reviewer: strategy.autonomy.require_reviewer == Some(true),
        ..charter(ledger, by.as_ref(), TeamRequest { title: Some(title), ..team })?
    };
    let (id, mission) = (new_team()?, brief::strategy_prompt(name, strategy, &objective));
    let request = TaskRequest { objective, position: Some(Position::Coordinator), ..coordinator };
    // Resolved first, so that a coordinator that cannot start leaves no team behind.
    let submit = submission(
        ledger,
        by.as_ref(),
        &request,
        Some((id.clone(), charter.clone())),
        Some(&mission),
    )?;
    let create = TaskOp::CreateTeam { id: id.clone(), charter: Box::new(charter) };
    ledger.decide(Input::Task { by: by.clone(), op: create })?;
    Ok(Made { team: Some(id), ..Made::of(ledger.decide(Input::Task { by, op: submit })?) })
}

/// `mission` stands in the brief in place of the objective.
fn submission(
    ledger: &mut Ledger,
    by: Option<&TaskId>,
    request: &TaskRequest,
    team: Option<(TeamId, Charter)>,
    mission: Option<&str>,
) -> Result<TaskOp, Refusal> {
    let id = TaskId::from(new_id("t_")?.as_str());
    let objective = keep(ledger, "objective", &request.objective)?;
    let metadata = keep_json(ledger, "metadata", request.metadata.as_ref())?;
    let setting = Setting::of(ledger, by, team.as_ref())?;
    let mut order = Order { metadata, ..order::resolve(&setting, &id, request, objective)? };
    let aim =
        team.as_ref().and_then(|(_, charter)| charter.objective).filter(|_| mission.is_none());
    let aim = aim.map(|aim| ledger.text(aim)).transpose()?;
    let brief = brief::write(
        ledger.project(),
        &id,
        request,
        &order,
        mission,
        aim.as_deref(),
        team.as_ref().is_some_and(|(_, charter)| charter.worktrees),
    );
    if brief.len() > 2 * TEXT_BYTES {
        return Err(Refusal::Invalid(
            "the whole prompt holds at most 2 MiB; put longer text in a file".into(),
        ));
    }
    order.brief = ledger.keep(Content::Text(ledger.masked(brief)));
    Ok(TaskOp::Submit { id, order: Box::new(order) })
}

fn charter(
    ledger: &mut Ledger,
    by: Option<&TaskId>,
    request: TeamRequest,
) -> Result<Charter, Refusal> {
    Ok(Charter {
        title: text::one_line(
            &ledger.masked(checked("title", request.title.as_deref().unwrap_or_default())?.into()),
            TITLE_CHARS,
        ),
        cwd: Setting::of(ledger, by, None)?.folder(request.cwd.as_deref())?,
        objective: request.objective.map(|text| keep(ledger, "objective", &text)).transpose()?,
        metadata: keep_json(ledger, "metadata", request.metadata.as_ref())?,
        worktrees: request.worktrees,
        ..Charter::default()
    })
}

fn kept_report(ledger: &mut Ledger, request: &ReportRequest) -> Result<Report, Refusal> {
    let kind = request.kind.as_str();
    let is_word = kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if kind.is_empty() || kind.len() > KIND_BYTES || !is_word {
        return Err(Refusal::Invalid(
            "the type is one lower-case word, such as `completed` or `progress`".into(),
        ));
    }
    Ok(Report {
        kind: kind.into(),
        message: keep(ledger, "message", &request.message)?,
        payload: keep_json(ledger, "payload", request.payload.as_ref())?,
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

fn keep(ledger: &mut Ledger, what: &str, text: &str) -> Result<ContentId, Refusal> {
    let text = ledger.masked(checked(what, text)?.into());
    Ok(ledger.keep(Content::Text(text)))
}

fn keep_json(
    ledger: &mut Ledger,
    what: &str,
    value: Option<&Value>,
) -> Result<Option<ContentId>, Refusal> {
    value.map(|value| keep(ledger, what, &value.to_string())).transpose()
}

fn new_team() -> Result<TeamId, Refusal> {
    Ok(new_id("tm_")?.as_str().into())
}

/// Random, so that an id names one task among all projects.
fn new_id(prefix: &str) -> Result<String, Refusal> {
    let digits = crate::random_hex::<6>().map_err(|error| Refusal::NotReady(error.to_string()))?;
    Ok(format!("{prefix}{digits}"))
}
