//! For `frontend_mode: dir`: serves files that replace the built-in styles and scripts.

use std::path::{Path, PathBuf};

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const MOST_BYTES: u64 = 16 << 20;

pub(crate) async fn prefer(
    State(folder): State<PathBuf>,
    request: Request,
    next: Next,
) -> Response {
    let name = request.uri().path().strip_prefix("/assets/").map(String::from);
    if let Some(name) = name.filter(|_| request.method().is_safe())
        && let Some(kind) = media_type(&name)
        && let Ok(Some(bytes)) = tokio::task::spawn_blocking(move || read(&folder, &name)).await
    {
        return ([(header::CONTENT_TYPE, kind)], bytes).into_response();
    }
    next.run(request).await
}

fn media_type(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('.')?.1 {
        "css" => "text/css; charset=utf-8",
        "js" | "mjs" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        _ => return None,
    })
}

/// Refuses a path that `..` or a symlink would lead out of the folder.
fn read(folder: &Path, name: &str) -> Option<Vec<u8>> {
    let folder = folder.canonicalize().ok()?;
    let file = folder.join(name).canonicalize().ok().filter(|file| file.starts_with(&folder))?;
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MOST_BYTES)?;
    std::fs::read(file).ok()
}
