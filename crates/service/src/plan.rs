//! Having an agent draft a backlog. That is an ordinary task, in a worktree that is thrown away.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use volery_config::Diagnostics;
use volery_config::backlog::{self, BacklogPlan};
use volery_core::TaskStatus;
use volery_project::{EngineChoice, Error, TaskView};
use volery_spec::{AdapterOptions, AgentKind, Spec, built_in_profiles};

use crate::{Service, SubmitArgs, Sweep, SweepOptions, forbidden, invalid, not_now};

const ROLE: &str = "planner";
/// How many drafts a planner may hand in, and how many tries it has at the schema for each.
const TRIES: u32 = 3;

const INSTRUCTIONS: &str = "Do not do this work. Read the repository, and divide the work into a backlog of tasks, which the \
    user will edit and run. Whatever you change in your folder is thrown away.\n\n\
    Each task goes to a fresh agent that sees only the repository and that task's objective, and lands as one commit. \
    So an objective must stand alone: name the files, the behaviour that is wanted and the test that shows it. Each \
    task must leave the project's checks passing, so keep a change and its tests in one task. Tasks run side by side, \
    unless `after` says that one needs another's work. Prefer a few tasks of substance to many small ones. Put what you \
    had to assume in the objective that it concerns.";
const PROPOSE_CHECKS: &str = "The project has no checks yet, so propose them in `checks`: the commands that run its tests and \
    linters. Run them first. No task starts unless they pass on the repository as it is, so leave out any that does not.";

/// A planner's task, which is followed to a draft.
pub struct Planning<'a> {
    service: &'a Service,
    goal: String,
    file: PathBuf,
    /// The task as it was when this began.
    pub task: TaskView,
    /// An earlier command started the task, and was interrupted.
    pub is_resumed: bool,
    drafts: u32,
    last: Option<Draft>,
}

pub struct Draft {
    pub yaml: String,
    /// The number of its tasks, or why it does not load.
    pub loaded: Result<usize, Diagnostics>,
}

pub enum PlanOutcome {
    /// The draft does not load, and the planner is mending it.
    SentBack,
    /// The planner's last draft. It loads, unless the planner has given up or run out of tries.
    Drafted(Draft),
    /// The planner made no draft. This has its last answer that did not fit the schema, if any.
    NoDraft(Option<String>),
}

impl Service {
    /// Starts a planner, or takes up the one that an interrupted command left. `file` is where the
    /// caller will save the draft.
    pub async fn plan_backlog(
        &self,
        goal: String,
        engine: EngineChoice,
        file: PathBuf,
    ) -> Result<Planning<'_>, Error> {
        if !self.is_person() {
            return Err(forbidden("only the user may plan a backlog"));
        }
        let mark = json!({"backlog_plan": engine});
        let earlier = self.earlier_planner(&goal, &mark)?;
        let is_resumed = earlier.is_some();
        let task = match earlier {
            Some(task) => self.resume().await.map(|()| task)?,
            None => self.submit(self.planner_args(&goal, engine, &mark)?).await?.task,
        };
        Ok(Planning { service: self, goal, file, task, is_resumed, drafts: 0, last: None })
    }

    fn earlier_planner(&self, goal: &str, mark: &Value) -> Result<Option<TaskView>, Error> {
        let view = self.view()?;
        for row in view.project()?.tasks().filter(|it| it.definition.output_schema.is_some()) {
            let (status, task) = (row.progress.status, view.task(row.id.as_str())?);
            let has_use = status.is_live() || status == TaskStatus::Completed;
            if has_use && task.objective == goal && task.metadata.as_ref() == Some(mark) {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn planner_args(
        &self,
        goal: &str,
        engine: EngineChoice,
        mark: &Value,
    ) -> Result<SubmitArgs, Error> {
        let (spec, top) = (self.view()?.spec()?, self.top()?);
        let checks = match &spec.checks[..] {
            [] => PROPOSE_CHECKS.into(),
            own => format!("The project's checks are `{}`.", own.join("`, `")),
        };
        let is_installed = |kind: &AgentKind| volery_project::locate(&spec, kind, &top).is_ok();
        Ok(SubmitArgs {
            objective: goal.into(),
            context: Some(format!("{INSTRUCTIONS}\n\n{checks}")),
            role: Some(ROLE.into()),
            agent_kind: engine.agent_kind.or_else(|| default_engine(&spec, is_installed)),
            model: engine.model,
            // A backlog's tasks start at the top, so its paths and checks must too.
            cwd: Some(top),
            worktree: Some(true),
            unattended: Some(true),
            adapter_options: Some(AdapterOptions {
                dangerously_skip_permissions: Some(false),
                ..AdapterOptions::default()
            }),
            checks: Some(Vec::new()),
            output_schema: Some(BacklogPlan::schema(spec.checks.is_empty())),
            tries: Some(TRIES),
            metadata: mark.as_object().cloned(),
            ..SubmitArgs::default()
        })
    }
}

/// The built-in role names a CLI that the user may not have, and would override `submit.agent`.
/// `None` leaves the choice to the role.
fn default_engine(spec: &Spec, is_installed: impl Fn(&AgentKind) -> bool) -> Option<AgentKind> {
    let ((_, role), built_in) = (spec.role(ROLE)?, built_in_profiles().get(ROLE)?);
    if role.agent_kind != built_in.agent_kind {
        return None;
    }
    let installed = || AgentKind::KNOWN.into_iter().map(AgentKind::from).find(is_installed);
    spec.submit.agent.clone().or_else(installed)
}

impl Planning<'_> {
    /// Call it each time that the task has ended.
    pub async fn judge(&mut self) -> Result<PlanOutcome, Error> {
        let (view, id) = (self.service.view()?, self.task.task_id.as_str());
        let Some(output) = view.task(id)?.output else {
            let attempt = view.task_named(id)?.progress.attempts.pop();
            let answer = attempt.and_then(|it| it.report).map(|it| view.journal.body(&it));
            return Ok(match self.last.take() {
                Some(draft) => PlanOutcome::Drafted(draft),
                None => PlanOutcome::NoDraft(answer.transpose()?),
            });
        };
        let plan = BacklogPlan::deserialize(output).map_err(|error| invalid(error.to_string()))?;
        let yaml = plan.to_yaml(&self.goal);
        let loaded = backlog::load_draft(&self.file, &yaml, &*view.spec()?);
        let draft = Draft { yaml, loaded: loaded.map(|backlog| backlog.items.len()) };
        self.drafts += 1;
        match &draft.loaded {
            Err(problems) if self.drafts < TRIES => {
                let message = format!(
                    "Volery wrote your plan as YAML, and it does not load as a backlog:\n\n{problems}\n\n\
                     Report the whole plan again, mended, as JSON."
                );
                self.service.continue_task(id, message).await?;
                self.last = Some(draft);
                Ok(PlanOutcome::SentBack)
            }
            _ => Ok(PlanOutcome::Drafted(draft)),
        }
    }

    /// Removes the task with its worktree. Until then, the same request gets its draft at no cost.
    pub async fn clean_up(self) -> Result<(), Error> {
        let (service, ids) = (self.service, vec![self.task.task_id.to_string()]);
        if !service.view()?.task_named(self.task.task_id.as_str())?.progress.status.is_final() {
            service.cancel(&ids).await?;
        }
        let options = SweepOptions { dry_run: false, force: true };
        match service.sweep(Sweep::Named(ids), options).await?.kept.pop() {
            Some(kept) => Err(not_now(format!("{} stays: {}", kept.id, kept.error.message))),
            None => Ok(()),
        }
    }
}
