//! The web UI. Pages are rendered on the server, and only read. Every change is a request to the
//! API, which `assets/forms.js` sends, and `assets/live.js` fetches the page again when its project
//! commits.

mod agenda;
mod agents;
mod approvals;
mod artifacts;
mod assets;
mod budget;
mod chats;
mod config;
mod context;
mod document;
mod excerpt;
mod fields;
mod frame;
mod heading;
mod icons;
mod markdown;
mod messages;
mod needs;
mod overview;
mod paging;
mod projects;
mod report;
mod tabs;
mod toolpacks;
mod transcript;
mod widgets;
mod work;
mod workload;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use volery_server::ProjectRegistry;

pub fn routes() -> Router<Arc<ProjectRegistry>> {
    Router::new()
        .route("/", get(projects::page))
        .route("/approvals", get(approvals::page))
        .route("/assets/{name}", get(assets::file))
        .route("/projects/{project}", get(overview::page))
        .route("/projects/{project}/agents", get(agents::list))
        .route("/projects/{project}/agents/{agent}", get(agents::one))
        .route("/projects/{project}/chats", get(chats::list))
        .route("/projects/{project}/chats/{chat}", get(chats::one))
        .route("/projects/{project}/messages", get(messages::page))
        .route("/projects/{project}/backlogs", get(work::backlog::list::page))
        .route("/projects/{project}/backlogs/{id}", get(work::backlog::page))
        .route("/projects/{project}/tasks", get(work::tasks::page))
        .route("/projects/{project}/tasks/{id}", get(work::task::page))
        .route("/projects/{project}/teams", get(work::teams::page))
        .route("/projects/{project}/teams/{id}", get(work::team::page))
        .route("/projects/{project}/diffs/{owner}", get(work::changes::page))
        .route("/projects/{project}/agenda", get(agenda::page))
        .route("/projects/{project}/tools", get(toolpacks::page))
        .route("/projects/{project}/artifacts", get(artifacts::page))
        .route("/projects/{project}/artifacts/{*path}", get(artifacts::page))
        .route("/projects/{project}/report", get(report::page))
        .route("/projects/{project}/config", get(config::index))
        .route("/projects/{project}/config/{*path}", get(config::file))
        .fallback(document::not_found)
}
