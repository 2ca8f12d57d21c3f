//! Running a backlog's file, and waiting for it to come to rest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use volery_project::{
    BacklogRequest, BacklogView, EngineChoice, Error, ItemRequest, TaskCommand, TaskInput,
    TaskRequest, TaskTimeout, View,
};
use volery_spec::{Backlog, TaskOptions, TeamId};
use volery_worktrees::Repo;

use crate::host_watch::HostWatch;
use crate::landed_items::BranchEdits;
use crate::submit::created;
use crate::{Service, forbidden, invalid};

/// The whole backlog is read at most this often, and for at most a twentieth of the time.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const REST_PER_LOOK: u32 = 20;

#[derive(Debug, Clone, Default)]
pub struct BacklogOptions {
    /// It overrides the file's branch.
    pub into: Option<String>,
    pub unattended: bool,
    pub retries: bool,
    /// The file may turn permission requests off.
    pub allows_bypass: bool,
}

/// A wait for a backlog, for a front end that has more to do than wait.
pub struct BacklogWaiter<'a> {
    view: View,
    team: TeamId,
    host: HostWatch<'a>,
    next_look: Instant,
    /// A commit has come since the whole backlog was last read.
    is_behind: bool,
}

impl Service {
    /// Starts or resumes the backlog that `file`, a real path, holds.
    pub async fn run_backlog(
        &self,
        file: &Path,
        backlog: Backlog,
        options: BacklogOptions,
    ) -> Result<TeamId, Error> {
        if !self.is_person() {
            return Err(forbidden("only the user may run a backlog"));
        }
        let into = match options.into.clone().or(backlog.into.clone()) {
            Some(branch) => branch,
            None => self.earlier_branch(file)?.unwrap_or_else(|| default_branch(file)),
        };
        let repo = Repo::open(&self.top()?).await.map_err(|error| invalid(error.to_string()))?;
        repo.check_name(&into).await.map_err(|error| invalid(error.to_string()))?;
        repo.check_unambiguous(&into).await.map_err(|error| invalid(error.to_string()))?;
        let BranchEdits { lost_items, rewritten } =
            self.check_earlier_runs(repo, (file, &into), &backlog, options.retries).await?;
        let request = |line: usize, objective: String, written: TaskOptions| {
            let bypasses = written.adapter_options.dangerously_skip_permissions == Some(true);
            match bypasses && !options.allows_bypass {
                true => Err(invalid(format!(
                    "{}:{line}: a file cannot bypass permissions by itself; add `--unsafe-bypass` to allow it",
                    file.display()
                ))),
                false => task_request(objective, written),
            }
        };
        let mut items = Vec::new();
        for item in backlog.items {
            let request = request(item.line, item.objective, item.options)?;
            items.push(ItemRequest {
                name: item.name,
                line: item.line,
                after: item.after,
                request,
            });
        }
        let request = BacklogRequest {
            file: file.into(),
            into,
            checks: backlog.checks,
            review: backlog.review.map(|it| request(1, String::new(), it)).transpose()?,
            items,
            unattended: options.unattended,
            retries: options.retries,
            lost: lost_items.into_iter().collect(),
            rewritten: rewritten.into_iter().collect(),
        };
        created(self.send(TaskCommand::RunBacklog(Box::new(request))).await?.created.team)
    }

    /// The branch that the file was last run into. Any other would do all of its work again.
    fn earlier_branch(&self, file: &Path) -> Result<Option<String>, Error> {
        let rows = self.view()?.backlog_rows()?.into_iter().rev();
        let mut own = rows.filter(|team| team.backlog.as_ref().is_some_and(|it| it.file == file));
        Ok(own.next().and_then(|team| team.settings.branch))
    }

    /// The backlog of this file or with this id, or else the newest.
    pub fn backlog_id(&self, written: Option<&str>) -> Result<TeamId, Error> {
        let view = self.view()?;
        let real = |name: &str| self.here.as_ref()?.join(name).canonicalize().ok();
        let file: Option<PathBuf> = written.and_then(real);
        let rows = view.backlog_rows()?.into_iter().rev();
        let mut named = rows.filter(|team| match written {
            None => true,
            Some(name) if team.settings.branch.as_deref() == Some(name) => true,
            Some(_) => team.backlog.as_ref().is_some_and(|it| Some(&it.file) == file.as_ref()),
        });
        match (named.next(), written) {
            (Some(team), _) => Ok(team.id),
            (None, Some(id)) if file.is_none() => Ok(view.team_named(id)?.id),
            (None, Some(name)) => {
                Err(invalid(format!("{name} has not been run; `volery backlog run` starts it")))
            }
            (None, None) => {
                Err(invalid("this project has no backlog; `volery backlog run FILE` starts one"))
            }
        }
    }

    pub fn backlog_waiter(&self, team: &TeamId) -> Result<BacklogWaiter<'_>, Error> {
        let (view, host) = (self.view()?, HostWatch::new(self));
        Ok(BacklogWaiter {
            view,
            team: team.clone(),
            host,
            next_look: Instant::now(),
            is_behind: true,
        })
    }
}

impl BacklogWaiter<'_> {
    /// The backlog as it stands, unless it was read a moment ago and is still under way.
    pub fn look(&mut self) -> Result<Option<BacklogView>, Error> {
        let started = Instant::now();
        if started < self.next_look
            && self.view.team_named(self.team.as_str())?.completed_at.is_none()
        {
            self.is_behind = true;
            return Ok(None);
        }
        let backlog = self.view.backlog(self.team.as_str())?;
        self.next_look = Instant::now() + LOOK_EVERY.max(started.elapsed() * REST_PER_LOOK);
        self.is_behind = false;
        Ok(Some(backlog))
    }

    /// Waits until another look is due. It starts a host if none is running.
    pub async fn news(&mut self) -> Result<(), Error> {
        self.host.changed(self.is_behind.then_some(self.next_look)).await
    }
}

fn default_branch(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let legal = |character: char| if character.is_alphanumeric() { character } else { '-' };
    format!("volery-{}", stem.chars().map(legal).collect::<String>().to_lowercase())
}

fn task_request(objective: String, written: TaskOptions) -> Result<TaskRequest, Error> {
    let (EngineChoice { agent_kind, model }, fallbacks) =
        EngineChoice::paired(&written.agent, &written.model);
    let inputs = written.inputs.iter().map(|it| it.parse::<TaskInput>().map_err(invalid));
    Ok(TaskRequest {
        objective,
        context: written.context,
        constraints: written.constraints,
        inputs: inputs.collect::<Result<_, _>>()?,
        expected_output: written.expected_output,
        role: written.role,
        agent_kind,
        model,
        fallbacks,
        adapter_options: written.adapter_options,
        cwd: written.cwd,
        worktree: Some(true),
        from: Vec::new(),
        team: None,
        position: None,
        priority: written.priority,
        timeout: match written.timeout_ms {
            None => TaskTimeout::Configured,
            Some(0) => TaskTimeout::Never,
            Some(millis) => TaskTimeout::Millis(millis),
        },
        unattended: written.unattended,
        metadata: written.metadata.map(Value::Object),
        checks: Some(written.checks).filter(|checks| !checks.is_empty()),
        output_schema: written.output_schema,
        tries: written.tries,
        by_person: true,
    })
}
