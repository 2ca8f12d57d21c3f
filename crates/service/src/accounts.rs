//! A backlog's account, as every front end shows it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use volery_project::{BacklogView, Error, View, at};
use volery_spec::TeamId;
use volery_worktrees::Repo;

use crate::Service;
use crate::landed_items::branch_edits;

/// Reads backlogs' accounts. It asks Git about a backlog once for each commit that lands, so a reader
/// that is kept does not see what the user does to the branch in between.
#[derive(Default)]
pub struct Accounts {
    repos: HashMap<PathBuf, Option<Repo>>,
    lost_items: HashMap<TeamId, (Option<String>, BTreeSet<String>)>,
}

impl Accounts {
    /// The backlog as it stands, less the commits that the user has thrown away. This blocks.
    pub fn read(&mut self, view: &View, written: &str) -> Result<BacklogView, Error> {
        let backlog = view.backlog(written)?;
        let team = &backlog.team_id;
        if self.lost_items.get(team).is_none_or(|(commit, _)| *commit != backlog.commit) {
            let lost = self.ask_git(view, &backlog)?;
            self.lost_items.insert(team.clone(), (backlog.commit.clone(), lost));
        }
        match self.lost_items.get(team) {
            Some((_, lost)) if !lost.is_empty() => view.backlog_without(written, lost),
            _ => Ok(backlog),
        }
    }

    fn ask_git(&mut self, view: &View, backlog: &BacklogView) -> Result<BTreeSet<String>, Error> {
        let team = view.team_named(backlog.team_id.as_str())?;
        let (folder, state) = (&team.settings.cwd, team.backlog.clone().unwrap_or_default());
        if state.tip.is_none() {
            return Ok(BTreeSet::new());
        }
        let ask = async {
            if !self.repos.contains_key(folder) {
                self.repos.insert(folder.clone(), Repo::open(folder).await.ok());
            }
            let Some(Some(repo)) = self.repos.get(folder) else { return Ok(BTreeSet::new()) };
            let repo = repo.clone().towards(Some(&backlog.branch));
            Ok(branch_edits(&state, &repo, backlog).await?.lost_items)
        };
        // The caller is inside one read of the journal, which cannot be held across an await, and its
        // thread may already drive a runtime.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let asked = std::thread::scope(|scope| {
            scope.spawn(|| runtime().map_err(at(folder))?.block_on(ask)).join()
        });
        asked.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Service {
    pub fn account(&self, written: &str) -> Result<BacklogView, Error> {
        Accounts::default().read(&self.view()?, written)
    }
}
