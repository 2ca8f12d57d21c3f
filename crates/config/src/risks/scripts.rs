//! The repository's scripts that a trusted command names. A pull may change them and leave the
//! command as it was.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};
use volery_shell::{Mention, WordUse, mentions};

use super::Risk;

const EXTENSIONS: &[&str] =
    &["bash", "cjs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts"];
/// What an interpreter adds to a name to find the file that it runs.
const ENDINGS: &[&str] =
    &["", ".py", "/__init__.py", "/__main__.py", ".js", ".ts", "/index.js", "/index.ts"];
/// Bounds the search for a command that names many folders.
const MAX_FOLDERS: usize = 32;

/// Adds the scripts that the commands name to the risk's digest. Other files are left out, because
/// a file such as a hook's log changes on every run.
pub(super) fn cover<'a>(
    mut risk: Risk,
    texts: impl IntoIterator<Item = &'a String>,
    root: &Path,
) -> Risk {
    // The command may continue in any folder that it names, as after `cd` or `--directory`.
    let mut folders = vec![root.to_owned()];
    for mention in mentions(texts.into_iter().map(String::as_str)) {
        let is_run = mention.usage != WordUse::Unknown;
        let paths: Vec<_> = (folders.iter())
            .flat_map(|folder| names(mention).into_iter().map(|name| folder.join(name)))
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
            } else if about.is_dir() && folders.len() < MAX_FOLDERS && !folders.contains(&real) {
                folders.push(real);
            }
        }
    }
    risk
}

/// The paths that a word may stand for. A variable at its start is taken for the root.
fn names(mention: Mention<'_>) -> Vec<String> {
    let Mention { word, usage } = mention;
    if usage == WordUse::Module && !word.contains('/') {
        return ["", "src/"].map(|top| format!("{top}{}", word.replace('.', "/"))).into();
    }
    [word].into_iter().chain(mention.below_variable()).map(String::from).collect()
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
