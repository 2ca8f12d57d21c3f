//! Fills in a request: from its role, its team and the configuration, in that order.

use std::path::{Path, PathBuf};

use volery_core::{ContentId, Project, Refusal, Task, TaskDefinition, TaskStatus, TeamSettings};
use volery_project::{ProjectDir, TaskRequest, TaskTimeout};
use volery_spec::{
    AdapterProtocol, AgentId, AgentKind, ApprovalMode, LaunchMode, Member, Position, Slot, Spec,
    Strategy, TaskId, TaskTool, TeamId, Workspace,
};

use super::starter;
use crate::committer::Committer;

const MOST_TRIES: u32 = 20;

/// Where, and for whom, a request is made.
pub(super) struct Submitter<'a> {
    pub project: &'a Project,
    pub spec: &'a Spec,
    dir: &'a ProjectDir,
    pub root: PathBuf,
    pub parent: Option<&'a Task>,
    /// The configured agent or chat at the top of the tree that the task joins.
    pub starter: Option<Member<'a>>,
    /// That agent works for a run that is unattended.
    is_in_unattended_run: bool,
    depth: u32,
    team: Option<&'a (TeamId, TeamSettings)>,
}

pub(super) fn resolve(
    submitter: &Submitter<'_>,
    id: &TaskId,
    request: &TaskRequest,
    objective: ContentId,
) -> Result<TaskDefinition, Refusal> {
    let (spec, position) = (submitter.spec, request.position);
    if position.is_some() && submitter.team.is_none() {
        return Err(Refusal::Invalid("a position needs a team".into()));
    }
    if request.timeout == TaskTimeout::Millis(0) {
        return Err(Refusal::Invalid("the timeout must be above 0, or null for none".into()));
    }
    if request.tries.is_some_and(|tries| !(1..=MOST_TRIES).contains(&tries)) {
        return Err(Refusal::Invalid(format!("`tries` is from 1 to {MOST_TRIES}")));
    }
    let slot = submitter.slot(request);
    let assignment = submitter.cast(request, &slot)?;
    if let Some(agent) = &submitter.starter {
        starter::check_rights(spec, agent, request, &assignment.kind)?;
    }
    let own = assignment.role.map(|(_, entry)| entry.adapter_options.clone()).unwrap_or_default();
    let options = request.adapter_options.or(&slot.adapter_options).or(&own);
    let bypass = submitter.bypass(request, &assignment, &own)?;
    if !bypass && options.approval_mode.is_some_and(ApprovalMode::skips_questions) {
        return Err(Refusal::Invalid(
            "that `approval_mode` skips permission requests, so it needs bypass as well".into(),
        ));
    }
    let unattended = submitter.is_unattended(request);
    // In a pane, the CLI asks with dialogs of its own, which only a person can answer.
    if unattended && options.mode == Some(LaunchMode::Interactive) {
        return Err(Refusal::Invalid(
            "an unattended task cannot run in a pane, whose dialogs wait for a person; use the mode `headless`".into(),
        ));
    }
    let is_headless = unattended || submitter.starter.is_some();
    let mode = if is_headless { Some(LaunchMode::Headless) } else { options.mode };
    let pane = submitter.pane(id, &assignment.kind, mode)?;
    // A pane is not metered, so an agent could spend without limit through one.
    if pane.is_some() && submitter.parent.is_some() {
        if spec.multiplexer.is_none() && slot.adapter_options.or(&own).mode != options.mode {
            return Err(Refusal::Forbidden(
                "only the user or the configuration may choose a pane".into(),
            ));
        }
        let outlasts = |most| !matches!(request.timeout, TaskTimeout::Millis(own) if own <= most);
        if request.timeout != TaskTimeout::Configured
            && spec.submit.timeout_ms.is_some_and(outlasts)
        {
            return Err(Refusal::Forbidden(
                "a pane's timeout cannot be longer than `submit.timeout_ms`".into(),
            ));
        }
    }
    let leads = position == Some(Position::Coordinator);
    let (from, cwd) = (submitter.sources(request), submitter.folder(request.cwd.as_deref())?);
    let by_default = assignment.role.is_some_and(|(_, entry)| entry.workspace == Workspace::Worktree)
        || !leads && submitter.team.is_some_and(|(_, settings)| settings.worktrees)
        // Without a worktree, the task could change the checkout that its submitter is kept out of.
        || submitter.parent.is_some_and(|parent| parent.definition.worktree);
    let is_kept_out =
        submitter.starter.as_ref().is_some_and(|it| !spec.may_change_checkout(it.entry));
    let worktree = is_kept_out || !from.is_empty() || request.worktree.unwrap_or(by_default);
    let is_in_git = cwd.ancestors().any(|folder| folder.join(".git").exists());
    if worktree && !is_in_git {
        return Err(Refusal::Invalid(format!(
            "a worktree needs a Git repository, and {} is in none",
            cwd.display()
        )));
    }
    let role = assignment.role.map(|(id, _)| id.clone());
    let mut definition = TaskDefinition {
        depth: submitter.depth,
        has_baseline: false,
        unattended,
        objective,
        brief: objective,
        may_delegate: leads
            || assignment.role.is_some_and(|(_, entry)| spec.grants(entry, TaskTool::Submit))
            || role.as_ref().is_some_and(|role| ["coordinator", "parent"].contains(&role.as_str())),
        role,
        role_reason: assignment.reason,
        pane,
        kind: assignment.kind,
        model: assignment.model,
        options,
        bypass,
        cwd,
        worktree,
        from,
        team: submitter.team.map(|(id, _)| id.clone()),
        position,
        priority: request.priority.unwrap_or(spec.submit.priority),
        timeout_ms: match request.timeout {
            TaskTimeout::Millis(millis) => Some(millis),
            TaskTimeout::Never => None,
            // A strategy's coordinator must outlast its members.
            TaskTimeout::Configured => {
                spec.submit.timeout_ms.filter(|_| !(leads && submitter.strategy().is_some()))
            }
        },
        metadata: None,
        checks: Vec::new(),
        own_checks: submitter.own_checks(request)?,
        output_schema: None,
        tries: request.tries,
        fallbacks: Vec::new(),
        item: None,
        reviews: None,
    };
    // What a coordinator hands out may be a part that cannot pass alone. Its own checks cover it.
    let is_led = leads
        || submitter.parent.is_some()
        || submitter.team.is_some_and(|(id, it)| {
            it.strategy.is_some() || submitter.project.coordinator_of(id).is_some()
        });
    if request.checks.is_none() && !is_led && !definition.changes_nothing() {
        definition.checks.clone_from(&spec.checks);
    }
    let is_judged = submitter.team.is_some_and(|(_, settings)| {
        let has_checks = !settings.checks.is_empty();
        // In a worktree, Git tells which tests have changed.
        let has_use = leads || !worktree || settings.requires_reviewer && definition.is_review();
        (has_checks || settings.requires_reviewer) && has_use
    });
    let has_checks = !definition.checks.is_empty() || !definition.own_checks.is_empty();
    definition.has_baseline =
        is_judged || is_in_git && !worktree || has_checks && (leads || !worktree);
    Ok(definition)
}

impl<'a> Submitter<'a> {
    pub fn of(
        committer: &'a Committer,
        by: Option<&AgentId>,
        team: Option<&'a (TeamId, TeamSettings)>,
    ) -> Result<Self, Refusal> {
        let (project, dir) = (committer.project(), committer.dir());
        let root = dir.origin().map_err(|error| Refusal::NotReady(error.to_string()))?.root;
        let parent =
            by.and_then(AgentId::task).map(|id| project.known_task(&id.into())).transpose()?;
        let (spec, top) = (project.spec(), parent.map_or(by, Task::starting_agent));
        let gone = |id| Refusal::Forbidden(format!("`{id}` is no longer in the configuration"));
        let starter = top.map(|id| spec.member(id.as_str()).ok_or_else(|| gone(id))).transpose()?;
        let is_in_unattended_run =
            top.is_some_and(|id| !id.is_instance()) && project.head().unattended.is_some();
        let depth = parent.map_or(0, |it| it.definition.depth) + u32::from(by.is_some());
        Ok(Self { project, spec, dir, root, parent, starter, is_in_unattended_run, depth, team })
    }

    /// The real path of a folder in the checkout.
    pub fn folder(&self, written: Option<&Path>) -> Result<PathBuf, Refusal> {
        let top = &self.dir.checkout(self.spec, &self.root);
        let inherited = self
            .team
            .map(|(_, settings)| &settings.cwd)
            .or(self.parent.map(|parent| &parent.definition.cwd));
        let own_tree = self.parent.and_then(|parent| parent.progress.tree.as_ref());
        let Some(written) =
            written.filter(|path| own_tree.is_none_or(|tree| !path.starts_with(&tree.path)))
        else {
            return Ok(inherited.unwrap_or(top).clone());
        };
        match top.join(written).canonicalize() {
            Ok(real) if real.is_dir() && real.starts_with(top) => Ok(real),
            Ok(real) if real == self.root => Ok(top.clone()),
            _ => Err(Refusal::Invalid(format!(
                "{} is not a folder within {}",
                written.display(),
                top.display()
            ))),
        }
    }

    pub fn is_unattended(&self, request: &TaskRequest) -> bool {
        let parents = self.parent.map(|parent| parent.definition.unattended);
        parents == Some(true)
            || self.is_in_unattended_run
            || self.team.is_some_and(|(_, settings)| settings.unattended)
            || request.unattended.or(parents).unwrap_or(self.spec.submit.unattended)
    }

    /// A check runs unasked, so a model may only choose among those that the user has written.
    fn own_checks(&self, request: &TaskRequest) -> Result<Vec<String>, Refusal> {
        let Some(checks) = &request.checks else { return Ok(Vec::new()) };
        let of_strategies = self.spec.strategies.values().flat_map(|it| &it.checks);
        let written: Vec<_> = self.spec.checks.iter().chain(of_strategies).collect();
        let is_allowed = request.by_person && self.depth == 0
            || checks.iter().all(|it| written.contains(&it))
                && (self.parent.is_some() || self.spec.checks.iter().all(|it| checks.contains(it)));
        match is_allowed {
            true => Ok(checks.clone()),
            false => Err(Refusal::Forbidden(
                "only the user may leave out a check of the project's, or add one that is not in its configuration".into(),
            )),
        }
    }

    fn strategy(&self) -> Option<&'a Strategy> {
        self.spec.strategies.get(self.team?.1.strategy.as_ref()?)
    }

    /// What the team's strategy recommends for the position, unless the request names another role
    /// or engine.
    fn slot(&self, request: &TaskRequest) -> Slot {
        let mut slots = self.strategy().into_iter().flat_map(|strategy| &strategy.recommended_team);
        let found = match request.position {
            Some(Position::Coordinator) => slots.find(|(name, _)| *name == "coordinator"),
            Some(position) => slots.find(|(name, slot)| {
                slot.position.map_or(**name == position.to_string(), |own| own == position)
                    && request.role.as_ref().is_none_or(|role| slot.role.as_ref() == Some(role))
            }),
            None => None,
        };
        found.map(|(_, slot)| slot.clone()).unwrap_or_default()
    }

    /// A team's workers build on the work that is complete. Its reviewers and finishers also wait for
    /// the work that is under way.
    fn sources(&self, request: &TaskRequest) -> Vec<TaskId> {
        let is_open = request.from.is_empty() && request.worktree != Some(false);
        let Some(((team, _), position)) = self.team.filter(|_| is_open).zip(request.position)
        else {
            return request.from.clone();
        };
        let is_source = |task: &&Task| {
            let (status, theirs) =
                (task.progress.status, task.definition.position.unwrap_or(Position::Worker));
            let is_coming = status.is_live() || status == TaskStatus::Completed;
            task.definition.worktree
                && match (position, theirs) {
                    (Position::Worker, Position::Worker) => status == TaskStatus::Completed,
                    (Position::Reviewer, Position::Worker | Position::Finisher) => is_coming,
                    (
                        Position::Finisher,
                        Position::Worker | Position::Reviewer | Position::Finisher,
                    ) => is_coming,
                    _ => false,
                }
        };
        self.project
            .members_of(team)
            .into_iter()
            .filter(is_source)
            .map(|task| task.id.clone())
            .collect()
    }

    fn pane(
        &self,
        id: &TaskId,
        kind: &AgentKind,
        mode: Option<LaunchMode>,
    ) -> Result<Option<serde_json::Value>, Refusal> {
        let has_screen =
            !kind.is_built_in() && self.spec.adapter(kind).protocol != Some(AdapterProtocol::Acp);
        match mode {
            Some(LaunchMode::Interactive) if !has_screen => {
                Err(Refusal::Invalid(format!("`{kind}` cannot run in a pane")))
            }
            Some(LaunchMode::Headless | LaunchMode::Batch) => Ok(None),
            None if !has_screen || self.spec.multiplexer.is_none() => Ok(None),
            _ => volery_project::plan_pane(self.spec, self.dir, id)
                .map(Some)
                .map_err(|why| Refusal::NotReady(why.into())),
        }
    }
}
