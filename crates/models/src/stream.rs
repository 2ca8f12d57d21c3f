//! The stream driver: the one place that decides what a timeout, a cut or an error status means.
//! A stream that ends before its protocol says so is a failure, never an answer.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;
use volery_core::Usage;

use crate::chat::Decoder;
use crate::endpoint::root_cause;
use crate::{Answer, Delta, Endpoint, Failure, Next, Remote};

/// Events wrap each token in JSON, so this is far more than the longest real reply.
const STREAM_BYTES: usize = 256 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// A connection is reused only if its body is read to the end.
const DRAIN_TIME: Duration = Duration::from_millis(100);

pub(crate) type OnDelta<'a> = dyn FnMut(Delta<'_>) + Send + 'a;

pub(crate) async fn exchange(
    model: &Remote,
    body: Vec<u8>,
    on_delta: &mut OnDelta<'_>,
) -> Result<Answer, Failure> {
    let endpoint = &model.endpoint;
    let request_bytes = body.len() as u64;
    let decoded = async { decode(endpoint, open(model, body).await?, on_delta).await };
    let (reply, usage) = within(endpoint.timeout, "did not finish within timeout_ms", decoded)
        .await
        .flatten()
        .map_err(|failure| Failure {
            message: format!("provider `{}` {}", endpoint.name, failure.message),
            ..failure
        })?
        .finish();
    let usage = usage.unwrap_or_else(|| Usage {
        input: Usage::tokens_in(request_bytes),
        cached_input: 0,
        output: Usage::tokens_in(reply.bytes() + reply.reasoning.len() as u64),
        estimated: true,
    });
    Ok(Answer { reply, usage })
}

async fn within<T>(
    limit: Option<Duration>,
    what: &str,
    work: impl Future<Output = T>,
) -> Result<T, Failure> {
    let Some(limit) = limit else { return Ok(work.await) };
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Failure::broken(format!("{what} ({} ms)", limit.as_millis())))
}

async fn unless_stalled<T>(
    endpoint: &Endpoint,
    work: impl Future<Output = T>,
) -> Result<T, Failure> {
    within(endpoint.chunk_timeout, "sent nothing within chunk_timeout_ms", work).await
}

async fn open(
    Remote { endpoint, headers, .. }: &Remote,
    body: Vec<u8>,
) -> Result<Response, Failure> {
    let request = endpoint.client.post(endpoint.url.clone()).headers(headers.clone()).body(body);
    let sent = unless_stalled(endpoint, request.send()).await?;
    let response = sent.map_err(|error| {
        if !error.is_connect() {
            return Failure::broken(format!("dropped the connection: {}", root_cause(&error)));
        }
        let next =
            if endpoint.has_answered.load(Ordering::Relaxed) { Next::RETRY } else { Next::Stop };
        let message =
            format!("cannot be reached at {}: {}", endpoint.address(), root_cause(&error));
        Failure { message, next, billed: false }
    })?;
    endpoint.has_answered.store(true, Ordering::Relaxed);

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
    let mut failure = Failure::from_status(status, &headers, &String::from_utf8_lossy(&body));
    if status.is_success() {
        failure.message =
            format!("sent no event stream from {}, and {}", endpoint.address(), failure.message);
    }
    Err(failure)
}

/// The body's bytes. Any byte, a keep-alive comment too, shows that the server is not stalled.
fn chunks(
    endpoint: &Endpoint,
    response: Response,
    most: usize,
) -> impl Stream<Item = Result<bytes::Bytes, Failure>> {
    stream::try_unfold((response, 0), move |(mut response, read)| async move {
        if read > most {
            return Err(Failure {
                next: Next::Stop,
                ..Failure::broken(format!("sent more than {most} bytes"))
            });
        }
        let chunk = unless_stalled(endpoint, response.chunk()).await?;
        let chunk = chunk
            .map_err(|error| Failure::broken(format!("cut the stream: {}", root_cause(&error))))?;
        Ok(chunk
            .map(|chunk| (chunk.len(), chunk))
            .map(|(length, chunk)| (chunk, (response, read + length))))
    })
}

async fn decode(
    endpoint: &Endpoint,
    response: Response,
    on_delta: &mut OnDelta<'_>,
) -> Result<Decoder, Failure> {
    let mut events = pin!(SseStream::from_bytes_stream(chunks(endpoint, response, STREAM_BYTES)));
    let mut decoder = Decoder::default();
    while !decoder.is_closed() {
        match events.next().await {
            Some(Ok(event)) => decoder.read(event.data.as_deref().unwrap_or_default(), on_delta)?,
            // The reply is whole; at most its usage is lost.
            _ if decoder.is_whole() => return Ok(decoder),
            Some(Err(sse_stream::Error::Body(error))) => {
                return Err(error
                    .downcast()
                    .map_or_else(|error| Failure::broken(error.to_string()), |failure| *failure));
            }
            Some(Err(error)) => {
                return Err(Failure::broken(format!("sent a malformed event stream: {error}")));
            }
            None => return Err(Failure::broken("ended the stream before the reply was whole")),
        }
    }
    let _ = tokio::time::timeout(DRAIN_TIME, events.next()).await;
    Ok(decoder)
}
