//! What a program of this machine needs in order to start in an image with another C library, or none.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::machine::system_program;

/// Empty for a static program.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Libraries {
    /// The dynamic loader, by the path that the program names.
    pub loader: Option<PathBuf>,
    /// Each one's file name is the name that the loader looks for.
    pub shared: Vec<PathBuf>,
}

impl Libraries {
    /// `program` must be one that the user trusts, since `ldd` may run it. Blocks.
    pub fn of(program: &Path) -> io::Result<Self> {
        let ldd = system_program("ldd").unwrap_or("ldd".into());
        let mut command = Command::new(ldd);
        command.arg(program).env_remove("LD_PRELOAD").stdin(Stdio::null());
        let failed = |error| io::Error::other(format!("`ldd` did not start: {error}"));
        // It fails for a static program.
        Ok(Self::parse(&String::from_utf8_lossy(&command.output().map_err(failed)?.stdout)))
    }

    /// The loaders and the libraries of all of them.
    pub fn of_all(programs: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
        let mut files = BTreeSet::new();
        for program in programs {
            let Self { loader, shared } = Self::of(program)?;
            files.extend(loader.into_iter().chain(shared).filter(|file| is_elf(file)));
        }
        Ok(files.into_iter().collect())
    }

    fn parse(listing: &str) -> Self {
        let mut found = Self::default();
        for (line, _address) in listing.lines().filter_map(|line| line.trim().rsplit_once(" (0x")) {
            match line.split_once(" => ").unwrap_or((line, "")) {
                (name, _) if name.starts_with('/') => found.loader = Some(name.into()),
                (_, path) if path.starts_with('/') => found.shared.push(path.into()),
                _ => {}
            }
        }
        found
    }
}

/// A program can name any file as its loader.
fn is_elf(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_is_told_from_the_libraries() {
        for loader in ["/lib64/ld.so.2", "/lib64/ld.so.2 => /usr/lib64/ld.so.2"] {
            let listing = format!(
                "\tlinux-vdso.so.1 (0x7f)\n\tlibc.so.6 => /my lib/libc.so.6 (0x7f)\n\t{loader} (0x7f)\n"
            );
            let Libraries { loader, shared } = Libraries::parse(&listing);
            assert_eq!(loader.as_deref(), Some(Path::new("/lib64/ld.so.2")));
            assert_eq!(shared, [Path::new("/my lib/libc.so.6")]);
        }
        assert_eq!(Libraries::parse("\tstatically linked\n"), Libraries::default());
    }
}
