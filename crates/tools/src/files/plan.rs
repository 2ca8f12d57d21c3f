//! Works out every change of a patch in memory, before any file is touched.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use volery_secrets::MASK;
use volery_spec::{Tool, ToolError};

use super::commit::FileChange;
use super::edit::{Edit, Edited, without_numbers};
use super::text::{FileText, NotText, has_stand_in};
use crate::content::notebook::{Notebook, is_notebook, without_marks};
use crate::content::pdf::is_pdf;
use crate::context::{TextResult, ToolContext};
use crate::paths::{PathResolver, reason};
use crate::read_log::ReadState;
use crate::search::similar_paths;

#[derive(Debug)]
pub(crate) enum FileOperation {
    Add { path: String, content: String },
    Update { path: String, edit: Edit },
    Delete { path: String },
}

/// Whether an error is worth the time to look for what was meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failures {
    Explained,
    Bare,
}

pub(super) struct PatchPlan<'a> {
    resolver: &'a PathResolver<'a>,
    max_bytes: u64,
    failures: Failures,
    /// By real path.
    pub changes: BTreeMap<PathBuf, FileChange>,
    /// A line for each operation.
    pub report: Vec<String>,
}

impl FileOperation {
    pub fn path(&self) -> &str {
        match self {
            Self::Add { path, .. } | Self::Update { path, .. } | Self::Delete { path } => path,
        }
    }

    /// What it puts into the file.
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Add { content, .. } => content,
            Self::Update { edit, .. } => &edit.replace,
            Self::Delete { .. } => "",
        }
    }
}

impl<'a> PatchPlan<'a> {
    pub fn of(
        operations: &[FileOperation],
        resolver: &'a PathResolver<'a>,
        max_bytes: u64,
        failures: Failures,
    ) -> Result<Self, ToolError> {
        let mut plan =
            Self { resolver, max_bytes, failures, changes: BTreeMap::new(), report: Vec::new() };
        for (index, operation) in operations.iter().enumerate() {
            let path = operation.path();
            let is_planned = resolver.readable(path).is_ok_and(|it| plan.changes.contains_key(&it));
            let done = match operation {
                FileOperation::Add { content, .. } => plan.add(path, content),
                FileOperation::Update { edit, .. } => plan.update(path, edit),
                FileOperation::Delete { .. } => plan.delete(path),
            };
            let must_exist = !is_planned && !matches!(operation, FileOperation::Add { .. });
            plan.report.push(done.map_err(|reason| {
                let similar = (must_exist && failures == Failures::Explained)
                    .then(|| similar_paths(resolver, Tool::FileRead, path));
                let error = format!("{path}: {reason}{}", similar.unwrap_or_default());
                match operations.len() {
                    1 => error,
                    _ => format!("Nothing was changed. operations[{index}], {error}"),
                }
            })?);
        }
        Ok(plan)
    }

    fn add(&mut self, path: &str, content: &str) -> TextResult {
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
        let mut notes = String::new();
        for missing in real.ancestors().skip(1).take_while(|folder| !folder.exists()) {
            // A mount whose source is gone must not have folders made above it.
            self.resolver.check_writable(missing.into())?;
            notes = ", in a new folder".into();
        }
        check_replaceable(context, &real)?;
        let old = match self.changes.remove(&real) {
            Some(FileChange::Write(text)) => text,
            Some(FileChange::Delete) => FileText::of(""),
            None => match FileText::read(&real, self.max_bytes) {
                Err(NotText::Missing | NotText::Binary | NotText::TooLarge(_)) => FileText::of(""),
                Err(NotText::Pdf) if is_pdf(content.as_bytes()) => FileText::of(""),
                found => found?,
            },
        };
        if repeats_with_numbers(content, &old.body) {
            return Err("`content` has the line numbers of a read; leave them out".into());
        }
        let new = old.replaced_by(content, context)?;
        check_writable_as(&old, &new, &real)?;
        if new.body.contains("\r\n") && !content.contains("\r\n") {
            notes += ", with the file's own CRLF line ends";
        }
        notes.extend(new.legacy_encoding().map(|name| format!(", in {name}")));
        let line = format!("Wrote {path} ({} bytes{notes})", new.bytes().len());
        self.changes.insert(real, FileChange::Write(new));
        Ok(line)
    }

    /// It needs no earlier read, since it changes only the text that it names.
    fn update(&mut self, path: &str, edit: &Edit) -> TextResult {
        let (real, context) = (self.writable(path)?, self.resolver.context);
        let old = match self.changes.remove(&real) {
            Some(FileChange::Write(text)) => text,
            Some(FileChange::Delete) => return Err("an earlier operation deletes it".into()),
            None => FileText::read(&real, self.max_bytes)?,
        };
        let may_quote = || self.failures == Failures::Explained && context.may_read_unasked(path);
        let edited = |text: &FileText| around_secrets(edit, text, context, &may_quote);
        let Edited { text, count, loosely_at } =
            match is_notebook(&real).then(|| Notebook::parse(&old.body).ok()).flatten() {
                None => edited(&old)?,
                Some(notebook) => match edited(&FileText::of(&notebook.sources())) {
                    Ok(cells) => {
                        let text = notebook.with_sources(&cells.text);
                        Edited { text: text.ok_or("edit this notebook with the shell")?, ..cells }
                    }
                    // The search may be from a read of the JSON, unless a cell has it.
                    Err(why) if notebook.sources().contains(&edit.search) => return Err(why),
                    Err(why) => edited(&old).map_err(|_| without_marks(&why))?,
                },
            };
        let new = old.with_body(text);
        check_writable_as(&old, &new, &real)?;
        let mut notes = String::new();
        notes.extend(loosely_at.map(|line| {
            format!(
                ", at line {line}, where `search` fits but for spacing, punctuation or line numbers"
            )
        }));
        notes.extend(new.legacy_encoding().map(|name| format!(", in {name}")));
        if new.body == old.body {
            notes += ", which changed nothing";
        }
        self.changes.insert(real, FileChange::Write(new));
        Ok(format!("Updated {path} ({count} replaced{notes})"))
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

/// Makes the edit. The model has not seen the text of a secret, so a match inside one is an accident,
/// and an error must come from the masked text.
fn around_secrets(
    edit: &Edit,
    old: &FileText,
    context: &ToolContext,
    may_quote: &dyn Fn() -> bool,
) -> Result<Edited, ToolError> {
    if !has_stand_in(&edit.search) && !has_stand_in(&edit.replace) {
        let masked = context.secrets.mask(old.body.clone());
        if masked == old.body {
            return edit.apply(&old.body, may_quote);
        }
        let outside = edit.apply(&masked.replace(MASK, "\0"), may_quote);
        let outside = outside.map_err(|why| why.replace('\0', MASK))?;
        if let Ok(real) = edit.apply(&old.body, &|| false)
            && (real.count, real.loosely_at) == (outside.count, outside.loosely_at)
        {
            return Ok(real);
        }
    }
    let shown = edit.apply(&old.as_shown(context), may_quote)?;
    Ok(Edited { text: old.replaced_by(&shown.text, context)?.body, ..shown })
}

fn check_writable_as(old: &FileText, new: &FileText, real: &Path) -> Result<(), ToolError> {
    if is_notebook(real)
        && Notebook::parse(&old.body).is_ok()
        && let Err(why) = Notebook::parse(&new.body)
    {
        return Err(format!(
            "would be no valid notebook ({why}). `file.patch` edits the text of a cell, and a read \
             with `raw` shows the JSON"
        )
        .into());
    }
    new.check_encodable()
}

/// Whether `content` is mostly the old text, with a number before each line.
fn repeats_with_numbers(content: &str, old: &str) -> bool {
    let Some(plain) = without_numbers(content) else { return false };
    let old: HashSet<_> = old.lines().filter(|line| !line.trim().is_empty()).collect();
    let repeats = |text: &str| text.lines().filter(|line| old.contains(line)).count();
    repeats(content) == 0 && 2 * repeats(&plain) > old.len()
}

/// Refuses to replace a file that the agent has not read whole.
pub(super) fn check_replaceable(context: &ToolContext, real: &Path) -> Result<(), ToolError> {
    let Some(why) = seen(context, real).objection() else { return Ok(()) };
    let advice =
        if is_notebook(real) { ". Only a read with `raw` shows all of a notebook" } else { "" };
    Err(format!("{why}{advice}").into())
}

/// How much of the file the agent has read. An empty file, or one that is not the user's, counts as
/// read.
fn seen(context: &ToolContext, real: &Path) -> ReadState {
    let file = context.belongs_to_user(real).then(|| real.symlink_metadata().ok()).flatten();
    let file = file.filter(|file| file.is_file() && file.len() > 0);
    file.map_or(ReadState::Whole, |file| context.reads.seen(real, &file))
}
