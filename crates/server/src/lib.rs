//! What `volery serve` runs: a [`Hub`] that keeps every project hosted, and the HTTP API in front
//! of it. It reaches projects as any front end does, by commands and views.

mod api;
pub mod artifacts;
mod auth;
mod bridge;
mod connections;
mod controller;
pub mod editor;
mod folder;
mod hub;
mod keeper;
mod problem;
mod project;
mod request_log;
mod room;
mod scripts;
mod setup;
mod static_dir;
mod threads;
mod uploads;

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use auth::Door;
pub use hub::{Bridging, Hub, Scheduling};
pub use problem::{Code, Problem};
pub use project::{Hosting, Presence, Project};

/// Serves the API and `pages` until the hub has been told to close. Files in `static_dir` stand in
/// for the pages' assets.
pub async fn serve(
    listener: TcpListener,
    hub: Arc<Hub>,
    door: Door,
    pages: Router<Arc<Hub>>,
    static_dir: Option<PathBuf>,
) {
    let mut router = api::routes().merge(pages);
    if let Some(folder) = static_dir {
        router = router.layer(middleware::from_fn_with_state(folder, static_dir::prefer));
    }
    let router = router
        .layer(middleware::from_fn_with_state(Arc::new(door), auth::admit))
        .route("/health", get(health))
        .layer(middleware::from_fn(request_log::record))
        .with_state(hub.clone());
    // Before any routing, so that no route of the user's sees an agent's request.
    let divert = middleware::from_fn_with_state(scripts::routes(hub.clone()), scripts::divert);
    connections::accept(listener, Router::new().fallback_service(router).layer(divert), hub).await;
}

async fn health() -> Json<Value> {
    Json(json!({"healthy": true}))
}
