//! Makes a task's definition from a request: checks its text, stores that, and writes its briefs.

use serde_json::Value;
use volery_core::{
    BacklogEntry, Content, ContentId, Fallback, Refusal, TaskDefinition, TeamSettings,
};
use volery_project::{EngineChoice, TaskRequest};
use volery_spec::{AgentId, LaunchMode, TaskId, TeamId};

use super::brief::{self, Setting};
use super::definition::{self, Submitter};
use crate::committer::Committer;

/// The most text in one field.
const TEXT_BYTES: usize = 1 << 20;
const MOST_CHECKS: usize = 64;
const CHECK_BYTES: usize = 8 << 10;
const MOST_FALLBACKS: usize = 8;

/// What Volery itself says of a task, beyond its request.
#[derive(Default)]
pub(super) struct Placement<'a> {
    /// It stands in the brief in place of the objective.
    pub mission: Option<&'a str>,
    pub item: Option<BacklogEntry>,
    pub reviews: Option<TaskId>,
}

pub(super) fn define(
    committer: &mut Committer,
    by: Option<&AgentId>,
    request: &TaskRequest,
    team: Option<&(TeamId, TeamSettings)>,
    Placement { mission, item, reviews }: Placement<'_>,
) -> Result<(TaskId, Box<TaskDefinition>), Refusal> {
    let id = TaskId::from(new_id("t_")?.as_str());
    let objective = keep(committer, "objective", &request.objective)?;
    let metadata = keep_json(committer, "metadata", request.metadata.as_ref())?;
    if let Some(Err(why)) =
        request.output_schema.as_ref().map(volery_config::toolpacks::is_fully_usable)
    {
        return Err(Refusal::Invalid(format!("the output schema cannot be used: {why}")));
    }
    let output_schema = keep_json(committer, "output schema", request.output_schema.as_ref())?;
    checked_commands(committer, request.checks.clone().unwrap_or_default())?;
    if request.fallbacks.len() > MOST_FALLBACKS {
        return Err(Refusal::Invalid(format!(
            "at most {MOST_FALLBACKS} engines can take a task over"
        )));
    }
    let team_objective = team.and_then(|(_, it)| it.objective).filter(|_| mission.is_none());
    let team_objective = team_objective.map(|text| committer.text(text)).transpose()?;
    let setting = Setting {
        mission,
        team: team.map(|(_, it)| it),
        team_objective: team_objective.as_deref(),
    };

    // A pane cannot be handed to another engine, and a backlog has nobody to watch one.
    let is_headless = !request.fallbacks.is_empty() || item.is_some() || reviews.is_some();
    let mut on_engine = |EngineChoice { agent_kind, model }: EngineChoice| {
        let mut request = TaskRequest { agent_kind, model, ..request.clone() };
        let mode = &mut request.adapter_options.mode;
        *mode = mode.or(is_headless.then_some(LaunchMode::Headless));
        let submitter = Submitter::of(committer, by, team)?;
        let mut definition = definition::resolve(&submitter, &id, &request, objective)?;
        if definition.pane.is_some() && !request.fallbacks.is_empty() {
            return Err(Refusal::Invalid(
                "a task with several engines cannot run in a pane".into(),
            ));
        }
        (definition.item, definition.reviews) = (item.clone(), reviews.clone());
        definition.checks.retain(|_| item.is_none());
        let brief = brief::write(committer.project(), &id, &request, &definition, &setting);
        if brief.len() > 2 * TEXT_BYTES {
            return Err(Refusal::Invalid(
                "the whole prompt holds at most 2 MiB; put longer text in a file".into(),
            ));
        }
        definition.brief = committer.keep(Content::Text(committer.masked(brief)));
        Ok(definition)
    };
    let first =
        EngineChoice { agent_kind: request.agent_kind.clone(), model: request.model.clone() };
    let (first, mut fallbacks) = (on_engine(first)?, Vec::new());
    for next in request.fallbacks.iter().cloned() {
        let TaskDefinition { kind, model, options, bypass, brief, .. } = on_engine(next)?;
        fallbacks.push(Fallback { kind, model, options, bypass, brief });
    }
    Ok((id.clone(), Box::new(TaskDefinition { metadata, output_schema, fallbacks, ..first })))
}

/// A check is stored as it is written, so it must hold no secret.
pub(super) fn checked_commands(
    committer: &Committer,
    commands: Vec<String>,
) -> Result<Vec<String>, Refusal> {
    for command in &commands {
        if commands.len() > MOST_CHECKS || checked("check", command)?.len() > CHECK_BYTES {
            return Err(Refusal::Invalid(format!(
                "there may be {MOST_CHECKS} checks of 8 KiB each; put more in a script"
            )));
        }
        if committer.masked(command.clone()) != *command {
            return Err(Refusal::Invalid(
                "a check holds a secret, which would be stored; pass it in the role's `env`".into(),
            ));
        }
    }
    Ok(commands)
}

pub(super) fn checked<'a>(what: &str, text: &'a str) -> Result<&'a str, Refusal> {
    Err(Refusal::Invalid(match text {
        _ if text.trim().is_empty() => format!("the {what} is empty"),
        _ if text.len() > TEXT_BYTES => {
            format!("the {what} holds at most 1 MiB; put longer text in a file")
        }
        _ if text.contains('\0') => format!("the {what} holds a NUL byte; is it text?"),
        _ => return Ok(text),
    }))
}

pub(super) fn keep(
    committer: &mut Committer,
    what: &str,
    text: &str,
) -> Result<ContentId, Refusal> {
    let text = committer.masked(checked(what, text)?.into());
    Ok(committer.keep(Content::Text(text)))
}

pub(super) fn keep_json(
    committer: &mut Committer,
    what: &str,
    value: Option<&Value>,
) -> Result<Option<ContentId>, Refusal> {
    value.map(|value| keep(committer, what, &value.to_string())).transpose()
}

/// Random, so that an id names one task among all projects.
pub(super) fn new_id(prefix: &str) -> Result<String, Refusal> {
    let digits =
        volery_project::random_hex::<6>().map_err(|error| Refusal::NotReady(error.to_string()))?;
    Ok(format!("{prefix}{digits}"))
}
