//! Turns a backlog's file into one operation of the core, and submits the reviews that it asks for.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};
use volery_core::{
    BacklogEntry, BacklogRun, CleanedItem, Content, Input, ItemRun, Project, Refusal, Task, TaskOp,
    TeamSettings,
};
use volery_project::wording::{bullets, with_sections};
use volery_project::{BacklogRequest, ItemRequest, TaskRequest};
use volery_spec::text::{head, hex};
use volery_spec::{Position, TaskId, TeamId};

use super::definition::Submitter;
use super::submission::{self, Placement, checked_commands, new_id};
use crate::committer::Committer;

const QUOTED_BYTES: usize = 16 << 10;

pub(super) fn run(
    committer: &mut Committer,
    request: BacklogRequest,
) -> Result<BacklogRun, Refusal> {
    let BacklogRequest { file, into, checks, review, items, unattended, retries, lost, rewritten } =
        request;
    let project = committer.project();
    let id = match project.backlog_at(&file, &into) {
        Some(team) => team.id.clone(),
        None => TeamId::from(new_id("tm_")?.as_str()),
    };
    let settings = TeamSettings {
        title: format!("{} into {into}", file.file_name().unwrap_or_default().display()),
        cwd: Submitter::of(committer, None, None)?.folder(None)?,
        worktrees: true,
        checks: match checks {
            Some(checks) => checked_commands(committer, checks)?,
            None => project.spec().checks.clone(),
        },
        unattended,
        branch: Some(into),
        ..TeamSettings::default()
    };
    let team = (id.clone(), settings.clone());
    let (mut runs, mut renamed) = (Vec::new(), Vec::new());
    let mut unlisted = unlisted_items(project, &id, &items);
    for item in items {
        let project = committer.project();
        let is_known = project.backlog_item(&id, &item.name).is_some()
            || cleaned_item(project, &id, &item.name).is_some();
        let earlier_name = (!is_known).then(|| unlisted.remove(&digests(&item.request))).flatten();
        renamed.extend(earlier_name.clone().map(|earlier| (earlier, item.name.clone())));
        let known_as =
            Some(earlier_name.unwrap_or(item.name.clone())).filter(|it| !lost.contains(it));
        let line = item.line;
        let run = item_run(committer, &team, item, review.as_ref(), known_as.as_deref());
        runs.extend(
            run.map_err(|why| Refusal::Invalid(format!("{}:{line}: {why}", file.display())))?,
        );
    }
    let review = review.map(|it| committer.masked(serde_json::json!(it).to_string()));
    let review = review.map(|text| committer.keep(Content::Text(text)));
    Ok(BacklogRun { team: id, settings, file, review, renamed, rewritten, items: runs, retries })
}

/// The digests of an item's objective and of its options.
fn digests(request: &TaskRequest) -> (String, String) {
    let digest = |text: &str| hex(&Sha256::digest(text)[..8]);
    let options = TaskRequest { objective: String::new(), unattended: None, ..request.clone() };
    (digest(request.objective.trim()), digest(&written_options(&options)))
}

fn cleaned_item<'a>(project: &'a Project, team: &TeamId, name: &str) -> Option<&'a CleanedItem> {
    project.team(team.as_str())?.backlog.as_ref()?.landed_and_cleaned(name)
}

/// The earlier items that the file no longer names, by their digests. They may only have been renamed.
fn unlisted_items(
    project: &Project,
    team: &TeamId,
    items: &[ItemRequest],
) -> HashMap<(String, String), String> {
    let listed: HashSet<&String> = items.iter().map(|item| &item.name).collect();
    let entries = project.members_of(team).into_iter().filter_map(|it| it.definition.item.as_ref());
    let backlog = project.team(team.as_str()).and_then(|team| team.backlog.as_ref());
    let cleaned = backlog.into_iter().flat_map(|it| &it.cleaned).filter(|(_, it)| it.has_landed);
    entries
        .map(|it| (&it.name, &it.work, &it.options))
        .chain(cleaned.map(|(name, it)| (name, &it.work, &it.options)))
        .filter(|(name, ..)| !listed.contains(name))
        .map(|(name, work, options)| ((work.clone(), options.clone()), name.clone()))
        .collect()
}

/// `None` for an item that has landed, and whose task has been cleaned up. `known_as` is the name
/// under which earlier runs have it, unless their work is lost.
fn item_run(
    committer: &mut Committer,
    team: &(TeamId, TeamSettings),
    ItemRequest { name, after, mut request, .. }: ItemRequest,
    review: Option<&TaskRequest>,
    known_as: Option<&str>,
) -> Result<Option<ItemRun>, Refusal> {
    let ((work, options), project) = (digests(&request), committer.project());
    let cleaned = known_as.and_then(|name| cleaned_item(project, &team.0, name));
    let earlier = known_as.and_then(|name| project.backlog_item(&team.0, name));
    if cleaned.is_some_and(|it| it.work == work) {
        return Ok(None);
    }
    // Other options are no reason to throw away work that is done or under way.
    let is_same = |task: &&Task| {
        let progress = &task.progress;
        let is_kept = task.has_landed_in_backlog()
            || progress.is_landing()
            || progress.is_open() && progress.started_at.is_some();
        task.definition
            .item
            .as_ref()
            .is_some_and(|it| it.work == work && (is_kept || it.options == options))
    };
    if let Some(task) = earlier.filter(is_same) {
        let unattended = Submitter::of(committer, None, Some(team))?.is_unattended(&request);
        return Ok(Some(ItemRun::Same { task: task.id.clone(), after, unattended }));
    }
    if cleaned.is_some() || earlier.is_some_and(Task::has_landed_in_backlog) {
        request.constraints.push(
            "An earlier wording of this task has landed already. Change only what is still missing.".into(),
        );
    }
    let placement = Placement {
        item: Some(BacklogEntry { name, after, work, options }),
        ..Placement::default()
    };
    let (id, definition) = submission::define(committer, None, &request, Some(team), placement)?;
    if let Some(review) = review {
        let submitter = Submitter::of(committer, None, Some(team))?;
        let request = reviewer(committer.project(), review.clone(), &definition);
        let resolved = super::definition::resolve(&submitter, &id, &request, definition.objective);
        resolved.map_err(|why| Refusal::Invalid(format!("its review cannot start: {why}")))?;
    }
    Ok(Some(ItemRun::New { id, definition }))
}

/// Leaves out what is unset, so that an option which a later version adds is no edit.
fn written_options(request: &TaskRequest) -> String {
    let (mut written, unset) =
        (serde_json::json!(request), serde_json::json!(TaskRequest::default()));
    if let Some(fields) = written.as_object_mut() {
        fields.retain(|key, value| *value != unset[key]);
    }
    written.to_string()
}

/// A review that names no engine and no role gets its author's engine.
fn reviewer(
    project: &Project,
    mut request: TaskRequest,
    author: &volery_core::TaskDefinition,
) -> TaskRequest {
    let role = request.role.take().or(project.spec().teams.roles.reviewer.clone());
    if role.is_none() && request.agent_kind.is_none() {
        request.agent_kind = Some(author.kind.clone());
        request.model = request.model.or(author.model.clone());
    }
    TaskRequest {
        role: role.or(Some("reviewer".into())),
        position: Some(Position::Reviewer),
        cwd: Some(author.cwd.clone()),
        unattended: Some(author.unattended),
        worktree: Some(true),
        ..request
    }
}

/// Submits each review that the core waits for.
pub(crate) fn submit_reviews(committer: &mut Committer) -> Result<(), Refusal> {
    while let Some(author) = { committer.project().needs_review().next().cloned() } {
        if let Err(why) = submit_review(committer, &author) {
            committer.discard_kept();
            let op = TaskOp::ReviewNotStarted { task: author.id, why: why.to_string() };
            committer.decide(Input::Task { by: None, op })?;
        }
    }
    Ok(())
}

fn submit_review(committer: &mut Committer, author: &Task) -> Result<(), Refusal> {
    let project = committer.project();
    let team = author.definition.team.as_ref().ok_or(Refusal::Stale)?;
    let team = (team.clone(), project.known_team(team)?.settings.clone());
    let template = project.backlog_of(author).and_then(|it| it.review).ok_or(Refusal::Stale)?;
    let template = serde_json::from_str(&committer.text(template)?);
    let template = template.map_err(|error| Refusal::NotReady(error.to_string()))?;
    let request = TaskRequest {
        objective: review_objective(committer, author)?,
        from: vec![author.id.clone()],
        ..reviewer(project, template, &author.definition)
    };
    let placement = Placement { reviews: Some(TaskId::clone(&author.id)), ..Placement::default() };
    let (id, definition) = submission::define(committer, None, &request, Some(&team), placement)?;
    committer.decide(Input::Task { by: None, op: TaskOp::Submit { id, definition } }).map(drop)
}

fn review_objective(committer: &Committer, author: &Task) -> Result<String, Refusal> {
    let Task { definition, progress, .. } = author;
    let tree = progress.tree.as_ref().ok_or(Refusal::Stale)?;
    let quoted = |body: Option<&volery_core::Body>| match body {
        Some(volery_core::Body::Stored(id)) => {
            committer.text(*id).map(|it| head(&it, QUOTED_BYTES).into())
        }
        Some(volery_core::Body::Text(text)) => Ok(text.clone()),
        None => Ok(String::new()),
    };
    let follow_up = progress.follow_up.as_ref().map(|it| committer.text(it.request)).transpose()?;
    let files = tree.changes.as_ref().map(|it| committer.text(it.files)).transpose()?;
    let name = definition.item.as_ref().map_or(author.id.as_str(), |it| &it.name);
    let opening = format!(
        "Review the work on the task `{name}`.\n\nIt is in your folder, and `git diff {} HEAD` shows it. \
         Volery has run the project's checks on it. Ask for changes only if something must be fixed \
         before it lands. Your findings go to its author word for word.",
        tree.base
    );
    Ok(with_sections(
        opening,
        [
            ("What was asked", committer.text(definition.objective)?),
            ("What was asked since that landed", follow_up.unwrap_or_default()),
            ("The author's report", quoted(progress.summary.as_ref())?),
            (
                "Why it last went back to its author",
                quoted(progress.attempts.last().map(|it| &it.outcome))?,
            ),
            (
                "Changed files",
                bullets(head(&files.unwrap_or_default(), QUOTED_BYTES).split_terminator('\0')),
            ),
        ],
    ))
}
