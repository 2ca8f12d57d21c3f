//! Server-sent events. Each stream reads the journal from its own cursor, when its client is ready
//! for more. So it has no gap or repeat, and a slow client delays nobody.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use volery_project::{EventView, Window};

use super::extract::{ProjectScope, Query};
use crate::{Code, Problem, ProjectHandle, ProjectRegistry};

/// How many events are read at a time, and how many a stream without a cursor starts with.
const BATCH: u64 = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EventsQuery {
    /// Start after this event. `Last-Event-ID` overrides it. By default the stream starts with the
    /// last 200 events.
    after: Option<u64>,
    /// Also send replies as they arrive, in `delta` frames. Missed ones are not sent again.
    #[serde(default)]
    deltas: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangesQuery {
    /// Send only this project's changes, along with its `delta` frames.
    project: Option<String>,
}

pub(super) async fn events(
    ProjectScope { project, registry }: ProjectScope,
    Query(from): Query<EventsQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let seq = id.to_str().ok().and_then(|id| id.parse::<u64>().ok());
        seq.ok_or_else(|| Problem::new(Code::InvalidInput, "Last-Event-ID is not a number"))
    });
    let last = project.read(|view| Ok(view.last_seq()?)).await?;
    let cursor = resumed.transpose()?.or(from.after).unwrap_or(last.saturating_sub(BATCH));
    if cursor > last {
        let problem = Problem::new(
            Code::InvalidState,
            format!("the cursor is past the end: the last event is {last}"),
        );
        return Err(problem.remedy(
            "The project was probably started again with `--new`. Ask again with `after=0`.",
        ));
    }
    let batches = stream::unfold((project.clone(), cursor), |(project, cursor)| async move {
        let batch = next_batch(&project, cursor).await?;
        let cursor = batch.last()?.seq;
        Some((stream::iter(batch), (project, cursor)))
    });
    let frames = batches.flatten().map(|event| {
        let data = json!(event);
        let kind = data["type"].as_str().unwrap_or_default();
        Event::default().id(event.seq.to_string()).event(kind).data(data.to_string())
    });
    // `None` marks the end of the events, which must end the deltas too.
    let frames = frames.map(Some).chain(stream::iter([None]));
    let both = stream::select(frames, deltas(from.deltas.then_some(&project)).map(Some));
    let both = both.scan((), |(), frame| std::future::ready(frame));
    Ok(respond(&registry, both.take_until(project.retired())))
}

/// Waits for events after `cursor`. `None` if the journal cannot be read.
async fn next_batch(project: &ProjectHandle, cursor: u64) -> Option<Vec<EventView>> {
    let mut changes = project.changes();
    loop {
        let read =
            project.read(move |view| Ok(view.events(Window::After { cursor, limit: BATCH })?));
        let batch = read.await.ok().filter(|_| project.is_current())?;
        if !batch.is_empty() {
            return Some(batch);
        }
        changes.changed().await.ok()?;
    }
}

/// Sends a `changed` frame at once and after each change, for a page that then reloads itself.
/// Several changes may share one frame.
pub(super) async fn changes(
    State(registry): State<Arc<ProjectRegistry>>,
    Query(watch): Query<ChangesQuery>,
) -> Result<Response, Problem> {
    let project = watch.project.map(|name| registry.project(&name)).transpose()?;
    Ok(match &project {
        Some(project) => {
            let both = stream::select(ticks(project.changes()), deltas(Some(project)));
            respond(&registry, both.take_until(project.retired()))
        }
        None => respond(&registry, ticks(registry.changes())),
    })
}

fn ticks<T: Send + Sync>(
    mut changes: tokio::sync::watch::Receiver<T>,
) -> impl Stream<Item = Event> {
    changes.mark_changed();
    stream::unfold(changes, |mut changes| async move {
        changes.changed().await.ok()?;
        Some((Event::default().event("changed").data("{}"), changes))
    })
}

fn deltas(project: Option<&Arc<ProjectHandle>>) -> impl Stream<Item = Event> + use<> {
    use tokio::sync::broadcast::error::RecvError;
    stream::unfold(project.map(|project| project.deltas()), |deltas| async move {
        let mut deltas = deltas?;
        loop {
            match deltas.recv().await {
                Ok(delta) => {
                    let frame = Event::default().event("delta").data(json!(delta).to_string());
                    return Some((frame, Some(deltas)));
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    })
}

fn respond(
    registry: &ProjectRegistry,
    frames: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let frames = frames.take_until(registry.closed()).map(Ok::<_, Infallible>);
    Sse::new(frames).keep_alive(KeepAlive::default()).into_response()
}
