//! What `volery serve` runs: a [`ProjectRegistry`] that keeps every project hosted, and the HTTP API in front
//! of it. It reaches projects as any front end does, by commands and views.

mod api;
pub mod artifacts;
mod auth;
mod bridge;
mod connections;
mod controller;
mod discovery;
mod disk_space;
pub mod editor;
mod folder;
mod problem;
mod project;
mod registry;
mod request_log;
mod scripts;
mod setup;
mod static_dir;
mod supervisor;
mod threads;
mod uploads;

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use auth::Auth;
pub use problem::{Code, Problem};
pub use project::{Hosting, HostingState, Project};
pub use registry::{Bridging, ProjectRegistry, Scheduling};

/// Serves the API and `pages` until the registry has been told to close. Files in `static_dir` stand in
/// for the pages' assets.
pub async fn serve(
    listener: TcpListener,
    registry: Arc<ProjectRegistry>,
    auth: Auth,
    pages: Router<Arc<ProjectRegistry>>,
    static_dir: Option<PathBuf>,
) {
    let mut router = api::routes().merge(pages);
    if let Some(folder) = static_dir {
        router = router.layer(middleware::from_fn_with_state(folder, static_dir::prefer));
    }
    let router = router
        .layer(middleware::from_fn_with_state(Arc::new(auth), auth::admit))
        .route("/health", get(health))
        .layer(middleware::from_fn(request_log::record))
        .with_state(registry.clone());
    // Before any routing, so that no route of the user's sees an agent's request.
    let divert = middleware::from_fn_with_state(scripts::routes(registry.clone()), scripts::divert);
    connections::accept(listener, Router::new().fallback_service(router).layer(divert), registry)
        .await;
}

async fn health() -> Json<Value> {
    Json(json!({"healthy": true}))
}
