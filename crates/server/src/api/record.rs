//! Routes that read the journal: messages, events, activations, tool calls and each agent's
//! history.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::Address;
use volery_project::{
    ActivationView, CallView, Error, EventView, HistoryEntry, HistoryItem, MessageView, ToolStatus,
    View, Window,
};
use volery_spec::{AgentId, USER, text};

use super::Routes;
use super::extract::{ApiResult, PathId, ProjectScope};
use super::paging::{List, Page, PageQuery, Paged};
use crate::{Code, Problem};

const LISTED_BYTES: usize = 4000;
const DEFAULT_EVENTS: Option<NonZeroU64> = NonZeroU64::new(200);

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Record")
        .get("/messages", messages, "List messages, with long ones cut; the cursor is `id`")
        .get("/messages/{message}", message, "One message, in full")
        .get("/events", events, "List the journal's events; the cursor is `seq`")
        .get("/activations", activations, "List activations; the cursor is `id`")
        .get(
            "/activations/{activation}/context",
            context,
            "The conversation that an activation worked in",
        )
        .get("/tool-calls", tool_calls, "List the tool calls that have ended; the cursor is `seq`")
        .get(
            "/tool-status",
            tool_status,
            "Which agents have each tool, and how its calls have ended",
        )
        .get(
            "/agents/{agent}/history",
            history,
            "The history of an agent, chat or task; the cursor is `seq`",
        )
        .get(
            "/agents/{agent}/history-archive/{summary}",
            archive,
            "The entries that the summary with this `seq` replaced",
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RecipientQuery {
    /// List only the messages to this agent, `#channel` or `user`.
    to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentQuery {
    /// List only this agent's calls.
    agent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HistoryQuery {
    /// With 0, list only what the model still sees: the entries that no summary has replaced.
    #[serde(rename = "includeArchived", alias = "include_archived")]
    include_archived: Option<Flag>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Flag {
    #[serde(rename = "0")]
    Zero,
    #[serde(rename = "1")]
    One,
    False,
    True,
}

#[derive(Serialize, JsonSchema)]
struct ListedMessage {
    #[serde(flatten)]
    message: MessageView,
    /// Whether `body` is only the start of the message.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Context")]
struct ActivationContext {
    activation: ActivationView,
    /// The summary that had replaced the earlier conversation when the activation began.
    summary: Option<HistoryEntry>,
    /// The conversation after that summary, up to the activation's end.
    #[serde(flatten)]
    entries: Page<HistoryEntry>,
}

fn agent_named(view: &View, name: &str) -> Result<AgentId, Problem> {
    view.agent_named(text::head(name, 200)).map_err(|error| match error {
        Error::Usage(why) => Problem::new(Code::NotFound, why),
        other => other.into(),
    })
}

async fn messages(
    scope: ProjectScope,
    Paged(cursor, RecipientQuery { to }): Paged<RecipientQuery>,
) -> ApiResult<Page<ListedMessage>> {
    let to = to.map(|to| match to.as_str() {
        USER => Address::User,
        channel if channel.starts_with('#') => Address::Channel(channel.into()),
        agent => Address::Agent(agent.into()),
    });
    let listed = |mut message: MessageView| {
        let truncated = message.body.len() > LISTED_BYTES;
        message.body = text::head(&message.body, LISTED_BYTES).into();
        ListedMessage { message, truncated }
    };
    scope
        .read(move |view| {
            let read = |window| {
                let rows = to
                    .as_ref()
                    .map_or_else(|| view.messages(window), |to| view.messages_to(to, window));
                Ok(rows?.into_iter().map(listed).collect())
            };
            cursor.read(read, |row: &ListedMessage| row.message.id.0)
        })
        .await
}

fn only(id: u64) -> Window {
    Window::After { cursor: id.saturating_sub(1), limit: id.min(1) }
}

async fn message(scope: ProjectScope, PathId(id): PathId<u64>) -> ApiResult<MessageView> {
    scope
        .read(move |view| {
            view.messages(only(id))?.pop().ok_or_else(|| Problem::missing("message", id))
        })
        .await
}

async fn events(scope: ProjectScope, Paged(mut cursor, _): Paged) -> ApiResult<Page<EventView>> {
    cursor.limit = cursor.limit.or(DEFAULT_EVENTS);
    scope.read(move |view| cursor.read(|window| view.events(window), |event| event.seq)).await
}

async fn activations(
    scope: ProjectScope,
    Paged(cursor, _): Paged,
) -> ApiResult<Page<ActivationView>> {
    scope.read(move |view| cursor.read(|window| view.activations(window), |it| it.id.0)).await
}

async fn tool_calls(
    scope: ProjectScope,
    Paged(cursor, AgentQuery { agent }): Paged<AgentQuery>,
) -> ApiResult<Page<CallView>> {
    scope
        .read(move |view| {
            let agent = agent.map(|name| agent_named(view, &name)).transpose()?;
            cursor.read(|window| view.tool_calls(agent.as_ref(), window), |call| call.seq)
        })
        .await
}

async fn tool_status(scope: ProjectScope) -> ApiResult<List<ToolStatus>> {
    scope.read(|view| Ok(view.tool_status()?.into())).await
}

/// The first event that a summary does not cover.
fn first_after(summary: Option<&HistoryEntry>) -> u64 {
    match summary.map(|entry| &entry.item) {
        Some(HistoryItem::Summary { next_seq, .. }) => *next_seq,
        _ => 0,
    }
}

/// Reads one page of history. Many events have no entry, so it keeps reading until the page is full
/// or `within` ends.
fn entries(
    view: &View,
    agent: &AgentId,
    within: RangeInclusive<u64>,
    cursor: PageQuery,
) -> Result<Page<HistoryEntry>, Problem> {
    let (first, last) = (*within.start(), *within.end());
    let mut window = match cursor.window() {
        Window::After { cursor, limit } => {
            Window::After { cursor: cursor.max(first.saturating_sub(1)), limit }
        }
        Window::Before { cursor, limit } => {
            Window::Before { cursor: cursor.min(last.saturating_add(1)), limit }
        }
        other => other,
    };
    let (mut rows, mut events) = (Vec::new(), 0);
    while let (entries, Some(read)) = view.history_page(agent, window)? {
        let entries: Vec<_> = entries.into_iter().filter(|it| within.contains(&it.seq)).collect();
        events += entries.chunk_by(|one, next| one.seq == next.seq).count() as u64;
        rows.extend(entries.into_iter().map(|entry| (entry.seq, entry)));
        window = match window {
            Window::After { limit, .. } if events < limit && *read.end() < last => {
                Window::After { cursor: *read.end(), limit }
            }
            Window::Before { limit, .. } if events < limit && *read.start() > first => {
                Window::Before { cursor: *read.start(), limit }
            }
            _ => break,
        };
    }
    rows.sort_by_key(|(seq, _)| *seq);
    Ok(cursor.cut(rows))
}

async fn history(
    scope: ProjectScope,
    PathId(agent): PathId,
    Paged(cursor, query): Paged<HistoryQuery>,
) -> ApiResult<Page<HistoryEntry>> {
    scope
        .read(move |view| {
            let agent = agent_named(view, &agent)?;
            let first = match query.include_archived {
                Some(Flag::Zero | Flag::False) => {
                    first_after(view.summary_before(&agent, u64::MAX)?.as_ref())
                }
                Some(Flag::One | Flag::True) | None => 0,
            };
            entries(view, &agent, first..=u64::MAX, cursor)
        })
        .await
}

async fn archive(
    scope: ProjectScope,
    PathId(seq): PathId<u64>,
    Path((_, agent, _)): Path<(String, String, String)>,
    Paged(cursor, _): Paged,
) -> ApiResult<Page<HistoryEntry>> {
    scope
        .read(move |view| {
            let agent = agent_named(view, &agent)?;
            let summary =
                view.summary_before(&agent, seq.saturating_add(1))?.filter(|it| it.seq == seq);
            let summary = summary.ok_or_else(|| Problem::missing("summary", seq))?;
            let first = first_after(view.summary_before(&agent, seq)?.as_ref());
            entries(view, &agent, first..=first_after(Some(&summary)).saturating_sub(1), cursor)
        })
        .await
}

async fn context(
    scope: ProjectScope,
    PathId(id): PathId<u64>,
    Paged(cursor, _): Paged,
) -> ApiResult<ActivationContext> {
    scope
        .read(move |view| {
            let found = view.activations(only(id))?.pop().zip(view.activation_span(id)?);
            let found = found
                .and_then(|(activation, span)| Some((activation.agent.clone()?, activation, span)));
            let (agent, activation, span) =
                found.ok_or_else(|| Problem::missing("activation", id))?;
            let summary = view.summary_before(&agent, *span.start())?;
            let entries =
                entries(view, &agent, first_after(summary.as_ref())..=*span.end(), cursor)?;
            Ok(ActivationContext { activation, summary, entries })
        })
        .await
}
