//! For a path that leads nowhere, finds the ones that may have been meant.
//!
//! They are only named. Using one would touch a file that the rules have not judged.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use strsim::{damerau_levenshtein, normalized_levenshtein};
use volery_spec::text::tail;
use volery_spec::{Tool, ToolError};

use super::walk::FileWalk;
use crate::context::ToolContext;
use crate::paths::{PathResolver, open};

const MAX_TIME: Duration = Duration::from_millis(300);
const MAX_NAMED: usize = 3;
const MAX_SIBLINGS: usize = 5000;

/// Opens a file or folder for a tool that reads. The error starts with the path.
pub(crate) fn open_or_suggest<'a>(
    context: &'a ToolContext,
    tool: Tool,
    path: &str,
) -> Result<(PathResolver<'a>, PathBuf, File, Metadata), ToolError> {
    PathResolver::open(context, tool, path).map_err(|why| {
        let resolver = PathResolver::new(context, &context.view());
        let similar = resolver.map(|it| similar_paths(&it, tool, path)).unwrap_or_default();
        format!("{path}: {why}{similar}").into()
    })
}

/// A sentence to follow the error, or nothing. It names only what a listing would show.
pub(crate) fn similar_paths(resolver: &PathResolver, tool: Tool, given: &str) -> String {
    if resolver.readable(given).is_ok_and(|real| real.symlink_metadata().is_ok()) {
        return String::new();
    }
    let wanted = tidied(given);
    let Some(name) = wanted.file_name().map(|it| it.to_string_lossy().to_lowercase()) else {
        return String::new();
    };
    let found = Mutex::new(Vec::new());
    let consider = |path: &Path| {
        let own = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if let Some(distance) = distance(&name, &own) {
            found.lock().push((distance, path.to_owned()));
        }
    };
    let workspace = resolver.workspace();
    let walk = FileWalk::new(resolver, Tool::Glob, &workspace).within(MAX_TIME);
    // Folders count too, and the walk returns only files.
    walk.files(usize::MAX, |path, is_folder| {
        consider(path);
        is_folder
    });
    // The folder may be one that Git ignores, or lie outside the workspace.
    if let Some(folder) = wanted.parent().and_then(|it| resolver.readable(it.to_str()?).ok())
        && let Ok(entries) = open(&folder).and_then(|(folder, _)| Ok(volery_fs::list(folder)?))
    {
        entries.flatten().take(MAX_SIBLINGS).for_each(|it| consider(&folder.join(it.name())));
    }

    let filters = [tool, Tool::Glob, Tool::Ls].map(|tool| resolver.filter(tool, &workspace));
    let mut found = found.into_inner();
    found.retain(|(_, it)| resolver.may_read(it) && !filters.iter().any(|filter| filter.hides(it)));
    let least = found.iter().map(|(distance, _)| *distance).min();
    let whole = wanted.strip_prefix(&workspace).unwrap_or(&wanted).to_string_lossy();
    let ranked = found.iter().take(MAX_SIBLINGS).map(|(distance, path)| {
        let shown = walk.name(path);
        let likeness = normalized_levenshtein(tail(&whole, 200), tail(&shown, 200));
        (likeness + if Some(*distance) == least { 0.2 } else { 0.0 }, shown)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    ranked.dedup();
    let best = ranked.first().map_or(0.0, |it| it.0);
    let close = ranked.iter().take(MAX_NAMED).filter(|it| it.0 > best - 0.15);
    match close.map(|it| format!("`{}`", it.1)).collect::<Vec<_>>().join(" or ") {
        names if names.is_empty() => names,
        names => format!(". Did you mean {names}?"),
    }
}

/// Without what models put around a path: quotes, an `@`, a line number or Windows' backslashes.
fn tidied(given: &str) -> PathBuf {
    let path = given.trim().trim_matches(['"', '\'', '`', '@']).replace("\\ ", " ");
    let path = match path.split_once([':', '#']) {
        Some((path, at))
            if at.trim_start_matches('L').starts_with(|it: char| it.is_ascii_digit()) =>
        {
            path
        }
        _ => &path,
    };
    path.replace('\\', "/").into()
}

/// How far one name is from the other, if it is near: a slip of the keys, or another extension.
fn distance(wanted: &str, own: &str) -> Option<usize> {
    let stem = Path::new(wanted).file_stem()?;
    let most = (stem.len() / 3).min(2);
    let slips = (wanted.len().abs_diff(own.len()) <= 3).then(|| damerau_levenshtein(wanted, own));
    slips.filter(|slips| *slips <= most).or((Path::new(own).file_stem()? == stem).then_some(2))
}
