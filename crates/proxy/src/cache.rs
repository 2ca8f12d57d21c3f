//! Keeps a project's downloads, by the rules of HTTP.
//!
//! An entry answers only a request with the same URL and the same headers, and only a server's reply
//! fills it. So nothing that one agent sends can change what another gets.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode, response};
use http_body_util::BodyExt;
use http_cache_semantics::{AfterResponse, BeforeRequest, CacheOptions, CachePolicy};
use reqwest::Body;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use volery_spec::text::hex;

use crate::handler::{Handler, ProxyError, Request, Response};

const MAX_ENTRY_BYTES: u64 = 1 << 30;
const MAX_TOTAL_BYTES: u64 = 4 << 30;
/// The folder is trimmed at the first write, and then after each this many bytes.
const TRIM_EVERY_BYTES: u64 = 256 << 20;
const CHUNK_BYTES: u64 = 256 << 10;

pub(crate) struct Cache {
    folder: PathBuf,
    untrimmed_bytes: AtomicU64,
}

/// Its file holds the body, then the policy as JSON, and then the body's length in eight bytes.
struct CachedResponse {
    file: File,
    length: u64,
    policy: CachePolicy,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, untrimmed_bytes: TRIM_EVERY_BYTES.into() }
    }

    fn path_for(&self, request: &Request) -> PathBuf {
        let headers = request.headers().iter();
        let mut headers: Vec<_> = headers.map(|(name, value)| (name.as_str(), value)).collect();
        headers.sort();
        let mut digest = Sha256::new_with_prefix(request.uri().to_string());
        for (name, value) in headers {
            digest.update([b"\n", name.as_bytes(), b":", value.as_bytes()].concat());
        }
        self.folder.join(hex(&digest.finalize()))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        volery_fs::make_private(&self.folder)?;
        NamedTempFile::new_in(&self.folder)
    }

    fn count(&self, bytes: u64) {
        if self.untrimmed_bytes.fetch_add(bytes, Ordering::Relaxed) >= TRIM_EVERY_BYTES {
            self.untrimmed_bytes.store(0, Ordering::Relaxed);
            let folder = self.folder.clone();
            tokio::task::spawn_blocking(move || trim(&folder, MAX_TOTAL_BYTES));
        }
    }
}

/// Removes the files that were used longest ago, until the rest fit.
fn trim(folder: &Path, mut room: u64) {
    let described = |entry: fs::DirEntry| {
        let found = entry.metadata().ok()?;
        Some((found.modified().ok()?, found.len(), entry.path()))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(described).collect();
    files.sort();
    for (_, size, path) in files.into_iter().rev() {
        if size > room {
            let _ = fs::remove_file(path);
        }
        room = room.saturating_sub(size);
    }
}

impl CachedResponse {
    /// `None` also for a file that a power cut has left incomplete.
    fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let (end, mut length) = (file.metadata().ok()?.len().checked_sub(8)?, [0; 8]);
        file.read_exact_at(&mut length, end).ok()?;
        let length = u64::from_le_bytes(length);
        let mut trailer = vec![0; end.checked_sub(length).filter(|it| *it < 1 << 20)? as usize];
        file.read_exact_at(&mut trailer, length).ok()?;
        let policy = serde_json::from_slice(&trailer).ok()?;
        Some(Self { file, length, policy })
    }

    fn reply(self, mut head: response::Parts) -> Response {
        let _ = self.file.set_modified(SystemTime::now());
        head.headers.insert(CONTENT_LENGTH, self.length.into());
        let mut rest = self.file.take(self.length);
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(rest.limit().min(CHUNK_BYTES) as usize);
            let read = rest.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            read.map(|count| (count > 0).then_some(chunk)).transpose()
        });
        Response::from_parts(head, Body::wrap_stream(stream::iter(chunks)))
    }
}

/// An entry that is being written. It vanishes unless it is finished.
struct Draft {
    cache: Arc<Cache>,
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    policy: CachePolicy,
    length: u64,
}

impl Draft {
    fn append(mut self, chunk: &[u8]) -> Option<Self> {
        self.length += chunk.len() as u64;
        (self.length <= MAX_ENTRY_BYTES && self.file.write_all(chunk).is_ok()).then_some(self)
    }

    fn finish(mut self) -> io::Result<()> {
        let mut trailer = serde_json::to_vec(&self.policy)?;
        trailer.extend(self.length.to_le_bytes());
        self.file.write_all(&trailer)?;
        self.file.into_inner()?.persist(self.path)?;
        self.cache.count(self.length);
        Ok(())
    }

    /// The same body, which is written to the draft as the client reads it.
    fn fill_from(self, body: Body, expected: Option<u64>) -> Body {
        let start = (body.into_data_stream(), Some(self));
        Body::wrap_stream(stream::unfold(start, move |(mut chunks, draft)| async move {
            let chunk = chunks.next().await;
            let mut draft = match &chunk {
                Some(Ok(bytes)) => draft.and_then(|draft| draft.append(bytes)),
                Some(Err(_)) => None,
                None => draft,
            };
            // Nobody reads on to the end of a body once its stated length has come.
            let whole = draft.take_if(|it| chunk.is_none() || Some(it.length) == expected);
            let _ = whole.map(Draft::finish);
            Some((chunk?, (chunks, draft)))
        }))
    }
}

pub(crate) struct Cached {
    pub cache: Arc<Cache>,
    pub next: Arc<dyn Handler>,
}

impl Handler for Cached {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        let mut names = request.headers().keys().map(http::HeaderName::as_str);
        let is_partial = names.any(|name| name == "range" || name.starts_with("if-"));
        match request.method() == Method::GET && !is_partial {
            true => Box::pin(self.fetch(request)),
            false => self.next.handle(request),
        }
    }
}

impl Cached {
    async fn fetch(&self, request: Request) -> Result<Response, ProxyError> {
        let (path, now) = (self.cache.path_for(&request), SystemTime::now());
        let (asked, body) = request.into_parts();
        let (entry, sent) = match CachedResponse::open(&path) {
            None => (None, asked.clone()),
            Some(entry) => match entry.policy.before_request(&asked, now) {
                BeforeRequest::Fresh(head) => return Ok(entry.reply(head)),
                BeforeRequest::Stale { request, .. } => (Some(entry), request),
            },
        };
        let (head, body) = self.next.handle(Request::from_parts(sent, body)).await?.into_parts();
        if let Some(entry) = entry.filter(|_| head.status == StatusCode::NOT_MODIFIED) {
            return match entry.policy.after_response(&asked, &head, now) {
                AfterResponse::NotModified(_, head) => Ok(entry.reply(head)),
                // The server has confirmed some other version than the one that is here.
                AfterResponse::Modified(..) => {
                    self.next.handle(Request::from_parts(asked, Body::default())).await
                }
            };
        }
        // A reply that does not say how long it stays fresh is confirmed with the server each time.
        let options = CacheOptions { cache_heuristic: 0.0, ..CacheOptions::default() };
        let policy = CachePolicy::new_options(&asked, &head, now, options);
        let expected =
            head.headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        let can_confirm = ["etag", "last-modified"].iter().any(|it| head.headers.contains_key(*it));
        let is_worth_keeping = head.status == StatusCode::OK
            && policy.is_storable()
            && (can_confirm || !policy.is_stale(now))
            && expected.is_none_or(|length| length <= MAX_ENTRY_BYTES);
        let body = match is_worth_keeping.then(|| self.cache.draft()) {
            Some(Ok(file)) => {
                // TLS delivers a body in pieces of 16 KiB.
                let file = BufWriter::with_capacity(CHUNK_BYTES as usize, file);
                let cache = self.cache.clone();
                Draft { cache, file, path, policy, length: 0 }.fill_from(body, expected)
            }
            _ => body,
        };
        Ok(Response::from_parts(head, body))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        for (age, name) in [(1, "new"), (2, "middle"), (3, "old")] {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 10]).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        trim(folder.path(), 25);
        let is_kept = ["new", "middle", "old"].map(|name| folder.path().join(name).exists());
        assert_eq!(is_kept, [true, true, false]);
    }
}
