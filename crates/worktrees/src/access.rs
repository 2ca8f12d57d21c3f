//! Adds to a sandboxed command what Git needs: folders, the user's habits, and no way to wait for a
//! person. That is worked out for the first command, and kept for the rest.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tokio::sync::{Mutex, OnceCell};
use volery_fs::open_folder_exact;
use volery_sandbox::{Access, FileView, Isolation, Layout, SandboxCommand, Substitute, Visible};

use crate::checkout::{Checkout, top_of};
use crate::disk::{is_folder, off_thread, write_if_changed};
use crate::error::at;
use crate::habits::{UserConfig, ignore_line};
use crate::handover::RefsStamp;
use crate::{Error, Repo, Tree};

/// The first overrides every file, and yields to `git -c` and to variables such as `GIT_EDITOR`.
/// A command has no key to sign with.
const UNATTENDED: [(&str, &str); 3] = [
    (
        "GIT_CONFIG_PARAMETERS",
        "'core.editor=true' 'sequence.editor=true' 'core.askPass=' 'commit.gpgSign=false' \
         'tag.gpgSign=false' 'tag.forceSignAnnotated=false' 'push.gpgSign=false'",
    ),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Where commands work.
#[derive(Debug, Clone, Default)]
pub enum GitPlace {
    /// In none of the user's folders.
    #[default]
    Elsewhere,
    /// In this folder of the user's, which may be in a repository.
    Checkout(PathBuf),
    Worktree {
        /// The top of the user's checkout.
        checkout: PathBuf,
        tree: Tree,
    },
}

/// Git for the commands of one activation. Making it does no I/O.
#[derive(Default)]
pub struct GitAccess {
    place: GitPlace,
    /// Gets the settings for commands. No command may be able to write there.
    folder: PathBuf,
    grants: OnceCell<GitGrants>,
}

/// What is added to each command. Its paths are real.
#[derive(Default)]
struct GitGrants {
    view: FileView,
    guarded: Vec<PathBuf>,
    config: Option<PathBuf>,
    /// What commands have anyway.
    given: Layout,
    /// The repository whose refs a private directory has, and how they stood when they were copied.
    copied_refs: Option<(Repo, Mutex<RefsStamp>)>,
}

impl GitAccess {
    /// The name for its folder, among an agent's other folders.
    pub const FOLDER: &str = "git";

    pub fn new(place: GitPlace, folder: PathBuf) -> Self {
        Self { place, folder, grants: OnceCell::new() }
    }

    pub fn place(&self) -> &GitPlace {
        &self.place
    }

    /// Whether Git goes from the workspace to a folder above it, so that it would fail under an alias.
    pub fn needs_real_path(&self, workspace: &Path) -> bool {
        match &self.place {
            GitPlace::Elsewhere => false,
            GitPlace::Checkout(_) => {
                top_of(workspace).is_some() && !is_folder(&workspace.join(".git"))
            }
            GitPlace::Worktree { tree, .. } => {
                tree.path != workspace || workspace.join(".gitmodules").exists()
            }
        }
    }

    /// The top of the worktree, if the workspace lies below it. A rebase or a merge changes files
    /// anywhere in a worktree, so the agent must be able to write there.
    pub fn top_above(&self, workspace: &Path) -> Option<&PathBuf> {
        let GitPlace::Worktree { tree, .. } = &self.place else { return None };
        Some(&tree.path).filter(|top| *top != workspace)
    }

    /// Gives the private directory the user's refs again, if they have changed. Old ones do no harm,
    /// so a failure is passed over.
    pub async fn refresh(&self) {
        let copied = self.grants.get().and_then(|grants| grants.copied_refs.as_ref());
        if let (Some((repo, stamp)), GitPlace::Worktree { tree, .. }) = (copied, &self.place) {
            let (mut stamp, now) = (stamp.lock().await, repo.refs_stamp(tree));
            if *stamp != now {
                let _ = repo.refresh_private_refs(tree).await;
                *stamp = now;
            }
        }
    }

    /// The command's own variables win over those for Git.
    pub async fn grant(
        &self,
        mut command: SandboxCommand,
        isolation: Isolation,
    ) -> Result<SandboxCommand, Error> {
        self.refresh().await;
        let grants =
            self.grants.get_or_try_init(|| self.work_out(&command.view, isolation)).await?;
        let (view, more) = (&mut command.view, grants.view.clone());
        view.visible.extend(more.visible);
        view.hidden.extend(more.hidden);
        view.substitutes.extend(more.substitutes);
        view.listable.extend(more.listable);
        command.guarded.iter_mut().for_each(|it| it.folders.extend(grants.guarded.clone()));
        let config =
            grants.config.iter().map(|it| ("GIT_CONFIG_SYSTEM", it.to_string_lossy().into()));
        let env =
            UNATTENDED.map(|(name, value)| (name, value.to_owned())).into_iter().chain(config);
        command.env.splice(..0, env.map(|(name, value)| (name.into(), value)));
        Ok(command)
    }

    async fn work_out(&self, view: &FileView, isolation: Isolation) -> Result<GitGrants, Error> {
        // The sandbox reports a view that is wrong.
        let given = Layout::of(view).unwrap_or_default();
        let mut grants = GitGrants { given, ..GitGrants::default() };
        let is_confined = isolation != Isolation::None;
        let outcome = match &self.place {
            GitPlace::Elsewhere => Ok(()),
            GitPlace::Checkout(workspace) => {
                self.in_checkout(&mut grants, workspace, is_confined).await
            }
            GitPlace::Worktree { checkout, tree } => {
                self.in_worktree(&mut grants, (checkout, tree), isolation).await
            }
        };
        match outcome {
            // Commands must run even if Git is missing or the repository is broken. The command's
            // own Git then says what is wrong.
            Err(Error::NoGit(_) | Error::Gone(_) | Error::NotARepo { .. } | Error::Git { .. }) => {
                Ok(GitGrants::default())
            }
            other => other.map(|()| grants),
        }
    }

    async fn in_worktree(
        &self,
        grants: &mut GitGrants,
        (checkout, tree): (&Path, &Tree),
        isolation: Isolation,
    ) -> Result<(), Error> {
        let (repo, config) = tokio::try_join!(Repo::reopen(checkout), UserConfig::read(checkout))?;
        self.write_habits(grants, &config, Vec::new()).await?;
        if isolation == Isolation::None {
            return Ok(());
        }
        let (config, stamp) =
            (config.for_private_dir(isolation.has_mounts()), repo.refs_stamp(tree));
        let private = repo.refresh_private_dir(tree, config).await?;
        let top = tree.path.canonicalize().map_err(at(&tree.path))?;
        grants.guard(&private.submodules());
        match isolation.has_mounts() {
            true => grants.show(&private.git_dir(), true),
            // The user's own Git is led there too, while a command runs.
            false => grants.guard(&private.git_dir()),
        }
        let from_setup = repo.registration(&tree.path).await?.map(|it| it.join("modules"));
        grants.show(&repo.git_dir().join("objects"), false);
        let others = from_setup.into_iter().chain([repo.git_dir().join("lfs/objects")]);
        others.filter(|it| open_folder_exact(it).is_ok()).for_each(|it| grants.show(&it, false));
        grants.copied_refs = Some((repo, Mutex::new(stamp)));
        grants
            .view
            .substitutes
            .push(Substitute { path: top.join(".git"), with: private.pointer() });
        Ok(())
    }

    async fn in_checkout(
        &self,
        grants: &mut GitGrants,
        workspace: &Path,
        is_confined: bool,
    ) -> Result<(), Error> {
        let workspace = workspace.canonicalize().map_err(at(workspace))?;
        let checkout = Checkout::around(&workspace).await?;
        let config =
            UserConfig::read(checkout.as_ref().map_or(Path::new("/"), |it| &it.top)).await?;
        let Some(checkout) = checkout.filter(|_| is_confined) else {
            return self.write_habits(grants, &config, Vec::new()).await.map(drop);
        };
        let mut ignored = Vec::new();
        // Git would take the tracked files that it cannot see for deleted, and commit that.
        if !grants.is_given(&checkout.top, false) {
            let Some(mut hidden) = checkout.private_paths(&workspace).await? else {
                return self.write_habits(grants, &config, Vec::new()).await.map(drop);
            };
            hidden.retain(|path| !grants.is_given(path, false));
            for path in hidden.iter().filter(|path| !workspace.starts_with(path)) {
                let name = path.strip_prefix(&checkout.top).unwrap_or(path);
                ignored.extend(ignore_line(name.as_os_str().as_bytes()));
            }
            grants.show(&checkout.top, false);
            (grants.view.hidden, grants.view.listable) = (hidden, vec![checkout.top]);
        }
        grants.guard(&checkout.common_dir);
        let folder = self.write_habits(grants, &config, ignored).await?;
        if let Some(text) = config.repository_without_credentials() {
            let (path, with) =
                (checkout.common_dir.join("config"), folder.join("repository-config"));
            off_thread(&with, move |file| write_if_changed(file, text.as_bytes())).await?;
            grants.view.substitutes.push(Substitute { path, with });
        }
        Ok(())
    }

    /// `ignored` has more lines for the user's file of excludes. Returns the folder's real path.
    async fn write_habits(
        &self,
        grants: &mut GitGrants,
        config: &UserConfig,
        ignored: Vec<u8>,
    ) -> Result<PathBuf, Error> {
        let make = |folder: &Path| fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let folder = off_thread(&self.folder, make).await?;
        let named = [
            ("core.excludesfile", "ignore", ignored),
            ("core.attributesfile", "attributes", Vec::new()),
        ];
        let habits =
            config.habits(&named.each_ref().map(|(key, name, _)| (*key, folder.join(name))));
        let copies = named.map(|(key, name, more)| (config.file(key, name), name, more));
        off_thread(&folder, move |folder| {
            for (original, name, more) in copies {
                let text = original.filter(|it| it.is_file()).and_then(|it| fs::read(it).ok());
                write_if_changed(&folder.join(name), &[text.unwrap_or_default(), more].concat())?;
            }
            write_if_changed(&folder.join("config"), habits.as_bytes())
        })
        .await?;
        grants.show(&folder, false);
        grants.config = Some(folder.join("config"));
        Ok(folder)
    }
}

impl GitGrants {
    fn is_given(&self, real: &Path, to_write: bool) -> bool {
        match self.given.access(real) {
            Some(Access::Write) => true,
            Some(Access::Read | Access::Protected) => !to_write,
            Some(Access::Hidden) | None => false,
        }
    }

    /// A folder that does not exist is passed over.
    fn show(&mut self, folder: &Path, writable: bool) {
        let real = folder.canonicalize().ok();
        let wanted = real.map(|path| Visible { path, alias: None, writable });
        let wanted = wanted.filter(|it| !self.is_given(&it.path, writable));
        self.view.visible.extend(wanted);
    }

    /// Makes a folder writable in which the user's own Git runs too.
    fn guard(&mut self, real: &Path) {
        if !self.is_given(real, true) {
            self.show(real, true);
            self.guarded.push(real.into());
        }
    }
}
