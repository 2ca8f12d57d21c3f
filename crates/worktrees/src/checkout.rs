//! Finds what Git needs of the user's repository outside a workspace that lies in it.
//!
//! Commands get what is found here, and one that is still running may have written the `.git` that
//! leads there. So a Git directory counts only if it names the checkout in turn.

use std::path::{Path, PathBuf};

use volery_fs::{ENVIRONMENT_MARK, holds_packages, is_cache};
use volery_secrets::is_secret_file;
use volery_spec::secret_files::secrecy;

use crate::Error;
use crate::disk::{is_folder, off_thread, read_plain};
use crate::git::{Git, fields, path};

/// Each hidden path costs a mount. With more than these, ordinary files and caches stay visible.
const FEW_HIDDEN: usize = 200;
const MOST_HIDDEN: usize = 1000;

/// Its paths are real.
pub(crate) struct Checkout {
    pub top: PathBuf,
    /// The folder that all the repository's worktrees share.
    pub common_dir: PathBuf,
}

impl Checkout {
    /// The checkout that `workspace`, a real path, is a part of. A repository of the whole home folder
    /// does not count, nor one that ignores the workspace.
    pub async fn around(workspace: &Path) -> Result<Option<Self>, Error> {
        let Some(top) = top_of(workspace) else { return Ok(None) };
        if top != workspace {
            let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
            let asking = Git::discovering(top).args(["check-ignore", "-q", "--"]).args([workspace]);
            if home.is_some_and(|home| home.starts_with(top)) || asking.answer().await?.0 {
                return Ok(None);
            }
        }
        Ok(common_dir_of(top).await.map(|common_dir| Self { top: top.into(), common_dir }))
    }

    /// What lies outside the workspace and is not the repository's: untracked and ignored files.
    /// `None` if there is too much of it to hide.
    pub async fn private_paths(&self, workspace: &Path) -> Result<Option<Vec<PathBuf>>, Error> {
        let (mut found, mut tops) = (Vec::new(), vec![self.top.clone()]);
        while let Some(top) = tops.pop() {
            let listing = |which: &[&str]| {
                Git::discovering(&top).args(["ls-files", "-z"]).args(which).bytes()
            };
            let (untracked, ignored) = tokio::try_join!(
                listing(&["--others", "--directory"]),
                listing(&["--cached", "--ignored", "--exclude-standard"]),
            )?;
            let real = |file: &[u8]| top.iter().chain(path(file)).collect::<PathBuf>();
            found.extend(fields(&untracked).map(real));
            // A command can put any name in the index.
            found.extend(
                fields(&ignored).map(real).filter(|it| secrecy(it).is_some() && is_secret_file(it)),
            );
            let is_due = |it: &PathBuf| !it.starts_with(workspace) && it.join(".git").exists();
            tops.extend(submodules(&top).await.into_iter().filter(is_due));
        }
        off_thread(workspace, |workspace| Ok(worth_hiding(found, workspace))).await
    }
}

fn worth_hiding(mut found: Vec<PathBuf>, workspace: &Path) -> Option<Vec<PathBuf>> {
    // A project in a larger repository often uses the packages that are installed at its top.
    let is_installed = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        holds_packages(&name) || name.ends_with("venv") && path.join(ENVIRONMENT_MARK).is_file()
    };
    // A link shows nothing by itself, and hiding it would hide what it leads to.
    found.retain(|it| !it.starts_with(workspace) && !it.is_symlink() && !is_installed(it));
    if found.len() > FEW_HIDDEN {
        found.retain(|it| if it.is_dir() { !is_cache(it, true) } else { is_secret_file(it) });
    }
    Some(found).filter(|found| found.len() <= MOST_HIDDEN)
}

pub(crate) fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok())
}

async fn common_dir_of(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if is_folder(&dot_git) {
        return Some(dot_git);
    }
    let named =
        |base: &Path, text: &[u8]| base.join(path(text.trim_ascii_end())).canonicalize().ok();
    let own = named(top, read_plain(&dot_git)?.strip_prefix(b"gitdir: ")?)?;
    let is_linked =
        read_plain(&own.join("gitdir")).and_then(|text| named(&own, &text)) == Some(dot_git);
    if is_linked {
        let common = own.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
        return (common.join("HEAD").is_file() && common.join("objects").is_dir())
            .then(|| common.into());
    }
    let asking =
        Git::discovering(Path::new("/")).args(["config", "--file"]).args([own.join("config")]);
    let work_tree = asking.args(["core.worktree"]).bytes().await.ok()?;
    (named(&own, &work_tree)? == top).then_some(own)
}

async fn submodules(top: &Path) -> Vec<PathBuf> {
    let file = top.join(".gitmodules");
    if !file.is_file() {
        return Vec::new();
    }
    let asking = Git::discovering(top).args(["config", "-z", "--file"]).args([file]);
    let listing = asking.args(["--get-regexp", r"\.path$"]).bytes().await.unwrap_or_default();
    let folders =
        fields(&listing).filter_map(|entry| entry.splitn(2, |byte| *byte == b'\n').nth(1));
    let folders = folders.filter_map(|folder| top.join(path(folder)).canonicalize().ok());
    folders.filter(|folder| folder != top && folder.starts_with(top)).collect()
}
