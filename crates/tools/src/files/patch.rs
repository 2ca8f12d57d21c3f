//! `file.patch` and `file.write`: works out every change in memory before any file is touched.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::commit::{Change, commit};
use super::{Roots, diff, edit, open, reason};
use crate::{Desk, Outcome};

pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;

/// Agents may share a workspace, and two edits of one file must not lose each other.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Debug, Clone, PartialEq)]
pub struct Patch {
    pub operations: Vec<Operation>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    Add { path: String, content: String, create_dirs: bool },
    Update { path: String, search: String, replace: String, replace_all: bool },
    Delete { path: String },
}

/// By real path.
type Changes = BTreeMap<PathBuf, Change>;

impl Patch {
    pub(crate) fn run(&self, desk: &Desk) -> Outcome {
        desk.create_folders()?;
        let roots = Roots::new(desk, &desk.view())?;
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let (changes, report) = self.plan(&roots, MAX_FILE_BYTES)?;
        let makes_folders = |it| matches!(it, &Operation::Add { create_dirs: true, .. });
        commit(&changes, self.operations.iter().any(makes_folders))?;
        Ok(report.join("\n"))
    }

    pub(crate) fn preview(&self, desk: &Desk) -> Option<String> {
        const MAX_OPERATIONS: usize = 200;
        if self.operations.len() > MAX_OPERATIONS {
            return None;
        }
        desk.create_folders().ok()?;
        let roots = Roots::new(desk, &desk.view()).ok()?;
        let (changes, _) = self.plan(&roots, diff::MAX_FILE_BYTES).ok()?;
        let (workspace, mut text) = (roots.workspace(), String::new());
        for (real, change) in &changes {
            let name = real.strip_prefix(&workspace).unwrap_or(real).to_string_lossy();
            text += &diff::of_change(&name, real, change)?;
            if text.len() > diff::MAX_DIFF_BYTES {
                return None;
            }
        }
        Some(desk.secrets.mask(text))
    }

    /// The changes, and a line of report for each operation.
    fn plan(&self, roots: &Roots, max_bytes: u64) -> Result<(Changes, Vec<String>), String> {
        let mut changes = Changes::new();
        let mut report = Vec::new();
        for (index, operation) in self.operations.iter().enumerate() {
            let path = operation.path();
            match operation.plan(roots, &mut changes, max_bytes) {
                Ok(line) => report.push(line),
                Err(reason) if self.operations.len() == 1 => {
                    return Err(format!("{path}: {reason}"));
                }
                Err(reason) => {
                    return Err(format!(
                        "Nothing was changed. operations[{index}], {path}: {reason}"
                    ));
                }
            }
        }
        Ok((changes, report))
    }
}

impl Operation {
    pub fn path(&self) -> &str {
        match self {
            Self::Add { path, .. } | Self::Update { path, .. } | Self::Delete { path } => path,
        }
    }

    fn plan(&self, roots: &Roots, changes: &mut Changes, max_bytes: u64) -> Outcome {
        match self {
            Self::Add { path, content, create_dirs } => {
                let real = roots.writable(path)?;
                match real.symlink_metadata() {
                    _ if path.ends_with('/') => return Err("names a folder, not a file".into()),
                    Ok(found) if found.is_dir() => return Err("is a folder".into()),
                    Ok(found) if !found.is_file() => return Err("is not a regular file".into()),
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        return Err(reason(error));
                    }
                    _ => {}
                }
                for missing in real.ancestors().skip(1).take_while(|folder| !folder.exists()) {
                    if !create_dirs && !changes.keys().any(|other| other.starts_with(missing)) {
                        return Err("its folder does not exist; set `createDirs` to true".into());
                    }
                    // A mount whose source is gone must not have folders made above it.
                    roots.check_writable(missing.into())?;
                }
                changes.insert(real, Change::Write(content.clone()));
                Ok(format!("Wrote {path} ({} bytes)", content.len()))
            }
            Self::Update { path, search, replace, replace_all } => {
                let real = roots.writable(path)?;
                let text = match changes.remove(&real) {
                    Some(Change::Write(text)) => text,
                    Some(Change::Delete) => return Err("an earlier operation deletes it".into()),
                    None => read_text(&real, max_bytes)?,
                };
                let (text, count) = edit::replace(&text, search, replace, *replace_all)?;
                changes.insert(real, Change::Write(text));
                Ok(format!("Updated {path} ({count} replaced)"))
            }
            Self::Delete { path } => {
                let real = roots.removable(path)?;
                match (changes.remove(&real), real.symlink_metadata()) {
                    (Some(Change::Delete), _) => {
                        return Err("an earlier operation deletes it".into());
                    }
                    (_, Ok(found)) if found.is_dir() => return Err("is a folder".into()),
                    (_, Ok(_)) => drop(changes.insert(real, Change::Delete)),
                    (Some(Change::Write(_)), Err(_)) => {}
                    (None, Err(error)) => return Err(reason(error)),
                }
                Ok(format!("Deleted {path}"))
            }
        }
    }
}

pub(super) fn read_text(real: &Path, max_bytes: u64) -> Result<String, String> {
    let (file, metadata) = open(real).map_err(reason)?;
    if metadata.is_dir() {
        return Err("is a folder".into());
    }
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(reason)?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("is over {} MiB; edit it with the shell", max_bytes >> 20));
    }
    // Writing UTF-8 into a file of another encoding would corrupt it.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "is not UTF-8 text; convert or edit it with the shell".into())
}
