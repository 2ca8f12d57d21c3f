//! Uploads and artifacts.

use std::fs::File;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Routes;
use super::extract::{ApiResult, PathId, ProjectScope, Query, RawBody};
use super::paging::rows;
use crate::Problem;
use crate::artifacts::{self, ArtifactList};
use crate::uploads::{self, Upload};

const CHUNK_BYTES: u64 = 256 << 10;

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Files")
        .post("/uploads", upload, "Store a file of up to 32 MiB, to attach it to a chat's message")
        .get("/artifacts", list, "List one folder of the artifacts")
        .get("/artifacts/{*path}", download, "Download an artifact")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UploadQuery {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    /// The folder to list. By default the top one, which has a folder for each agent.
    #[serde(default)]
    folder: String,
    /// List only the entries after this name.
    after: Option<String>,
    /// How many entries to list: 100 by default, and 500 at most.
    limit: Option<NonZeroU64>,
}

/// A file to download. A browser displays it only if it is a raster image, and never runs it.
pub(super) struct Download {
    pub file: File,
    pub name: String,
    pub bytes: u64,
    pub picture: Option<&'static str>,
}

async fn upload(
    scope: ProjectScope,
    Query(UploadQuery { name }): Query<UploadQuery>,
    RawBody(bytes): RawBody,
) -> ApiResult<Upload> {
    scope.on_disk(move |dir| uploads::store(dir, &name, &bytes)).await
}

async fn list(
    scope: ProjectScope,
    Query(ListQuery { folder, after, limit }): Query<ListQuery>,
) -> ApiResult<ArtifactList> {
    scope
        .on_disk(move |dir| artifacts::list(dir, &folder, after.as_deref(), rows(limit) as usize))
        .await
}

async fn download(scope: ProjectScope, PathId(path): PathId) -> Result<Download, Problem> {
    let opened = scope.on_disk(move |dir| {
        let (file, mut start) = (artifacts::open(dir, &path)?, [0; 12]);
        file.read_at(&mut start, 0)?;
        let name = path.rsplit('/').next().unwrap_or_default().into();
        Ok(Download {
            bytes: file.metadata()?.len(),
            file,
            name,
            picture: artifacts::raster_type(&start),
        })
    });
    Ok(opened.await?.0)
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let Self { file, name, bytes, picture } = self;
        let chunks = stream::try_unfold((Arc::new(file), 0), move |(file, offset)| async move {
            let read = move || {
                let mut chunk = vec![0; CHUNK_BYTES.min(bytes - offset) as usize];
                file.read_exact_at(&mut chunk, offset)?;
                let next = offset + chunk.len() as u64;
                std::io::Result::Ok((next > offset).then_some((chunk, (file, next))))
            };
            tokio::task::spawn_blocking(read).await?
        });
        let manner = if picture.is_some() { "inline" } else { "attachment" };
        let name = utf8_percent_encode(&name, NON_ALPHANUMERIC);
        let headers = [
            (header::CONTENT_TYPE, picture.unwrap_or("application/octet-stream").to_owned()),
            (header::CONTENT_LENGTH, bytes.to_string()),
            (header::CONTENT_DISPOSITION, format!("{manner}; filename*=UTF-8''{name}")),
            (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".into()),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }
}

impl OperationOutput for Download {
    type Inner = Self;

    fn inferred_responses(
        _: &mut GenContext,
        _: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        super::openapi::raw("*/*")
    }
}
