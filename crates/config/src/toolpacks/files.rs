//! Lists a pack's folder and digests it, so that a copy can be proved to be what was loaded.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use volery_spec::Invalid;
use volery_spec::text::hex;

const MAX_PARTS: usize = 10_000;
const MAX_BYTES: u64 = 128 << 20;
/// These change by themselves, and no pack needs them.
const PASSED_OVER: [&str; 3] = [".git", "__pycache__", ".DS_Store"];

/// Agents can read a pack's copy, so files that usually hold secrets stay out of it.
fn is_private(name: &str) -> bool {
    [".env", ".npmrc", ".netrc"].contains(&name) || name.starts_with(".env.")
}

#[derive(Debug, Default)]
pub struct PackContents {
    /// By relative path, each folder before its contents.
    pub parts: Vec<(PathBuf, Part)>,
    /// By name at the top of the folder.
    pub digests: BTreeMap<String, String>,
}

#[derive(Debug)]
pub enum Part {
    Folder,
    File,
    /// With its target, which is relative and stays in the pack.
    Link(PathBuf),
}

/// The error says what is wrong with the folder.
pub fn survey(folder: &Path) -> Result<PackContents, Invalid> {
    let root = folder.canonicalize().map_err(|error| error.to_string())?;
    let mut pending = children(&root, Path::new("")).map_err(|error| error.to_string())?;
    let (mut parts, mut room) = (Vec::new(), MAX_BYTES);
    let mut hashes = BTreeMap::<String, Sha256>::new();
    while let Some(path) = pending.pop() {
        let failed = |error: io::Error| format!("`{}`: {error}", path.display());
        let (part, mark, bytes) = inspect(&root, &path, room).map_err(failed)?;
        room = room.checked_sub(bytes.len() as u64).ok_or("it holds more than 128 MiB")?;
        if matches!(part, Part::Folder) {
            pending.extend(children(&root, &path).map_err(failed)?);
        }
        let top = path.iter().next().unwrap_or_default().to_string_lossy();
        let hash = hashes.entry(top.into_owned()).or_default();
        hash.update(format!("{path:?} {mark} {}\n", bytes.len()));
        hash.update(bytes);
        parts.push((path, part));
        if parts.len() + pending.len() > MAX_PARTS {
            return Err("it holds more than 10,000 files and folders".into());
        }
    }
    let digest = |hash: Sha256| hex(&hash.finalize()[..16]);
    Ok(PackContents {
        parts,
        digests: hashes.into_iter().map(|(name, it)| (name, digest(it))).collect(),
    })
}

fn children(root: &Path, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names = fs::read_dir(root.join(folder))?.take(2 * MAX_PARTS).map(|it| Ok(it?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| {
        !name.to_str().is_some_and(|name| PASSED_OVER.contains(&name) || is_private(name))
    });
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// What the path is, a mark for its kind, and its content up to one byte past `room`.
fn inspect(root: &Path, path: &Path, room: u64) -> io::Result<(Part, char, Vec<u8>)> {
    let path = root.join(path);
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        Ok((Part::Folder, 'd', Vec::new()))
    } else if metadata.is_symlink() {
        let target = path.read_link()?;
        if target.is_absolute() || path.canonicalize().is_ok_and(|real| !real.starts_with(root)) {
            return Err(io::Error::other("a link must be relative, and stay in the pack"));
        }
        let bytes = target.as_os_str().as_encoded_bytes().to_vec();
        Ok((Part::Link(target), 'l', bytes))
    } else if metadata.is_file() {
        let mut bytes = Vec::new();
        File::open(path)?.take(room + 1).read_to_end(&mut bytes)?;
        Ok((Part::File, if is_executable(&metadata) { 'x' } else { 'f' }, bytes))
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub(super) fn is_executable(metadata: &fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}
