//! The stream driver: the one place that decides what a timeout, a cut or an error status means.
//! A stream that ends before its protocol says so is a failure, never an answer.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use sse_stream::SseStream;
use url::Url;
use volery_spec::Protocol;
use volery_spec::text::root_cause;

use crate::exchange_error::ExchangeError;
use crate::protocols::adapter_for;
use crate::provider_error::ProviderError;
use crate::reply_builder::{ReplyBuilder, StreamPhase};
use crate::{Endpoint, ModelError, NextStep};

/// Events wrap each token in JSON, so this is far more than the longest real reply.
const STREAM_BYTES: usize = 256 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// A connection is reused only if its body is read to the end.
const DRAIN_TIME: Duration = Duration::from_millis(100);

/// How long a reply that has failed is given to state its usage.
const USAGE_TIME: Duration = Duration::from_secs(2);

/// A server that has never answered is given up on after this many empty exchanges.
const MAX_SILENCES: u32 = 3;

/// Where one model's requests go.
#[derive(Debug)]
pub(crate) struct RequestTarget {
    pub endpoint: Arc<Endpoint>,
    pub url: Url,
    pub headers: HeaderMap,
    pub timeout: Option<Duration>,
}

impl RequestTarget {
    /// The URL to show in messages. It leaves out the query, which may hold a key.
    fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

/// Sends the request and reads its stream. On success, `builder` holds a whole reply.
pub(crate) async fn exchange(
    destination: &RequestTarget,
    body: Bytes,
    builder: &mut ReplyBuilder<'_>,
) -> Result<(), ExchangeError> {
    let endpoint = &destination.endpoint;
    let decoded = async { decode(endpoint, open(destination, body).await?, builder).await };
    match within(destination.timeout, "did not finish within timeout_ms", decoded).await.flatten() {
        Err(ExchangeError::Classified(ModelError {
            message,
            next: NextStep::Retry { .. },
            billed,
        })) if !endpoint.has_answered.load(Ordering::Relaxed)
            && endpoint.silences.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_SILENCES =>
        {
            let message = format!(
                "{message}, and has never answered. Check that {} is a model server of type `{}`.",
                destination.address(),
                endpoint.protocol.name()
            );
            Err(ExchangeError::Classified(ModelError { message, next: NextStep::Stop, billed }))
        }
        outcome => outcome,
    }
}

async fn within<T>(
    limit: Option<Duration>,
    what: &str,
    work: impl Future<Output = T>,
) -> Result<T, ExchangeError> {
    let Some(limit) = limit else { return Ok(work.await) };
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| ExchangeError::broken(format!("{what} ({} ms)", limit.as_millis())))
}

async fn unless_stalled<T>(
    endpoint: &Endpoint,
    work: impl Future<Output = T>,
) -> Result<T, ExchangeError> {
    within(endpoint.chunk_timeout, "sent nothing within chunk_timeout_ms", work).await
}

async fn open(destination: &RequestTarget, body: Bytes) -> Result<Response, ExchangeError> {
    let endpoint = &destination.endpoint;
    let request = endpoint
        .client
        .post(destination.url.clone())
        .headers(destination.headers.clone())
        .body(body);
    let sent = unless_stalled(endpoint, request.send()).await?;
    let response = sent.map_err(|error| {
        if !error.is_connect() {
            return ExchangeError::broken(format!(
                "dropped the connection: {}",
                root_cause(&error)
            ));
        }
        let next = if endpoint.has_answered.load(Ordering::Relaxed) {
            NextStep::RETRY
        } else {
            NextStep::Stop
        };
        let message =
            format!("cannot be reached at {}: {}", destination.address(), root_cause(&error));
        ExchangeError::Classified(ModelError { message, next, billed: false })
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
    let mut provider_error =
        ProviderError::from_status(status, &headers, &String::from_utf8_lossy(&body));
    if status.is_success() {
        provider_error.message = format!(
            "sent no event stream from {}, and {}",
            destination.address(),
            provider_error.message
        );
    } else if provider_error.next() != NextStep::Stop {
        endpoint.has_answered.store(true, Ordering::Relaxed);
    }
    Err(ExchangeError::Provider(provider_error))
}

/// Streams the body's bytes. Any byte, even a keep-alive comment, shows that the server has not
/// stalled.
fn chunks(
    endpoint: &Endpoint,
    response: Response,
    max: usize,
) -> impl Stream<Item = Result<Bytes, ExchangeError>> {
    stream::try_unfold((response, 0), move |(mut response, read)| async move {
        if read > max {
            return Err(ExchangeError::billed(
                format!("sent more than {max} bytes"),
                NextStep::Stop,
            ));
        }
        let chunk = unless_stalled(endpoint, response.chunk()).await?;
        let chunk = chunk.map_err(|error| {
            ExchangeError::broken(format!("cut the stream: {}", root_cause(&error)))
        })?;
        Ok(chunk
            .map(|chunk| (chunk.len(), chunk))
            .map(|(length, chunk)| (chunk, (response, read + length))))
    })
}

async fn decode(
    endpoint: &Endpoint,
    response: Response,
    builder: &mut ReplyBuilder<'_>,
) -> Result<(), ExchangeError> {
    let mut events = pin!(SseStream::from_bytes_stream(chunks(endpoint, response, STREAM_BYTES)));
    let mut decoder = adapter_for(endpoint.protocol).decoder();
    while builder.stage != StreamPhase::Closed {
        let event = match events.next().await {
            Some(Ok(event)) => event,
            // The reply is complete, so a broken stream loses only its usage.
            _ if builder.stage == StreamPhase::ReplyComplete => return decoder.finish(builder),
            Some(Err(sse_stream::Error::Body(error))) => {
                return Err(error.downcast().map_or_else(
                    |error| ExchangeError::broken(error.to_string()),
                    |fault| *fault,
                ));
            }
            Some(Err(error)) => {
                return Err(ExchangeError::broken(format!(
                    "sent a malformed event stream: {error}"
                )));
            }
            None if builder.stage == StreamPhase::NoEvents => {
                return Err(ExchangeError::broken("sent no events"));
            }
            None => {
                return Err(ExchangeError::broken("ended the stream before the reply was whole"));
            }
        };
        let outcome = match event.data.as_deref().unwrap_or_default().trim() {
            "" => Ok(()),
            // Gateways end every protocol's streams with this, whole or not.
            "[DONE]" if endpoint.protocol != Protocol::OpenaiCompatible => Ok(()),
            data => decoder.read(data, builder),
        };
        if builder.stage != StreamPhase::NoEvents
            || matches!(outcome, Err(ExchangeError::Provider(_)))
        {
            endpoint.has_answered.store(true, Ordering::Relaxed);
        }
        if outcome.is_err() {
            // The usage, and with it the cost, may follow the event that ends a reply badly.
            builder.is_discarded = true;
            let rest = async {
                while builder.stage != StreamPhase::Closed
                    && let Some(Ok(event)) = events.next().await
                {
                    let _ = decoder.read(event.data.as_deref().unwrap_or_default().trim(), builder);
                }
            };
            let _ = tokio::time::timeout(USAGE_TIME, rest).await;
            return outcome;
        }
    }
    let _ = tokio::time::timeout(DRAIN_TIME, events.next()).await;
    decoder.finish(builder)
}
