//! A subscription's sign-in, in the user's own file. The user's CLI and other tasks share that file,
//! and a refresh token works only once. So each request reads the file, and a refresh is made under a
//! lock and saved there.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::request::Parts;
use http::{StatusCode, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use volery_proxy::{Request, Response};
use volery_secrets::Secrets;

use crate::placeholder::placeholder;
use crate::rejection::{Rejection, json_response};
use crate::upstream;

/// Claude Code takes this lock too: a folder beside the file.
const LOCK: &str = ".oauth_refresh.lock";
/// A lock as old as this was left by a process that died.
const LOCK_LIFETIME: Duration = Duration::from_secs(60);
const LOCK_RETRY: Duration = Duration::from_millis(50);
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);
/// Both CLIs refresh a token five minutes before it expires.
const DUE_SECONDS: i64 = 600;

/// Whose file it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SignInFormat {
    Claude,
    Codex,
}

impl SignInFormat {
    /// The object that holds the tokens.
    fn section(self) -> &'static str {
        match self {
            Self::Claude => "claudeAiOauth",
            Self::Codex => "tokens",
        }
    }

    /// Each token's name in OAuth and in the file. The access token is first, the refresh token second.
    fn tokens(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Claude => &[("access_token", "accessToken"), ("refresh_token", "refreshToken")],
            Self::Codex => &[
                ("access_token", "access_token"),
                ("refresh_token", "refresh_token"),
                ("id_token", "id_token"),
            ],
        }
    }
}

/// The file as it was at one moment.
struct SavedSignIn {
    format: SignInFormat,
    file: Value,
}

impl SavedSignIn {
    fn section(&self) -> &Value {
        &self.file[self.format.section()]
    }

    fn tokens(&self) -> impl Iterator<Item = (&'static str, &'static str, &str)> {
        let names = self.format.tokens().iter();
        names.filter_map(|(oauth, own)| Some((*oauth, *own, self.section()[own].as_str()?)))
    }

    fn token(&self, name: &str) -> &str {
        self.tokens().find(|(oauth, ..)| *oauth == name).map_or("", |(.., token)| token)
    }

    /// In seconds since 1970.
    fn expiry(&self) -> Option<i64> {
        match self.format {
            SignInFormat::Claude => Some(self.section()["expiresAt"].as_f64()? as i64 / 1000),
            SignInFormat::Codex => claims(self.token("access_token"))?["exp"].as_i64(),
        }
    }

    fn scopes(&self) -> Vec<&str> {
        self.section()["scopes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// Codex reads the claims of a JWT, which are worth nothing without the signature. Any other
    /// placeholder holds the expiry, so that the CLI sees a new token after a refresh.
    fn stand_in(&self, token: &str) -> String {
        let start = match token.rsplit_once('.').filter(|_| claims(token).is_some()) {
            Some((unsigned, _)) => format!("{unsigned}."),
            None => format!("{}-", self.expiry().unwrap_or_default()),
        };
        start + &SignIn::placeholder()
    }

    /// What a token server would answer, with placeholders.
    fn as_answer(&self) -> Response {
        let mut answer = json!({"token_type": "Bearer"});
        for (oauth, _, token) in self.tokens() {
            answer[oauth] = self.stand_in(token).into();
        }
        if let Some(expiry) = self.expiry() {
            answer["expires_in"] = expiry.saturating_sub(Timestamp::now().as_second()).into();
        }
        if self.format == SignInFormat::Claude {
            answer["scope"] = self.scopes().join(" ").into();
        }
        json_response(StatusCode::OK, &answer)
    }

    fn update(&mut self, answer: &Value) {
        let (format, now) = (self.format, Timestamp::now());
        let section = &mut self.file[format.section()];
        for (oauth, own) in format.tokens().iter().filter(|(oauth, _)| answer[oauth].is_string()) {
            section[own] = answer[oauth].clone();
        }
        if format == SignInFormat::Codex {
            self.file["last_refresh"] = now.to_string().into();
            return;
        }
        let lifetimes =
            [("expires_in", "expiresAt"), ("refresh_token_expires_in", "refreshTokenExpiresAt")];
        for (oauth, own) in lifetimes {
            if let Some(seconds) = answer[oauth].as_i64() {
                section[own] =
                    now.as_millisecond().saturating_add(seconds.saturating_mul(1000)).into();
            }
        }
        if let Some(scope) = answer["scope"].as_str() {
            section["scopes"] = scope.split_whitespace().collect();
        }
    }
}

fn claims(jwt: &str) -> Option<Value> {
    let [_, payload, _] = jwt.split('.').collect::<Vec<_>>()[..] else { return None };
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok().filter(Value::is_object)
}

pub(crate) struct SignIn {
    path: PathBuf,
    format: SignInFormat,
    secrets: Arc<Secrets>,
    /// The latest access token to which the provider answered 401.
    rejected: Mutex<Option<String>>,
}

impl SignIn {
    /// Also returns the tokens' section of the file, with placeholders. `None` if nobody is signed in.
    pub fn find(path: &Path, format: SignInFormat, secrets: Arc<Secrets>) -> Option<(Self, Value)> {
        let path = path.canonicalize().ok()?;
        let sign_in = Self { path, format, secrets, rejected: Mutex::default() };
        let saved = sign_in.read().ok()?;
        let mut section = saved.section().clone();
        for (_, own, token) in saved.tokens() {
            section[own] = saved.stand_in(token).into();
        }
        Some((sign_in, section))
    }

    /// How each of its placeholders ends.
    pub fn placeholder() -> String {
        placeholder("sign-in")
    }

    pub fn access_token(&self) -> Result<String, Rejection> {
        Ok(self.read()?.token("access_token").into())
    }

    pub fn note_rejected(&self, token: &str) {
        *self.rejected.lock() = Some(token.into());
    }

    fn read(&self) -> Result<SavedSignIn, Rejection> {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let file = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let saved = SavedSignIn { format: self.format, file };
        self.secrets.add(saved.tokens().map(|(.., token)| token.to_owned().into()));
        // It may pass: the user's own CLI could be writing the file.
        let missing = || Rejection::for_now(format!("{} has no sign-in", self.path.display()));
        Some(saved).filter(|saved| !saved.token("access_token").is_empty()).ok_or_else(missing)
    }

    /// Answers the CLI's request for new tokens. It goes to the vendor only if the token in the file
    /// needs it, which it does not if somebody else has just refreshed it.
    pub async fn refresh(
        self: Arc<Self>,
        head: Parts,
        asked: Value,
    ) -> Result<Response, Rejection> {
        if asked["grant_type"] != "refresh_token" {
            return Err(Rejection::for_good("sign in with the CLI itself, outside Volery"));
        }
        // It goes on if the CLI leaves, since new tokens that were not saved would sign the user out.
        let work = tokio::spawn(async move { self.refresh_once(head, asked).await });
        work.await.map_err(|error| Rejection::for_now(error.to_string()))?
    }

    async fn refresh_once(&self, mut head: Parts, asked: Value) -> Result<Response, Rejection> {
        let unsaved = |error: io::Error| {
            Rejection::for_now(format!("{} cannot be saved: {error}", self.path.display()))
        };
        let folder = self.path.parent().unwrap_or(&self.path);
        let _lock = FolderLock::take(folder.join(LOCK)).await.map_err(unsaved)?;
        let old = self.read()?;
        let rejected = self.rejected.lock().clone();
        let is_due =
            old.expiry().is_some_and(|at| at <= Timestamp::now().as_second() + DUE_SECONDS);
        if !is_due && rejected.as_deref() != Some(old.token("access_token")) {
            return Ok(old.as_answer());
        }
        // Made first, so that no token is spent if the new ones could not be saved.
        let mut new_file = NamedTempFile::new_in(folder).map_err(unsaved)?;

        head.headers.remove(header::CONTENT_LENGTH);
        let request = Request::from_parts(head, refresh_body(&old, &asked).to_string().into());
        let exchange = async { upstream::read_whole(upstream::send(request).await?).await };
        let answer = tokio::time::timeout(REFRESH_TIMEOUT, exchange).await;
        let answer =
            answer.map_err(|_| Rejection::for_now("the token server does not answer"))??;
        if !answer.status().is_success() {
            let sent: Vec<String> = old.tokens().map(|(.., token)| token.into()).collect();
            return Ok(upstream::without_secrets(answer, &sent));
        }
        let tokens: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        if !tokens["access_token"].is_string() {
            return Err(Rejection::for_now("the token server's answer has no token"));
        }
        // Other parts of the file may have changed meanwhile.
        let mut new = self.read().unwrap_or(old);
        new.update(&tokens);
        self.secrets.add(new.tokens().map(|(.., token)| token.to_owned().into()));
        let written =
            write!(new_file, "{:#}", new.file).and_then(|()| new_file.as_file().sync_all());
        written.and_then(|()| Ok(new_file.persist(&self.path)?)).map_err(unsaved)?;
        Ok(new.as_answer())
    }
}

/// The CLI's request, with the real token. Any command could have sent it, so it may not narrow what
/// the user's sign-in can do.
fn refresh_body(saved: &SavedSignIn, asked: &Value) -> Value {
    let mut body = json!({"refresh_token": saved.token("refresh_token")});
    for key in ["grant_type", "client_id", "refresh_reason"] {
        if !asked[key].is_null() {
            body[key] = asked[key].clone();
        }
    }
    let (held, scope) = (saved.scopes(), asked["scope"].as_str().unwrap_or_default());
    if !held.is_empty() && held.iter().all(|it| scope.split(' ').any(|asked| asked == *it)) {
        body["scope"] = scope.into();
    }
    body
}

struct FolderLock(PathBuf);

impl FolderLock {
    async fn take(path: PathBuf) -> io::Result<Self> {
        loop {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => return outcome.map(|()| Self(path)),
            }
            let age = path.metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
            match age {
                Ok(Ok(age)) if age > LOCK_LIFETIME => fs::remove_dir(&path)?,
                _ => tokio::time::sleep(LOCK_RETRY).await,
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
