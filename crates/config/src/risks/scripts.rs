//! The repository's scripts that a trusted command names. A pull may change them and leave the
//! command as it was.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::Risk;

const EXTENSIONS: &[&str] =
    &["bash", "cjs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts"];
const SHELLS: &[&str] = &[".", "bash", "sh", "source", "zsh"];

/// Other files are left out: a hook's log changes each time that it runs.
pub(super) fn cover<'a>(
    mut risk: Risk,
    texts: impl IntoIterator<Item = &'a String>,
    root: &Path,
) -> Risk {
    let mut before = "";
    for word in texts.into_iter().flat_map(|text| words(text)) {
        let name = ["$PWD/", "${PWD}/"].iter().find_map(|it| word.strip_prefix(it)).unwrap_or(word);
        let file = match before {
            "-m" => root.join(name.replace('.', "/")).with_extension("py"),
            _ => root.join(name),
        };
        let is_run = SHELLS.contains(&std::mem::replace(&mut before, word));
        let Ok(real) = file.canonicalize() else { continue };
        let Ok(name) = real.strip_prefix(root) else { continue };
        let Ok(about) = real.metadata() else { continue };
        let is_script = is_run
            || about.permissions().mode() & 0o111 != 0
            || EXTENSIONS.iter().any(|it| real.extension().is_some_and(|own| own == *it));
        if about.is_file() && is_script && !risk.scripts.iter().any(|known| known == name) {
            risk.scripts.push(name.into());
            risk = risk.covering(&content_digest(&real).unwrap_or_default());
        }
    }
    risk
}

/// Each word, and each quoted part, which may be a name with a space in it.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "'\"`;&|()<>=".contains(c));
    let parts = text.split(['\'', '"']).filter(|part| part.contains(' '));
    words.filter(|word| !word.is_empty()).chain(parts)
}

/// `file` is a regular one, since opening a named pipe blocks.
pub(super) fn content_digest(file: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut digest, mut piece) = (File::open(file)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut piece)? {
            0 => return Ok(digest.finalize().to_vec()),
            length => digest.update(&piece[..length]),
        }
    }
}
