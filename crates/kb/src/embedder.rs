//! A client for the OpenAI-compatible `/embeddings`.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Response};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{Budget, EmbedError, EmbeddingUsage, blocking};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_ANSWER: usize = 64 << 20;

#[derive(Clone)]
pub struct Embedder {
    pub base_url: String,
    pub key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub model: String,
    pub dimensions: Option<u32>,
    pub timeout: Option<Duration>,
    pub budget: Option<Arc<dyn Budget>>,
    client: Arc<tokio::sync::OnceCell<(Client, Url)>>,
}

/// How long to keep retrying. A search gives up early, because someone is waiting and it can fall
/// back on the text index.
#[derive(Clone, Copy)]
pub(crate) enum RetryPolicy {
    Brief,
    Long,
}

#[derive(Deserialize)]
struct EmbeddingResponse {
    data: Vec<EmbeddingItem>,
    #[serde(default)]
    usage: serde_json::Value,
}

#[derive(Deserialize)]
struct EmbeddingItem {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    pub fn new(base_url: String, model: String) -> Self {
        let (key, dimensions, timeout) = (None, None, None);
        Self {
            base_url,
            key,
            headers: Vec::new(),
            model,
            dimensions,
            timeout,
            budget: None,
            client: Default::default(),
        }
    }

    /// Names the model and its dimensions. Vectors are compared only within one such space.
    pub(crate) fn space(&self) -> String {
        format!("{}/{}", self.model, self.dimensions.unwrap_or_default())
    }

    /// One vector of unit length for each text.
    pub(crate) async fn embed(
        &self,
        texts: &[String],
        retry_policy: RetryPolicy,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let (mut retries, longest_wait, timeout) = match retry_policy {
            RetryPolicy::Brief => (1, Duration::from_secs(2), timeout.min(Duration::from_secs(10))),
            RetryPolicy::Long => (4, Duration::from_secs(120), timeout),
        };
        let mut delay = FIRST_DELAY;
        loop {
            let outcome = self.request_within_budget(texts, timeout).await;
            let wait = match &outcome {
                Err(EmbedError::Unreached(_)) => delay,
                Err(EmbedError::Refused { status, retry_after, .. })
                    if status.is_server_error() || matches!(status.as_u16(), 408 | 429) =>
                {
                    delay.max(retry_after.unwrap_or_default())
                }
                _ => return outcome,
            };
            if retries == 0 || wait > longest_wait {
                return outcome;
            }
            tokio::time::sleep(wait).await;
            (retries, delay) = (retries - 1, delay * 3);
        }
    }

    async fn request_within_budget(
        &self,
        texts: &[String],
        timeout: Duration,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let mut used = EmbeddingUsage::Nothing;
        let Some(budget) = &self.budget else {
            return self.request(texts, timeout, &mut used).await;
        };
        let bytes = texts.iter().map(|text| text.len() as u64).sum();
        let id = budget.reserve(bytes).await?;
        let outcome = self.request(texts, timeout, &mut used).await;
        budget.settle(id, bytes, used).await;
        outcome
    }

    async fn request(
        &self,
        texts: &[String],
        timeout: Duration,
        used: &mut EmbeddingUsage,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let (client, url) = self.client.get_or_try_init(|| self.connect()).await?;
        let mut body = json!({"model": self.model, "input": texts, "encoding_format": "float"});
        if let Some(dimensions) = self.dimensions {
            body["dimensions"] = dimensions.into();
        }
        let request = client.post(url.clone()).timeout(timeout).body(body.to_string());
        let sent = request.send().await;
        if sent.as_ref().map_or_else(|error| !error.is_connect(), |it| it.status().is_success()) {
            *used = EmbeddingUsage::Unknown;
        }
        let response = sent.map_err(unreached)?;
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        let bytes = read(response).await?;
        if !status.is_success() {
            let (message, retry_after) =
                (self.message(&bytes), retry_after.map(Duration::from_secs));
            return Err(EmbedError::Refused { status, message, retry_after });
        }
        let answer = serde_json::from_slice::<EmbeddingResponse>(&bytes);
        let EmbeddingResponse { data: mut items, usage } =
            answer.map_err(|_| EmbedError::Malformed("it is not a list of embeddings"))?;
        *used = EmbeddingUsage::Reported(usage);
        items.sort_by_key(|item| item.index);
        let length = items.first().map_or(0, |item| item.embedding.len());
        if items.len() != texts.len() || items.iter().any(|item| item.embedding.len() != length) {
            return Err(EmbedError::Malformed(
                "it does not have one vector of one length for each text",
            ));
        }
        items.into_iter().map(|item| unit(item.embedding)).collect()
    }

    /// Extracts the server's error message. A server may quote the key, so the key is masked before
    /// the message is shortened, which could otherwise leave half of it.
    fn message(&self, body: &[u8]) -> String {
        let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text =
            json["error"]["message"].as_str().map_or(String::from_utf8_lossy(body), Into::into);
        let values = self.key.iter().chain(self.headers.iter().map(|(_, value)| value));
        let secrets = values.flat_map(|value| value.split(' ')).filter(|part| part.len() >= 8);
        let text = secrets.fold(text.into_owned(), |text, secret| text.replace(secret, "[secret]"));
        volery_spec::text::one_line(&text, 300)
    }

    async fn connect(&self) -> Result<(Client, Url), EmbedError> {
        let url = volery_spec::http_url(&self.base_url);
        let mut url =
            url.ok_or_else(|| setup("its base URL must start with http:// or https://"))?;
        url.set_path(&format!("{}/embeddings", url.path().trim_end_matches('/')));
        let own = [("content-type".into(), "application/json".into())].into_iter();
        let key = self.key.iter().map(|key| ("authorization".into(), format!("Bearer {key}")));
        let pairs: Vec<(String, _)> = own.chain(key).chain(self.headers.iter().cloned()).collect();
        let headers = volery_http::with_headers(HeaderMap::new(), &pairs).map_err(setup)?;
        let client = volery_http::client_for(&url).default_headers(headers);
        // Building the client reads the system's certificates, which blocks.
        let client = blocking(move || Ok(client.build())).await.map_err(setup)?;
        Ok((client.map_err(setup)?, url))
    }
}

fn setup(why: impl ToString) -> EmbedError {
    EmbedError::Setup(why.to_string())
}

/// Keeps only the innermost cause, because the outer ones name the URL, which may hold a token.
fn unreached(error: reqwest::Error) -> EmbedError {
    EmbedError::Unreached(volery_spec::text::root_cause(&error.without_url()))
}

async fn read(mut response: Response) -> Result<Vec<u8>, EmbedError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreached)? {
        bytes.extend(chunk);
        if bytes.len() > MAX_ANSWER {
            return Err(EmbedError::Malformed("it is too large"));
        }
    }
    Ok(bytes)
}

fn unit(vector: Vec<f32>) -> Result<Vec<f32>, EmbedError> {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    if vector.is_empty() || !length.is_finite() {
        return Err(EmbedError::Malformed("a vector is empty or out of range"));
    }
    Ok(vector.into_iter().map(|value| value / length.max(f32::MIN_POSITIVE)).collect())
}
