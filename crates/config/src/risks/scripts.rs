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
/// The word after one of these, options aside, is a script whatever its name.
const INTERPRETERS: &[&str] = &[
    ".", "bash", "bun", "dash", "node", "perl", "php", "python", "python3", "ruby", "sh", "source",
    "tsx", "zsh",
];
/// What an interpreter adds to a name to find the file that it runs.
const ENDINGS: &[&str] =
    &["", ".py", "/__init__.py", "/__main__.py", ".js", ".ts", "/index.js", "/index.ts"];
/// Bounds the search for a command that names many folders.
const MOST_FOLDERS: usize = 32;

/// Other files are left out: a hook's log changes each time that it runs.
pub(super) fn cover<'a>(
    mut risk: Risk,
    texts: impl IntoIterator<Item = &'a String>,
    root: &Path,
) -> Risk {
    // Any folder that it names may be where it goes on, as after `cd` or `--directory`.
    let (mut folders, mut before) = (vec![root.to_owned()], "");
    for word in texts.into_iter().flat_map(|text| words(text)) {
        let is_run =
            before == "-m" || INTERPRETERS.contains(&before.rsplit('/').next().unwrap_or(before));
        let paths: Vec<_> = (folders.iter())
            .flat_map(|folder| names(word, before).into_iter().map(|name| folder.join(name)))
            .collect();
        let endings = if is_run { ENDINGS } else { &[""] };
        for (path, ending) in paths.iter().flat_map(|it| endings.iter().map(move |end| (it, end))) {
            let mut file = path.clone().into_os_string();
            file.push(ending);
            let Ok(real) = Path::new(&file).canonicalize() else { continue };
            let Ok(name) = real.strip_prefix(root) else { continue };
            let Ok(about) = real.metadata() else { continue };
            let is_script = is_run
                || about.permissions().mode() & 0o111 != 0
                || EXTENSIONS.iter().any(|it| real.extension().is_some_and(|own| own == *it));
            if about.is_file() && is_script && !risk.scripts.iter().any(|known| known == name) {
                risk.scripts.push(name.into());
                risk = risk.covering(&content_digest(&real).unwrap_or_default());
            } else if about.is_dir() && folders.len() < MOST_FOLDERS && !folders.contains(&real) {
                folders.push(real);
            }
        }
        let is_variable = word.starts_with('$') && !word.contains('/');
        if word == "-m" || !word.starts_with('-') && !is_variable {
            before = word;
        }
    }
    risk
}

/// The paths that a word may stand for. A variable at its start is taken for the root.
fn names(word: &str, before: &str) -> Vec<String> {
    match word.split_once('/') {
        None if before == "-m" => {
            ["", "src/"].map(|top| format!("{top}{}", word.replace('.', "/"))).into()
        }
        // A quote has parted `"$VOLERY_ROOT"/a` from its variable.
        Some((top, rest)) if top.is_empty() || top.starts_with('$') => {
            vec![word.into(), rest.into()]
        }
        _ => vec![word.into()],
    }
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
