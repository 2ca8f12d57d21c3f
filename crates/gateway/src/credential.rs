//! A secret that stays outside the sandbox, and the placeholder that stands for it inside.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::HeaderName;
use tokio::sync::Mutex;
use volery_sandbox::{Program, SpawnOptions};
use volery_secrets::Secrets;

use crate::rejection::Rejection;
use crate::sign_in::SignIn;

/// The headers in which providers take a key.
pub(crate) const KEY_HEADERS: [&str; 4] =
    ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
const HELPER_LIFETIME: Duration = Duration::from_secs(300);
const HELPER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Credential {
    pub placeholder: String,
    /// The one header that carries it. With `None`, any of [`KEY_HEADERS`] may. A provider could quote
    /// another header back.
    pub header: Option<HeaderName>,
    pub source: CredentialSource,
}

#[derive(Clone)]
pub(crate) enum CredentialSource {
    Key(String),
    Helper(Arc<KeyHelper>),
    SignIn(Arc<SignIn>),
}

impl Credential {
    pub fn is_meant_by(&self, header: &str, value: &str) -> bool {
        let is_its_header =
            self.header.as_ref().map_or(KEY_HEADERS.contains(&header), |own| own == header);
        is_its_header && value.ends_with(&self.placeholder)
    }

    pub async fn secret(&self) -> Result<String, Rejection> {
        match &self.source {
            CredentialSource::Key(key) => Ok(key.clone()),
            CredentialSource::Helper(helper) => helper.key().await,
            CredentialSource::SignIn(sign_in) => sign_in.access_token(),
        }
    }

    /// The provider has answered 401 to this secret.
    pub async fn note_rejected(&self, secret: &str) {
        match &self.source {
            CredentialSource::Key(_) => {}
            CredentialSource::Helper(helper) => *helper.latest.lock().await = None,
            CredentialSource::SignIn(sign_in) => sign_in.note_rejected(secret),
        }
    }
}

/// A command of the user's own that prints a key. It runs outside the sandbox.
pub(crate) struct KeyHelper {
    program: Program,
    secrets: Arc<Secrets>,
    latest: Mutex<Option<(Instant, String)>>,
}

impl KeyHelper {
    pub fn new(program: Program, secrets: Arc<Secrets>) -> Self {
        Self { program, secrets, latest: Mutex::default() }
    }

    async fn key(&self) -> Result<String, Rejection> {
        let mut latest = self.latest.lock().await;
        if let Some((_, key)) = latest.as_ref().filter(|(at, _)| at.elapsed() < HELPER_LIFETIME) {
            return Ok(key.clone());
        }
        // What it printed is left out, as that may hold the key.
        let failed =
            |how: &str| Rejection::for_good(format!("the command that gives the key {how}"));
        let options = SpawnOptions::captured(HELPER_BYTES).with_timeout(HELPER_TIMEOUT);
        let child = self.program.spawn(options).map_err(|_| failed("did not start"))?;
        let output = child.wait_with_output().await.map_err(|_| failed("did not start"))?;
        let key = output.stdout.head.trim().to_owned();
        if !output.status.is_success() || key.is_empty() {
            return Err(failed("failed, or printed nothing"));
        }
        self.secrets.add([key.clone().into()]);
        Ok(latest.insert((Instant::now(), key)).1.clone())
    }
}
