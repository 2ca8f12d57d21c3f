//! What `volery serve` runs: a [`ProjectRegistry`] with a supervisor that keeps each project
//! running, and the HTTP API in front of it. Like any front end, it changes projects by commands
//! and reads them through views.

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
pub use project::{Hosting, HostingState, ProjectHandle};
pub use registry::{Bridging, ProjectRegistry, SchedulerMode};

/// Serves the API and `pages` until the registry is closed. Files in `static_dir` replace the
/// pages' built-in assets.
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
    // This runs before routing, so that a request with an agent's token never reaches the user's
    // routes.
    let divert = middleware::from_fn_with_state(scripts::routes(registry.clone()), scripts::divert);
    connections::accept(listener, Router::new().fallback_service(router).layer(divert), registry)
        .await;
}

async fn health() -> Json<Value> {
    Json(json!({"healthy": true}))
}
