//! Extractors for the parts of a request. Each rejects bad input with a [`Problem`], and describes
//! itself for the OpenAPI document.

use std::str::FromStr;
use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::{Operation, RequestBody};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema, set_body};
use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use futures_util::StreamExt;
use schemars::{JsonSchema, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use volery_core::AnswerCode;
use volery_project::{ProjectDir, View};
use volery_runtime::IfNoHost;
use volery_service::{Caller, Service};
use volery_spec::text::one_line;

use super::schema::{media, request_schema};
use crate::threads::{blocking, detached};
use crate::{Code, Problem, ProjectHandle, ProjectRegistry, SchedulerMode};

const JSON_MIB: usize = 4;
const UPLOAD_MIB: usize = 32;
const KEY_BYTES: usize = 200;
/// A parser's error is cut to this length, since it may quote the input.
const PARSE_ERROR_CHARS: usize = 600;

pub(super) type ApiResult<T> = Result<Json<T>, Problem>;

/// The project that the path names.
pub(super) struct ProjectScope {
    pub project: Arc<ProjectHandle>,
    pub registry: Arc<ProjectRegistry>,
}

/// The last parameter of the path.
pub(super) struct PathId<T = String>(pub T);

/// The `Idempotency-Key` header.
pub(super) struct IdempotencyKey(pub Option<String>);

/// `?shown=CODE`, by which the pages say which approval or report the person saw. Only a page has
/// the code, so the OpenAPI document leaves it out.
#[derive(Deserialize)]
pub(super) struct ShownCode {
    pub shown: Option<AnswerCode>,
}

pub(super) struct Query<T>(pub T);

/// A JSON object. No body at all counts as `{}`.
pub(super) struct JsonBody<T>(pub T);

pub(super) struct RawBody(pub Vec<u8>);

/// For a body or a query that has no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl ProjectScope {
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, Problem> + Send + 'static,
    ) -> ApiResult<T> {
        self.project.read(read).await.map(Json)
    }

    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ProjectDir) -> Result<T, Problem> + Send + 'static,
    ) -> ApiResult<T> {
        let dir = self.project.dir().clone();
        blocking(move || work(&dir)).await.map(Json)
    }

    pub async fn detached<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(ProjectDir) -> Result<T, Problem> + Send + 'static,
    ) -> ApiResult<T> {
        let dir = self.project.dir().clone();
        detached(async move || work(dir).await).await.map(Json)
    }

    /// Uses the service of operations as the user would, standing in the project's root.
    pub async fn delegate<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Service) -> Result<T, Problem> + Send + 'static,
    ) -> ApiResult<T> {
        let runs_agents = self.registry.scheduling() == SchedulerMode::On;
        self.detached(async move |dir| {
            let root = dir.origin()?.root;
            let host = volery_runtime::connector(
                &dir,
                if runs_agents { IfNoHost::StartOne } else { IfNoHost::OnlyCommit },
            );
            work(Service::new(dir, Caller::Person, Some(root), host)).await
        })
        .await
    }
}

async fn path_parts(parts: &mut Parts) -> Result<RawPathParams, Problem> {
    let found = RawPathParams::from_request_parts(parts, &()).await;
    found.map_err(|_| Problem::invalid("the path is not UTF-8"))
}

impl FromRequestParts<Arc<ProjectRegistry>> for ProjectScope {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        registry: &Arc<ProjectRegistry>,
    ) -> Result<Self, Problem> {
        let path = path_parts(parts).await?;
        let (_, name) = path.iter().next().unwrap_or_default();
        Ok(Self { project: registry.project(name)?, registry: registry.clone() })
    }
}

impl<S: Sync, T: FromStr> FromRequestParts<S> for PathId<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let path = path_parts(parts).await?;
        let (name, text) = path.iter().last().unwrap_or_default();
        text.parse().map(Self).map_err(|_| Problem::missing(name, text))
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match parts.headers.get("idempotency-key").map(|key| key.to_str()) {
            None => Ok(Self(None)),
            Some(Ok(key)) if (1..=KEY_BYTES).contains(&key.len()) => Ok(Self(Some(key.into()))),
            _ => Err(Problem::invalid(format!(
                "an Idempotency-Key must have 1 to {KEY_BYTES} ASCII characters"
            ))),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for ShownCode {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(parts, |name| name == "shown")
    }
}

fn parse_error(part: &str, error: impl ToString) -> Problem {
    Problem::invalid(format!(
        "the {part} is not valid: {}",
        one_line(&error.to_string(), PARSE_ERROR_CHARS)
    ))
}

/// Parses the query parameters whose names are wanted. `token` is always skipped, since it belongs
/// to sign-in.
pub(super) fn parse_query<T: DeserializeOwned>(
    parts: &Parts,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<T, Problem> {
    let pairs = parts.uri.query().unwrap_or_default().split('&');
    let is_kept =
        |pair: &&str| pair.split('=').next().is_some_and(|it| it != "token" && is_wanted(it));
    let query = pairs.filter(is_kept).collect::<Vec<_>>().join("&");
    let reader = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(reader).map_err(|error| parse_error("query", error))
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(parts, |_| true).map(Self)
    }
}

async fn bounded(request: Request, most_mib: usize) -> Result<Vec<u8>, Problem> {
    let too_large =
        || Problem::new(Code::TooLarge, format!("the body cannot be larger than {most_mib} MiB"));
    let declared =
        request.headers().get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    let (mut chunks, mut bytes, most) =
        (request.into_body().into_data_stream(), Vec::new(), most_mib << 20);
    // A body that is only somewhat too large is read to its end, because a client that is still
    // sending would miss the error.
    if declared.is_some_and(|length: usize| length > 2 * most) {
        return Err(too_large());
    }
    let mut length = 0;
    while let Some(chunk) = chunks.next().await.filter(|_| length <= 2 * most) {
        let chunk = chunk
            .map_err(|_| Problem::invalid("the connection ended before the whole body arrived"))?;
        length += chunk.len();
        if length <= most {
            bytes.extend_from_slice(&chunk);
        }
    }
    if length > most { Err(too_large()) } else { Ok(bytes) }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = bounded(request, JSON_MIB).await?;
        let json = match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            _ => return Err(Problem::invalid("the body must be a JSON object")),
        };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let body =
            serde_path_to_error::deserialize(&mut reader).map_err(|it| parse_error("body", it))?;
        reader.end().map(|()| Self(body)).map_err(|error| parse_error("body", error))
    }
}

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        bounded(request, UPLOAD_MIB).await.map(Self)
    }
}

impl OperationInput for ProjectScope {}

impl<T> OperationInput for PathId<T> {}

impl OperationInput for ShownCode {}

impl OperationInput for IdempotencyKey {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let about = "A request that is repeated with the same key is carried out only once.";
        let key = json_schema!({"type": "string", "minLength": 1, "maxLength": KEY_BYTES, "description": about});
        let schema = json_schema!({"properties": {"Idempotency-Key": key}});
        let parameters = parameters_from_schema(context, schema, ParamLocation::Header);
        add_parameters(context, operation, parameters);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let parameters =
            parameters_from_schema(context, request_schema::<T>(), ParamLocation::Query);
        add_parameters(context, operation, parameters);
    }
}

impl<T: JsonSchema> OperationInput for JsonBody<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = request_schema::<T>();
        let required = schema.get("required").is_some();
        let content = [("application/json".into(), media(schema))].into();
        set_body(context, operation, RequestBody { content, required, ..RequestBody::default() });
    }
}

impl OperationInput for RawBody {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = json_schema!({"type": "string", "format": "binary"});
        let content = [("application/octet-stream".into(), media(schema))].into();
        set_body(context, operation, RequestBody { content, ..RequestBody::default() });
    }
}
