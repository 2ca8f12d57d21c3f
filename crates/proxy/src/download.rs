//! Lets through only the requests that fetch.

use std::io::Read;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap};
use http_body_util::{BodyExt, Limited};

use crate::handler::{Handler, ProxyError, Request, Response};

/// Other headers are dropped. They could carry a file, or tell the server to use another method.
const HEADERS: [&str; 14] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "authorization",
    "cache-control",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "pragma",
    "range",
    "user-agent",
];
/// For the URL and the headers together. A signed link takes about 2,000 bytes.
const MAX_HEAD_BYTES: usize = 8 << 10;
/// Git names each commit that it wants or has, in 50 bytes.
const MAX_FETCH_BYTES: usize = 16 << 20;
/// This much of an upload is read before it is refused.
const MAX_REFUSED_BYTES: usize = 1 << 20;
const MAX_GIT_LINE_BYTES: usize = 1024;

const GIT_FETCH: &str = "application/x-git-upload-pack-request";
/// How each line of a fetch starts, in either version of Git's protocol.
const GIT_WORDS: &str = "agent= command= deepen done filter have include-tag no-progress \
    object-format= ofs-delta packfile-uris peel ref-prefix session-id= shallow sideband-all symrefs \
    thin-pack unborn wait-for-done want";

pub(crate) struct DownloadOnly(pub Arc<dyn Handler>);

impl Handler for DownloadOnly {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        Box::pin(async move {
            let refused = || ProxyError::Refused("it is open only for downloads".into());
            self.0.handle(as_download(request).await.ok_or_else(refused)?).await
        })
    }
}

/// The request with only what a download needs, or `None` if it is no download.
async fn as_download(request: Request) -> Option<Request> {
    let (mut head, body) = request.into_parts();
    let written = std::mem::take(&mut head.headers);
    let kept = written.iter().filter(|(name, _)| HEADERS.contains(&name.as_str()));
    head.headers.extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    let target = head.uri.path_and_query()?.as_str();
    let size = target.len() + head.headers.values().map(|value| value.len()).sum::<usize>();
    let is_git_fetch = head.method == Method::POST
        && target.ends_with("/git-upload-pack")
        && written.get(CONTENT_TYPE).is_some_and(|kind| kind == GIT_FETCH);
    let is_read = matches!(head.method, Method::GET | Method::HEAD)
        && head.uri.query() != Some("service=git-receive-pack");
    // Some clients show only a broken stream if they are refused before their body has been read.
    let body = Limited::new(body, if is_git_fetch { MAX_FETCH_BYTES } else { MAX_REFUSED_BYTES });
    let body = body.collect().await.ok()?.to_bytes();
    if size > MAX_HEAD_BYTES || !(is_read && body.is_empty() || is_git_fetch) {
        return None;
    }
    if is_read {
        return Some(Request::from_parts(head, body.into()));
    }
    let lines = decoded(&body, &written)?;
    head.headers.insert(CONTENT_TYPE, GIT_FETCH.parse().ok()?);
    is_fetch(&lines).then(|| Request::from_parts(head, lines.into()))
}

fn decoded(body: &[u8], headers: &HeaderMap) -> Option<Vec<u8>> {
    if !headers.contains_key(CONTENT_ENCODING) {
        return Some(body.to_vec());
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(body).take(MAX_FETCH_BYTES as u64).read_to_end(&mut plain).ok()?;
    Some(plain)
}

/// Git starts each line with its length, in four hexadecimal digits. A length below 4 is a separator.
fn is_fetch(mut lines: &[u8]) -> bool {
    while let Some((digits, rest)) = lines.split_first_chunk::<4>() {
        let length = str::from_utf8(digits).ok().and_then(|it| usize::from_str_radix(it, 16).ok());
        let Some((line, rest)) = length.and_then(|it| rest.split_at_checked(it.saturating_sub(4)))
        else {
            return false;
        };
        let is_known = GIT_WORDS.split_whitespace().any(|word| line.starts_with(word.as_bytes()));
        if !line.is_empty() && (!is_known || line.len() > MAX_GIT_LINE_BYTES) {
            return false;
        }
        lines = rest;
    }
    lines.is_empty()
}
