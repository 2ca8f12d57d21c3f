//! Checks out a fork's branches as new worktrees, each with its setup.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use volery_core::{Project, Worktree};
use volery_project::resolver::Resolver;
use volery_project::{Error, ProjectDir, at};
use volery_spec::AgentId;

use crate::agent::Resources;
use crate::connector::{IfNoHost, connector};
use crate::executor::WorktreePlan;
use crate::network::Proxies;
use crate::sink::Sink;

/// The setup may download from any host only if no agent has written to these. So it gets new ones,
/// and the fork's copies, which hold what the original's setup made, come back afterwards.
const COPIED_FOLDERS: [&str; 2] = ["home", "tmp"];

/// The caller holds the lock of `dir`, and each tree's branch exists.
pub async fn make_fork_worktrees(
    dir: &ProjectDir,
    project: &Project,
    trees: &[(AgentId, Worktree)],
) -> Result<(), Error> {
    if trees.is_empty() {
        return Ok(());
    }
    Resolver::default().restored(project.spec())?;
    // No host listens. The fork already remembers the sites that the original's setup used.
    let proxies = Proxies::new(dir, Sink::new(tokio::sync::mpsc::unbounded_channel().0));
    let host = connector(dir, IfNoHost::OnlyCommit);
    let resources = Arc::new(Resources::new(project.spec().clone(), dir, host, proxies, None)?);
    for (owner, Worktree { path, branch, base, checkout, .. }) in trees {
        let folder = resources.folders(project, owner)?.folder;
        let copied = COPIED_FOLDERS.map(|name| folder.join(name));
        let copied: Vec<_> = copied.iter().filter(|it| it.exists()).collect();
        let aside = |path: &Path| path.with_extension("copied");
        copied.iter().try_for_each(|it| fs::rename(it, aside(it)).map_err(at(it)))?;
        let (place, from) = ((path.clone(), branch.clone()), vec![base.clone()]);
        let plan = WorktreePlan::new(&resources, (owner, folder), checkout, place, from);
        plan.make().await?;
        for path in copied {
            let _ = volery_fs::remove_folder(path);
            fs::rename(aside(path), path).map_err(at(path))?;
        }
    }
    Ok(())
}
