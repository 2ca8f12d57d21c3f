//! Lets through only the requests that fetch, and of those only what a download needs.

mod git_fetch;
mod headers;

use std::io::Read;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use http_body_util::{BodyExt, Limited};
use volery_secrets::Secrets;

use self::git_fetch::GitFetch;
use crate::handler::{Handler, ProxyError, Request, Response};

/// A signed link takes up to about 2,500 bytes.
const MAX_URL_BYTES: usize = 4 << 10;
/// What Git's own server takes. Git names each object that it wants or has, in 50 bytes.
const MAX_FETCH_BYTES: usize = 10 << 20;
/// This much of an upload is read before it is refused.
const MAX_REFUSED_BYTES: usize = 1 << 20;

const GIT_FETCH: HeaderValue = HeaderValue::from_static("application/x-git-upload-pack-request");

/// Why a request to a download site is refused.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum NotDownload {
    #[error("it is open only for downloads")]
    Upload,
    #[error(
        "it is open only for downloads, and the request holds a secret. If the host needs that, the \
         user can give it `headers` in `backend.network`, or list it under `allow`"
    )]
    HoldsSecret,
}

/// Whether a request with no body is a download.
pub fn check_download(method: &Method, url: &str, secrets: &Secrets) -> Result<(), NotDownload> {
    if !matches!(*method, Method::GET | Method::HEAD) || url.ends_with("?service=git-receive-pack")
    {
        return Err(NotDownload::Upload);
    }
    check_url(url, secrets)
}

fn check_url(url: &str, secrets: &Secrets) -> Result<(), NotDownload> {
    if url.len() > MAX_URL_BYTES {
        return Err(NotDownload::Upload);
    }
    check_text(url.as_bytes(), secrets)
}

fn check_text(text: &[u8], secrets: &Secrets) -> Result<(), NotDownload> {
    if secrets.is_any_in(text) { Err(NotDownload::HoldsSecret) } else { Ok(()) }
}

pub(crate) struct DownloadOnly {
    pub secrets: Arc<Secrets>,
    /// The headers that a later step sets. A client's own key in one of them is dropped unseen.
    pub replaced: Vec<HeaderName>,
    pub next: Arc<dyn Handler>,
}

impl Handler for DownloadOnly {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        Box::pin(async move {
            let narrowed = self.narrow(request).await;
            self.next.handle(narrowed.map_err(|why| ProxyError::Refused(why.to_string()))?).await
        })
    }
}

impl DownloadOnly {
    async fn narrow(&self, request: Request) -> Result<Request, NotDownload> {
        let (mut head, body) = request.into_parts();
        let mut written = std::mem::take(&mut head.headers);
        let is_git_fetch = head.method == Method::POST
            && head.uri.query().is_none()
            && head.uri.path().ends_with("/git-upload-pack")
            && written.get(CONTENT_TYPE) == Some(&GIT_FETCH);
        // Some clients show only a broken stream if they are refused before their body has been read.
        let most = if is_git_fetch { MAX_FETCH_BYTES } else { MAX_REFUSED_BYTES };
        let body = Limited::new(body, most).collect().await;
        let body = body.map_err(|_| NotDownload::Upload)?.to_bytes();

        let url = head.uri.to_string();
        match is_git_fetch {
            true => check_url(&url, &self.secrets)?,
            false if body.is_empty() => check_download(&head.method, &url, &self.secrets)?,
            false => return Err(NotDownload::Upload),
        }
        self.replaced.iter().for_each(|name| drop(written.remove(name)));
        written.values().try_for_each(|value| check_text(value.as_bytes(), &self.secrets))?;
        head.headers = headers::narrowed(&written);
        if !is_git_fetch {
            return Ok(Request::from_parts(head, body.into()));
        }
        head.headers.insert(CONTENT_TYPE, GIT_FETCH);
        // A large fetch would hold up the thread that all proxies share.
        let secrets = self.secrets.clone();
        let lines = tokio::task::spawn_blocking(move || fetch_lines(&body, &written, &secrets));
        Ok(Request::from_parts(head, lines.await.unwrap_or(Err(NotDownload::Upload))?.into()))
    }
}

fn fetch_lines(body: &[u8], headers: &HeaderMap, secrets: &Secrets) -> Result<String, NotDownload> {
    let plain = decoded(body, headers).ok_or(NotDownload::Upload)?;
    check_text(&plain, secrets)?;
    let fetch = GitFetch::parse(&plain).ok_or(NotDownload::Upload)?;
    check_text(fetch.object_ids.as_bytes(), secrets)?;
    Ok(fetch.lines)
}

fn decoded(body: &[u8], headers: &HeaderMap) -> Option<Vec<u8>> {
    if !headers.contains_key(CONTENT_ENCODING) {
        return Some(body.to_vec());
    }
    let mut plain = Vec::new();
    let most = MAX_FETCH_BYTES as u64 + 1;
    flate2::read::GzDecoder::new(body).take(most).read_to_end(&mut plain).ok()?;
    (plain.len() <= MAX_FETCH_BYTES).then_some(plain)
}
