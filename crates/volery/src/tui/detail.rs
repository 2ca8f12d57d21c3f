//! Reads one tab of one row. A history is read from its end, a window at a time.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use volery_panes::Pane;
use volery_project::{
    ApprovalView, Error, EventView, HistoryEntry, HistoryItem, Source, TeamView, TimelineEntry,
    Tone, View, Window,
};
use volery_spec::AgentId;
use volery_spec::text::{head, one_line};

use super::model::{Id, Tab};
use super::rows::{fingerprint, waking};
use super::text::{ACCENT, BAD, BOLD, DIM, Fit, GOOD, PLAIN, Passage, WARNING, style_of};
use crate::{show, tasks};

const EVENTS: Window = Window::Last(200);
const PANE_LINES: usize = 200;
const PANE_PATIENCE: Duration = Duration::from_secs(1);
/// Lines of what was said, and of anything else in a history.
const SPEECH_LINES: usize = 200;
const ASIDE_LINES: usize = 8;
const BYTES_PER_LINE: usize = 160;

#[derive(Default)]
pub struct Reading {
    pub passages: Vec<Passage>,
    /// A file that grows when the passages change, which the journal does not tell.
    pub transcript: Option<PathBuf>,
}

pub async fn read(view: &View, is_hosted: bool, id: &Id, tab: Tab) -> Result<Reading, Error> {
    let task = match id {
        Id::Task(task) => Some(task.as_str()),
        Id::Agent(agent) => agent.task(),
        _ => None,
    };
    let task = task.filter(|_| tab == Tab::Output).map(|id| view.task_named(id)).transpose()?;
    let Some(pane) = task.and_then(|task| Pane::deserialize(task.definition.pane?).ok()) else {
        let passages = view.at_once(|| passages(view, is_hosted, id, tab))?;
        return Ok(Reading { passages, transcript: None });
    };
    let screen = match tokio::time::timeout(PANE_PATIENCE, pane.screen(PANE_LINES)).await {
        Ok(Ok(screen)) => Passage::new(screen.trim_end(), PLAIN).fitted(Fit::Cut),
        Ok(Err(error)) => Passage::new(error.to_string(), BAD),
        Err(_) => Passage::new("Its pane does not answer.", BAD),
    };
    Ok(Reading { passages: vec![screen], transcript: Some(pane.transcript()) })
}

fn passages(view: &View, is_hosted: bool, id: &Id, tab: Tab) -> Result<Vec<Passage>, Error> {
    let plain = |text: String| vec![Passage::new(text, PLAIN)];
    Ok(match (id, tab) {
        (Id::Agent(agent), Tab::Output) => history(view, agent)?,
        (Id::Agent(agent), _) => headed(&agent_overview(view, is_hosted, agent)?),
        (Id::Task(task), Tab::Output) => history(view, &view.task_named(task.as_str())?.agent)?,
        (Id::Task(task), Tab::Events) => {
            timeline(view.task_timeline(&view.task_named(task.as_str())?, EVENTS)?, false)
        }
        (Id::Task(task), Tab::Objective) => plain(view.task(task.as_str())?.objective),
        (Id::Task(task), _) => headed(&tasks::show::task(&view.task(task.as_str())?)),
        (Id::Team(team), Tab::Overview) => team_overview(view.team(team.as_str())?),
        (Id::Team(team), _) => {
            let mut all = view.team_timeline(team, EVENTS)?;
            all.retain(|it| tab == Tab::Events || it.source == Source::Blackboard);
            timeline(all, true)
        }
        (Id::Approval(id, at), _) => {
            let open = view.approvals()?;
            call(open.iter().find(|it| it.id == *id && it.asked_at.0 == *at).ok_or_else(gone)?)
        }
        (Id::Report(print), _) => {
            plain(view.report()?.filter(|text| fingerprint(text) == *print).ok_or_else(gone)?)
        }
        (Id::Project, Tab::Report) => view.report()?.map(plain).unwrap_or_default(),
        (Id::Project, Tab::Events) => {
            let events = view.events(EVENTS)?.into_iter().filter(|it| it.tone != Tone::Detail);
            let line = |it: EventView| {
                let text = format!("{} {} {}", show::clock(it.at), show::actor(&it), it.summary);
                Passage::new(text, style_of(it.tone))
            };
            events.map(line).collect()
        }
        (Id::Project, _) => {
            let status = view.status(is_hosted)?;
            headed(&show::status(&status, &format!(" -p {}", status.name)))
        }
    })
}

pub fn gone() -> Error {
    Error::Usage("That has been answered elsewhere.".into())
}

fn headed(text: &str) -> Vec<Passage> {
    let (heading, rest) = text.split_once('\n').unwrap_or((text, ""));
    let mut passages = vec![Passage::new(heading, BOLD)];
    for paragraph in rest.split("\n\n") {
        let is_table = paragraph.starts_with("AGENT  ");
        let fit = if is_table { Fit::Cut } else { Fit::Words };
        passages.extend([Passage::new(paragraph, PLAIN).fitted(fit), Passage::new("", PLAIN)]);
    }
    passages.pop();
    passages
}

/// The whole of what is asked: nothing is cut.
pub fn call(approval: &ApprovalView) -> Vec<Passage> {
    let exact = |text: &str, style| Passage::new(text, style).fitted(Fit::Exact);
    let mut passages = vec![Passage::new(approval.heading(), WARNING.bold())];
    if let Some(diff) = &approval.diff {
        passages.push(Passage::new("\nDiff", BOLD));
        passages.extend(diff.lines().map(|line| match line.chars().next() {
            Some('+') => exact(line, GOOD),
            Some('-') => exact(line, BAD),
            Some('@') => exact(line, ACCENT),
            _ => exact(line, PLAIN),
        }));
    }
    if approval.tool.is_some() || approval.sender.is_some() {
        passages.push(Passage::new("\nArguments", BOLD));
        let arguments = show::arguments(&approval.arguments).replace("\n    ", "\n");
        passages.push(exact(arguments.strip_prefix('\n').unwrap_or("(none)"), PLAIN));
    }
    passages
        .extend(show::approval_notes(approval).map(|it| Passage::new(format!("\n{it}"), PLAIN)));
    passages
}

fn agent_overview(view: &View, is_hosted: bool, id: &AgentId) -> Result<String, Error> {
    let status = view.status(is_hosted)?;
    let Some(agent) = status.agents.iter().find(|it| it.id == *id) else {
        return Ok(String::new());
    };
    let open = view.project()?.agent(id.as_str()).and_then(|it| Some(it.activation()?.id));
    let filled = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let [tokens, window] = [agent.context.tokens, agent.context.window].map(show::count);
    let spend = agent.usage_by_model.iter();
    let spend = spend.map(|(model, usage)| format!("{model}: {}", show::usage(*usage)));
    Ok(tasks::show::fields(
        format!("{}: {}", agent.display_name, show::name(&agent.status)),
        [
            ("role", filled(&agent.role)),
            ("parent", agent.parent.as_ref().map(ToString::to_string)),
            ("since", Some(show::clock(agent.since))),
            ("woke for", open.map(|id| waking(view, id)).transpose()?),
            ("now", filled(&agent.detail)),
            ("inbox", Some(agent.pending_signals.to_string())),
            ("context", (agent.context.window > 0).then(|| format!("{tokens} of {window} tokens"))),
            ("usage", filled(&spend.collect::<Vec<_>>().join("\n"))),
        ],
    ))
}

fn team_overview(team: TeamView) -> Vec<Passage> {
    let mut passages = headed(&tasks::show::team(&team, &[]));
    passages.extend(team.objective.map(|text| Passage::new(format!("\n{text}"), PLAIN)));
    for task in &team.tasks {
        let position = tasks::show::or_dash(task.position);
        let heading = format!("\n{} {} ({position})", task.task_id, tasks::show::state(task));
        passages.push(Passage::new(heading, super::rows::mood_of(task.status).style()));
        let text = task.summary.as_ref().unwrap_or(&task.objective);
        let text = task.needs.as_ref().map_or(text, |need| &need.message);
        passages.push(Passage::new(excerpt(text, ASIDE_LINES, "  "), PLAIN));
    }
    passages
}

fn timeline(happenings: Vec<TimelineEntry>, names_task: bool) -> Vec<Passage> {
    let mut passages = Vec::new();
    for it in happenings {
        let task = it
            .task_id
            .as_ref()
            .filter(|_| names_task)
            .map(|id| format!(" {id}"))
            .unwrap_or_default();
        passages.push(Passage::new(format!("{}{task} {}", show::clock(it.at), it.label()), ACCENT));
        if !it.message.is_empty() {
            passages.push(Passage::new(excerpt(&it.message, SPEECH_LINES, "  "), PLAIN));
        }
    }
    passages
}

fn history(view: &View, agent: &AgentId) -> Result<Vec<Passage>, Error> {
    let mut passages = Vec::new();
    for HistoryEntry { at, item, .. } in view.history_page(agent, EVENTS)?.0 {
        let (text, style) = match item {
            HistoryItem::User { text } => {
                let gap = if passages.is_empty() { "" } else { "\n" };
                passages.push(Passage::new(format!("{gap}{} receives", show::clock(at)), BOLD));
                (excerpt(&text, 2 * ASIDE_LINES, "  "), DIM)
            }
            HistoryItem::Reasoning { text } => (excerpt(&text, ASIDE_LINES, ""), DIM.italic()),
            HistoryItem::Assistant { text } => (excerpt(&text, SPEECH_LINES, ""), PLAIN),
            HistoryItem::ToolCall { name, arguments, .. } => {
                let arguments = one_line(&show::arguments(&arguments), 2 * BYTES_PER_LINE);
                (format!("▸ {name} {arguments}"), ACCENT)
            }
            HistoryItem::ToolResult { text, failed, .. } => {
                (excerpt(&text, ASIDE_LINES, "  "), if failed { BAD } else { DIM })
            }
            HistoryItem::Summary { .. } => ("· its older turns are summarised".into(), DIM),
            HistoryItem::Note { text } => (format!("· {text}"), WARNING),
        };
        passages.push(Passage::new(text, style));
    }
    Ok(passages)
}

/// About `most` lines behind a margin, and a count of the rest.
fn excerpt(text: &str, most: usize, margin: &str) -> String {
    let text = text.trim_end();
    let start = head(text, most * BYTES_PER_LINE);
    let mut lines: Vec<_> = start.lines().take(most).map(|it| format!("{margin}{it}")).collect();
    match text.lines().count() - lines.len() {
        0 if start.len() == text.len() => {}
        0 => lines.push(format!("{margin}…")),
        more => lines.push(format!("{margin}… {more} more lines")),
    }
    lines.join("\n")
}
