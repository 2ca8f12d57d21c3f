//! `file.patch`, and `file.write`, which is a patch of one `add`.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{FILE_ALIASES, Parameters, Result, ShortText, bad, unquoted};
use crate::context::ToolContext;
use crate::files::envelope::operations_in;
use crate::files::{Edit, FileOperation, FilePatch, Scope};
use crate::invocation::{Arguments, Invocation};
use crate::paths::LastLink;
use crate::targets::Reach;

const CONTENT_ALIASES: [&str; 3] = ["contents", "text", "file_text"];

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["create_dirs"]))]
pub(super) struct WriteArgs {
    /// Relative to your workspace, or absolute
    #[schemars(extend("aliases" = FILE_ALIASES))]
    path: ShortText,
    #[schemars(extend("aliases" = CONTENT_ALIASES))]
    content: String,
}

impl Arguments for WriteArgs {
    const DESCRIPTION: &str = "Create a file and its folders, or replace a whole file.";

    fn invocation(self) -> Result<Invocation> {
        let operations = vec![FileOperation::Add { path: self.path.0, content: self.content }];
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
#[schemars(extend("ignored" = ["create_dirs", "instruction"]))]
struct OperationArgs {
    /// Default update
    #[schemars(extend("aliases" = ["type", "action", "operation"]))]
    op: Option<OperationKind>,
    /// Relative to your workspace, or absolute
    #[schemars(extend("aliases" = FILE_ALIASES))]
    path: ShortText,
    /// update: the old text, copied without line numbers. It must occur once
    #[schemars(extend("aliases" = ["old_string", "old_str", "old_text", "old", "find"]))]
    search: Option<String>,
    /// update: the new text
    #[schemars(extend("aliases" = ["new_string", "new_str", "new_text", "new", "replacement"]))]
    replace: Option<String>,
    /// update: replace every occurrence
    #[serde(default)]
    replace_all: bool,
    // It comes last, or a small model fills it with the text to search for.
    /// Only for add: the whole file
    #[schemars(extend("aliases" = CONTENT_ALIASES))]
    content: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("synonyms" = {"create": "add", "write": "add", "edit": "update", "replace": "update"}))]
enum OperationKind {
    Add,
    Update,
    Delete,
}

impl Arguments for PatchArgs {
    const DESCRIPTION: &str = "Replace text in files, or add or delete files. The operations apply in order, all or none.";

    fn invocation(self) -> Result<Invocation> {
        let operations = self.operations.into_iter().enumerate().map(|(index, arguments)| {
            arguments.operation().or_else(|error| bad(format!("operations[{index}]: {error}")))
        });
        Ok(Invocation::action(FilePatch { operations: operations.collect::<Result<_>>()? }))
    }

    /// The forms of other agents' edit tools: a patch as text, one operation with no list around it, and
    /// one path with a list of edits.
    fn shorthand(arguments: &Value) -> Option<Result<Invocation>> {
        static OPERATION: LazyLock<Parameters<OperationArgs>> = LazyLock::new(Parameters::default);
        let mut shared = arguments.as_object().cloned().unwrap_or_default();
        shared.retain(|_, value| !value.is_null());
        let patch = ["patch", "input", "patchText"].iter().find_map(|key| arguments[key].as_str());
        let list = ["operations", "edits"].iter().find_map(|key| shared.shift_remove_entry(*key));
        let operations = match (patch.filter(|_| shared.len() == 1).or(arguments.as_str()), list) {
            (Some(patch), None) => operations_in(patch),
            (_, None) if shared.is_empty() => return None,
            (_, None) => {
                OPERATION.parse(arguments).and_then(OperationArgs::operation).map(|it| vec![it])
            }
            (_, Some((key, _))) if key == "operations" && shared.is_empty() => return None,
            (_, Some((_, list))) => {
                let mut list = unquoted(&list).unwrap_or(list);
                for item in list.as_array_mut()?.iter_mut().filter_map(Value::as_object_mut) {
                    *item = shared.clone().into_iter().chain(std::mem::take(item)).collect();
                }
                let arguments = Parameters::<Self>::default().parse(&json!({"operations": list}));
                return Some(arguments.and_then(Self::invocation));
            }
        };
        Some(operations.map(|operations| Invocation::action(FilePatch { operations })))
    }
}

impl OperationArgs {
    fn operation(self) -> Result<FileOperation> {
        use OperationKind::*;
        let Self { op, path, content, search, replace, replace_all } = self;
        // `content` alone does not make it an `add`: it may be only the lines that are to change.
        let (op, path) = (op.unwrap_or(Update), path.0);
        // Beside a `replace`, it can only be the old text.
        let (search, content) = match (op, search, &replace) {
            (Update, None, Some(new)) if !new.is_empty() => (content, None),
            (_, search, _) => (search, content),
        };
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
            Add => Ok(FileOperation::Add { path, content: needed("content", content)? }),
            Update => {
                let (search, replace) = (needed("search", search)?, needed("replace", replace)?);
                if search.is_empty() {
                    return bad("`search` must not be empty; `add` writes a whole file");
                }
                let scope = if replace_all { Scope::All } else { Scope::Only };
                Ok(FileOperation::Update { path, edit: Edit { search, replace, scope } })
            }
            Delete => Ok(FileOperation::Delete { path }),
        }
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
        self.replaces_unread_file(context).or_else(|| self.misses_its_text(context))
    }

    fn restores_secrets(&self) -> bool {
        true
    }
}
