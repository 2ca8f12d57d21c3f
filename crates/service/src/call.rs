//! Carries out a call that came by name, and says which project it is about.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use volery_project::{Command, Error};
use volery_spec::Tool;

use crate::{
    Call, DeleteArgs, DeleteKind, GroupKind, Service, StatusKind, SteerArgs, SteerKind,
    SteerTaskArgs, SteerTeamArgs, Sweep, SweepOptions, Swept, forbidden, invalid,
};

/// What a call says about its project.
#[derive(Debug, Default)]
pub struct ProjectHints<'a> {
    pub cwd: Option<&'a Path>,
    pub session: Option<&'a str>,
    /// Of tasks and teams.
    pub ids: Vec<&'a str>,
}

impl<'a> ProjectHints<'a> {
    fn of(ids: impl IntoIterator<Item = &'a String>) -> Self {
        Self { ids: ids.into_iter().map(String::as_str).collect(), ..Self::default() }
    }

    fn at(self, cwd: &'a Option<PathBuf>, session: &'a Option<String>) -> Self {
        Self { cwd: cwd.as_deref(), session: session.as_deref(), ..self }
    }
}

impl Call {
    /// Whether the project's files are to be loaded and pinned first.
    pub fn starts_work(&self) -> bool {
        matches!(
            self,
            Self::Submit(_) | Self::SubmitTeam(_) | Self::CreateTeam(_) | Self::StartTeam(_)
        )
    }

    pub fn hints(&self) -> ProjectHints<'_> {
        match self {
            Self::Submit(it) => {
                ProjectHints::of(it.team_id.iter().chain(&it.from)).at(&it.cwd, &it.session_id)
            }
            Self::SubmitTeam(it) => ProjectHints::of(&it.team_id),
            Self::CreateTeam(it) => ProjectHints::default().at(&it.cwd, &it.session_id),
            Self::StartTeam(it) => ProjectHints::default().at(&it.cwd, &it.session_id),
            Self::Status(it) => ProjectHints::of(it.task_id.iter().chain(&it.team_id)),
            Self::TaskSnapshot(it) => ProjectHints::of(&it.task_id),
            Self::TaskResult(it) => ProjectHints::of(&it.task_id),
            Self::TeamSnapshot(it) => ProjectHints::of(&it.team_id),
            Self::TeamResult(it) => ProjectHints::of(&it.team_id),
            Self::Wait(it) => {
                ProjectHints::of(it.task_ids.iter().chain(&it.team_id)).at(&it.cwd, &it.session_id)
            }
            Self::List(it) => {
                ProjectHints::of(it.task_id.iter().chain(&it.team_id)).at(&it.cwd, &it.session_id)
            }
            Self::Report(it) => ProjectHints::of(&it.task_id),
            Self::Note(it) => ProjectHints::of(&it.team_id),
            Self::SteerTask(it) => ProjectHints::of([&it.task_id]),
            Self::SteerTeam(it) => ProjectHints::of(&it.team_id),
            Self::Steer(it) => ProjectHints::of(it.task_id.iter().chain(&it.team_id)),
            Self::Cancel(it) => ProjectHints::of(&it.task_ids),
            Self::Cleanup(it) => ProjectHints::of(&it.team_id).at(&it.cwd, &it.session_id),
            Self::Delete(it) => ProjectHints {
                session: it.session_ids.first().map(String::as_str),
                ..ProjectHints::of(it.task_ids.iter().chain(&it.team_id))
            },
            Self::Own(..) => ProjectHints::default(),
        }
    }
}

fn value(answer: Result<impl Serialize, Error>) -> Result<Value, Error> {
    serde_json::to_value(answer?).map_err(|error| Error::NotReady(error.to_string()))
}

impl Service {
    pub async fn call(&self, call: Call) -> Result<Value, Error> {
        self.require_own_tasks(&call)?;
        match call {
            Call::Submit(args) => value(self.submit(*args).await),
            Call::SubmitTeam(args) => value(self.submit_to_team(*args).await),
            Call::CreateTeam(args) => value(self.create_team(*args).await),
            Call::StartTeam(args) => value(self.start_team(*args).await),
            Call::Status(args) => match args.kind {
                StatusKind::Task => {
                    value(self.view()?.task(self.task_id(args.task_id.as_deref())?.as_str()))
                }
                StatusKind::Team => {
                    value(self.view()?.team(self.team_id(args.team_id.as_deref())?.as_str()))
                }
            },
            Call::TaskSnapshot(args) => value(self.task_snapshot(*args).await),
            Call::TaskResult(args) => value(self.task_result(args.task_id.as_deref())),
            Call::TeamSnapshot(args) => value(self.team_snapshot(*args)),
            Call::TeamResult(args) => {
                value(self.view()?.team_result(self.team_id(args.team_id.as_deref())?.as_str()))
            }
            Call::Wait(args) => value(self.wait(*args).await),
            Call::List(args) => self.list(&args),
            Call::Report(args) => value(self.report(*args).await),
            Call::Note(args) => value(self.note(*args).await),
            Call::SteerTask(args) => value(self.steer_task(*args).await),
            Call::SteerTeam(args) => value(self.steer_team(*args).await),
            Call::Steer(args) => self.steer(*args).await,
            Call::Cancel(args) if args.task_ids.is_empty() => Err(invalid("`task_ids` is empty")),
            Call::Cancel(args) => Ok(json!({"results": self.cancel(&args.task_ids).await?})),
            Call::Cleanup(args) => {
                let is_of_team = args.kind == GroupKind::Team || args.team_id.is_some();
                let team = is_of_team.then(|| self.team_id(args.team_id.as_deref())).transpose()?;
                let options = SweepOptions { dry_run: args.dry_run, force: false };
                value(self.sweep(Sweep::Ended { team, statuses: args.statuses }, options).await)
            }
            Call::Delete(args) => value(self.delete(*args).await),
            Call::Own(tool, arguments) => {
                let created =
                    self.link().await?.ask(Command::Call { tool, arguments }).await?.created;
                Ok(match tool {
                    _ if let Some(answer) = &created.answer => {
                        let text =
                            volery_project::wording::agenda::answer(answer, &self.view()?.journal)?;
                        json!({"ok": true, "result": text})
                    }
                    Tool::Send => json!({"ok": true, "message_id": created.message}),
                    Tool::Wait => {
                        json!({"ok": true, "next": "End your turn now. A message will wake you."})
                    }
                    _ => json!({"ok": true, "next": "End your turn now."}),
                })
            }
        }
    }

    /// The host refuses a change to another's task. A chat must not read one either, since that may
    /// hold another chat's words.
    fn require_own_tasks(&self, call: &Call) -> Result<(), Error> {
        let Some(agent) = self.own_agent().filter(|agent| agent.task().is_none()) else {
            return Ok(());
        };
        for written in call.hints().ids {
            let task = self.view()?.task_named(written)?;
            if task.starting_agent() != Some(agent) {
                return Err(forbidden(format!("{written} is not a task that you started")));
            }
        }
        Ok(())
    }

    async fn steer(&self, args: SteerArgs) -> Result<Value, Error> {
        let SteerArgs { message, message_file, event_type, reason, position, task_ids, .. } = args;
        match args.kind {
            SteerKind::Task => {
                let task_id = args.task_id.ok_or_else(|| invalid("name the task (`task_id`)"))?;
                let args = SteerTaskArgs { task_id, message, message_file, event_type, reason };
                value(self.steer_task(args).await)
            }
            SteerKind::TeamPosition if position.is_none() => Err(invalid("name the `position`")),
            SteerKind::TeamTasks if task_ids.is_empty() => {
                Err(invalid("name the tasks (`task_ids`)"))
            }
            _ if event_type.is_some() => Err(invalid("`event_type` is for one task")),
            _ => {
                let args = SteerTeamArgs {
                    team_id: args.team_id,
                    message: self.message(message, message_file)?,
                    position,
                    task_ids,
                    reason,
                    include_blackboard: args.include_blackboard,
                    ..SteerTeamArgs::default()
                };
                value(self.steer_team(args).await)
            }
        }
    }

    async fn delete(&self, args: DeleteArgs) -> Result<Swept, Error> {
        let options = SweepOptions::default();
        match args.kind {
            DeleteKind::Tasks if args.task_ids.is_empty() => {
                Err(invalid("name the tasks (`task_ids`)"))
            }
            DeleteKind::Tasks => self.sweep(Sweep::Named(args.task_ids), options).await,
            DeleteKind::Team => {
                let team = self.team_id(args.team_id.as_deref())?;
                self.delete_team(&team).await?;
                Ok(Swept { teams_removed: vec![team], ..Swept::default() })
            }
            DeleteKind::Sessions if args.session_ids != [self.dir.name()] => {
                Err(invalid("name one session, which is a project (`session_ids`)"))
            }
            DeleteKind::Sessions => {
                let everything = Sweep::Ended { team: None, statuses: Vec::new() };
                let mut swept = self.sweep(everything, options).await?;
                let teams = self.view()?.journal.teams()?;
                for team in teams {
                    // One that still has tasks is refused.
                    if self.delete_team(&team.id).await.is_ok() {
                        swept.teams_removed.push(team.id);
                    }
                }
                Ok(swept)
            }
        }
    }
}
