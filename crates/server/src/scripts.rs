//! The routes for scripts in containers. A request with an agent's token reaches these and no others.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use serde_json::{Value, json};
use volery_runtime::Script;

use crate::auth::bearer;
use crate::{Code, Problem, ProjectRegistry};

const BODY_BYTES: usize = 1 << 20;

pub(crate) fn routes(registry: Arc<ProjectRegistry>) -> Router {
    Router::new()
        .route("/api/projects/{project}/agent", get(describe))
        .route("/api/projects/{project}/agent/tools/{tool}", post(call))
        .route("/api/projects/{project}/messages", post(send))
        .route("/health", get(crate::health))
        .fallback(refuse)
        .method_not_allowed_fallback(refuse)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(registry)
}

/// Sends requests with an agent's token to these routes. It is for the main listener, which a
/// `controller_url` may also name.
pub(crate) async fn divert(State(routes): State<Router>, request: Request, next: Next) -> Response {
    match agents_token(request.headers()) {
        Some(_) => TowerToHyperService::new(routes).call(request).await.into_response(),
        None => next.run(request).await,
    }
}

/// An agent's token has a colon, which the user's never has. A request with an `Origin` header
/// comes from a browser, and is never an agent's.
fn agents_token(headers: &HeaderMap) -> Option<&str> {
    bearer(headers).filter(|token| token.contains(':') && !headers.contains_key(header::ORIGIN))
}

fn unauthorized() -> Problem {
    Problem::new(Code::Unauthorized, "this takes the token of an activation that is under way")
        .remedy("Call $VOLERY_API_URL with `Authorization: Bearer $VOLERY_API_TOKEN`.")
}

async fn refuse(headers: HeaderMap) -> Problem {
    match agents_token(&headers) {
        Some(_) => Problem::new(Code::PermissionDenied, "an agent's token does not allow that")
            .remedy("GET $VOLERY_API_URL/agent lists what it allows."),
        None => unauthorized(),
    }
}

#[derive(Deserialize)]
struct ProjectParam {
    project: String,
}

#[derive(Deserialize)]
struct ToolParam {
    tool: String,
}

struct ScriptCaller(Script);

impl FromRequestParts<Arc<ProjectRegistry>> for ScriptCaller {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        registry: &Arc<ProjectRegistry>,
    ) -> Result<Self, Problem> {
        let token = agents_token(&parts.headers).ok_or_else(unauthorized)?.to_owned();
        let path = Path::<ProjectParam>::from_request_parts(parts, registry).await;
        // An unknown project gives the same error as a wrong token, so that strangers cannot learn
        // the projects' names.
        let project = path.ok().and_then(|path| registry.project(&path.project).ok());
        let project = project.ok_or_else(unauthorized)?;
        let dir = project.dir().clone();
        let script = project.read(move |view| Ok(Script::with_token(view, dir, token)?)).await;
        script.ok().flatten().map(Self).ok_or_else(unauthorized)
    }
}

/// A JSON object, whatever its `Content-Type`.
struct ToolArguments(Value);

impl<S: Send + Sync> FromRequest<S> for ToolArguments {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let invalid = |why: String| {
            Problem::new(Code::InvalidInput, why)
                .remedy("Send the tool's arguments as a JSON object of up to 1 MiB.")
        };
        let body =
            Bytes::from_request(request, state).await.map_err(|it| invalid(it.body_text()))?;
        let fields = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
        Ok(Self(Value::Object(fields.map_err(|error| invalid(error.to_string()))?)))
    }
}

async fn describe(ScriptCaller(script): ScriptCaller) -> Json<Value> {
    let tools = script.tools().into_iter().map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
    });
    Json(json!({"agent": script.agent(), "tools": tools.collect::<Vec<_>>()}))
}

async fn call(
    ScriptCaller(script): ScriptCaller,
    Path(ToolParam { tool }): Path<ToolParam>,
    ToolArguments(arguments): ToolArguments,
) -> Result<Json<Value>, Problem> {
    Ok(Json(script.call(&tool, arguments).await?))
}

async fn send(caller: ScriptCaller, arguments: ToolArguments) -> Result<Json<Value>, Problem> {
    call(caller, Path(ToolParam { tool: "messages_send".into() }), arguments).await
}
