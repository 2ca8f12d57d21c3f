//! Reads the artifacts: the files that agents share, and the user's uploads. These functions block.

use std::fs::File;
use std::io::Read;

use rustix::fs::FileType;
use schemars::JsonSchema;
use serde::Serialize;
use volery_core::Timestamp;
use volery_project::{ProjectDir, Time};

use crate::Problem;
use crate::folder::{Folder, steps};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Artifact {
    pub name: String,
    /// The path from the top folder of the artifacts.
    pub path: String,
    pub kind: ArtifactKind,
    pub bytes: u64,
    pub modified_at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactKind {
    File,
    Folder,
    /// A symlink or a pipe, which is never opened.
    Other,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Listing")]
pub struct ArtifactList {
    /// Sorted by name.
    pub items: Vec<Artifact>,
    /// Pass it as `after` to get the next entries.
    #[serde(rename = "nextAfter")]
    pub next_after: Option<String>,
}

/// The start of a file.
#[derive(Debug)]
pub struct Excerpt {
    pub start: Vec<u8>,
    /// The size of the whole file.
    pub bytes: u64,
}

fn describe(folder: &Folder, path: String, name: &str) -> Option<Artifact> {
    let stat = folder.stat(name)?;
    Some(Artifact {
        name: name.into(),
        path,
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => ArtifactKind::File,
            FileType::Directory => ArtifactKind::Folder,
            _ => ArtifactKind::Other,
        },
        bytes: stat.st_size.try_into().unwrap_or_default(),
        modified_at: Time(Timestamp(stat.st_mtime.saturating_mul(1000))),
    })
}

/// The folder that holds the artifact, and its name there.
fn locate<'a>(dir: &ProjectDir, path: &'a str) -> Result<Option<(Folder, &'a str)>, Problem> {
    let mut steps = steps(path)?;
    let Some(name) = steps.pop() else { return Ok(None) };
    Ok(Folder::open(&dir.artifacts(), &steps)?.map(|folder| (folder, name)))
}

/// Describes the artifact at a path, which must not be empty.
pub fn inspect(dir: &ProjectDir, path: &str) -> Result<Artifact, Problem> {
    let found = locate(dir, path)?.and_then(|(folder, name)| describe(&folder, path.into(), name));
    found.ok_or_else(|| Problem::missing("artifact", path))
}

/// One folder's entries after the name `after`. The empty path is the top.
pub fn list(
    dir: &ProjectDir,
    path: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<ArtifactList, Problem> {
    let folder = match Folder::open(&dir.artifacts(), &steps(path)?)? {
        Some(folder) => folder,
        None if path.is_empty() => return Ok(ArtifactList::default()),
        None => return Err(Problem::missing("folder of artifacts", path)),
    };
    let names = folder.names()?;
    let mut rest = names.iter().filter(|name| after.is_none_or(|after| name.as_str() > after));
    let slash = if path.is_empty() { "" } else { "/" };
    let items =
        rest.by_ref().filter_map(|name| describe(&folder, format!("{path}{slash}{name}"), name));
    let items: Vec<_> = items.take(limit).collect();
    let next_after = rest.next().and(items.last()).map(|last| last.name.clone());
    Ok(ArtifactList { items, next_after })
}

pub(crate) fn open(dir: &ProjectDir, path: &str) -> Result<File, Problem> {
    let file = locate(dir, path)?.map(|(folder, name)| folder.file(name)).transpose()?;
    file.flatten().ok_or_else(|| Problem::missing("artifact", path))
}

pub fn read(dir: &ProjectDir, path: &str, most_bytes: u64) -> Result<Excerpt, Problem> {
    let (file, mut start) = (open(dir, path)?, Vec::new());
    let bytes = file.metadata()?.len();
    file.take(most_bytes).read_to_end(&mut start)?;
    Ok(Excerpt { start, bytes })
}

/// Recognises a raster image by its first bytes, and returns its media type. Unlike SVG, it cannot
/// hold a script.
pub fn raster_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
