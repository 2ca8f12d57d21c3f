//! What agents have shared, and the user's uploads. Only raster images and text are previewed.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use serde::Deserialize;
use volery_project::ProjectDir;
use volery_project::disk::size;
use volery_server::Problem;
use volery_server::artifacts::{self, Artifact, ArtifactKind, Excerpt};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::icons::{self, icon};
use crate::markdown::markdown;
use crate::tabs::ProjectTab;
use crate::widgets::{code, empty, plain, segment, time};

const ROWS: usize = 100;
const PREVIEW_BYTES: u64 = 256 << 10;

#[derive(Deserialize)]
pub(crate) struct ArtifactPath {
    #[serde(default)]
    path: String,
}

#[derive(Deserialize)]
pub(crate) struct After {
    after: Option<String>,
}

/// The URL of an artifact. `root` is the project's URL, either of its pages or of its API.
pub(crate) fn address(root: &str, path: &str) -> String {
    let steps = path.split('/').filter(|step| !step.is_empty());
    steps.fold(format!("{root}/artifacts"), |url, step| format!("{url}/{}", segment(step)))
}

pub(crate) async fn page(
    project: PathProject,
    Path(ArtifactPath { path }): Path<ArtifactPath>,
    Query(After { after }): Query<After>,
) -> PageResult {
    let dir = project.0.dir().clone();
    let page = project.page(ProjectTab::Artifacts, move |context| {
        let path = path.trim_end_matches('/');
        let found = (!path.is_empty()).then(|| artifacts::inspect(&dir, path)).transpose()?;
        match found.filter(|it| it.kind != ArtifactKind::Folder) {
            Some(file) => preview(context, &dir, &file),
            None => folder(context, &dir, path, after.as_deref()),
        }
    });
    page.await
}

fn crumbs(context: &PageContext, path: &str) -> Markup {
    let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
    html! {
        nav.crumbs aria-label="Folders" {
            a href=(address(context.base, "")) { "Artifacts" }
            @for (depth, step) in steps.iter().enumerate() {
                a href=(address(context.base, &steps[..=depth].join("/"))) { (plain(step)) }
            }
        }
    }
}

fn folder(
    context: &PageContext,
    dir: &ProjectDir,
    path: &str,
    after: Option<&str>,
) -> Result<Markup, Problem> {
    let mut listing = artifacts::list(dir, path, after, ROWS)?;
    listing.items.sort_by_key(|item| item.kind != ArtifactKind::Folder);
    Ok(html! {
        section.card.listing {
            header.item { (crumbs(context, path)) }
            @for item in &listing.items {
                @let is_folder = item.kind == ArtifactKind::Folder;
                a.item.artifact data-stop href=(address(context.base, &item.path)) {
                    (icon(if is_folder { icons::FOLDER } else { icons::DOCUMENT }))
                    span.grow { (plain(&item.name)) }
                    .trail { @if !is_folder { span.muted { (size(item.bytes)) } } (time(item.modified_at)) }
                }
            }
            @if listing.items.is_empty() { (empty("Nothing is here. Agents share files by writing them to /artifacts.")) }
        }
        @if let Some(name) = &listing.next_after {
            nav.pager { a.button href={ "?after=" (segment(name)) } { "More" } }
        }
    })
}

fn preview(context: &PageContext, dir: &ProjectDir, file: &Artifact) -> Result<Markup, Problem> {
    let download = address(context.api, &file.path);
    let is_file = file.kind == ArtifactKind::File;
    let excerpt = is_file.then(|| artifacts::read(dir, &file.path, PREVIEW_BYTES)).transpose()?;
    let is_markdown =
        [".md", ".markdown"].iter().any(|end| file.name.to_lowercase().ends_with(end));
    Ok(html! {
        section #preview .card {
            header.row {
                (crumbs(context, &file.path))
                span.muted { (size(file.bytes)) }
                (time(file.modified_at))
                @if is_file { a.button href=(download) download=(file.name) { "Download" } }
            }
            @match &excerpt {
                None => (empty("This is a link or a special file, so it is not opened.")),
                Some(Excerpt { start, .. }) if artifacts::raster_type(start).is_some() => {
                    img src=(download) alt=(file.name);
                }
                Some(Excerpt { start, .. }) if start.contains(&0) => (empty("This file is not text, so it has no preview.")),
                Some(Excerpt { start, bytes }) => {
                    @let text = String::from_utf8_lossy(start);
                    (if is_markdown { markdown(&text) } else { code(&text) })
                    @if *bytes > PREVIEW_BYTES { p.rest { "This is the first " (size(PREVIEW_BYTES)) ". The download has all of it." } }
                }
            }
        }
    })
}
