//! Resolves the paths that the file and search tools are given, and decides which they may use.
//!
//! These tools run outside the sandbox, while sandboxed commands change the same folders. So a path is
//! first resolved and judged, and then opened in a way that follows no symlink. If one has appeared in
//! between, the call fails instead of going somewhere else.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use volery_fs::open_to_read;
use volery_sandbox::{Access, FileView, Layout};
use volery_spec::{PathGlob, PathNames, Tool, ToolError};

use crate::context::ToolContext;

pub(crate) struct PathResolver<'a> {
    pub(crate) context: &'a ToolContext,
    layout: Layout,
    names: OnceLock<FolderNames>,
}

impl<'a> PathResolver<'a> {
    pub(crate) fn new(context: &'a ToolContext, view: &FileView) -> Result<Self, ToolError> {
        let layout = Layout::of(view).map_err(|error| error.to_string())?;
        Ok(Self { context, layout, names: OnceLock::new() })
    }

    /// Opens a file or folder for a tool that reads. Also gives its real path.
    pub(crate) fn open(
        context: &'a ToolContext,
        tool: Tool,
        path: &str,
    ) -> Result<(Self, PathBuf, File, Metadata), ToolError> {
        let mut resolver = Self::new(context, &context.basic_view())?;
        let real = match resolver.readable(path) {
            Err(_) if !context.readable.is_empty() => {
                resolver = Self::new(context, &context.view())?;
                resolver.readable(path)?
            }
            real => real?,
        };
        resolver.check_not_denied(tool, &real)?;
        // The agent's folders are made only if the path is missing, which saves most calls the check.
        let opened = match open(&real) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                context.create_folders()?;
                open(&real)
            }
            opened => opened,
        };
        let (file, metadata) = opened.map_err(reason)?;
        Ok((resolver, real, file, metadata))
    }

    fn locate(&self, path: &Path) -> Result<PathBuf, ToolError> {
        Ok(self
            .layout
            .locate(&self.context.workspace.join(self.context.expanded(path)))
            .map_err(reason)?)
    }

    /// The workspace's real path.
    pub(crate) fn workspace(&self) -> PathBuf {
        self.layout
            .locate(&self.context.workspace)
            .unwrap_or_else(|_| self.context.workspace.clone())
    }

    /// Whether the path leads to one of the user's secret files, or is a symlink with such a name.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        let entry = || Some(self.locate(path.parent()?).ok()?.join(path.file_name()?));
        self.locate(path).is_ok_and(|real| {
            self.may_read(&real)
                && (self.context.is_users_secret(&real)
                    || entry().is_some_and(|it| it != real && self.context.is_users_secret(&it)))
        })
    }

    pub(crate) fn may_read(&self, real: &Path) -> bool {
        self.layout.access(real).is_some_and(|access| access != Access::Hidden)
    }

    pub(crate) fn readable(&self, path: &str) -> Result<PathBuf, ToolError> {
        let real = self.locate(Path::new(path))?;
        match self.may_read(&real) {
            true => Ok(real),
            false => {
                Err(format!("outside what you may read, which is {}", self.context.places(false))
                    .into())
            }
        }
    }

    /// Where a write to `path` lands, after any symlinks.
    pub(crate) fn writable(&self, path: &str) -> Result<PathBuf, ToolError> {
        self.check_writable(self.locate(Path::new(path))?)
    }

    /// The folder entry that `path` names, which may itself be a symlink.
    pub(crate) fn removable(&self, path: &str) -> Result<PathBuf, ToolError> {
        let path = Path::new(path);
        let (folder, name) = path.parent().zip(path.file_name()).ok_or("is a folder")?;
        self.check_writable(self.locate(folder)?.join(name))
    }

    pub(crate) fn check_writable(&self, real: PathBuf) -> Result<PathBuf, ToolError> {
        match self.layout.access(&real) {
            Some(Access::Write) if !self.layout.steers_git(&real) => {
                self.check_not_denied(Tool::FileWrite, &real).map(|()| real)
            }
            Some(Access::Write | Access::Protected) => Err(
                "is protected: tools cannot change it, nor anything in a `.git`, nor Git's hooks"
                    .into(),
            ),
            Some(Access::Read | Access::Hidden) | None => {
                Err(format!("outside what you may write, which is {}", self.context.places(true))
                    .into())
            }
        }
    }
}

/// Opens a file or folder. A FIFO or device is refused without waiting for it.
pub(crate) fn open(real: &Path) -> io::Result<(File, Metadata)> {
    let file = open_to_read(real)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(io::Error::other("is not a regular file"));
    }
    Ok((file, metadata))
}

pub(crate) fn reason(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".into(),
        _ => error.to_string(),
    }
}

/// Pairs of a visible folder's real path and another name for it. The first pair is the workspace with
/// an empty name, which gives relative paths.
struct FolderNames(Vec<(PathBuf, PathBuf)>);

impl FolderNames {
    fn of(resolver: &PathResolver) -> Self {
        let mut names = vec![(resolver.workspace(), PathBuf::new())];
        for visible in resolver.context.basic_view().visible {
            let Ok(real) = resolver.layout.locate(&visible.path) else { continue };
            let others = visible.alias.into_iter().chain([visible.path]).filter(|it| *it != real);
            names.extend(others.map(|name| (real.clone(), name)));
        }
        Self(names)
    }

    fn place(&self, real: &Path) -> PathNames {
        let others = self.0.iter().filter_map(|(root, name)| {
            Some(name.iter().chain(real.strip_prefix(root).ok()?).collect::<PathBuf>())
        });
        let names = others.chain([real.to_owned()]);
        PathNames(names.map(|name| name.to_string_lossy().into_owned()).collect())
    }
}

/// Whether a path's last symlink is followed. A deletion removes the link itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LastLink {
    Followed,
    Kept,
}

impl PathResolver<'_> {
    fn names(&self) -> &FolderNames {
        self.names.get_or_init(|| FolderNames::of(self))
    }

    /// The path by which commands know a real one, which on some back ends is its alias.
    pub(crate) fn shown(&self, real: &Path) -> PathBuf {
        let names =
            self.context.backend().uses_aliases().then(|| &self.names().0).into_iter().flatten();
        let around = names.filter_map(|(root, name)| Some((name, real.strip_prefix(root).ok()?)));
        let nearest = around.min_by_key(|(_, rest)| rest.as_os_str().len());
        nearest.map_or_else(|| real.into(), |(name, rest)| name.iter().chain(rest).collect())
    }

    /// The names of where the path leads, and of the symlinks on the way, since a rule may name either.
    pub(crate) fn places(&self, path: &Path, last: LastLink) -> Option<Vec<PathNames>> {
        const MAX_PARTS: usize = 256;
        let parts: Vec<_> = path.components().take(MAX_PARTS + 1).collect();
        if parts.len() > MAX_PARTS {
            return None;
        }
        let mut spellings = Vec::new();
        // One spelling for each prefix of the path: the prefix resolved, and the rest as it is written.
        let climbs = parts.iter().rposition(|part| !matches!(part, Component::Normal(_)));
        let first = climbs.map_or(0, |at| at + 1);
        let end = if last == LastLink::Followed { parts.len() + 1 } else { parts.len() };
        for resolved in first..end {
            let (start, rest) = parts.split_at(resolved);
            let mut spelling = self.locate(&start.iter().collect::<PathBuf>()).ok()?;
            // Above the visible folders, an alias is not yet recognised.
            if rest.is_empty() || self.layout.access(&spelling).is_some() {
                spelling.extend(rest);
                spellings.push(spelling);
            }
        }
        spellings.dedup();
        Some(spellings.iter().map(|it| self.names().place(it)).collect())
    }

    /// The gate has judged the path already, but a symlink may have changed since.
    fn check_not_denied(&self, tool: Tool, real: &Path) -> Result<(), ToolError> {
        let mut denied = self.context.spec.permissions.denied_paths(tool);
        match denied.any(|glob| glob.covers(&self.names().place(real))) {
            true => Err("is denied by this project's policy".into()),
            false => Ok(()),
        }
    }

    /// What a tool that searches below `real` must leave out. An `ask` rule that covers `real` itself
    /// does not count, since the call has been approved.
    pub(crate) fn filter(&self, tool: Tool, real: &Path) -> PathFilter<'_> {
        let permissions = &self.context.spec.permissions;
        let asking = permissions.asking_paths(tool);
        let unanswered = asking.filter(|glob| !glob.covers(&self.names().place(real)));
        PathFilter {
            resolver: self,
            closed: permissions.denied_paths(tool).chain(unanswered).collect(),
        }
    }
}

pub(crate) struct PathFilter<'a> {
    resolver: &'a PathResolver<'a>,
    closed: Vec<&'a PathGlob>,
}

impl PathFilter<'_> {
    pub(crate) fn hides(&self, real: &Path) -> bool {
        !self.closed.is_empty() && {
            let place = self.resolver.names().place(real);
            self.closed.iter().any(|glob| glob.covers(&place))
        }
    }

    pub(crate) fn note(left_out: usize) -> String {
        format!("[left out by this project's policy: {left_out}]")
    }
}
