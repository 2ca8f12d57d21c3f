//! Where projects keep their state, and which project a folder means.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use volery_config::Source;
use volery_fs::make_private;
use volery_sandbox::{DraftFile, Guard};
use volery_spec::{AgentId, text};

use crate::{Error, at};

/// The folder that holds every project's state.
#[derive(Debug, Clone)]
pub struct Home(pub PathBuf);

/// One project's state folder.
#[derive(Debug, Clone)]
pub struct ProjectDir {
    home: Home,
    name: String,
    path: PathBuf,
}

/// Where a project's configuration came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The project's name is bound to this folder.
    pub root: PathBuf,
    /// The project file, if one was named.
    pub file: Option<PathBuf>,
    /// Every file that was read.
    pub sources: Vec<PathBuf>,
    /// The project that it was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork_of: Option<String>,
}

impl Origin {
    /// How to load the project that is registered under `name` again.
    pub fn source(&self, name: &str) -> Source {
        Source { file: self.file.clone(), cwd: self.root.clone(), name: Some(name.into()) }
    }

    fn json(&self, file: &Path) -> Result<Vec<u8>, Error> {
        serde_json::to_vec(self).map_err(io::Error::other).map_err(at(file))
    }
}

/// The right to write a project's journal. The kernel takes it back when the process dies.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

/// A lock on the state folder itself. A server starts to host only while it has that.
#[derive(Debug)]
pub struct Reservation(#[expect(dead_code, reason = "held for its lock")] File);

impl Home {
    /// Where the projects of this root would keep their state, if its settings were trusted.
    /// `trust::home_of` checks that they are.
    pub fn named_by(root: &Path) -> Result<Self, Error> {
        volery_config::state_home(root, &volery_config::variable)
            .map_or_else(Self::from_env, |moved| Ok(Self(moved)))
    }

    pub fn from_env() -> Result<Self, Error> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let path = variable("VOLERY_HOME")
            .or_else(|| variable("SUZUMIO_ROOT"))
            .or_else(|| variable("XDG_STATE_HOME").map(|state| state.join("volery")))
            .or_else(|| std::env::home_dir().map(|home| home.join(".local/state/volery")))
            .ok_or_else(|| {
                Error::Usage("there is no home folder to keep state in; set VOLERY_HOME".into())
            })?;
        std::path::absolute(&path).map(Self).map_err(at(&path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folders that no tool may look into.
    pub fn private_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.projects_folder(), self.archive_folder()];
        folders.extend(Self::sign_ins().ok().filter(|it| !it.starts_with(self.projects_folder())));
        folders
    }

    /// Has the tokens of MCP servers. It stays here when a project's settings move its state, perhaps
    /// into a repository. Being among the projects, it is hidden even from a sandbox that is older.
    pub fn sign_ins() -> Result<PathBuf, Error> {
        Ok(Self::from_env()?.projects_folder().join(".sign-ins"))
    }

    fn archive_folder(&self) -> PathBuf {
        self.0.join("archive")
    }

    /// Makes the folder for earlier runs and backups.
    pub fn make_archive(&self) -> Result<PathBuf, Error> {
        let archive = self.archive_folder();
        make_private(&archive).map_err(at(&archive))?;
        Ok(archive)
    }

    /// Holds one folder for each project. No project's name starts with a dot.
    pub fn projects_folder(&self) -> PathBuf {
        self.0.join("projects")
    }

    pub fn dir(&self, name: &str) -> Result<ProjectDir, Error> {
        volery_config::valid_name(name).map_err(|why| Error::Usage(why.into()))?;
        Ok(ProjectDir {
            home: self.clone(),
            name: name.into(),
            path: self.projects_folder().join(name),
        })
    }

    /// The project whose state folder this is.
    pub fn project_in(folder: &Path) -> Option<ProjectDir> {
        Self(folder.parent()?.parent()?.into()).find(folder.file_name()?.to_str()?).ok()?
    }

    /// The project of this name, if it has been registered.
    pub fn find(&self, name: &str) -> Result<Option<ProjectDir>, Error> {
        Ok(Some(self.dir(name)?).filter(|dir| dir.journal().exists()))
    }

    pub fn named(&self, name: &str) -> Result<ProjectDir, Error> {
        self.find(name)?.ok_or_else(|| {
            let projects = self.projects();
            let guess = text::nearest(name, projects.iter().map(ProjectDir::name));
            let guess = guess.map(|guess| format!(" Did you mean `{guess}`?")).unwrap_or_default();
            Error::Usage(format!(
                "there is no project `{name}`.{guess} `volery status --all` lists them."
            ))
        })
    }

    /// Every registered project, by name.
    pub fn projects(&self) -> Vec<ProjectDir> {
        let entries = fs::read_dir(self.projects_folder()).into_iter().flatten().flatten();
        let mut projects: Vec<_> =
            entries.filter_map(|entry| self.find(entry.file_name().to_str()?).ok()?).collect();
        projects.sort_by(|a, b| a.name.cmp(&b.name));
        projects
    }

    /// The projects of the nearest folder that has any, from `cwd` up to its root.
    pub fn projects_at(&self, cwd: &Path) -> Vec<ProjectDir> {
        let top = volery_config::find_root(cwd);
        let rooted =
            self.projects().into_iter().filter_map(|dir| Some((dir.origin().ok()?.root, dir)));
        let near: Vec<_> =
            rooted.filter(|(root, _)| cwd.starts_with(root) && root.starts_with(&top)).collect();
        let nearest = near.iter().map(|(root, _)| root.clone()).max();
        near.into_iter()
            .filter(|(root, _)| Some(root) == nearest.as_ref())
            .map(|(_, dir)| dir)
            .collect()
    }

    /// Makes the project's folder and binds its name to the root, or checks that it is so bound.
    pub fn register(&self, name: &str, origin: &Origin) -> Result<ProjectDir, Error> {
        let is_agents_work = |other: &ProjectDir| {
            other
                .path
                .join("worktrees")
                .canonicalize()
                .is_ok_and(|trees| origin.root.starts_with(trees))
        };
        if let Some(owner) =
            origin.root.ancestors().filter_map(Self::project_in).find(is_agents_work)
        {
            return Err(Error::Usage(format!(
                "{} is a worktree of the project `{}`, and an agent may have written its configuration. Start a task from it with `--from TASK`, in that project.",
                origin.root.display(),
                owner.name
            )));
        }
        let dir = self.dir(name)?;
        make_private(&dir.path).map_err(at(&dir.path))?;
        let file = dir.path.join(ORIGIN);
        if !file.exists() {
            match dir.offline(&origin.json(&file)?)?.keep_as(&file) {
                Err(lost) if lost.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(at(&file)(lost));
                }
                _ => {}
            }
        }
        let known = dir.origin()?;
        if known.root != origin.root {
            return Err(Error::Usage(format!(
                "the name `{name}` belongs to the project in {}. Give this one another name with --project NAME.",
                known.root.display()
            )));
        }
        dir.set_origin(&Origin { fork_of: known.fork_of, ..origin.clone() })?;
        Ok(dir)
    }
}

const ORIGIN: &str = "origin.json";
/// Holds the name that a restored copy uses in its Git branches, in place of the project's name.
pub const BRANCH_SPACE: &str = "branch-space.json";
pub const JOURNAL: &str = "journal.sqlite";
pub const PROXY: &str = "proxy";
pub const LOCK: &str = "lock";
/// Where the host listens, and its token.
pub const ADDRESS: &str = "host.json";
/// In a task's folder: how the checkout stood when the task started.
pub const BASELINE: &str = "baseline.json";

impl ProjectDir {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn origin(&self) -> Result<Origin, Error> {
        self.read_json(ORIGIN)
    }

    pub fn set_origin(&self, origin: &Origin) -> Result<(), Error> {
        self.write(ORIGIN, &origin.json(&self.path)?)
    }

    pub fn is_fork(&self) -> bool {
        self.origin().is_ok_and(|origin| origin.fork_of.is_some())
    }

    /// A project folder outside any home. A fork is put together in one, and replay only needs its
    /// path.
    pub fn loose(name: &str, path: PathBuf) -> Self {
        Self { home: Home(path.clone()), name: name.into(), path }
    }

    /// What the user has typed in chats.
    pub fn typed_lines(&self) -> PathBuf {
        self.path.join("chat-history.txt")
    }

    /// The proxy's certificate authority and downloads. All of it can be made again.
    pub fn proxy_folder(&self) -> PathBuf {
        self.path.join(PROXY)
    }

    pub fn artifacts(&self) -> PathBuf {
        self.path.join("artifacts")
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join(JOURNAL)
    }

    pub fn agent_folder(&self, agent: &AgentId) -> PathBuf {
        self.path.join("agents").join(agent.as_str())
    }

    /// The folder and the branch of a configured agent's worktree.
    pub fn agent_worktree(&self, name: &str) -> (PathBuf, String) {
        // Two projects may share a repository.
        let space: Option<String> = self.read_json(BRANCH_SPACE).ok();
        self.worktree_in(space.as_ref().unwrap_or(&self.name), name)
    }

    pub fn worktree_in(&self, space: &str, name: &str) -> (PathBuf, String) {
        // An id may have dots in places where Git allows none.
        let branch = format!("volery/{space}/{name}").replace('.', "_");
        (self.path.join("worktrees").join(name), branch)
    }

    /// The folder and the branch of a task's worktree. The id alone names the branch, except in a
    /// fork or a restored copy, whose original has tasks with the same ids.
    pub fn task_worktree(&self, name: &str) -> (PathBuf, String) {
        let (path, qualified) = self.agent_worktree(name);
        let is_copy = self.is_fork() || self.path.join(BRANCH_SPACE).exists();
        (path, if is_copy { qualified } else { format!("volery/{name}") })
    }

    /// The most worktrees that checks run in.
    pub const CHECK_WORKTREES: usize = 9;

    /// The folder and the branch of a worktree in which checks run, and the folder that holds their
    /// home. No agent's id has a `+`.
    pub fn check_worktree(&self, number: usize) -> ((PathBuf, String), PathBuf) {
        let name = format!("checks+{number}");
        (self.agent_worktree(&name), self.task_folder(&name))
    }

    /// Holds a task's pane, its CLI's files, and its home in the sandbox.
    pub fn task_folder(&self, task: &str) -> PathBuf {
        self.path.join("tasks").join(task)
    }

    /// Moves the project's whole state out of the way, and returns where to. Nothing is deleted.
    pub fn archive(&self) -> Result<Option<PathBuf>, Error> {
        let _lock = self.lock_at_rest()?;
        if !self.journal().exists() {
            return Ok(None);
        }
        let target = self.home.make_archive()?.join(self.name_with_time());
        fs::rename(&self.path, &target).map_err(at(&self.path))?;
        Ok(Some(target))
    }

    pub fn name_with_time(&self) -> String {
        format!("{}-{}", self.name, jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"))
    }

    /// Refused while the project has a host.
    pub fn lock_at_rest(&self) -> Result<Lock, Error> {
        // A host says goodbye a moment before it lets go of the lock.
        let mut lock = self.try_lock()?;
        for _ in 0..100 {
            if lock.is_none() {
                std::thread::sleep(std::time::Duration::from_millis(10));
                lock = self.try_lock()?;
            }
        }
        let lock = lock.ok_or_else(|| self.is_running())?;
        // The folder may be about to go, with the record of a command whose host was killed.
        Guard::new(self.path.clone()).recover();
        Ok(lock)
    }

    pub fn is_running(&self) -> Error {
        Error::Usage(format!(
            "`{0}` is running. End it first, with `volery stop -p {0}`.",
            self.name
        ))
    }

    /// `None` while another process has reserved the project.
    pub fn try_reserve(&self) -> Result<Option<Reservation>, Error> {
        let folder = File::open(&self.path).map_err(at(&self.path))?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Reservation(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(&self.path)(error)),
        }
    }

    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        let path = self.path.join(LOCK);
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => {
                // The folder may have been archived between the open and the lock.
                let inode = |metadata: io::Result<fs::Metadata>| {
                    metadata.ok().map(|metadata| metadata.ino())
                };
                Ok((inode(file.metadata()) == inode(path.metadata())).then_some(Lock(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
        }
    }

    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let path = self.path.join(name);
        fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).map_err(at(&path))
    }

    /// Replaces a file in one step, readable by the owner alone.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.path.join(name);
        if fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        self.offline(bytes)?.replace(&path).map_err(at(&path))
    }

    fn offline(&self, bytes: &[u8]) -> Result<DraftFile, Error> {
        let offline = || {
            let draft = DraftFile::new_in(&self.path, 0o600)?;
            draft.file().write_all(bytes)?;
            draft.file().sync_data()?;
            Ok(draft)
        };
        offline().map_err(at(&self.path))
    }
}
