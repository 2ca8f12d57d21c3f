//! The gateway's own answers, in a shape that every provider's client can show.

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};
use volery_proxy::Response;

/// Why a request goes no further.
#[derive(Debug)]
pub(crate) struct Rejection {
    status: StatusCode,
    why: String,
}

impl Rejection {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    /// A CLI neither repeats such a request, nor takes it for a fault of its sign-in.
    pub fn for_good(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// A CLI tries again.
    pub fn for_now(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, why)
    }
}

impl From<Rejection> for Response {
    fn from(Rejection { status, why }: Rejection) -> Self {
        let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
        let error = json!({"type": kind, "message": format!("Volery's proxy: {why}")});
        json_response(status, &json!({"type": "error", "error": error}))
    }
}

pub(crate) fn json_response(status: StatusCode, body: &Value) -> Response {
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
