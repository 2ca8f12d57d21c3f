//! `file.patch` and `file.write`: previews a plan of changes, or carries it out.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use parking_lot::Mutex;

use super::commit::{FileChange, commit};
use super::plan::{Failures, FileOperation, PatchPlan, check_replaceable};
use super::{diff, edit};
use crate::context::{TextResult, ToolContext};
use crate::paths::PathResolver;
use crate::read_log::ReadState;
use crate::search::hard_links;

/// Of a patch that is looked at before it runs, which is done on the project process's only thread.
const MAX_OPERATIONS: usize = 200;

/// Agents may share a workspace, and two edits of one file must not lose each other.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Debug)]
pub(crate) struct FilePatch {
    pub operations: Vec<FileOperation>,
}

impl FilePatch {
    pub(crate) fn apply(&self, context: &ToolContext) -> TextResult {
        context.create_folders()?;
        let resolver = PathResolver::new(context, &context.view())?;
        let _turn = ONE_AT_A_TIME.lock();
        let PatchPlan { changes, mut report, .. } =
            PatchPlan::of(&self.operations, &resolver, edit::MAX_FILE_BYTES, Failures::Explained)?;

        let (mut linked, mut seen) = (Vec::new(), Vec::new());
        for (real, _) in changes.iter().filter(|(_, change)| matches!(change, FileChange::Write(_)))
        {
            let file = real.metadata().ok();
            seen.extend(context.belongs_to_user(real).then(|| {
                let old = file.as_ref().filter(|file| file.len() > 0);
                (real, old.map_or(ReadState::Whole, |old| context.reads.seen(real, old)))
            }));
            match file.filter(|file| file.nlink() > 1) {
                Some(file) if has_only_writable_names(&resolver, &file) => {
                    linked.push(real.as_path())
                }
                Some(_) => report.push(format!(
                    "[{} had hard links that you may not change. They keep the old content]",
                    resolver.shown(real).display()
                )),
                None => {}
            }
        }
        let adds = self.operations.iter().any(|it| matches!(it, FileOperation::Add { .. }));
        commit(&changes, &linked, adds)?;
        seen.into_iter().for_each(|(real, seen)| context.reads.note_written(real, seen));
        Ok(report.join("\n"))
    }

    pub(crate) fn diff(&self, context: &ToolContext) -> Option<String> {
        if self.operations.len() > MAX_OPERATIONS {
            return None;
        }
        context.create_folders().ok()?;
        let resolver = PathResolver::new(context, &context.view()).ok()?;
        let plan = PatchPlan::of(&self.operations, &resolver, diff::MAX_FILE_BYTES, Failures::Bare)
            .ok()?;
        let (workspace, mut text) = (resolver.workspace(), String::new());
        for (real, change) in &plan.changes {
            let name = real.strip_prefix(&workspace).unwrap_or(real).to_string_lossy();
            text += &diff::of_change(&name, real, change)?;
            if text.len() > diff::MAX_DIFF_BYTES {
                return None;
            }
        }
        // An agent could write text into a secret file in order to have it masked. So the lines that
        // the model wrote stay visible to the person who approves them.
        context.secrets.learn_keys(&text);
        let is_own = |line: &str| {
            let added = line.strip_prefix('+').map(str::trim);
            added.is_some_and(|added| self.operations.iter().any(|it| it.text().contains(added)))
        };
        let shown = |line: &str| match context.secrets.mask(line.into()) {
            masked if masked == line || is_own(line) => line.to_owned(),
            masked => masked,
        };
        Some(text.split_inclusive('\n').map(shown).collect())
    }

    /// Why the patch is refused, if it would overwrite a file that the agent has not read.
    pub(crate) fn replaces_unread_file(&self, context: &ToolContext) -> Option<String> {
        let [FileOperation::Add { path, .. }, ..] = &self.operations[..] else { return None };
        context.has_users_files().then_some(())?;
        let real = PathResolver::new(context, &context.basic_view()).ok()?.writable(path).ok()?;
        let why = check_replaceable(context, &real).err()?;
        // For a protected file, say so, since reading it would not help.
        let protected = PathResolver::new(context, &context.view()).ok()?.writable(path).err();
        Some(format!("{path}: {}", protected.unwrap_or(why)))
    }

    /// Why an update would fail. The rules have not judged the call yet, so this looks only at files that
    /// the agent may read unasked.
    pub(crate) fn misses_its_text(&self, context: &ToolContext) -> Option<String> {
        let updates = self.operations.iter().any(|it| matches!(it, FileOperation::Update { .. }));
        (updates && context.has_users_files() && self.operations.len() <= MAX_OPERATIONS)
            .then_some(())?;
        let resolver = PathResolver::new(context, &context.view()).ok()?;
        let plan =
            |failures| PatchPlan::of(&self.operations, &resolver, diff::MAX_FILE_BYTES, failures);
        plan(Failures::Bare).err()?;
        let is_open = |path: &str| {
            let is_small = |file: Metadata| file.len() <= diff::MAX_FILE_BYTES;
            resolver.writable(path).is_ok_and(|real| real.metadata().ok().is_none_or(is_small))
                && context.may_read_unasked(path)
        };
        self.operations.iter().all(|it| is_open(it.path())).then_some(())?;
        context.learn_secrets_quickly();
        Some(context.masked(plan(Failures::Explained).err()?.into()))
    }
}

/// Whether the agent may write every hard link of the file. A package manager links its store into many
/// projects, and a command can link to a protected file.
fn has_only_writable_names(resolver: &PathResolver, file: &Metadata) -> bool {
    let names = hard_links(resolver, file).into_iter();
    names.filter(|name| resolver.check_writable(name.clone()).is_ok()).count() as u64
        == file.nlink()
}
