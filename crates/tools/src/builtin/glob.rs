//! `glob`: the files whose paths fit a pattern.

use std::path::Path;
use std::sync::Arc;

use globset::GlobBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::Tool;

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{Result, ShortText, bad};
use crate::context::{TextResult, ToolContext};
use crate::invocation::{Arguments, Invocation};
use crate::paths::PathResolver;
use crate::search::{FileWalk, check_offset, page, search_summary};
use crate::targets::Reach;

const MAX_RESULTS: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GlobArgs {
    /// `*` stays in one folder, `**` crosses folders
    pattern: ShortText,
    /// Default: your workspace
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
        let glob = GlobBuilder::new(&self.pattern).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("`pattern`: {}", error.kind()))?;
        let matcher = globset::GlobSet::new([glob]).map_err(|error| error.to_string())?;
        let at_path = |reason| format!("{}: {reason}", self.path);
        let (resolver, root, _, metadata) =
            PathResolver::open(context, Tool::Glob, &self.path).map_err(at_path)?;
        if !metadata.is_dir() {
            return Err(at_path("is not a folder".into()).into());
        }
        let depth = match self.pattern.contains("**") {
            true => usize::MAX,
            false => self.pattern.split('/').count(),
        };
        let walk = FileWalk::new(&resolver, Tool::Glob, &root);
        let files = walk.files(depth, |path, is_folder| {
            is_folder || path.strip_prefix(&root).is_ok_and(|rest| matcher.is_match(rest))
        });
        let mut page = page(files.iter().map(|file| walk.name(file)), self.offset, MAX_RESULTS);
        walk.add_notes(&mut page);
        Ok(page)
    }
}
