//! Routing that also writes the OpenAPI document, from each handler's own types.

use std::any::type_name;
use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{self, ApiMethodRouter};
use aide::generate::in_context;
use aide::openapi::{OpenApi, Operation, Response, StatusCode};
use aide::operation::OperationHandler;
use aide::transform::TransformOperation;
use aide::{OperationInput, OperationOutput};
use axum::body::Bytes;
use axum::handler::Handler;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, json_schema};
use serde_json::{Value, json};

use super::extract::Query;
use super::schema::media;
use crate::{Problem, ProjectRegistry};

const PROJECT: &str = "/api/projects/{project}";
const DOCUMENT: &str = "/api/openapi.json";
/// The path parameters that are numbers.
const NUMBERED: [&str; 4] = ["activation", "approval", "message", "summary"];

pub(super) struct Routes {
    router: ApiRouter<Arc<ProjectRegistry>>,
    tag: &'static str,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes what a `Problem` answers")]
#[schemars(rename = "Failure")]
struct ErrorBody {
    error: Problem,
}

macro_rules! methods {
    ($($name:ident: $with:ident),*) => {$(
        pub fn $name<H, I, O, T>(self, path: &str, handler: H, summary: &str) -> Self
        where
            H: Handler<T, Arc<ProjectRegistry>> + OperationHandler<I, O>,
            I: OperationInput,
            O: OperationOutput,
            T: 'static,
        {
            let id = type_name::<H>().rsplit("api::").next().unwrap_or_default().replace("::", "_");
            let route = routing::$with(handler, |it| it.id(&id).tag(self.tag).summary(summary));
            self.add(path, route)
        }
    )*};
}

fn whole(path: &str) -> String {
    if path.starts_with("/api/") { path.into() } else { format!("{PROJECT}{path}") }
}

impl Routes {
    pub fn new() -> Self {
        // These settings are for the schemas of responses. Those of requests are written inline.
        let mut settings = SchemaSettings::draft2020_12().for_serialize();
        settings.definitions_path = "#/components/schemas/".into();
        in_context(|context| context.schema = settings.into_generator());
        Self { router: ApiRouter::new(), tag: "" }
    }

    /// Sets the OpenAPI tag of the routes that follow.
    pub fn tag(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    // A path that does not start with `/api/` is relative to a project's path.
    methods!(get: get_with, post: post_with, put: put_with, delete: delete_with);

    fn add(self, path: &str, route: ApiMethodRouter<Arc<ProjectRegistry>>) -> Self {
        Self { router: self.router.api_route(&whole(path), route), ..self }
    }

    /// Server-sent events, with the query `Q`.
    pub fn stream<Q: JsonSchema>(
        self,
        path: &str,
        route: MethodRouter<Arc<ProjectRegistry>>,
        summary: &str,
    ) -> Self {
        let mut operation = Operation::default();
        let id = path.rsplit('/').next().unwrap_or_default();
        let _ = TransformOperation::new(&mut operation)
            .id(id)
            .tag(self.tag)
            .summary(summary)
            .input::<Query<Q>>();
        let responses = &mut operation.responses.get_or_insert_default().responses;
        responses.extend(raw("text/event-stream").into_iter().filter_map(|(status, response)| {
            Some((status?, aide::openapi::ReferenceOr::Item(response)))
        }));
        let docs = routing::ApiMethodDocs::new("get", operation);
        Self {
            router: self.router.route(&whole(path), route).api_route_docs(&whole(path), docs),
            ..self
        }
    }

    pub fn finish(self) -> Router<Arc<ProjectRegistry>> {
        let mut api = OpenApi::default();
        let router = self.router.finish_api_with(&mut api, |api| {
            api.title("Volery")
                .version(env!("CARGO_PKG_VERSION"))
                .description("Watch and steer the projects of one `volery serve`.")
                .default_response_with::<Json<ErrorBody>, _>(|it| {
                    it.description("An error, with a code, a message and a remedy")
                })
        });
        let document = Bytes::from(completed(json!(api)).to_string());
        router.route(DOCUMENT, get(async move || ([(CONTENT_TYPE, "application/json")], document)))
    }
}

/// Adds what cannot be derived from the handlers' types: security, path parameters and two plain
/// routes.
fn completed(mut document: Value) -> Value {
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);
    let paths = document["paths"].as_object().cloned().unwrap_or_default();
    let with_parameters = paths.into_iter().map(|(path, mut item)| {
        let path = path.replace("{*", "{");
        let names = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| {
            let schema = match NUMBERED.contains(&name) {
                true => json!({"type": "integer", "minimum": 1}),
                false => json!({"type": "string", "minLength": 1}),
            };
            json!({"name": name, "in": "path", "required": true, "schema": schema})
        };
        item["parameters"] = names.map(parameter).collect();
        (path, item)
    });
    document["paths"] = with_parameters.collect();
    let plain = |id: &str, summary: &str| {
        let content = json!({"application/json": {"schema": {"type": "object"}}});
        let responses = json!({"200": {"description": summary, "content": content}});
        json!({"get": {"operationId": id, "tags": ["Server"], "summary": summary, "responses": responses}})
    };
    document["paths"][DOCUMENT] = plain("openapi", "This document");
    document["paths"][DOCUMENT]["get"]["responses"]["default"] =
        document["paths"][PROJECT]["get"]["responses"]["default"].clone();
    document["paths"]["/health"] = plain("health", "Whether the server is up");
    document["paths"]["/health"]["get"]["security"] = json!([]);
    document
}

/// Describes a response that is not JSON.
pub(super) fn raw(media_type: &str) -> Vec<(Option<StatusCode>, Response)> {
    let content = [(media_type.into(), media(json_schema!({})))].into();
    let response = Response { description: media_type.into(), content, ..Response::default() };
    vec![(Some(StatusCode::Code(200)), response)]
}

/// This adds nothing, since a `Problem` is already the default response of every operation.
impl OperationOutput for Problem {
    type Inner = Self;
}
