//! The stream driver: the one place that decides what a timeout, a cut or an error status means.
//! A stream that ends before its protocol says so is a failure, never an answer.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;
use volery_spec::Protocol;
use volery_spec::text::root_cause;

use crate::complaint::Complaint;
use crate::draft::{Draft, Stage};
use crate::failure::Fault;
use crate::remote::Remote;
use crate::{Endpoint, Failure, Next, adapter};

/// Events wrap each token in JSON, so this is far more than the longest real reply.
const STREAM_BYTES: usize = 256 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// A connection is reused only if its body is read to the end.
const DRAIN_TIME: Duration = Duration::from_millis(100);

/// How long a reply that has failed is given to state its usage.
const USAGE_TIME: Duration = Duration::from_secs(2);

/// A server that has never answered is given up on after this many empty exchanges.
const MOST_SILENCES: u32 = 3;

/// On success, `draft` holds a whole reply.
pub(crate) async fn exchange(
    model: &Remote,
    body: Bytes,
    draft: &mut Draft<'_>,
) -> Result<(), Fault> {
    let endpoint = &model.endpoint;
    let decoded = async { decode(endpoint, open(model, body).await?, draft).await };
    match within(model.timeout(), "did not finish within timeout_ms", decoded).await.flatten() {
        Err(Fault::Judged(Failure { message, next: Next::Retry { .. }, billed }))
            if !endpoint.has_answered.load(Ordering::Relaxed)
                && endpoint.silences.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_SILENCES =>
        {
            let message = format!(
                "{message}, and has never answered. Check that {} is a model server of type `{}`.",
                model.address(),
                endpoint.protocol.name()
            );
            Err(Fault::Judged(Failure { message, next: Next::Stop, billed }))
        }
        outcome => outcome,
    }
}

async fn within<T>(
    limit: Option<Duration>,
    what: &str,
    work: impl Future<Output = T>,
) -> Result<T, Fault> {
    let Some(limit) = limit else { return Ok(work.await) };
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Fault::broken(format!("{what} ({} ms)", limit.as_millis())))
}

async fn unless_stalled<T>(endpoint: &Endpoint, work: impl Future<Output = T>) -> Result<T, Fault> {
    within(endpoint.chunk_timeout, "sent nothing within chunk_timeout_ms", work).await
}

async fn open(model: &Remote, body: Bytes) -> Result<Response, Fault> {
    let endpoint = &model.endpoint;
    let request = endpoint.client.post(model.url.clone()).headers(model.headers.clone()).body(body);
    let sent = unless_stalled(endpoint, request.send()).await?;
    let response = sent.map_err(|error| {
        if !error.is_connect() {
            return Fault::broken(format!("dropped the connection: {}", root_cause(&error)));
        }
        let next =
            if endpoint.has_answered.load(Ordering::Relaxed) { Next::RETRY } else { Next::Stop };
        let message = format!("cannot be reached at {}: {}", model.address(), root_cause(&error));
        Fault::Judged(Failure { message, next, billed: false })
    })?;

    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or_default();
    let is_document = kind.starts_with("application/json") || kind.starts_with("text/html");
    if response.status().is_success() && !is_document {
        return Ok(response);
    }
    let (status, headers) = (response.status(), response.headers().clone());
    let mut chunks = pin!(chunks(endpoint, response, ERROR_BYTES));
    let mut body = Vec::new();
    while let Some(Ok(chunk)) = chunks.next().await {
        body.extend(chunk);
    }
    let mut complaint = Complaint::from_status(status, &headers, &String::from_utf8_lossy(&body));
    if status.is_success() {
        complaint.message =
            format!("sent no event stream from {}, and {}", model.address(), complaint.message);
    } else if complaint.next() != Next::Stop {
        endpoint.has_answered.store(true, Ordering::Relaxed);
    }
    Err(Fault::Complaint(complaint))
}

/// The body's bytes. Any byte, a keep-alive comment too, shows that the server is not stalled.
fn chunks(
    endpoint: &Endpoint,
    response: Response,
    most: usize,
) -> impl Stream<Item = Result<Bytes, Fault>> {
    stream::try_unfold((response, 0), move |(mut response, read)| async move {
        if read > most {
            return Err(Fault::billed(format!("sent more than {most} bytes"), Next::Stop));
        }
        let chunk = unless_stalled(endpoint, response.chunk()).await?;
        let chunk = chunk
            .map_err(|error| Fault::broken(format!("cut the stream: {}", root_cause(&error))))?;
        Ok(chunk
            .map(|chunk| (chunk.len(), chunk))
            .map(|(length, chunk)| (chunk, (response, read + length))))
    })
}

async fn decode(
    endpoint: &Endpoint,
    response: Response,
    draft: &mut Draft<'_>,
) -> Result<(), Fault> {
    let mut events = pin!(SseStream::from_bytes_stream(chunks(endpoint, response, STREAM_BYTES)));
    let mut decoder = adapter::of(endpoint.protocol).decoder();
    while draft.stage != Stage::Closed {
        let event = match events.next().await {
            Some(Ok(event)) => event,
            // At most the usage is lost.
            _ if draft.stage == Stage::Whole => return decoder.finish(draft),
            Some(Err(sse_stream::Error::Body(error))) => {
                return Err(error
                    .downcast()
                    .map_or_else(|error| Fault::broken(error.to_string()), |fault| *fault));
            }
            Some(Err(error)) => {
                return Err(Fault::broken(format!("sent a malformed event stream: {error}")));
            }
            None if draft.stage == Stage::Silent => return Err(Fault::broken("sent no events")),
            None => return Err(Fault::broken("ended the stream before the reply was whole")),
        };
        let outcome = match event.data.as_deref().unwrap_or_default().trim() {
            "" => Ok(()),
            // Gateways end every protocol's streams with this, whole or not.
            "[DONE]" if endpoint.protocol != Protocol::OpenaiCompatible => Ok(()),
            data => decoder.read(data, draft),
        };
        if draft.stage != Stage::Silent || matches!(outcome, Err(Fault::Complaint(_))) {
            endpoint.has_answered.store(true, Ordering::Relaxed);
        }
        if outcome.is_err() {
            // The usage, and with it the cost, may follow the event that ends a reply badly.
            draft.is_discarded = true;
            let rest = async {
                while draft.stage != Stage::Closed
                    && let Some(Ok(event)) = events.next().await
                {
                    let _ = decoder.read(event.data.as_deref().unwrap_or_default().trim(), draft);
                }
            };
            let _ = tokio::time::timeout(USAGE_TIME, rest).await;
            return outcome;
        }
    }
    let _ = tokio::time::timeout(DRAIN_TIME, events.next()).await;
    decoder.finish(draft)
}
