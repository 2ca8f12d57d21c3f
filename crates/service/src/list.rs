//! The lists that the `list` tool gives.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use volery_project::{
    Error, StrategyView, TaskState, TaskView, TeamView, TimelineEntry, Window, engines, roles,
};
use volery_spec::Spec;

use crate::{ListArgs, ListKind, ProfileScope, Service, invalid};

const PAGE: usize = 100;

impl ListArgs {
    /// Whether the configuration alone answers it.
    pub fn is_about_config(&self) -> bool {
        matches!(self.kind, ListKind::Adapters | ListKind::AgentProfiles | ListKind::Strategies)
    }

    /// The answer for a project that has this configuration and no tasks.
    pub fn of_config(&self, spec: &Spec, root: &Path) -> Result<Value, Error> {
        match self.kind {
            ListKind::Adapters => self.page(counted(engines(spec, root))),
            ListKind::AgentProfiles => {
                let mut roles = roles(spec, self.include_instructions);
                roles.retain(|role| match self.scope {
                    None | Some(ProfileScope::All) => true,
                    Some(scope) => role.built_in == (scope == ProfileScope::Builtin),
                });
                self.page(counted(roles))
            }
            ListKind::Strategies => {
                let strategies = match &self.strategy {
                    Some(name) => vec![StrategyView::named(spec, name)?],
                    None => StrategyView::all(spec),
                };
                self.page(counted(strategies.into_iter().map(|strategy| {
                    let mut shown = strategy.rendered(self.objective.as_deref());
                    shown.prompt.take_if(|_| !self.include_prompt);
                    shown.task_skeleton.take_if(|_| !self.include_task_skeleton);
                    shown
                })))
            }
            ListKind::Tasks | ListKind::Teams | ListKind::Events => self.page(counted([(); 0])),
        }
    }

    /// `rows` have keys that only grow, so a page stays right while rows come and go.
    fn page<T: Serialize>(&self, rows: Vec<(u64, T)>) -> Result<Value, Error> {
        let cursor = self.cursor.as_deref().map_or(Ok(0), str::parse);
        let cursor: u64 = cursor.map_err(|_| invalid("`cursor` is not a page's next_cursor"))?;
        let mut rest = rows.into_iter().filter(|(key, _)| *key > cursor);
        let (keys, rows): (Vec<u64>, Vec<T>) =
            rest.by_ref().take(self.limit.unwrap_or(PAGE).max(1)).unzip();
        let next = rest.next().and(keys.last()).map(ToString::to_string);
        Ok(json!({"rows": rows, "has_more": next.is_some(), "next_cursor": next}))
    }

    fn admits(&self, status: impl ToString) -> bool {
        self.status.as_ref().is_none_or(|wanted| *wanted == status.to_string())
    }
}

fn counted<T>(rows: impl IntoIterator<Item = T>) -> Vec<(u64, T)> {
    (1..).zip(rows).collect()
}

impl Service {
    pub(super) fn list(&self, args: &ListArgs) -> Result<Value, Error> {
        match args.kind {
            ListKind::Tasks => args.page(self.tasks(args)?),
            ListKind::Teams => args.page(self.teams(args)?),
            ListKind::Events => {
                args.page(self.events(args)?.into_iter().map(|it| (it.event_id, it)).collect())
            }
            _ => args.of_config(&*self.view()?.spec()?, &self.dir.origin()?.root),
        }
    }

    /// Oldest first, each with its number.
    pub fn tasks(&self, args: &ListArgs) -> Result<Vec<(u64, TaskView)>, Error> {
        check_status(args, &[])?;
        let team = args.team_id.as_deref().map(|id| self.team_id(Some(id))).transpose()?;
        let mut tasks = self.view()?.tasks()?;
        tasks.retain(|(_, task)| {
            args.admits(task.status)
                && (team.is_none() || task.team_id == team)
                && args.agent_kind.as_ref().is_none_or(|kind| *kind == task.agent_kind)
        });
        Ok(tasks)
    }

    pub fn teams(&self, args: &ListArgs) -> Result<Vec<(u64, TeamView)>, Error> {
        check_status(args, &["empty", "mixed"])?;
        let mut teams = self.view()?.teams()?;
        teams.retain(|(_, team)| args.admits(team.status));
        Ok(teams)
    }

    /// A task's, unless only a team is named.
    pub fn events(&self, args: &ListArgs) -> Result<Vec<TimelineEntry>, Error> {
        let view = self.view()?;
        if let (None, Some(team)) = (&args.task_id, &args.team_id) {
            return view.team_timeline(&self.team_id(Some(team))?, Window::ALL);
        }
        let id = self.task_id(args.task_id.as_deref())?;
        view.task_timeline(&view.task_named(id.as_str())?, Window::ALL)
    }
}

/// Refuses an unknown value, since a typing error would otherwise look like an empty list.
fn check_status(args: &ListArgs, others: &[&str]) -> Result<(), Error> {
    let Some(status) = args.status.as_deref().filter(|it| !others.contains(it)) else {
        return Ok(());
    };
    let parsed = serde_json::from_value::<TaskState>(status.into());
    parsed.map(drop).map_err(|error| invalid(format!("status: {error}")))
}
