//! `file.patch`, and `file.write`, which is a patch of one `add`.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{Parameters, Result, ShortText, bad};
use crate::context::ToolContext;
use crate::files::{FileOperation, FilePatch};
use crate::invocation::{Arguments, Invocation};
use crate::paths::LastLink;
use crate::targets::Reach;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct WriteArgs {
    /// Relative to your workspace, or absolute
    path: ShortText,
    content: String,
    /// Create missing folders
    #[serde(default)]
    create_dirs: bool,
}

impl Arguments for WriteArgs {
    const DESCRIPTION: &str = "Create or replace a file.";

    fn invocation(self) -> Result<Invocation> {
        let Self { path, content, create_dirs } = self;
        let operations = vec![FileOperation::Add { path: path.0, content, create_dirs }];
        Ok(Invocation::action(FilePatch { operations }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PatchArgs {
    #[schemars(length(min = 1))]
    operations: Vec<OperationArgs>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OperationArgs {
    op: OperationKind,
    /// Relative to your workspace, or absolute
    path: ShortText,
    /// add: the whole file
    content: Option<String>,
    /// Create missing folders
    #[serde(default)]
    create_dirs: bool,
    /// update: exact text that occurs once, without line numbers
    search: Option<String>,
    /// update: the text to put in its place
    replace: Option<String>,
    /// update: replace every occurrence
    #[serde(default)]
    replace_all: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OperationKind {
    Add,
    Update,
    Delete,
}

/// One `update` with no list around it, as other agents' edit tools take it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct UpdateArgs {
    path: ShortText,
    search: String,
    replace: String,
    #[serde(default)]
    replace_all: bool,
}

impl Arguments for PatchArgs {
    const DESCRIPTION: &str = "Edit files. The operations apply in order, all or none.";

    fn invocation(self) -> Result<Invocation> {
        let operations = self.operations.into_iter().enumerate().map(|(index, arguments)| {
            arguments.operation().or_else(|error| bad(format!("operations[{index}]: {error}")))
        });
        Ok(Invocation::action(FilePatch { operations: operations.collect::<Result<_>>()? }))
    }

    fn shorthand(arguments: &Value) -> Option<Result<Invocation>> {
        static UPDATE: LazyLock<Parameters<UpdateArgs>> = LazyLock::new(Parameters::default);
        let has = |key: &str| !arguments[key].is_null();
        (!has("operations") && (has("old_string") || has("search"))).then(|| {
            let operations = vec![UPDATE.parse(arguments)?.operation()?];
            Ok(Invocation::action(FilePatch { operations }))
        })
    }
}

impl OperationArgs {
    fn operation(self) -> Result<FileOperation> {
        use OperationKind::*;
        let Self { op, path, content, create_dirs, search, replace, replace_all } = self;
        // `add` with a `search` would overwrite a file that the model meant to edit.
        let texts = [
            ("content", &content, Add),
            ("search", &search, Update),
            ("replace", &replace, Update),
        ];
        for (name, text, owner) in texts {
            if op != owner && text.as_ref().is_some_and(|text| !text.trim().is_empty()) {
                return bad(format!(
                    "`{}` takes no `{name}`: add takes `content`, update takes `search` and \
                     `replace`, and delete takes only `path`",
                    format!("{op:?}").to_lowercase()
                ));
            }
        }
        let needed = |name, text: Option<String>| {
            text.map_or_else(|| Parameters::<Self>::default().missing(name), Ok)
        };
        match op {
            Add => {
                let content = needed("content", content)?;
                Ok(FileOperation::Add { path: path.0, content, create_dirs })
            }
            Update => {
                let (search, replace) = (needed("search", search)?, needed("replace", replace)?);
                UpdateArgs { path, search, replace, replace_all }.operation()
            }
            Delete => Ok(FileOperation::Delete { path: path.0 }),
        }
    }
}

impl UpdateArgs {
    fn operation(self) -> Result<FileOperation> {
        let Self { path, search, replace, replace_all } = self;
        if search.is_empty() {
            return bad("`search` must not be empty; `add` writes a whole file");
        }
        Ok(FileOperation::Update { path: path.0, search, replace, replace_all })
    }
}

impl BuiltinHandler for FilePatch {
    fn summary(&self) -> String {
        let mut paths: Vec<_> = self.operations.iter().map(FileOperation::path).collect();
        paths.dedup();
        paths.join(", ")
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        let paths = self.operations.iter().map(|operation| match operation {
            FileOperation::Delete { path } => (path.as_str(), LastLink::Kept),
            other => (other.path(), LastLink::Followed),
        });
        Reach::Writes(paths.collect())
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        blocking(context, move |context| self.apply(context))
    }

    fn preview(&self, context: &ToolContext) -> Option<String> {
        self.diff(context)
    }

    fn objection(&self, context: &ToolContext) -> Option<String> {
        self.replaces_unread_file(context)
    }

    fn restores_secrets(&self) -> bool {
        true
    }
}
