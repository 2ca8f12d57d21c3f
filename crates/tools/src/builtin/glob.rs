//! `glob`: the files whose paths fit a pattern.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::{Tool, ToolError};

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{FOLDER_ALIASES, Result, ShortText, bad};
use crate::context::{TextResult, ToolContext};
use crate::invocation::{Arguments, Invocation};
use crate::search::{FileWalk, check_offset, open_or_suggest, page, search_summary};
use crate::targets::Reach;

const MAX_RESULTS: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GlobArgs {
    /// `*` stays in one folder, `**` crosses folders
    #[schemars(extend("aliases" = ["glob", "glob_pattern", "query"]))]
    pattern: ShortText,
    /// Default: your workspace
    #[schemars(extend("aliases" = FOLDER_ALIASES))]
    path: Option<ShortText>,
    /// Results to skip
    #[serde(default)]
    offset: usize,
}

impl Arguments for GlobArgs {
    const DESCRIPTION: &str = "Find files by a glob such as `**/*.rs`. Skips what Git ignores.";

    /// Moves the plain folders at the start of the pattern into the path. That lets a pattern be
    /// absolute, and has the rules judge it like any other path.
    fn invocation(self) -> Result<Invocation> {
        let pattern = self.pattern.0;
        let plain = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folders, pattern) = pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        let path = match (self.path.as_ref().map_or(".", |path| &path.0), folders) {
            (path, "") => path.into(),
            (".", folders) => folders.into(),
            (path, folders) => Path::new(path).join(folders).to_string_lossy().into_owned(),
        };
        let pattern = if pattern.is_empty() { "*" } else { pattern }.into();
        let offset = check_offset(self.offset).or_else(bad)?;
        Ok(Invocation::action(Glob { path, pattern, offset }))
    }
}

#[derive(Debug)]
struct Glob {
    path: String,
    /// Relative to `path`.
    pattern: String,
    offset: usize,
}

impl BuiltinHandler for Glob {
    fn summary(&self) -> String {
        search_summary(&self.pattern, &self.path)
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Lists(&self.path)
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        blocking(context, move |context| self.search(context))
    }
}

impl Glob {
    fn search(&self, context: &ToolContext) -> TextResult {
        let (resolver, root, _, metadata) = open_or_suggest(context, Tool::Glob, &self.path)?;
        if !metadata.is_dir() {
            return Err(format!("{}: is not a folder", self.path).into());
        }
        let search = |pattern: &str| {
            let walk = FileWalk::new(&resolver, Tool::Glob, &root);
            files(&walk, &root, pattern).map(|files| (walk, files))
        };
        let ((mut walk, mut files), mut note) = (search(&self.pattern)?, "");
        // Models often write `*.rs` for such files at any depth.
        if files.is_empty() && !self.pattern.contains('/') && self.pattern != "**" {
            (walk, files) = search(&format!("**/{}", self.pattern))?;
            if !files.is_empty() {
                note = "[the folder itself has no match, so these are from those below it]\n";
            }
        }
        let mut page =
            page(files.iter().map(|file| walk.name(file)), self.offset, MAX_RESULTS) + note;
        walk.add_notes(&mut page);
        Ok(page)
    }
}

fn files(
    walk: &FileWalk,
    root: &Path,
    pattern: &str,
) -> std::result::Result<Vec<PathBuf>, ToolError> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    let matcher = glob.map_err(|error| format!("`pattern`: {}", error.kind()))?;
    let matcher = globset::GlobSet::new([matcher]).map_err(|error| error.to_string())?;
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    Ok(walk.files(depth, |path, is_folder| {
        is_folder || path.strip_prefix(root).is_ok_and(|rest| matcher.is_match(rest))
    }))
}
