//! Requests to the REST API, and the tenant token that they carry.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use url::Url;
use volery_spec::text::root_cause;

use super::errors::{self, ApiResponse};
use super::retry;
use crate::{Credentials, PlatformError};

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
/// A token lasts two hours, and a new one is given out in its last thirty minutes.
const RENEWAL_MARGIN: Duration = Duration::from_secs(10 * 60);
const MAX_TOKEN_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) struct Api {
    pub credentials: Credentials,
    client: OnceCell<Client>,
    token: Mutex<Option<Token>>,
}

struct Token {
    value: String,
    renew_at: Instant,
}

impl Api {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, client: OnceCell::new(), token: Mutex::new(None) }
    }

    /// Each of `segments` is escaped, so that it stays one segment of the path.
    pub fn url(&self, path: &str, segments: &[&str]) -> Url {
        let mut url = self.credentials.base.clone();
        if let Ok(mut whole) = url.path_segments_mut() {
            whole.pop_if_empty().extend(path.split('/')).extend(segments);
        }
        url
    }

    /// A POST of `body`, or a GET without one.
    pub async fn call(&self, url: Url, body: Option<String>) -> Result<Value, PlatformError> {
        let token = self.token(None).await?;
        let mut answer = self.request(url.clone(), body.clone(), Some(&token)).await?;
        let mut renewed = String::new();
        if answer.refuses_token() {
            renewed = self.token(Some(&token)).await?;
            answer = self.request(url, body, Some(&renewed)).await?;
        }
        answer.accepted(&[&self.credentials.app_secret, &token, &renewed])
    }

    /// A POST that carries the app's id and secret in place of a token.
    pub async fn sign_in(&self, path: &str, body: Value) -> Result<Value, PlatformError> {
        let answer = self.request(self.url(path, &[]), Some(body.to_string()), None).await?;
        answer.accepted(&[&self.credentials.app_secret]).map_err(|error| match error {
            // A failure to sign in is not the fault of any message or destination.
            PlatformError::Gone(why) | PlatformError::Rejected(why) => {
                PlatformError::NeedsPerson(why)
            }
            other => other,
        })
    }

    /// Returns a valid token, and renews it if it is old or is the `refused` one. The lock is held
    /// throughout, so that callers share one renewal.
    pub async fn token(&self, refused: Option<&str>) -> Result<String, PlatformError> {
        let mut held = self.token.lock().await;
        let asked_at = Instant::now();
        held.take_if(|token| token.renew_at <= asked_at || refused == Some(&token.value));
        if let Some(token) = &*held {
            return Ok(token.value.clone());
        }
        let Credentials { app_id, app_secret, .. } = &self.credentials;
        let body = json!({"app_id": app_id, "app_secret": app_secret});
        let answer = self.sign_in("open-apis/auth/v3/tenant_access_token/internal", body).await?;
        let value = answer["tenant_access_token"].as_str();
        let value = value.ok_or_else(|| errors::not_feishu("with no token"))?;
        let life = Duration::from_secs(answer["expire"].as_u64().unwrap_or_default());
        let renew_at = asked_at + life.min(MAX_TOKEN_LIFE).saturating_sub(RENEWAL_MARGIN);
        *held = Some(Token { value: value.into(), renew_at });
        Ok(value.into())
    }

    pub async fn bot_id(&self) -> Result<String, PlatformError> {
        if let Some(id) = &self.credentials.bot_id {
            return Ok(id.clone());
        }
        let answer = self.call(self.url("open-apis/bot/v3/info", &[]), None).await?;
        let id = answer["bot"]["open_id"].as_str().filter(|id| !id.is_empty());
        id.map(Into::into).ok_or_else(|| PlatformError::NeedsPerson(errors::NO_BOT.into()))
    }

    async fn request(
        &self,
        url: Url,
        body: Option<String>,
        token: Option<&str>,
    ) -> Result<ApiResponse, PlatformError> {
        let client = self.client.get_or_try_init(|| client_for(&self.credentials.base)).await?;
        let json = "application/json; charset=utf-8";
        let mut request = match body {
            Some(body) => client.post(url).header(CONTENT_TYPE, json).body(body),
            None => client.get(url),
        };
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let answered = async { read(request.timeout(TIMEOUT).send().await?).await };
        answered.await.map_err(|error| unreachable(&self.credentials.base, error))
    }
}

async fn read(mut response: Response) -> reqwest::Result<ApiResponse> {
    let mut body = Vec::new();
    while body.len() <= MAX_ANSWER_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(ApiResponse::new(&response, serde_json::from_slice(&body).unwrap_or_default()))
}

pub(super) async fn client_for(url: &Url) -> Result<Client, PlatformError> {
    // Only HTTP/1.1 upgrades to a WebSocket.
    let client = volery_http::client_for(url).http1_only();
    // This reads the system's certificates.
    let built = tokio::task::spawn_blocking(move || client.build()).await;
    built.map_err(|error| retry(error.to_string()))?.map_err(|error| {
        PlatformError::NeedsPerson(format!("cannot set up HTTP: {}", root_cause(&error)))
    })
}

/// The error names only the host, because the connection's URL holds a secret ticket.
pub(super) fn unreachable(url: &Url, error: reqwest::Error) -> PlatformError {
    let hint = if error.is_connect() { "; check the network and `domain`" } else { "" };
    let (host, cause) = (url.host_str().unwrap_or_default(), root_cause(&error.without_url()));
    retry(format!("no answer from {host}: {cause}{hint}"))
}
