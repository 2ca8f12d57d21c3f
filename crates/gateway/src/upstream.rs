//! Sends a request to the provider, and keeps the credential out of what comes back.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http_body_util::{BodyExt, Limited};
use volery_http::Addresses;
use volery_proxy::{Handler, Request, Response, Upstream};
use volery_secrets::MASK;

use crate::rejection::Rejection;

/// The most of a request, a reply or one line of a stream that is held in memory.
pub(crate) const MOST_BYTES: usize = 64 << 20;

/// A shorter key could be an ordinary word in a reply, as those for local servers often are.
const SHORTEST_SECRET: usize = 12;

pub(crate) async fn send(mut request: Request) -> Result<Response, Rejection> {
    let headers = request.headers_mut();
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    // With one of these, a server would do something other than what was let through.
    for name in ["x-http-method", "x-http-method-override", "x-original-url", "x-rewrite-url"] {
        headers.remove(name);
    }
    // The user has named this very server.
    let sent = Upstream(Addresses::Any).handle(request).await;
    sent.map_err(|error| Rejection::for_now(format!("the provider cannot be reached: {error}")))
}

pub(crate) async fn read_whole(response: Response) -> Result<http::Response<Bytes>, Rejection> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, MOST_BYTES).collect().await;
    let body = body.map_err(|_| Rejection::for_now("the provider's answer broke off"))?;
    Ok(http::Response::from_parts(head, body.to_bytes()))
}

/// Providers quote the key that they reject.
pub(crate) fn without_secrets(response: http::Response<Bytes>, secrets: &[String]) -> Response {
    let (mut head, mut body) = response.into_parts();
    // It was asked not to compress, and a key could not be found in such a body.
    if head.headers.remove(header::CONTENT_ENCODING).is_some_and(|it| it != "identity") {
        body.clear();
    }
    clean_headers(&mut head.headers, secrets);
    Response::from_parts(head, cleaned(body, secrets).into())
}

pub(crate) fn clean_headers(headers: &mut http::HeaderMap, secrets: &[String]) {
    headers.remove(header::CONTENT_LENGTH);
    for value in headers.values_mut() {
        if let Some(masked) = masked(value.as_bytes(), secrets) {
            *value = masked.try_into().unwrap_or(HeaderValue::from_static(MASK));
        }
    }
}

pub(crate) fn cleaned(bytes: Bytes, secrets: &[String]) -> Bytes {
    masked(&bytes, secrets).map_or(bytes, Bytes::from)
}

/// `None` if it holds none of them.
fn masked(bytes: &[u8], secrets: &[String]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    // A header's value may start with a scheme, which a provider would not quote.
    let tokens = secrets.iter().filter_map(|secret| secret.split(' ').next_back());
    let found = tokens.filter(|token| token.len() >= SHORTEST_SECRET && text.contains(token));
    found.fold(None, |done: Option<String>, token| {
        Some(done.as_deref().unwrap_or(&text).replace(token, MASK))
    })
}
