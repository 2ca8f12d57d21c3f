//! Styles and scripts.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

macro_rules! embedded {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../assets/", $name))),)*] };
}

pub(crate) const FILES: &[(&str, &str)] = embedded![
    "api.js",
    "base.css",
    "code-area.js",
    "comments.js",
    "composer.js",
    "editor.css",
    "editor.js",
    "forms.js",
    "icon.svg",
    "keys.js",
    "lists.css",
    "live.js",
    "main.js",
    "morph.js",
    "overview.css",
    "search.js",
    "theme.js",
    "times.js",
    "toolpacks.js",
    "transcript.css",
    "transcript.js",
    "work.css",
    "work-backlog.css",
    "work-diff.css",
    "work.js",
];

pub(crate) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(own, _)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *text).into_response()
}
