//! Gives paths the names by which rules know them, and applies path rules while a tool runs.

use std::path::{Component, Path, PathBuf};

use volery_spec::{PathGlob, Place, Tool};

use super::Roots;

/// Each visible folder's real path, with a name that it goes by. The workspace's first is empty.
pub(crate) struct Names(Vec<(PathBuf, PathBuf)>);

impl Names {
    fn of(roots: &Roots) -> Self {
        let mut names = vec![(roots.workspace(), PathBuf::new())];
        for visible in roots.context.basic_view().visible {
            let Ok(real) = roots.layout.locate(&visible.path) else { continue };
            let others = visible.alias.into_iter().chain([visible.path]).filter(|it| *it != real);
            names.extend(others.map(|name| (real.clone(), name)));
        }
        Self(names)
    }

    fn place(&self, real: &Path) -> Place {
        let others = self.0.iter().filter_map(|(root, name)| {
            Some(name.iter().chain(real.strip_prefix(root).ok()?).collect::<PathBuf>())
        });
        let names = others.chain([real.to_owned()]);
        Place(names.map(|name| name.to_string_lossy().into_owned()).collect())
    }
}

/// Whether a path's last symlink is followed. A deletion removes the link itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LastLink {
    Followed,
    Kept,
}

impl Roots<'_> {
    fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::of(self))
    }

    /// The path by which commands know a real one: in a container, its alias.
    pub(crate) fn shown(&self, real: &Path) -> PathBuf {
        let names = self.context.is_in_container().then(|| &self.names().0).into_iter().flatten();
        let around = names.filter_map(|(root, name)| Some((name, real.strip_prefix(root).ok()?)));
        let nearest = around.min_by_key(|(_, rest)| rest.as_os_str().len());
        nearest.map_or_else(|| real.into(), |(name, rest)| name.iter().chain(rest).collect())
    }

    /// Where the path leads, and the symlinks on the way, since a rule may name either.
    pub(crate) fn places(&self, path: &Path, last: LastLink) -> Option<Vec<Place>> {
        const MAX_PARTS: usize = 256;
        let parts: Vec<_> = path.components().take(MAX_PARTS + 1).collect();
        if parts.len() > MAX_PARTS {
            return None;
        }
        let mut spellings = Vec::new();
        // Each start of the path resolved, with the rest as it is written.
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
    pub(super) fn check_not_denied(&self, tool: Tool, real: &Path) -> Result<(), String> {
        let mut denied = self.context.spec.permissions.denied_paths(tool);
        match denied.any(|glob| glob.covers(&self.names().place(real))) {
            true => Err("is denied by this project's policy".into()),
            false => Ok(()),
        }
    }

    /// What a tool that looks below `real` must leave out. A rule that asks for `real` itself has
    /// had its answer.
    pub(crate) fn screen(&self, tool: Tool, real: &Path) -> Screen<'_> {
        let permissions = &self.context.spec.permissions;
        let asking = permissions.asking_paths(tool);
        let unanswered = asking.filter(|glob| !glob.covers(&self.names().place(real)));
        Screen { roots: self, closed: permissions.denied_paths(tool).chain(unanswered).collect() }
    }
}

pub(crate) struct Screen<'a> {
    roots: &'a Roots<'a>,
    closed: Vec<&'a PathGlob>,
}

impl Screen<'_> {
    pub(crate) fn hides(&self, real: &Path) -> bool {
        !self.closed.is_empty() && {
            let place = self.roots.names().place(real);
            self.closed.iter().any(|glob| glob.covers(&place))
        }
    }

    pub(crate) fn note(left_out: usize) -> String {
        format!("[left out by this project's policy: {left_out}]")
    }
}
