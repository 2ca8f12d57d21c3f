//! `volery backup`, `restore` and `remove`.

use std::path::PathBuf;

use clap::Subcommand;
use volery_admin::maintenance::{Inventory, Removal, Restoration, Restored, back_up};
use volery_project::Error;
use volery_project::disk::size;
use volery_service::ignored_files;

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::prompt::{ApprovalPrompt, confirm};

#[derive(Debug, Subcommand)]
pub enum UpkeepVerb {
    /// Write a project's state to one file, even while it runs
    Backup {
        /// The .tar.gz file to create, or a folder to create it in [default: archive/ in the state
        /// folder]
        path: Option<PathBuf>,
    },
    /// Restore a project from a backup, paused. --project gives it a new name
    Restore {
        /// A file from `volery backup`
        file: PathBuf,
        /// The folder of the project's configuration, if it has moved
        #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
        root: Option<PathBuf>,
    },
    /// Delete a project's state, after asking
    Remove {
        /// The project's name, in place of --project
        #[arg(conflicts_with = "project")]
        name: Option<String>,
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
        /// Also delete worktrees and branches that hold unmerged work or ignored files
        #[arg(long)]
        force: bool,
    },
}

pub async fn command(context: &Context, verb: UpkeepVerb) -> Result<Exit, Failure> {
    if context.agent_token()?.is_some() {
        return Err(Failure::usage(
            "you are an agent, and only the user can back up, restore or remove a project",
        ));
    }
    match verb {
        UpkeepVerb::Backup { path } => {
            let backup = back_up(&context.project()?, path.as_deref())?;
            backup.left_out.iter().for_each(|file| note(format_args!("warning: left out {file}")));
            note(format_args!("Backed up `{}`, in {}.", backup.project, size(backup.bytes)));
            context.output.one(&backup, |backup| backup.path.display().to_string())?;
        }
        UpkeepVerb::Restore { file, root } => {
            let plan = Restoration::plan(&file, context.name.clone(), root.as_deref())?;
            let restored = plan.carry_out().await?;
            warn(&restored.warnings);
            context.output.one(&restored, show_restored)?;
        }
        UpkeepVerb::Remove { name, yes, force } => return remove(context, name, yes, force).await,
    }
    Ok(Exit::Done)
}

async fn remove(
    context: &Context,
    name: Option<String>,
    yes: bool,
    force: bool,
) -> Result<Exit, Failure> {
    let removal = match name.as_ref().or(context.name.as_ref()) {
        Some(name) => Removal::of(&context.home()?, name, force),
        None => context.project().map(|dir| Removal::of(dir.home(), dir.name(), force))?,
    }?;
    let mut known = Vec::new();
    if !yes {
        let inventory = removal.survey().await?;
        note(show_inventory(&inventory));
        warn(&inventory.warnings);
        if !ApprovalPrompt::default().can_ask() {
            let why = "there is no terminal to ask for confirmation on. Pass --yes to remove the project.";
            return Err(Error::NeedsPerson(why.into()).into());
        }
        if !confirm("Remove it for good?").await {
            note("Nothing was removed.");
            return Ok(Exit::Failed);
        }
        known = inventory.warnings;
    }
    let gone = removal.carry_out().await?;
    warn(gone.warnings.iter().filter(|warning| !known.contains(warning)));
    context
        .output
        .one(&gone, |it| format!("Removed `{}`, with {}.", it.project, size(it.bytes)))?;
    Ok(Exit::Done)
}

fn warn<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

fn show_inventory(it: &Inventory) -> String {
    let mut lines = vec![
        format!("Removing `{}` deletes:", it.project),
        format!(
            "  its journal, workspaces and artifacts: {} in {}",
            size(it.bytes),
            it.folder.display()
        ),
    ];
    lines.extend(it.workspaces.iter().map(|folder| format!("  the files in {}", folder.display())));
    for tree in &it.worktrees {
        let branch = tree.branch.as_ref().map(|branch| format!(" and the branch {branch}"));
        let work = if tree.has_unmerged_work { ", with unmerged work" } else { "" };
        lines.push(format!("  the worktree {}{}{work}", tree.name, branch.unwrap_or_default()));
        let ignored = &tree.ignored_files;
        lines.extend((!ignored.is_empty()).then(|| format!("    with {}", ignored_files(ignored))));
    }
    for (count, what) in [(it.unfinished_tasks, "unfinished tasks"), (it.open_panes, "open panes")]
    {
        lines.extend((count > 0).then(|| format!("  {what}: {count}")));
    }
    let root = it.root.as_ref().map(|root| format!(", and so do your files in {}", root.display()));
    lines.push(format!("Backups and archived runs stay{}.", root.unwrap_or_default()));
    lines.join("\n")
}

fn show_restored(Restored { project, root, as_of, cancelled_tasks, .. }: &Restored) -> String {
    let mut words = format!("Restored `{project}` for {}, as of {as_of}.\n", root.display());
    if !cancelled_tasks.is_empty() {
        let ids: Vec<_> = cancelled_tasks.iter().map(|id| id.as_str()).collect();
        words += &format!("Cancelled the tasks that were under way: {}.\n", ids.join(", "));
    }
    words + &format!("No agent works until `volery run -p {project}`.")
}
