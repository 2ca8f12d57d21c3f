//! What has become of a backlog's commits, on a branch that the user may rewrite, merge or delete.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use volery_core::{BacklogEntry, BacklogState};
use volery_project::{BacklogView, Error, ItemView};
use volery_spec::Backlog;
use volery_worktrees::{Missing, Repo};

use crate::branches::refused;
use crate::{Service, first_few, invalid};

const REMEDY: &str = "Add `--retry` to do the work again, or take it out of the file";

/// What the user has done to the commits that a backlog landed.
#[derive(Default)]
pub(crate) struct BranchEdits {
    /// The names of the items whose work is gone.
    pub lost_items: BTreeSet<String>,
    /// The commits that were squashed or rebased.
    pub rewritten: BTreeSet<String>,
}

impl Service {
    /// Fails if the run would do work again that has been paid for, unless `retries` asks for that.
    pub(crate) async fn check_earlier_runs(
        &self,
        repo: Repo,
        (file, branch): (&Path, &str),
        backlog: &Backlog,
        retries: bool,
    ) -> Result<BranchEdits, Error> {
        let (repo, view) = (repo.towards(Some(branch)), self.view()?);
        let mut runs = Vec::new();
        for team in view.backlog_rows()? {
            if team.settings.branch.as_deref() == Some(branch) {
                runs.push(view.backlog(team.id.as_str())?);
            }
        }
        let own = runs.iter().find(|run| run.file == file);
        let edits = match own {
            Some(own) => {
                let state = view.team_named(own.team_id.as_str())?.backlog.unwrap_or_default();
                branch_edits(&state, &repo, own).await?
            }
            None => BranchEdits::default(),
        };
        if retries {
            return Ok(edits);
        }
        let names = backlog.items.iter().map(|item| &item.name);
        if let Some(names) = first_few(names.filter(|name| edits.lost_items.contains(*name))) {
            return Err(invalid(format!(
                "{names} had landed on {branch}, but neither that nor your branch has the commits \
                 now. {REMEDY}"
            )));
        }
        let known: HashSet<_> = own.iter().flat_map(|it| &it.tasks).map(|it| &it.name).collect();
        let new = backlog.items.iter().filter(|item| !known.contains(&item.name));
        let new: HashSet<_> =
            new.map(|it| (&it.name, ItemView::shortened(&it.objective))).collect();
        for other in runs.iter().filter(|run| run.file != file) {
            let twins =
                || landed(other).filter(|(it, _)| new.contains(&(&it.name, it.objective.clone())));
            let commits: Vec<_> = twins().map(|(_, commit)| commit).collect();
            let unmerged = repo.unmerged(&commits).await.map_err(refused)?;
            let twins = twins().filter(|(_, commit)| unmerged.contains(*commit));
            if let Some(names) = first_few(twins.map(|(item, _)| &item.name)) {
                let file = other.file.display();
                return Err(invalid(format!("{names} landed on {branch} from {file}. {REMEDY}")));
            }
        }
        Ok(edits)
    }
}

fn landed(backlog: &BacklogView) -> impl Iterator<Item = (&ItemView, &str)> {
    backlog.tasks.iter().filter_map(|item| Some((item, item.commit.as_deref()?)))
}

pub(crate) async fn branch_edits(
    state: &BacklogState,
    repo: &Repo,
    backlog: &BacklogView,
) -> Result<BranchEdits, Error> {
    let Some(last) = &state.tip else { return Ok(BranchEdits::default()) };
    let items = || landed(backlog).filter(|(_, commit)| !state.rewritten.contains(*commit));
    let commits = items().map(|(item, commit)| (commit, BacklogEntry::trailer(&item.name)));
    let Missing { lost, rewritten } =
        repo.missing(&commits.collect::<Vec<_>>(), last).await.map_err(refused)?;
    let lost = items().filter(|(_, commit)| lost.contains(*commit));
    Ok(BranchEdits { lost_items: lost.map(|(item, _)| item.name.clone()).collect(), rewritten })
}
