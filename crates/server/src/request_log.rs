//! Logs a line for each request. It names the route and not the URL, which can hold a token or
//! private text.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{debug, error, info};

const TARGET: &str = "volery::server";

pub(crate) async fn record(request: Request, next: Next) -> Response {
    let (began, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (route, status) = (route.as_ref().map(MatchedPath::as_str), response.status().as_u16());
    let ms = began.elapsed().as_millis() as u64;
    match status {
        500.. => error!(target: TARGET, %method, route, status, ms, "request failed"),
        400.. => info!(target: TARGET, %method, route, status, ms, "request refused"),
        _ => debug!(target: TARGET, %method, route, status, ms, "request answered"),
    }
    response
}
