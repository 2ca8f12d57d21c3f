//! Matches paths against the policy's `deny` patterns.

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_spec::{PathGlob, PathNames};

use crate::layout::Access;

/// The patterns, and every name under which they may match the paths below one folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Matcher {
    /// Real folders, each with another name for it. A workspace has the empty name, so that relative
    /// patterns match in it.
    pub names: Vec<(PathBuf, PathBuf)>,
    pub unreadable: Vec<PathGlob>,
    pub unwritable: Vec<PathGlob>,
}

impl Matcher {
    pub fn is_empty(&self) -> bool {
        self.unreadable.is_empty() && self.unwritable.is_empty()
    }

    /// The most access to a path that the patterns allow.
    pub fn access(&self, path: &Path, is_folder: bool) -> Access {
        // A folder is tested with a made-up entry, so that `keys/*` covers the folder `keys`
        // itself.
        let place = self.place(&if is_folder { path.join("\u{1}\u{1}") } else { path.into() });
        match [&self.unreadable, &self.unwritable].map(|all| all.iter().any(|it| it.covers(&place)))
        {
            [true, _] => Access::Hidden,
            [false, true] => Access::Read,
            [false, false] => Access::Write,
        }
    }

    pub fn forbids_writing(&self, path: &Path) -> bool {
        let place = self.place(&path.join("\u{1}\u{1}"));
        self.unwritable.iter().any(|glob| glob.covers(&place))
    }

    fn place(&self, path: &Path) -> PathNames {
        let others = self.names.iter().filter_map(|(real, name)| {
            Some(name.iter().chain(path.strip_prefix(real).ok()?).collect::<PathBuf>())
        });
        PathNames(others.chain([path.into()]).map(|name| name.to_string_lossy().into()).collect())
    }
}

impl Eq for Matcher {}

impl Hash for Matcher {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.names.hash(state);
    }
}
