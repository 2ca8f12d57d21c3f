//! `glob`: the files whose paths fit a pattern.

use std::path::Path;

use globset::GlobBuilder;
use volery_spec::Tool;

use super::page;
use super::walk::Walk;
use crate::files::Roots;
use crate::{Outcome, ToolContext};

const MAX_RESULTS: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct Glob {
    pub path: String,
    /// Relative to `path`.
    pub pattern: String,
    pub offset: usize,
}

impl Glob {
    /// Moves the plain folders at the start of the pattern into the path. That is how a pattern can
    /// be absolute, and how it comes to be judged like any other path.
    pub(crate) fn new(path: &str, pattern: &str, offset: usize) -> Self {
        let plain = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folders, pattern) = pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        let path = match (path, folders) {
            (path, "") => path.into(),
            (".", folders) => folders.into(),
            (path, folders) => Path::new(path).join(folders).to_string_lossy().into_owned(),
        };
        Self { path, pattern: if pattern.is_empty() { "*" } else { pattern }.into(), offset }
    }

    pub(crate) fn run(&self, context: &ToolContext) -> Outcome {
        let glob = GlobBuilder::new(&self.pattern).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("`pattern`: {}", error.kind()))?;
        let matcher = globset::GlobSet::new([glob]).map_err(|error| error.to_string())?;
        let at_path = |reason: String| format!("{}: {reason}", self.path);
        let (roots, root, _, metadata) =
            Roots::open(context, Tool::Glob, &self.path).map_err(at_path)?;
        if !metadata.is_dir() {
            return Err(at_path("is not a folder".into()));
        }
        let depth = match self.pattern.contains("**") {
            true => usize::MAX,
            false => self.pattern.split('/').count(),
        };
        let walk = Walk::new(&roots, Tool::Glob, &root);
        let files = walk.files(depth, |path, is_folder| {
            is_folder || path.strip_prefix(&root).is_ok_and(|rest| matcher.is_match(rest))
        });
        let mut page = page(files.iter().map(|file| walk.name(file)), self.offset, MAX_RESULTS);
        walk.add_notes(&mut page);
        Ok(page)
    }
}
