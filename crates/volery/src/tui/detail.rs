//! Reads the content of the detail pane, for one tab of one row. Only the end of a history is read.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use volery_panes::Pane;
use volery_project::{
    ApprovalView, BacklogView, Error, EventView, HistoryEntry, HistoryItem, TeamView,
    TimelineEntry, TimelineSource, Tone, View, Window,
};
use volery_service::{Accounts, answered_elsewhere};
use volery_spec::AgentId;
use volery_spec::text::{head, one_line};

use super::model::{RowId, Tab};
use super::rows::wake_cause;
use super::text::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, TextBlock, WARNING, WrapMode, style_of};
use crate::backlog::account;
use crate::{show, tasks};

const EVENTS: Window = Window::Last(200);
const PANE_LINES: usize = 200;
const PANE_TIMEOUT: Duration = Duration::from_secs(1);
/// The most lines shown of an agent's text, and of any other entry in a history.
const SPEECH_LINES: usize = 200;
const ASIDE_LINES: usize = 8;
const BYTES_PER_LINE: usize = 160;

#[derive(Default)]
pub struct DetailContent {
    pub blocks: Vec<TextBlock>,
    /// A pane's transcript file. It must be watched, since the journal has no event for new output.
    pub transcript: Option<PathBuf>,
}

pub async fn read(
    view: &View,
    is_hosted: bool,
    id: &RowId,
    tab: Tab,
) -> Result<DetailContent, Error> {
    let task = match id {
        RowId::Task(task) | RowId::Item(task) => Some(task.as_str()),
        RowId::Agent(agent) => agent.task(),
        _ => None,
    };
    let task = task.filter(|_| tab == Tab::Output).map(|id| view.task_named(id)).transpose()?;
    let Some(pane) = task.and_then(|task| Pane::deserialize(task.definition.pane?).ok()) else {
        let blocks = view.at_once(|| blocks(view, is_hosted, id, tab))?;
        return Ok(DetailContent { blocks, transcript: None });
    };
    let screen = match tokio::time::timeout(PANE_TIMEOUT, pane.screen(PANE_LINES)).await {
        Ok(Ok(screen)) => TextBlock::new(screen.trim_end(), PLAIN).with_wrap(WrapMode::Cut),
        Ok(Err(error)) => TextBlock::new(error.to_string(), BAD),
        Err(_) => TextBlock::new("The task's terminal pane is not responding.", BAD),
    };
    Ok(DetailContent { blocks: vec![screen], transcript: Some(pane.transcript()) })
}

fn blocks(view: &View, is_hosted: bool, id: &RowId, tab: Tab) -> Result<Vec<TextBlock>, Error> {
    let plain = |text: String| vec![TextBlock::new(text, PLAIN)];
    Ok(match (id, tab) {
        (RowId::Agent(agent), Tab::Output) => history(view, agent)?,
        (RowId::Agent(agent), _) => headed(&agent_overview(view, is_hosted, agent)?),
        (RowId::Item(task), _) => blocks(view, is_hosted, &RowId::Task(task.clone()), tab)?,
        (RowId::Backlog(team), Tab::Account) => {
            backlog_account(&Accounts::default().read(view, team.as_str())?)
        }
        (RowId::Task(task), Tab::Output) => history(view, &view.task_named(task.as_str())?.agent)?,
        (RowId::Task(task), Tab::Events) => {
            timeline(view.task_timeline(&view.task_named(task.as_str())?, EVENTS)?, false)
        }
        (RowId::Task(task), Tab::Objective) => plain(view.task(task.as_str())?.objective),
        (RowId::Task(task), _) => headed(&tasks::show::task(&view.task(task.as_str())?)),
        (RowId::Team(team), Tab::Overview) => team_overview(view.team(team.as_str())?),
        (RowId::Team(team) | RowId::Backlog(team), _) => {
            let mut all = view.team_timeline(team, EVENTS)?;
            all.retain(|it| tab == Tab::Events || it.source == TimelineSource::Blackboard);
            timeline(all, true)
        }
        (RowId::Approval(code), _) => {
            let open = view.approvals()?;
            call(open.iter().find(|it| it.code == *code).ok_or_else(answered_elsewhere)?)
        }
        (RowId::Report(code), _) => {
            let open = view.open_report()?.filter(|(_, open)| open == code);
            plain(open.ok_or_else(answered_elsewhere)?.0)
        }
        (RowId::Project, Tab::Report) => view.report()?.map(plain).unwrap_or_default(),
        (RowId::Project, Tab::Events) => {
            let events = view.events(EVENTS)?.into_iter().filter(|it| it.tone != Tone::Detail);
            let line = |it: EventView| {
                let text = format!("{} {} {}", show::clock(it.at), show::actor(&it), it.summary);
                TextBlock::new(text, style_of(it.tone))
            };
            events.map(line).collect()
        }
        (RowId::Project, _) => {
            let status = view.status(is_hosted)?;
            let text = show::status(&status, &format!(" -p {}", status.name));
            let table = text.agents.map(|it| TextBlock::new(it, PLAIN).with_wrap(WrapMode::Cut));
            let notes = text.notes.into_iter().map(|note| TextBlock::new(note, PLAIN));
            let rest =
                table.into_iter().chain(notes).flat_map(|it| [TextBlock::new("", PLAIN), it]);
            headed(&text.summary).into_iter().chain(rest).collect()
        }
    })
}

fn headed(text: &str) -> Vec<TextBlock> {
    let (heading, rest) = text.split_once('\n').unwrap_or((text, ""));
    let mut blocks = vec![TextBlock::new(heading, BOLD)];
    for paragraph in rest.split("\n\n") {
        blocks.extend([TextBlock::new(paragraph, PLAIN), TextBlock::new("", PLAIN)]);
    }
    blocks.pop();
    blocks
}

/// Shows an approval in full. Nothing is cut, since the user must see what they allow.
pub fn call(approval: &ApprovalView) -> Vec<TextBlock> {
    let exact = |text: &str, style| TextBlock::new(text, style).with_wrap(WrapMode::Exact);
    let mut blocks = vec![TextBlock::new(approval.heading(), WARNING.bold())];
    if let Some(diff) = &approval.diff {
        blocks.push(TextBlock::new("\nDiff", BOLD));
        blocks.extend(diff.lines().map(|line| match line.chars().next() {
            Some('+') => exact(line, GOOD),
            Some('-') => exact(line, BAD),
            Some('@') => exact(line, ACCENT),
            _ => exact(line, PLAIN),
        }));
    }
    if approval.tool.is_some() || approval.sender.is_some() {
        blocks.push(TextBlock::new("\nArguments", BOLD));
        let arguments = show::arguments(&approval.arguments).replace("\n    ", "\n");
        blocks.push(exact(arguments.strip_prefix('\n').unwrap_or("(none)"), PLAIN));
    }
    blocks
        .extend(show::approval_notes(approval).map(|it| TextBlock::new(format!("\n{it}"), PLAIN)));
    blocks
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
            ("woke for", open.map(|id| wake_cause(view, id)).transpose()?),
            ("now", filled(&agent.detail)),
            ("inbox", Some(agent.pending_signals.to_string())),
            ("context", (agent.context.window > 0).then(|| format!("{tokens} of {window} tokens"))),
            ("usage", filled(&spend.collect::<Vec<_>>().join("\n"))),
        ],
    ))
}

fn team_overview(team: TeamView) -> Vec<TextBlock> {
    let mut blocks = headed(&tasks::show::team(&team, &[]));
    blocks.extend(team.objective.map(|text| TextBlock::new(format!("\n{text}"), PLAIN)));
    for task in &team.tasks {
        let position = tasks::show::or_dash(task.position);
        let heading = format!("\n{} {} ({position})", task.task_id, tasks::show::state(task));
        blocks.push(TextBlock::new(heading, super::rows::indicator_of(task.status).style()));
        let text = task.summary.as_ref().unwrap_or(&task.objective);
        let text = task.needs.as_ref().map_or(text, |need| &need.message);
        blocks.push(TextBlock::new(excerpt(text, ASIDE_LINES, "  "), PLAIN));
    }
    blocks
}

/// The account's table is cut to the pane, since a wrapped one cannot be read.
fn backlog_account(backlog: &BacklogView) -> Vec<TextBlock> {
    let text = account::text(backlog);
    let (table, rest) = text.split_once("\n\n").unwrap_or((&text, ""));
    vec![
        TextBlock::new(table, PLAIN).with_wrap(WrapMode::Cut),
        TextBlock::new(format!("\n{rest}"), PLAIN),
    ]
}

fn timeline(entries: Vec<TimelineEntry>, names_task: bool) -> Vec<TextBlock> {
    let mut blocks = Vec::new();
    for it in entries {
        let task = it
            .task_id
            .as_ref()
            .filter(|_| names_task)
            .map(|id| format!(" {id}"))
            .unwrap_or_default();
        blocks.push(TextBlock::new(format!("{}{task} {}", show::clock(it.at), it.label()), ACCENT));
        if !it.message.is_empty() {
            blocks.push(TextBlock::new(excerpt(&it.message, SPEECH_LINES, "  "), PLAIN));
        }
    }
    blocks
}

fn history(view: &View, agent: &AgentId) -> Result<Vec<TextBlock>, Error> {
    let mut blocks = Vec::new();
    for HistoryEntry { at, item, .. } in view.history_page(agent, EVENTS)?.0 {
        let (text, style) = match item {
            HistoryItem::User { text } => {
                let gap = if blocks.is_empty() { "" } else { "\n" };
                blocks.push(TextBlock::new(format!("{gap}{} receives", show::clock(at)), BOLD));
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
        blocks.push(TextBlock::new(text, style));
    }
    Ok(blocks)
}

/// Indents about the first `most` lines by `margin`, and counts the rest.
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
