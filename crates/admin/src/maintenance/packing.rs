//! Writes a state folder to a tar archive while agents change it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tar::{Builder, EntryType, Header};
use volery_fs::sorted_names;
use volery_fs::walk::{Entry, MOST_LEVELS, follow, open};

use super::links::is_structural;

/// The longest path that is packed. It leaves room for the folder that it will be unpacked in.
const PATH_BYTES: usize = 3000;

pub(super) struct Packer<W: Write> {
    tar: Builder<W>,
    /// The one folder at the top of the archive.
    top: PathBuf,
    left_out: Vec<String>,
}

impl<W: Write> Packer<W> {
    pub fn new(writer: W, top: &str) -> Self {
        Self { tar: Builder::new(writer), top: top.into(), left_out: Vec::new() }
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut header = new_header(EntryType::Regular);
        header.set_size(bytes.len() as u64);
        self.tar.append_data(&mut header, self.top.join(name), bytes)
    }

    /// A file that grows or shrinks meanwhile is cut or padded to the size that it had.
    pub fn add_file(&mut self, path: &Path, file: File) -> io::Result<()> {
        let mut header = header_of(&file)?;
        let bytes = file.chain(io::repeat(0)).take(header.size()?);
        self.tar.append_data(&mut header, self.top.join(path), bytes)
    }

    /// Adds the folder's contents under the archive's top. `is_kept` gets paths relative to the
    /// folder.
    pub fn add_folder(&mut self, folder: &Path, is_kept: fn(&Path) -> bool) -> io::Result<()> {
        self.descend(Path::new(""), File::open(folder)?, is_kept)
    }

    /// Also returns what could not be read.
    pub fn finish(self) -> io::Result<(W, Vec<String>)> {
        Ok((self.tar.into_inner()?, self.left_out))
    }

    fn descend(&mut self, path: &Path, folder: File, is_kept: fn(&Path) -> bool) -> io::Result<()> {
        self.tar.append_data(&mut header_of(&folder)?, self.top.join(path), io::empty())?;
        for name in sorted_names(&folder).map_err(io::Error::from)? {
            let path = path.join(&name);
            if !is_kept(&path) {
                continue;
            }
            let fits = path.iter().count() <= MOST_LEVELS && path.as_os_str().len() <= PATH_BYTES;
            let entry = match if fits { open(&folder, &name) } else { Err(Errno::NAMETOOLONG) } {
                Err(Errno::NOENT) => continue,
                Ok(Entry::Link(_)) if path == name => follow(&folder, &name),
                other => other,
            };
            match entry {
                Ok(Entry::File(file)) => self.add_file(&path, file)?,
                Ok(Entry::Folder(inner)) => self.descend(&path, inner, is_kept)?,
                Ok(Entry::Link(target)) if is_structural(&path) => {
                    self.left_out.push(format!(
                        "{}: a link to {}",
                        path.display(),
                        target.display()
                    ));
                }
                Ok(Entry::Link(target)) => {
                    let mut header = new_header(EntryType::Symlink);
                    self.tar.append_link(&mut header, self.top.join(path), target)?;
                }
                Ok(Entry::Other) => {}
                Err(errno) => self.left_out.push(format!("{}: {errno}", path.display())),
            }
        }
        Ok(())
    }
}

fn header_of(file: &File) -> io::Result<Header> {
    let mut header = Header::new_gnu();
    header.set_metadata(&file.metadata()?);
    header.set_mode(header.mode()? & 0o777);
    Ok(header)
}

fn new_header(kind: EntryType) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(0o600);
    header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
    header.set_uid(rustix::process::geteuid().as_raw().into());
    header.set_gid(rustix::process::getegid().as_raw().into());
    header
}
