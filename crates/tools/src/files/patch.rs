//! `file.patch` and `file.write`: works out every change in memory before any file is touched.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use volery_secrets::MASK;
use volery_spec::ToolError;

use super::commit::{FileChange, commit};
use super::text::{FileText, NotText, has_stand_in};
use super::{diff, edit};
use crate::context::{TextResult, ToolContext};
use crate::paths::{PathResolver, reason};
use crate::read_log::ReadState;
use crate::search::hard_links;

/// Agents may share a workspace, and two edits of one file must not lose each other.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Debug)]
pub(crate) struct FilePatch {
    pub operations: Vec<FileOperation>,
}

#[derive(Debug)]
pub(crate) enum FileOperation {
    Add { path: String, content: String, create_dirs: bool },
    Update { path: String, search: String, replace: String, replace_all: bool },
    Delete { path: String },
}

struct PatchPlan<'a> {
    resolver: &'a PathResolver<'a>,
    max_bytes: u64,
    /// By real path.
    changes: BTreeMap<PathBuf, FileChange>,
    /// A line for each operation.
    report: Vec<String>,
}

impl FilePatch {
    pub(crate) fn apply(&self, context: &ToolContext) -> TextResult {
        context.create_folders()?;
        let resolver = PathResolver::new(context, &context.view())?;
        let _turn = ONE_AT_A_TIME.lock();
        let PatchPlan { changes, mut report, .. } = self.plan(&resolver, edit::MAX_FILE_BYTES)?;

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
        let makes_folders = |it| matches!(it, &FileOperation::Add { create_dirs: true, .. });
        commit(&changes, &linked, self.operations.iter().any(makes_folders))?;
        seen.into_iter().for_each(|(real, seen)| context.reads.note_written(real, seen));
        Ok(report.join("\n"))
    }

    pub(crate) fn diff(&self, context: &ToolContext) -> Option<String> {
        const MAX_OPERATIONS: usize = 200;
        if self.operations.len() > MAX_OPERATIONS {
            return None;
        }
        context.create_folders().ok()?;
        let resolver = PathResolver::new(context, &context.view()).ok()?;
        let plan = self.plan(&resolver, diff::MAX_FILE_BYTES).ok()?;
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
        let why = seen(context, &real).objection()?;
        // For a protected file, say so, since reading it would not help.
        let protected = PathResolver::new(context, &context.view()).ok()?.writable(path).err();
        Some(format!("{path}: {}", protected.unwrap_or(why.into())))
    }

    fn plan<'a>(
        &self,
        resolver: &'a PathResolver<'a>,
        max_bytes: u64,
    ) -> Result<PatchPlan<'a>, ToolError> {
        let mut plan =
            PatchPlan { resolver, max_bytes, changes: BTreeMap::new(), report: Vec::new() };
        for (index, operation) in self.operations.iter().enumerate() {
            let path = operation.path();
            let done = match operation {
                FileOperation::Add { content, create_dirs, .. } => {
                    plan.add(path, content, *create_dirs)
                }
                FileOperation::Update { search, replace, replace_all, .. } => {
                    plan.update(path, search, replace, *replace_all)
                }
                FileOperation::Delete { .. } => plan.delete(path),
            };
            plan.report.push(done.map_err(|reason| match self.operations.len() {
                1 => format!("{path}: {reason}"),
                _ => format!("Nothing was changed. operations[{index}], {path}: {reason}"),
            })?);
        }
        Ok(plan)
    }
}

impl FileOperation {
    pub fn path(&self) -> &str {
        match self {
            Self::Add { path, .. } | Self::Update { path, .. } | Self::Delete { path } => path,
        }
    }

    /// What it puts into the file.
    fn text(&self) -> &str {
        match self {
            Self::Add { content: text, .. } | Self::Update { replace: text, .. } => text,
            Self::Delete { .. } => "",
        }
    }
}

impl PatchPlan<'_> {
    fn add(&mut self, path: &str, content: &str, create_dirs: bool) -> TextResult {
        let (real, context) = (self.writable(path)?, self.resolver.context);
        match real.symlink_metadata() {
            _ if path.ends_with('/') => return Err("names a folder, not a file".into()),
            Ok(found) if found.is_dir() => return Err("is a folder".into()),
            Ok(found) if !found.is_file() => return Err("is not a regular file".into()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(reason(error).into());
            }
            _ => {}
        }
        for missing in real.ancestors().skip(1).take_while(|folder| !folder.exists()) {
            if !create_dirs && !self.changes.keys().any(|other| other.starts_with(missing)) {
                return Err("its folder does not exist; set `createDirs` to true".into());
            }
            // A mount whose source is gone must not have folders made above it.
            self.resolver.check_writable(missing.into())?;
        }
        seen(context, &real).objection().map_or(Ok(()), Err)?;
        let old = match self.changes.remove(&real) {
            Some(FileChange::Write(text)) => text,
            Some(FileChange::Delete) => FileText::of(""),
            None => match FileText::read(&real, self.max_bytes) {
                Err(NotText::Missing | NotText::Binary | NotText::TooLarge(_)) => FileText::of(""),
                found => found?,
            },
        };
        let new = old.replaced_by(content, context)?;
        let kept = match new.body.contains("\r\n") && !content.contains("\r\n") {
            true => ", with the file's own CRLF line ends",
            false => "",
        };
        let line = format!("Wrote {path} ({} bytes{kept})", new.bytes().len());
        self.changes.insert(real, FileChange::Write(new));
        Ok(line)
    }

    /// It needs no earlier read, since it changes only the text that it names.
    fn update(&mut self, path: &str, search: &str, replace: &str, all: bool) -> TextResult {
        let (real, context) = (self.writable(path)?, self.resolver.context);
        let old = match self.changes.remove(&real) {
            Some(FileChange::Write(text)) => text,
            Some(FileChange::Delete) => return Err("an earlier operation deletes it".into()),
            None => FileText::read(&real, self.max_bytes)?,
        };
        // The model has not seen the text of a secret, so a match inside one is an accident.
        let count_in =
            |text: &str| text.replace("\r\n", "\n").matches(&search.replace("\r\n", "\n")).count();
        let masked = context.secrets.mask(old.body.clone());
        let reaches_secret =
            masked != old.body && count_in(&masked.replace(MASK, "\0")) != count_in(&old.body);
        let (new, count) = if reaches_secret || has_stand_in(search) || has_stand_in(replace) {
            let (shown, count) = edit::replace(&old.as_shown(context), search, replace, all)?;
            (old.replaced_by(&shown, context)?, count)
        } else {
            let (body, count) = edit::replace(&old.body, search, replace, all)?;
            (FileText { body, ..old }, count)
        };
        self.changes.insert(real, FileChange::Write(new));
        Ok(format!("Updated {path} ({count} replaced)"))
    }

    fn delete(&mut self, path: &str) -> TextResult {
        let real = self.resolver.removable(path)?;
        self.resolver.context.learn_if_secret(&real);
        if let outdated @ ReadState::Outdated = seen(self.resolver.context, &real) {
            outdated.objection().map_or(Ok(()), Err)?;
        }
        match (self.changes.remove(&real), real.symlink_metadata()) {
            (Some(FileChange::Delete), _) => return Err("an earlier operation deletes it".into()),
            (_, Ok(found)) if found.is_dir() => return Err("is a folder".into()),
            (_, Ok(_)) => drop(self.changes.insert(real, FileChange::Delete)),
            (Some(FileChange::Write(_)), Err(_)) => {}
            (None, Err(error)) => return Err(reason(error).into()),
        }
        Ok(format!("Deleted {path}"))
    }

    /// A rename could replace a read-only file, which a shell's `>` cannot.
    fn writable(&self, path: &str) -> Result<PathBuf, ToolError> {
        let real = self.resolver.writable(path)?;
        let is_read_only = real.metadata().is_ok_and(|file| {
            file.permissions().readonly()
                || rustix::fs::access(&real, rustix::fs::Access::WRITE_OK).is_err()
        });
        if is_read_only {
            return Err("is read-only. If it is meant to change, make it writable first".into());
        }
        self.resolver.context.learn_if_secret(&real);
        Ok(real)
    }
}

/// How much of the file the agent has read. An empty file, or one that is not the user's, counts as
/// read.
fn seen(context: &ToolContext, real: &Path) -> ReadState {
    let file = context.belongs_to_user(real).then(|| real.symlink_metadata().ok()).flatten();
    let file = file.filter(|file| file.is_file() && file.len() > 0);
    file.map_or(ReadState::Whole, |file| context.reads.seen(real, &file))
}

/// Whether the agent may write every hard link of the file. A package manager links its store into many
/// projects, and a command can link to a protected file.
fn has_only_writable_names(resolver: &PathResolver, file: &Metadata) -> bool {
    let names = hard_links(resolver, file).into_iter();
    names.filter(|name| resolver.check_writable(name.clone()).is_ok()).count() as u64
        == file.nlink()
}
