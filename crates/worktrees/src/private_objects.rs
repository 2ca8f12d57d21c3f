//! Gets objects out of a private Git directory, without its links, alternates and caches.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, linkat};
use sha2::{Digest, Sha256};
use volery_fs::{list, open_to_read};
use volery_sandbox::{DraftFile, DraftFolder};
use volery_spec::text::hex;

use crate::disk::write_if_changed;
use crate::private_dir::PrivateDir;

impl PrivateDir {
    /// A folder of objects that has the agent's, and borrows those in `users`. The agent's may be
    /// forged or broken.
    pub fn stage_objects(&self, users: &Path) -> io::Result<DraftFolder> {
        let staged = DraftFolder::unwatched(self.folder())?;
        fs::create_dir(staged.path().join("info"))?;
        write_if_changed(&staged.path().join("info/alternates"), &alternates(users))?;
        let objects = self.git_dir().join("objects");
        for name in names_in(&objects, FileType::Directory) {
            let is_packs = name == Path::new("pack");
            let Ok(folder) = open_to_read(&objects.join(&name)) else { continue };
            if !is_packs && !is_hex(&name) {
                continue;
            }
            fs::create_dir(staged.path().join(&name))?;
            for file in names_in(&objects.join(&name), FileType::RegularFile) {
                let is_pack = file.extension().is_some_and(|it| it == "pack" || it == "idx");
                let (from, to) =
                    (objects.join(&name).join(&file), staged.path().join(&name).join(&file));
                if !(if is_packs { is_pack } else { is_hex(&file) }) {
                    continue;
                }
                if linkat(&folder, &file, CWD, &to, AtFlags::empty()).is_err() {
                    let Some(mut original) = open_plain(&from) else { continue };
                    io::copy(&mut original, &mut File::create_new(&to)?)?;
                } else if !to.symlink_metadata()?.is_file() {
                    // It was swapped since it was listed.
                    fs::remove_file(&to)?;
                }
            }
        }
        Ok(staged)
    }

    /// Copies each file that Git LFS has stored, and whose name is its digest, to the user's store.
    pub fn copy_large_files(&self, users: &Path) -> io::Result<()> {
        let store = self.git_dir().join("lfs/objects");
        let below = |folder: PathBuf| {
            let names = names_in(&store.join(&folder), FileType::Directory);
            names.into_iter().map(move |name| folder.join(name))
        };
        for folder in below(PathBuf::new()).flat_map(below) {
            for name in names_in(&store.join(&folder), FileType::RegularFile) {
                let id = name.to_string_lossy();
                let Some((first, second)) = id.get(..2).zip(id.get(2..4)) else { continue };
                let place = users.join(first).join(second);
                let is_due = is_hex(&name) && !place.join(&name).exists();
                if let Some(file) = open_plain(&store.join(&folder).join(&name)).filter(|_| is_due)
                {
                    fs::create_dir_all(&place)?;
                    let draft = DraftFile::new_in(&place, 0o644)?;
                    if copy_with_digest(file, draft.file())? == id {
                        draft.replace(&place.join(&name))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The text of `objects/info/alternates`.
pub(crate) fn alternates(objects: &Path) -> Vec<u8> {
    [objects.as_os_str().as_bytes(), b"\n"].concat()
}

fn names_in(real: &Path, kind: FileType) -> Vec<PathBuf> {
    let entries = open_to_read(real).ok().and_then(|folder| list(folder).ok());
    let entries = entries.into_iter().flatten().map_while(Result::ok);
    entries.filter(|entry| entry.kind == kind).map(|entry| entry.name().into()).collect()
}

fn is_hex(name: &Path) -> bool {
    name.as_os_str().as_bytes().iter().all(u8::is_ascii_hexdigit)
}

/// Limited to its present length, since a command could keep it growing.
fn open_plain(real: &Path) -> Option<io::Take<File>> {
    let file = open_to_read(real).ok()?;
    let length = file.metadata().ok().filter(|it| it.is_file())?.len();
    Some(file.take(length))
}

fn copy_with_digest(mut from: impl Read, mut to: &File) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(hex(&digest.finalize()));
        }
        digest.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
}
