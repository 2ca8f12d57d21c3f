//! The routes under `/api`. Each is described where it is routed, which makes the OpenAPI document.

mod approvals;
mod backlogs;
mod chats;
mod config;
mod entries;
mod extract;
mod files;
mod knowledge;
mod merges;
mod openapi;
mod paging;
mod projects;
mod record;
mod replay;
mod schema;
mod steering;
mod stream;
mod tasks;
mod teams;
mod undo;
mod upkeep;
mod waits;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri};
use axum::routing::{any, get};

use self::openapi::Routes;
use crate::{Code, Problem, ProjectRegistry};

pub(crate) fn routes() -> Router<Arc<ProjectRegistry>> {
    let parts = [
        projects::routes,
        upkeep::routes,
        undo::routes,
        steering::routes,
        record::routes,
        replay::routes,
        approvals::routes,
        chats::routes,
        files::routes,
        tasks::routes,
        teams::routes,
        backlogs::routes,
        merges::routes,
        entries::routes,
        knowledge::routes,
        config::routes,
    ];
    let routes = parts.into_iter().fold(Routes::new(), |routes, part| part(routes));
    routes
        .tag("Streams")
        .stream::<stream::EventsQuery>(
            "/stream",
            get(stream::events),
            "Stream the journal's events. Send `Last-Event-ID` to resume",
        )
        .stream::<stream::ChangesQuery>(
            "/api/changes",
            get(stream::changes),
            "Stream a notice whenever a project changes",
        )
        .finish()
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(Code::MethodNotAllowed, format!("this route does not accept {method}"))
        })
        .route("/api", any(unknown))
        .route("/api/", any(unknown))
        .route("/api/{*rest}", any(unknown))
}

async fn unknown(uri: Uri) -> Problem {
    Problem::missing("route", uri.path()).remedy("/api/openapi.json lists the routes.")
}
