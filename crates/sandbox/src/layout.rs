//! Who may touch which path: one answer for the sandboxes and the file tools.
//!
//! A [`Layout`] speaks of real paths, which hold no symlink and no `..`, and the deepest rule
//! above a path decides. A command may swap symlinks at any moment, so an answer holds only for
//! a path that is then opened with [`open_exact`](volery_fs::open_exact), which follows none.

use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::os;

pub(crate) const TMP: &str = "/tmp";

/// Every local command may read these.
pub(crate) const SYSTEM_FOLDERS: [&str; 12] = [
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/sys/devices/system/cpu",
];

/// The paths on this machine that an agent is given, as configured. All are absolute.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileView {
    pub visible: Vec<Visible>,
    /// Unreadable even inside a visible folder. A visible path inside one of these stays visible.
    pub hidden: Vec<PathBuf>,
    /// Read-only even inside a writable folder. Where a sandbox cannot do that, a change is undone.
    pub protected: Vec<PathBuf>,
    /// Without one, a command's temporary files last no longer than its sandbox.
    pub temp: Option<Temp>,
    /// Programs of the user's among the visible paths. A container gets the loader and the libraries
    /// that they need, as far as its image lacks them.
    pub programs: Vec<PathBuf>,
    /// The user's checkout. With one, the folders of the user's `PATH` that lie outside it are shared.
    pub checkout: Option<PathBuf>,
    pub substitutes: Vec<Substitute>,
    /// Real paths of read-only folders that must be listable although folders in them are hidden.
    /// Landlock then shows the names in those too.
    pub listable: Vec<PathBuf>,
}

/// A file that commands see with the text of another, and cannot change. Both are real paths.
///
/// It takes a mount. Landlock has none, and so gives only the `.git` of a guarded folder a substitute,
/// which everyone then sees while commands run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Substitute {
    pub path: PathBuf,
    /// No command may be able to write it.
    pub with: PathBuf,
}

/// A writable folder that is the command's `TMPDIR`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Temp {
    /// Only Volery itself may write in the folder above it.
    pub path: PathBuf,
    /// Whether `/tmp` is a second name for it, as in a sandbox that has mounts.
    pub is_tmp: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Visible {
    pub path: PathBuf,
    /// A second name, such as `/workspace`.
    pub alias: Option<PathBuf>,
    pub writable: bool,
}

/// What a command may do with a path. Of two rules for the same path, the later variant wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Protected,
    Hidden,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct AccessRule {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub(crate) name: PathBuf,
    pub(crate) real: PathBuf,
    pub(crate) writable: bool,
}

/// A [`FileView`] with its symlinks resolved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) rules: Vec<AccessRule>,
    pub(crate) aliases: Vec<Alias>,
    pub(crate) temp: Option<PathBuf>,
    /// The denied paths that are hidden, and that Git tracks in whole or in part. Such a folder
    /// must refuse a look-up. If it only seemed empty, Git would commit the removal of its files.
    pub(crate) tracked: Vec<PathBuf>,
    pub(crate) substitutes: Vec<Substitute>,
    pub(crate) listable: Vec<PathBuf>,
    temp_is_tmp: bool,
}

impl Layout {
    /// Fails if a visible path goes through a symlink that the agent could have made.
    pub fn of(view: &FileView) -> io::Result<Self> {
        let mut layout = Self::default();
        let plain = Self::default();
        let mut links = Vec::new();
        for Visible { path, alias, writable } in &view.visible {
            let real = plain.follow(path, &mut links)?;
            let names = alias.iter().chain([path]).filter(|name| **name != real);
            layout.aliases.extend(names.map(|name| Alias {
                name: name.clone(),
                real: real.clone(),
                writable: *writable,
            }));
            layout.add(real, if *writable { Access::Write } else { Access::Read });
        }
        if let Some(Temp { path, is_tmp }) = &view.temp {
            let real = plain.follow(path, &mut links)?;
            layout.add(real.clone(), Access::Write);
            (layout.temp, layout.temp_is_tmp) = (Some(real), *is_tmp);
        }
        if let Some(link) = links.iter().find(|link| layout.lies_in_writable(link)) {
            return Err(io::Error::other(format!(
                "a mount goes through {}, a symlink that agents can change; give the mount's \
                 real path as its `source`",
                link.display()
            )));
        }
        for path in &view.hidden {
            layout.add(plain.follow(path, &mut Vec::new())?, Access::Hidden);
        }
        for path in &view.protected {
            let mut links = Vec::new();
            // A loop of symlinks leads nowhere, which leaves only the links to protect.
            let real = plain.follow(path, &mut links).ok();
            for path in links.into_iter().chain(real) {
                layout.protect(&path);
            }
        }
        let is_file = |it: &&Substitute| it.path.symlink_metadata().is_ok_and(|it| it.is_file());
        layout.substitutes = view.substitutes.iter().filter(is_file).cloned().collect();
        layout.listable = view.listable.clone();
        Ok(layout)
    }

    /// The rule for a real path. `None` is outside everything that the agent was given.
    pub fn access(&self, real: &Path) -> Option<Access> {
        let above = self.rules.iter().filter(|rule| rule.covers(real));
        above.map(|rule| (rule.path.as_os_str().len(), rule.access)).max().map(|(_, access)| access)
    }

    /// The real path that an absolute path or alias means. Its end need not exist.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        self.follow(path, &mut Vec::new())
    }

    pub(crate) fn add(&mut self, path: PathBuf, access: Access) {
        self.rules.push(AccessRule { path, access });
    }

    /// The file that has the text which commands see at this real path.
    pub(crate) fn shown_at<'a>(&'a self, real: &'a Path) -> &'a Path {
        self.substitutes.iter().find(|it| it.path == real).map_or(real, |it| &it.with)
    }

    /// The real path of the temporary folder.
    pub fn temp(&self) -> Option<&Path> {
        self.temp.as_deref()
    }

    /// Makes a writable path read-only. Returns whether it was writable.
    pub(crate) fn protect(&mut self, real: &Path) -> bool {
        let is_open = self.access(real) == Some(Access::Write);
        self.rules
            .extend(is_open.then(|| AccessRule { path: real.into(), access: Access::Protected }));
        is_open
    }

    /// Leaves no more than `access` to the path and all below it. Returns whether that is a change.
    pub(crate) fn restrict(&mut self, real: &Path, access: Access) -> bool {
        let is_change = match access {
            Access::Hidden => self.access(real) != Some(Access::Hidden),
            Access::Read => self.is_writable(real),
            Access::Write | Access::Protected => false,
        };
        if is_change {
            self.rules.retain(|it| it.access == Access::Hidden || !it.path.starts_with(real));
            self.add(real.into(), access);
        }
        is_change
    }

    /// Whether the path is writable, or would be if it were not protected.
    pub(crate) fn is_writable(&self, real: &Path) -> bool {
        matches!(self.access(real), Some(Access::Write | Access::Protected))
    }

    /// Whether a command could rename or replace this path.
    pub(crate) fn lies_in_writable(&self, real: &Path) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.access == Access::Write && rule.path != real && rule.covers(real))
    }

    /// Resolves `path`, and adds the real path of each symlink on the way to `links`.
    fn follow(&self, path: &Path, links: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
        // A command under bubblewrap may well link to `/workspace/…`.
        resolve(path.into(), |path| self.without_alias(&path), |link| links.push(link.into()))
    }

    pub(crate) fn is_alias(&self, path: &Path) -> bool {
        self.without_alias(path) != path
    }

    /// The longest name wins, so a project that really lies in `/workspace/app` keeps that path.
    fn without_alias(&self, path: &Path) -> PathBuf {
        let visible = self.rules.iter().filter(|rule| rule.access != Access::Hidden);
        let names = visible.map(|rule| (&rule.path, &rule.path));
        (self.aliases.iter().map(|alias| (&alias.name, &alias.real)).chain(names))
            .filter_map(|(name, real)| Some((real, path.strip_prefix(name).ok()?)))
            .map(|(real, rest)| (rest.as_os_str().len(), real, rest))
            .reduce(|best, next| if next.0 <= best.0 { next } else { best })
            .map(|(_, real, rest)| real.iter().chain(rest).collect())
            .or_else(|| self.in_temp(path))
            .unwrap_or_else(|| path.to_owned())
    }

    /// A folder in `/tmp` on the way to a visible path keeps its own meaning.
    fn in_temp(&self, path: &Path) -> Option<PathBuf> {
        let (temp, rest) = (self.temp.as_ref()?, path.strip_prefix(TMP).ok()?);
        let is_taken = rest.iter().next().is_some_and(|step| {
            let step = Path::new(TMP).join(step);
            let names = self.rules.iter().filter(|it| it.access != Access::Hidden);
            let mut names = names.map(|it| &it.path).chain(self.aliases.iter().map(|it| &it.name));
            names.any(|name| name.starts_with(&step))
        });
        (self.temp_is_tmp && !is_taken).then(|| temp.iter().chain(rest).collect())
    }
}

/// The real path that `path` means. `rename` is applied to it, and to the target of each symlink.
/// `on_link` gets each symlink before it is read, and may remove it.
pub(crate) fn resolve(
    path: PathBuf,
    rename: impl Fn(PathBuf) -> PathBuf,
    mut on_link: impl FnMut(&Path),
) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut pending = rename(path);
    if os::is_plainly_real(&pending) {
        return Ok(pending.components().collect());
    }
    'restart: for _ in 0..MAX_LINKS {
        let mut real = PathBuf::from("/");
        let mut components = pending.components();
        while let Some(component) = components.next() {
            match component {
                Component::ParentDir => drop(real.pop()),
                Component::Normal(name) => {
                    real.push(name);
                    if !real.is_symlink() {
                        continue;
                    }
                    on_link(&real);
                    if let Ok(target) = real.read_link() {
                        real.pop();
                        pending = rename(real.join(target).join(components));
                        continue 'restart;
                    }
                }
                _ => {}
            }
        }
        return Ok(real);
    }
    Err(rustix::io::Errno::LOOP.into())
}

impl AccessRule {
    fn covers(&self, real: &Path) -> bool {
        // Other spellings reach the same file on a Mac, so there a ban covers them all.
        if cfg!(target_os = "macos") && self.access >= Access::Protected {
            let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
            return folded(real).starts_with(folded(&self.path));
        }
        // Real paths have one spelling, and comparing bytes is far cheaper than components.
        let folder = self.path.as_os_str().as_encoded_bytes();
        let rest = real.as_os_str().as_encoded_bytes().strip_prefix(folder);
        rest.is_some_and(|rest| folder == b"/" || matches!(rest, [] | [b'/', ..]))
    }
}
