//! Puts back a secret over which a command has written the mask.
//!
//! A model reads `[secret]` where a file has a secret. If it then writes the whole file, the mask
//! takes the place of a value that may have no other copy.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_secrets::MASK;

use super::quarantine::{Quarantine, put_file};
use crate::git_files;

/// Each file is read before and after each command, so these bound what that costs.
pub(super) const MOST_FILES: usize = 100;
const LARGEST_FILE: u64 = 256 << 10;
const MOST_VERSIONS: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct SecretFile {
    pub path: PathBuf,
    /// The texts that it was seen to have, oldest first. The last alone is not enough, since a file
    /// may be emptied in one step and written in the next.
    versions: Vec<String>,
}

impl SecretFile {
    /// `path` is a real path.
    pub fn read(path: PathBuf) -> Option<Self> {
        // The record could not be stored with a name that is not text.
        path.to_str()?;
        Some(Self { versions: vec![text_of(&path)?], path })
    }

    /// The text that the file should have instead, if it has lost a secret to the mask.
    pub fn check(&mut self) -> Option<String> {
        let now = text_of(&self.path).filter(|now| self.versions.last() != Some(now))?;
        let mended = mended(&self.versions, &now);
        if self.versions.len() == MOST_VERSIONS {
            self.versions.remove(1);
        }
        self.versions.push(mended.clone().unwrap_or(now));
        mended
    }

    pub fn replace(&self, text: &str, quarantine: &mut Quarantine) -> io::Result<()> {
        let mode = self.path.symlink_metadata()?.mode();
        quarantine.take(&self.path)?;
        put_file(&self.path, text.as_bytes(), mode)
    }
}

fn text_of(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|it| it.len() <= LARGEST_FILE)?;
    Some(String::from_utf8_lossy(&git_files::read(path)?).into_owned())
}

/// `now`, with each newly masked line as it was. If that is in doubt for any line, it is the whole
/// earlier text, since a guess could put a secret under the wrong name.
fn mended(versions: &[String], now: &str) -> Option<String> {
    let is_new = |line: &&str| versions.iter().all(|old| old.lines().all(|it| it != *line));
    let masked: Vec<_> = now.lines().filter(|it| it.contains(MASK)).filter(is_new).collect();
    masked.first()?;
    let kept: HashSet<_> = now.lines().collect();
    let lost = |old| str::lines(old).filter(|line| !kept.contains(line) && !line.contains(MASK));
    let whole = versions.iter().rfind(|old| lost(old).next().is_some())?;
    let original = |line: &str| {
        let fitting = |old| lost(old).filter(|it| fits(line, it)).collect::<HashSet<_>>();
        let newest = versions.iter().rev().map(|old| fitting(old)).find(|it| !it.is_empty())?;
        newest.iter().next().copied().filter(|_| newest.len() == 1 && line.trim() != MASK)
    };
    let restore = |with_end: &str| match with_end.lines().next().filter(|it| masked.contains(it)) {
        Some(line) => Some(with_end.replacen(line, original(line)?, 1)),
        None => Some(with_end.to_owned()),
    };
    let by_line: Option<String> = now.split_inclusive('\n').map(restore).collect();
    Some(by_line.unwrap_or_else(|| whole.clone()))
}

/// Whether masking could have made `masked` of `line`.
fn fits(masked: &str, line: &str) -> bool {
    let Some((before_last, end)) = masked.rsplit_once(MASK) else { return false };
    let mut parts = before_last.split(MASK);
    let start = parts.next().unwrap_or_default();
    let middle = line.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let rest =
        middle.and_then(|it| parts.try_fold(it, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| !rest.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(versions: &[&str], now: &str) -> Option<String> {
        mended(&Vec::from_iter(versions.iter().map(ToString::to_string)), now)
    }

    #[test]
    fn a_masked_line_gets_its_secret_back_and_other_edits_stay() {
        let before = "A=one\r\nURL=db://ann:two@x/three?a\r\nPORT=1\r\n";
        let now = "PORT=2\nURL=db://ann:[secret]@x/[secret]?a\nA=[secret]";
        assert_eq!(after(&[before], now).unwrap(), "PORT=2\nURL=db://ann:two@x/three?a\nA=one");
        assert_eq!(after(&["A=old\n", "A=new\n", ""], "A=[secret]\n").unwrap(), "A=new\n");
    }

    #[test]
    fn in_doubt_the_whole_file_comes_back() {
        for (before, now) in [
            ("[a]\nkey=one\n[b]\nkey=two\n", "[b]\nkey=[secret]\n[a]\nkey=[secret]\n"),
            ("A=one\n", "export A=\"[secret]\"\n"),
            ("BEGIN\none\ntwo\nEND\n", "BEGIN\n[secret]\n[secret]\nEND\n"),
        ] {
            assert_eq!(after(&[before], now).as_deref(), Some(before));
        }
    }

    #[test]
    fn an_edit_that_loses_nothing_to_a_mask_stays() {
        assert_eq!(after(&["A=one\n"], "A=two\n"), None);
        assert_eq!(after(&["A=one\n"], "A=one\nB=[secret]\n"), None);
        assert_eq!(after(&["[secret]\nA=one\n"], "[secret]\nA=two\n"), None);
    }
}
