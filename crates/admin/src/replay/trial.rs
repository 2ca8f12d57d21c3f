//! Plays a record on two offline hosts, one as it was configured and one with a change, until they
//! differ.

use volery_core::{Content, ContentId, Input, TaskDefinition, TaskOp};
use volery_project::Error;
use volery_project::wording::strategy_prompt;
use volery_runtime::{OfflineHost, replace_text, restate_facts};
use volery_spec::{AgentSpec, Position, Spec};
use volery_store::{JournalEntry, VersionedEntry};

use super::Difference;
use super::change::{ConfigChange, requesting_agent};
use super::records::RecordSource;

/// Returns how many requests were compared, and the first difference.
pub(super) fn run(
    records: &mut impl RecordSource,
    change: &ConfigChange,
) -> Result<(u64, Option<Difference>), Error> {
    let source = records.source();
    let offline = || OfflineHost::new(&source.project, &source.root, source.state.as_deref());
    let (mut old, mut new) = (offline()?, offline()?);
    let (mut seq, mut requests) = (0, 0);
    while let Some(VersionedEntry { entry, .. }) = records.next()? {
        let changed = under_change(entry.clone(), change, &mut old, &mut new)?;
        let (_, decided) = (old.play(entry.clone())?, new.play(changed)?);
        let Ok(events) = &decided else {
            return Ok((requests, Difference::of_decisions(seq, &entry, &decided)));
        };
        for place in 0..entry.events.len().max(events.len()) {
            seq += 1;
            let (was, is) = (entry.events.get(place), events.get(place));
            let difference = match was.and_then(requesting_agent) {
                // Compare the requests and not the events, which hold a preset's name that the
                // model never sees.
                Some(agent) if is.and_then(requesting_agent) == Some(agent) => {
                    requests += 1;
                    let (was, is) = (old.request(agent)?, new.request(agent)?);
                    (was != is).then(|| Difference::of_requests(seq, agent, &was, &is))
                }
                _ => Difference::of_events(seq, &entry.input, was, is),
            };
            if difference.is_some() {
                return Ok((requests, difference));
            }
        }
    }
    Ok((requests, None))
}

/// The entry as a host would have made it under the changed configuration.
fn under_change(
    mut entry: JournalEntry,
    change: &ConfigChange,
    old: &mut OfflineHost,
    new: &mut OfflineHost,
) -> Result<JournalEntry, Error> {
    match &mut entry.input {
        Input::Configure(spec) => *spec = change.applied_to(spec)?,
        Input::Estimated { agent, estimate } if estimate.is_ok() => {
            match (old.estimate(agent)?, new.estimate(agent)?, &mut *estimate) {
                (Ok(was), Ok(is), Ok(recorded)) if was.rates != is.rates => {
                    recorded.rates = is.rates
                }
                (Ok(_), Err(why), _) => *estimate = Err(why.into()),
                _ => {}
            }
        }
        Input::Task { op: TaskOp::Submit { definition, .. }, .. } => {
            reassign(definition, old.project.spec(), new.project.spec());
            if let Some(brief) = rebriefed(definition, &entry.contents, old, new)? {
                replace_text(&mut entry.contents, definition.brief, brief);
            }
        }
        _ => restate_facts(&mut entry, old, new),
    }
    Ok(entry)
}

/// Moves a task to the changed configuration. Only its definition is recorded, not what was asked
/// for, so any value that matches the old configuration is assumed to have come from it.
fn reassign(definition: &mut TaskDefinition, old: &Spec, new: &Spec) {
    let [was, is] = [old, new].map(|spec| {
        let role = definition.role.as_ref().and_then(|role| spec.role(role.as_str()));
        let AgentSpec { agent_kind, model, adapter_options, .. } =
            role.map(|(_, entry)| entry.clone()).unwrap_or_default();
        let of_runner = spec.backend.runner.model.clone().filter(|_| definition.kind.is_built_in());
        let model = Some(model).filter(|it| !it.is_empty()).or(spec.submit.model.clone());
        (agent_kind.or(spec.submit.agent.clone()), model.or(of_runner), adapter_options)
    });
    if let Some(kind) = is.0.filter(|_| was.0.as_ref() == Some(&definition.kind)) {
        definition.kind = kind;
    }
    if was.1 == definition.model {
        definition.model = is.1;
    }
    if was.2 == definition.options {
        definition.options = is.2;
    }
}

/// Rebuilds the first prompt of a strategy's coordinator from the changed strategy.
fn rebriefed(
    definition: &TaskDefinition,
    contents: &[(ContentId, Content)],
    old: &OfflineHost,
    new: &OfflineHost,
) -> Result<Option<String>, Error> {
    let team =
        definition.team.as_ref().filter(|_| definition.position == Some(Position::Coordinator));
    let team = team.and_then(|team| old.project.team(team.as_str()));
    let Some(name) = team.and_then(|team| team.settings.strategy.as_ref()) else { return Ok(None) };
    let text = |id| match contents.iter().find(|(own, _)| *own == id) {
        Some((_, content)) => Ok(content.text().to_owned()),
        None => old.journal().content(id).map(Content::into_text),
    };
    let (objective, brief) = (text(definition.objective)?, text(definition.brief)?);
    let [was, is] = [old, new].map(|offline| {
        let strategy = offline.project.spec().strategies.get(name)?;
        Some(strategy_prompt(name, strategy, &objective))
    });
    Ok(was.zip(is).map(|(was, is)| brief.replacen(&was, &is, 1)))
}
