//! What a task or an agent changed in its worktree. Running Git is slow, so the diff has a page of
//! its own, which `assets/work.js` copies into other pages only when it may have changed.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_project::{TaskState, TaskView};
use volery_service::Caller;
use volery_spec::text::one_line;

use super::LINE_CHARS;
use crate::context::PageContext;
use crate::document::PageResult;
use crate::excerpt::Extent;
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::{Colour, diff, empty, pill, plain, segment};

const FILES: usize = 40;
/// The files after these are folded.
const OPEN_FILES: usize = 10;
const FILE_START: &str = "diff --git ";

pub(super) fn of_task(context: &PageContext, task: &TaskView, heading: &str) -> Markup {
    let Some(tree) = &task.worktree else { return html! {} };
    let (id, page) = (&task.task_id, format!("{}/diffs/{}", context.base, task.task_id));
    let has_work = task.files_changed.as_ref().is_some_and(|files| !files.is_empty());
    let is_idle =
        !task.status.is_live() && task.status != TaskState::Blocked && task.waits_for.is_none();
    let version = format!("{} {} {:?}", task.status, task.usage.total(), tree.commit);
    html! {
        section.card id={ "changes-" (id) } data-changes=(page) data-version=(version) {
            header.row {
                h2.grow { (plain(heading)) }
                code.muted { (plain(&tree.branch)) }
                (merging(context, id.as_str(), tree.merged_into.is_some(), has_work && is_idle))
            }
            div data-keep { a href=(page) { "Show the diff" } }
        }
    }
}

fn merging(context: &PageContext, owner: &str, is_merged: bool, can_merge: bool) -> Markup {
    html! {
        @if is_merged {
            (pill(Colour::Good, "merged"))
        } @else if can_merge {
            form.inline data-api={ (context.api) "/tasks/" (segment(owner)) "/merge" }
                data-confirm="Merge this into your checkout?" { button.primary { "Merge" } }
        }
    }
}

/// `after` counts the files to skip, and `only` is a file's number.
pub(crate) async fn page(
    project: PathProject,
    Path((_, owner)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let dir = project.0.dir().clone();
    let root = dir.origin()?.root;
    let patch = volery_runtime::service(dir, Caller::Person, root).diff(&owner).await?;
    let page = project.page(ProjectTab::Tasks, move |context| {
        let patch = String::from_utf8_lossy(&patch);
        let (files, path) = (files(&patch), format!("{}/diffs/{}", context.base, segment(&owner)));
        let (skip, most) = match paging.only {
            Some(number) => (number.saturating_sub(1) as usize, 1),
            None => (paging.after.unwrap_or_default() as usize, FILES),
        };
        let (state, next) = (context.view.project()?, skip.saturating_add(most));
        let agents_tree = state.head().worktrees.get(owner.as_str());
        let list = if agents_tree.is_some() { "agents" } else { "tasks" };
        Ok(html! {
            section.card {
                header.row {
                    h2.grow { "Changes of " a href={ (context.base) "/" (list) "/" (segment(&owner)) } { (plain(&owner)) } }
                    @if let Some(tree) = agents_tree {
                        code.muted { (plain(&tree.branch)) }
                        (merging(context, &owner, tree.merged_into.is_some(), !files.is_empty()))
                    }
                }
                .files {
                    @for (number, file) in (1..).zip(&files).skip(skip).take(most) {
                        @let whole = format!("{path}?only={number}");
                        @let extent = if paging.only.is_some() { Extent::Whole } else { Extent::Excerpt(&whole) };
                        details.file open[number - skip <= OPEN_FILES] {
                            summary {
                                code.grow { (plain(&one_line(&file.name, LINE_CHARS))) }
                                span.count.good { "+" (file.count('+')) }
                                span.count.bad { "−" (file.count('-')) }
                            }
                            (extent.show(file.body, diff))
                        }
                    }
                    @if files.is_empty() { (empty("Nothing is changed.")) }
                    @if files.len() > next {
                        p.rest { (files.len() - next) " more files. " a href={ (path) "?after=" (next) } { "Show them" } }
                    }
                }
            }
        })
    });
    page.await
}

#[derive(Debug, PartialEq)]
struct FileDiff<'a> {
    name: String,
    body: &'a str,
}

impl FileDiff<'_> {
    fn count(&self, sign: char) -> usize {
        self.body.lines().filter(|line| line.starts_with(sign)).count()
    }
}

fn files(patch: &str) -> Vec<FileDiff<'_>> {
    let Some(patch) = patch.strip_prefix(FILE_START) else { return Vec::new() };
    patch.split("\ndiff --git ").map(file).collect()
}

fn file(text: &str) -> FileDiff<'_> {
    let (names, rest) = text.split_once('\n').unwrap_or((text, ""));
    let name = match names.strip_suffix('"').and_then(|names| names.rsplit_once(" \"b/")) {
        Some((_, quoted)) => unquoted(quoted),
        None => names.rsplit_once(" b/").map_or(names, |(_, name)| name).into(),
    };
    let body = match rest.find("\n@@ ") {
        Some(hunks) => rest.split_at(hunks + 1).1,
        None if rest.contains("\nGIT binary patch\n") => "A binary file",
        None => rest,
    };
    FileDiff { name, body }
}

/// Decodes a file name that Git has quoted as a C string, with each non-ASCII byte in octal.
fn unquoted(quoted: &str) -> String {
    let (mut name, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let (byte, tail) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', tail @ ..] => {
                (((high - b'0') << 6) | ((middle - b'0') << 3) | (low - b'0'), tail)
            }
            [b'\\', byte @ (b'"' | b'\\'), tail @ ..] | [byte, tail @ ..] => (*byte, tail),
            [] => return String::from_utf8_lossy(&name).into(),
        };
        name.push(byte);
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_split_into_files_whatever_they_hold() {
        let patch = "diff --git a/a b/a\nindex 1..2\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+diff --git y\n\
                     diff --git a/i.png b/i.png\nindex 0..3\nGIT binary patch\nliteral 1\nIc$\n";
        let expected = [
            FileDiff { name: "a".into(), body: "@@ -1 +1 @@\n-x\n+diff --git y" },
            FileDiff { name: "i.png".into(), body: "A binary file" },
        ];
        assert_eq!(files(patch), expected);
        assert_eq!(file(r#""a/\303\251 \"x\"" "b/\303\251 \"x\"""#).name, "é \"x\"");
    }
}
