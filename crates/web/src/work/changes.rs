//! What a task or an agent changed in its worktree. Running Git is slow, so the diff has a page of
//! its own, which `assets/work.js` copies into other pages only when it may have changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_core::{Landing, Project, Task, TaskStatus, Worktree};
use volery_project::{LandingStatus, TaskView, View};
use volery_server::Problem;
use volery_service::Caller;
use volery_spec::text::one_line;

use super::patch::{self, Line};
use super::{LINE_CHARS, landing};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::excerpt::Extent;
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::{empty, plain, segment};

const FILES: usize = 40;
/// The files after these are folded.
const OPEN_FILES: usize = 10;
const NAMED_CONFLICTS: usize = 10;

pub(super) fn of_task(context: &PageContext, task: &TaskView, heading: &str) -> Markup {
    let id = task.task_id.as_str();
    let Some((tree, row)) = task.worktree.as_ref().zip(context.project.task(id)) else {
        return html! {};
    };
    let page = format!("{}/diffs/{id}", context.base);
    // Another merge may bring a conflict.
    let trees = context.project.tasks().filter_map(|task| task.progress.tree.as_ref());
    let merges: Vec<_> = trees.filter_map(|tree| tree.merged_into.as_ref()).collect();
    let state = (task.status.to_string(), task.usage.total(), row.progress.is_landing());
    let version = digest((state, &tree.commit, merges));
    html! {
        section.card id={ "changes-" (id) } data-changes=(page) data-version=(version) {
            header.row { h2.grow { (plain(heading)) } code.muted { (plain(&tree.branch)) } }
            @if let Some(it) = landing::to_checkout(task) { (landing::notice(it)) }
            .holder data-keep { a href=(page) { "Show the diff" } }
            (comments_form(context, row))
        }
    }
}

/// `assets/comments.js` shows it once there is a comment, and writes its message.
fn comments_form(context: &PageContext, task: &Task) -> Markup {
    html! {
        form.comments id={ "comments-" (task.id) } hidden data-keep
            data-api={ (context.api) "/tasks/" (task.id) "/continue" } {
            .outdated {}
            input type="hidden" name="message";
            .row {
                span.grow.muted { "Sending continues the task." }
                button.primary {}
            }
        }
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// Whose worktree it is.
enum Owner<'a> {
    Agent(&'a Worktree),
    Task(&'a Task),
}

impl<'a> Owner<'a> {
    fn named(view: &View, project: &'a Project, name: &str) -> Result<Self, Problem> {
        if let Some(tree) = project.head().worktrees.get(name) {
            return Ok(Self::Agent(tree));
        }
        let task = project.task(view.task_named(name)?.id.as_str());
        task.map(Self::Task).ok_or_else(|| Problem::missing("task", name))
    }

    /// A backlog's work goes to its own branch, and not to the checkout.
    fn can_merge(&self) -> bool {
        let tree = match self {
            Self::Agent(tree) => return !tree.landing.as_deref().is_some_and(Landing::is_pending),
            Self::Task(Task { definition, progress, .. }) => progress.tree.as_ref().filter(|_| {
                let is_backlogs = definition.item.is_some() || definition.reviews.is_some();
                let is_idle = progress.status.is_final() && !progress.is_open();
                is_idle && !progress.is_landing() && !is_backlogs
            }),
        };
        tree.is_some_and(|tree| tree.merged_into.is_none())
    }
}

/// `after` counts the files to skip, and `only` is a file's number.
pub(crate) async fn page(
    project: PathProject,
    Path((_, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let dir = project.0.dir().clone();
    let service = volery_runtime::service(dir.clone(), Caller::Person, dir.origin()?.root);
    let (patch, written) = (service.diff(&name).await?, name.clone());
    let can_merge =
        project.0.read(move |view| Ok(Owner::named(view, &view.project()?, &written)?.can_merge()));
    let can_merge = can_merge.await? && !patch.is_empty();
    let conflicts = if can_merge { service.conflicts(&name).await? } else { None };
    let page = project.page(ProjectTab::Tasks, move |context| {
        let patch = String::from_utf8_lossy(&patch);
        let (files, path) = (patch::files(&patch), format!("{}/diffs/{}", context.base, segment(&name)));
        let (skip, most) = match paging.only {
            Some(number) => (number.saturating_sub(1) as usize, 1),
            None => (paging.after.unwrap_or_default() as usize, FILES),
        };
        let next = skip.saturating_add(most);
        let (list, task, tree) = match Owner::named(context.view, context.project, &name)? {
            Owner::Agent(tree) => ("agents", None, Some(tree)),
            Owner::Task(task) => ("tasks", Some(task), task.progress.tree.as_ref()),
        };
        let last_merge = tree.and_then(|tree| tree.landing.as_deref()).map(|it| context.view.landing(it)).transpose()?;
        let last_merge = last_merge.filter(|it| it.status != LandingStatus::Landed || !can_merge);
        let is_main_action = conflicts.is_none() && task.is_none_or(|it| it.definition.team.is_none());
        // A backlog's review has no work of its own to mend.
        let reader = task.filter(|task| task.definition.reviews.is_none());
        Ok(html! {
            section.card {
                header.row {
                    h2.grow { "Changes of " a href={ (context.base) "/" (list) "/" (segment(&name)) } { (plain(&name)) } }
                    @if let Some(tree) = tree { code.muted { (plain(&tree.branch)) } }
                }
                @if let Some(it) = &last_merge { (landing::notice(it)) }
                .files data-comments=[reader.map(|task| format!("comments-{}", task.id))] {
                    @if let Some(files) = &conflicts { (conflict_warning(files, task)) }
                    @if !files.is_empty() && (can_merge || reader.is_some()) {
                        .row {
                            span.grow.muted.small { @if reader.is_some() { "Click a line's number to comment on it." } }
                            @if can_merge {
                                (landing::merge_button(&format!("{}/tasks/{}", context.api, segment(&name)), "Merge", is_main_action))
                            }
                        }
                    }
                    @for (number, file) in (1..).zip(&files).skip(skip).take(most) {
                        @let whole = format!("{path}?only={number}");
                        @let extent = if paging.only.is_some() { Extent::Whole } else { Extent::Excerpt(&whole) };
                        @let place = (name.as_str(), file.name.as_str());
                        details.file id={ "file-" (digest(place)) }
                            open[number - skip <= OPEN_FILES] data-path=(plain(&file.name)) {
                            summary {
                                code.grow { (plain(&one_line(&file.name, LINE_CHARS))) }
                                span.count.good { "+" (file.count('+')) }
                                span.count.bad { "−" (file.count('-')) }
                            }
                            (extent.show(file.body, |body| html! {
                                .lines { @for it in patch::lines(body) { (line(place, &it, reader.is_some())) } }
                            }))
                        }
                    }
                    @if files.is_empty() { (empty("Nothing is changed.")) }
                    @if files.len() > next {
                        p.rest { (files.len() - next) " more files. " a href={ (path) "?after=" (next) } { "Show them" } }
                    }
                }
                @if let Some(task) = reader { (comments_form(context, task)) }
            }
        })
    });
    page.await
}

fn conflict_warning(files: &[String], task: Option<&Task>) -> Markup {
    let goes_back = task.is_some_and(|task| task.progress.status == TaskStatus::Completed);
    html! {
        p.notice.needs-you.conflict {
            strong { "This conflicts with your branch" }
            @for (place, file) in files.iter().take(NAMED_CONFLICTS).enumerate() {
                (if place == 0 { ", in " } else { ", " }) code { (plain(file)) }
            }
            @if files.len() > NAMED_CONFLICTS { " and " (files.len() - NAMED_CONFLICTS) " more" }
            @if goes_back {
                ". If you merge, its agent resolves that first, which costs model calls."
            } @else {
                ". Merge will refuse it, so resolve that with Git."
            }
        }
    }
}

/// A line's id covers all that it shows. So a refresh can leave the line alone, with any comment that
/// is being typed in it.
fn line(place: (&str, &str), line: &Line, takes_comments: bool) -> Markup {
    let (class, number) = match (line.old, line.new) {
        (None, None) => return html! { .line.hunk { code { (plain(line.text)) } } },
        (None, Some(new)) => ("added", new),
        (Some(old), None) => ("removed", old),
        (Some(_), Some(new)) => ("same", new),
    };
    html! {
        .line.(class) id={ "line-" (digest((place, line))) } data-keep {
            button.gutter data-old=[line.old] data-new=[line.new] disabled[!takes_comments]
                aria-label={ "Comment on " @if line.new.is_none() { "removed " } "line " (number) } {}
            code { (plain(line.text)) }
        }
    }
}
