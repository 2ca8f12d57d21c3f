//! The config editor's page. `assets/editor.js` owns the form, so no update of the page touches an edit.

use std::time::Duration;

use axum::extract::{Path, RawQuery};
use maud::{Markup, html};
use similar::TextDiff;
use volery_project::ProjectDir;
use volery_server::Problem;
use volery_server::editor::{self, ConfigFile, Document, HIDDEN};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::tabs::ProjectTab;
use crate::widgets::{Colour, action, counted, diff, pill, plain, segment, with_code_spans};

/// After this time, the diff settles for a correct result that may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

/// Opens the project file, or else the first file. With `?new`, it opens an empty one.
pub(crate) async fn index(project: PathProject, RawQuery(query): RawQuery) -> PageResult {
    let (dir, is_new) = (project.0.dir().clone(), query.is_some_and(|query| query == "new"));
    let page = project.page(ProjectTab::Config, move |context| {
        let files = editor::files(&dir)?;
        let main = dir.origin()?.file.unwrap_or_default();
        let first = files.iter().find(|file| main.ends_with(&file.path));
        let first = first.or(files.first()).filter(|_| !is_new);
        let content = match first.map(|file| editor::read(&dir, &file.path)).transpose() {
            Ok(document) => form(context, document.as_ref()),
            Err(problem) => html! { p.notice.bad { (with_code_spans(&problem.message)) } },
        };
        let editor = layout(context, &files, first.map(|file| file.path.as_str()), content);
        Ok(html! { (drift(context, &dir)?) (editor) })
    });
    page.await
}

pub(crate) async fn file(
    project: PathProject,
    Path((_, path)): Path<(String, String)>,
) -> PageResult {
    let dir = project.0.dir().clone();
    let page = project.page(ProjectTab::Config, move |context| {
        let content = form(context, Some(&editor::read(&dir, &path)?));
        let editor = layout(context, &editor::files(&dir)?, Some(&path), content);
        Ok(html! { (drift(context, &dir)?) (editor) })
    });
    page.await
}

/// Shows a warning and a diff if the files differ from the configuration in force.
fn drift(context: &PageContext, dir: &ProjectDir) -> Result<Markup, Problem> {
    let project = context.project;
    let Some([pinned, files]) = editor::drift(dir, project.spec()) else { return Ok(html! {}) };
    let changes = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&pinned, &files);
    Ok(html! {
        section #drift .card {
            p.notice.needs-you {
                strong { "These files are not the configuration in force. " }
                @if project.proposal().is_some() {
                    "An agent may have changed them, so they wait for " a href=(context.base) { "your approval" } "."
                } @else if project.head().declined.is_some() {
                    "You denied a change that is still in them. Undo it, or save another change to be asked again."
                } @else { "They have changed since they were last applied." }
            }
            @if pinned == files { p.muted { "The difference is in a secret." } } @else {
                (diff(&changes.unified_diff().header("in force", "in the files").to_string()))
            }
            @if project.proposal().is_none() && project.head().declined.is_none() {
                .row { (action(&format!("{}/config/reload", context.api), "Apply the files", "")) }
            }
        }
    })
}

fn layout(
    context: &PageContext,
    files: &[ConfigFile],
    open: Option<&str>,
    content: Markup,
) -> Markup {
    let href = |path: &str| {
        let steps: Vec<String> = path.split('/').map(segment).collect();
        format!("{}/config/{}", context.base, steps.join("/"))
    };
    html! {
        #config .config {
            nav #tree .card aria-label="Config files" {
                @for folder in files.chunk_by(|one, other| split(one).0 == split(other).0) {
                    .folder {
                        h2.muted.small {
                            (plain(split(&folder[0]).0))
                            @if !folder[0].editable { " · read-only" }
                        }
                        @for file in folder {
                            a href=(href(&file.path)) data-path=(file.path) data-stop
                                aria-current=[(open == Some(&file.path)).then_some("page")] { (plain(split(file).1)) }
                        }
                    }
                }
                a.button href={ (context.base) "/config?new" } { "New file" }
            }
            (content)
        }
    }
}

/// A file's heading in the tree, and its name there.
fn split(file: &ConfigFile) -> (&str, &str) {
    let section = format!("/{}/", file.section);
    let end = file.path.find(&section).filter(|_| file.section != "project");
    end.and_then(|at| file.path.split_at_checked(at + section.len()))
        .unwrap_or(("Project", &file.path))
}

/// The editor's form. `document` is `None` for a new file.
fn form(context: &PageContext, document: Option<&Document>) -> Markup {
    let (path, revision) = document.map(|it| (&it.file.path, &it.revision)).unzip();
    let is_editable = document.is_none_or(|it| it.file.editable);
    let hidden_secrets = document.map_or(0, |it| it.hidden_secrets);
    html! {
        #on-disk .stack data-revision=[revision] {
            @if !is_editable {
                p.notice.calm { "The server reads this file only as it starts. Edit it on the server's machine, and restart " code { "volery serve" } "." }
            } @else if hidden_secrets > 0 {
                p #hidden-secrets .notice.needs-you {
                    "This file contains " (counted(hidden_secrets, "secret")) ", shown as " code { (HIDDEN) }
                    ". Write " code { "${VARIABLE}" } " or " code { "@file:/path" } " in its place before you save."
                }
            }
            form #editor .card data-keep data-base=(context.base) data-path=[path] data-revision=[revision] {
                .row {
                    @if let Some(path) = path { h2 { code { (plain(path)) } } } @else {
                        input #new-path type="text" aria-label="Path" placeholder=".volery/agents/NAME.md"
                            required autofocus autocomplete="off" autocapitalize="off" spellcheck="false";
                    }
                    span #unsaved hidden { (pill(Colour::NeedsYou, "Unsaved")) }
                    span.grow {}
                    @if is_editable {
                        .row {
                            @if path.is_some() { button #delete .danger type="button" { "Delete" } }
                            button #validate type="button" { "Validate" }
                            button.primary { "Save" }
                        }
                    } @else { (pill(Colour::Calm, "Read-only")) }
                }
                #conflict .stack hidden {
                    p.notice.needs-you role="alert" { strong { "The file has changed on disk. " } span {} }
                    pre.code.diff tabindex="0" aria-label="What changed on disk" { code {} }
                    .row {
                        button #overwrite type="button" { "Save mine over it" }
                        button #discard .danger type="button" { "Discard mine" }
                    }
                }
                #findings .stack role="status" {}
                .code-area {
                    .lines aria-hidden="true" {}
                    // An HTML parser drops the first line break of a textarea, so an extra one
                    // protects the file's own.
                    textarea aria-label="Content" readonly[!is_editable] spellcheck="false" autocapitalize="off" autocomplete="off" {
                        "\n" (document.map_or("", |it| &it.content))
                    }
                }
            }
        }
    }
}
