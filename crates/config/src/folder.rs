//! Looks through the config folders at a root, so that nothing in them is ignored in silence.

use std::path::{Path, PathBuf};

use crate::report::{Report, quote};
use crate::root::CONFIG_FOLDERS;
use crate::unbuilt;

const POLICY: &str = "policy";
const PERMISSIONS: &str = "permissions.yaml";
/// Written by the programs, not by people.
const STATE: [&str; 2] = ["state", "tasks"];

pub fn config_folders(root: &Path) -> Vec<PathBuf> {
    CONFIG_FOLDERS.iter().map(|name| root.join(name)).filter(|folder| folder.is_dir()).collect()
}

/// A dangling link counts: a policy that cannot be read must be an error.
pub fn permissions_file(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(POLICY).join(PERMISSIONS)).filter(|file| file.symlink_metadata().is_ok())
}

/// Reports each entry that loading has not read.
pub fn survey(folder: &Path, report: &mut Report) {
    for (name, path) in unread_entries(folder, report) {
        if unbuilt::FOLDERS.contains(&name.as_str()) {
            if !unread_entries(&path, report).is_empty() {
                report.unsupported(&*path, &format!("`{name}/` in the config folder"));
            }
        } else if name != POLICY && !STATE.contains(&name.as_str()) {
            let known = unbuilt::FOLDERS.iter().chain([&POLICY]);
            let message = format!("{} in the config folder is not read", quote(&name));
            report.notice(&*path, message).suggest(&name, known);
        }
    }
    let policy = folder.join(POLICY);
    if !policy.exists() {
        return;
    }
    for (name, path) in unread_entries(&policy, report) {
        if unbuilt::POLICY_FILES.contains(&name.as_str()) {
            report.unsupported(&*path, &format!("`{POLICY}/{name}`"));
        } else if name != PERMISSIONS {
            let known = [&PERMISSIONS].into_iter().chain(unbuilt::POLICY_FILES);
            report
                .error(&*path, format!("unknown policy file {}", quote(&name)))
                .suggest(&name, known);
        }
    }
}

/// Leaves out hidden files, editors' backups, and whatever is or holds an imported file.
fn unread_entries(folder: &Path, report: &mut Report) -> Vec<(String, PathBuf)> {
    let listed = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = listed.unwrap_or_else(|error| {
        report.error(folder, format!("cannot list this folder: {error}"));
        Vec::new()
    });
    let is_read = |name: &str, path: &Path| {
        let is_whole = !unbuilt::FOLDERS.contains(&name) || path.is_file();
        is_whole && report.paths().any(|read| read.starts_with(path))
    };
    entries
        .iter()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|(name, path)| {
            !name.starts_with('.') && !name.ends_with('~') && !is_read(name, path)
        })
        .collect()
}
