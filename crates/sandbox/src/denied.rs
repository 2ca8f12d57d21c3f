//! Turns the policy's path patterns into rules of a layout, for the paths that exist now.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_spec::{PathGlob, Permissions, Tool};

use crate::git_index;
use crate::layout::{Access, Layout, SYSTEM_FOLDERS};
use crate::matcher::Matcher;
use crate::survey::{Find, Finds, Survey};

/// The most paths that may be denied. Each needs a mount, or a Landlock rule for each of its
/// siblings.
const MOST_PATHS: usize = 1000;

/// The paths under `deny`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Denied {
    /// Where relative patterns start.
    pub workspaces: Vec<PathBuf>,
    pub unreadable: Vec<PathGlob>,
    pub unwritable: Vec<PathGlob>,
}

/// What [`Denied::close`] has found.
#[derive(Default)]
pub(crate) struct Closed {
    pub paths: BTreeSet<PathBuf>,
    /// By the folder that was searched.
    pub finds: HashMap<PathBuf, Finds>,
}

impl Denied {
    pub fn of(permissions: &Permissions, workspace: &Path) -> Self {
        Self {
            workspaces: vec![workspace.into()],
            unreadable: permissions.denied_paths(Tool::FileRead).cloned().collect(),
            unwritable: permissions.denied_paths(Tool::FileWrite).cloned().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unreadable.is_empty() && self.unwritable.is_empty()
    }

    pub(crate) fn survey(&self, root: &Path, layout: &Layout) -> Survey {
        let hidden = layout.rules.iter().filter(|rule| rule.access == Access::Hidden);
        let hidden = hidden.map(|rule| rule.path.clone()).filter(|path| path.starts_with(root));
        let mut matcher = Matcher::default();
        if !self.is_empty() {
            let own = self.workspaces.iter().flat_map(|folder| layout.locate(folder));
            let aliases = layout.aliases.iter().map(|it| (it.real.clone(), it.name.clone()));
            let names = own.map(|real| (real, PathBuf::new())).chain(aliases);
            let is_near = |real: &Path| real.starts_with(root) || root.starts_with(real);
            matcher = Matcher {
                names: names.filter(|(real, _)| is_near(real)).collect(),
                unreadable: self.unreadable.clone(),
                unwritable: self.unwritable.clone(),
            };
        }
        Survey { root: root.into(), hidden: hidden.collect(), matcher }
    }

    /// Hides each path that may not be read, and makes read-only each that may not be written.
    pub(crate) fn close(&self, layout: &mut Layout) -> io::Result<Closed> {
        let (mut closed, mut rules) = (Closed::default(), Vec::new());
        for (start, is_searched) in self.starts(layout) {
            let (Ok(real), Ok(found)) = (layout.locate(&start), start.metadata()) else { continue };
            let survey = self.survey(&real, layout);
            let by_name = self.survey(&start, layout).matcher.access(&start, found.is_dir());
            let access = strictest(by_name, survey.matcher.access(&real, found.is_dir()));
            rules.push((real.clone(), access));
            let is_in_view = layout.access(&real).is_some()
                || SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder));
            let is_due = is_searched && is_in_view && access != Access::Hidden;
            if is_due && !closed.finds.contains_key(&real) {
                let finds = survey.run();
                for (path, find) in &finds {
                    let Find::Denied(access) = find else { continue };
                    // A rule that names a symlink means the file that it leads to.
                    rules.extend(layout.locate(path).map(|target| (target, *access)));
                }
                closed.finds.insert(real, finds);
            }
        }
        rules.sort();
        rules.dedup();
        if rules.len() > MOST_PATHS {
            return Err(io::Error::other(format!(
                "the path rules under `deny` match more than {MOST_PATHS} paths, each of which \
                 would have to be hidden. Deny the folders that hold them instead"
            )));
        }
        for (path, access) in rules {
            if path.exists() && layout.restrict(&path, access) {
                closed.paths.insert(path);
            }
        }
        let hidden = closed.paths.iter().filter(|it| layout.access(it) == Some(Access::Hidden));
        let files = git_index::entries(hidden.clone(), layout);
        let is_tracked = |path: &&PathBuf| files.keys().any(|file| file.starts_with(path));
        layout.tracked = hidden.filter(is_tracked).cloned().collect();
        Ok(closed)
    }

    /// The paths that a pattern may fit, each with whether it may also fit what lies below.
    fn starts(&self, layout: &Layout) -> BTreeSet<(PathBuf, bool)> {
        let is_wild = |part: &str| part.contains(['*', '?', '[', '{', '\\']);
        let workspaces: Vec<_> = self.workspaces.iter().flat_map(|it| layout.locate(it)).collect();
        let mut starts = BTreeSet::new();
        for glob in self.unreadable.iter().chain(&self.unwritable) {
            let text = glob.as_str().trim_end_matches('/');
            let fixed = text.split('/').take_while(|part| !is_wild(part));
            let fixed: PathBuf = fixed.filter(|part| !matches!(*part, "" | ".")).collect();
            if !glob.as_str().starts_with('/') {
                for workspace in &workspaces {
                    starts.insert((workspace.clone(), true));
                    // The search follows no symlink, and the pattern may go through one.
                    let named = workspace.join(&fixed);
                    starts.extend((!is_wild(text)).then_some((named, false)));
                }
                continue;
            }
            let fixed = Path::new("/").join(fixed);
            let real = layout.locate(&fixed).unwrap_or(fixed.clone());
            if real != Path::new("/") {
                let start = if fixed.exists() && !layout.is_alias(&fixed) { &fixed } else { &real };
                starts.insert((start.clone(), is_wild(text)));
            }
            let given = layout.rules.iter().filter(|rule| rule.access <= Access::Write);
            let given = given.map(|rule| &rule.path).filter(|path| path.starts_with(&real));
            let aliased = layout.aliases.iter().filter(|alias| alias.name.starts_with(&fixed));
            let below = given.chain(aliased.map(|alias| &alias.real));
            starts.extend(below.map(|path| (path.clone(), true)));
        }
        starts
    }
}

fn strictest(one: Access, other: Access) -> Access {
    if one == Access::Write || other == Access::Hidden { other } else { one }
}
