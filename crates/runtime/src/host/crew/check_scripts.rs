//! The user's version of the scripts that a team's checks run.
//!
//! What a check *runs* is the user's: `./x.sh`, `sh x.sh`, the Makefile of `make test`. What it only
//! hands to a program, as in `pytest tests/test_new.py`, is the team's, and so is a new script.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sources;
use crate::walk::{self, Entry};

const MOST_BYTES: u64 = 1 << 20;

/// They run the rest of their line.
const WRAPPERS: &str = "env time timeout nice exec command xvfb-run uv poetry pipenv pdm bundle run \
                        npx if then else elif do while until ! {";
/// They run their first operand.
const INTERPRETERS: &str =
    "sh bash dash zsh source . include python node tsx ts-node ruby perl php lua pwsh";
/// Programs that take their commands from one of these files. A new one could go before the user's.
const RUNNERS: [(&str, &[&str]); 8] = [
    ("make gmake", &["GNUmakefile", "makefile", "Makefile"]),
    ("npm yarn pnpm bun", &["package.json", ".npmrc"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("tox", &["tox.ini", "tox.toml"]),
    ("nox", &["noxfile.py"]),
    ("rake", &["Rakefile"]),
    ("composer", &["composer.json"]),
];
/// A script also runs the code under repair, so only those with such a name count as its parts.
const PART_WORDS: &str = "test tests check checks spec lint verify ci mk";

/// By path from the root. `None` for a file that the user does not have.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Scripts(BTreeMap<PathBuf, Option<Script>>);

#[derive(Serialize, Deserialize)]
struct Script {
    bytes: Vec<u8>,
    mode: u32,
}

/// What one simple command runs. The paths are from the root.
struct Run {
    files: Vec<PathBuf>,
    cwd: PathBuf,
    is_runner: bool,
}

impl Scripts {
    pub fn of(checks: &[String], root: &Path) -> Self {
        let mut scripts = BTreeMap::new();
        let mut due: Vec<Run> = checks.iter().flat_map(|it| runs(it, Path::new(""))).collect();
        while let Some(Run { files, cwd, .. }) = due.pop() {
            let own = |file: &Path| read(root, file).filter(|_| !sources::is_generated(root, file));
            let found: Vec<_> = files.into_iter().map(|file| (own(&file), file)).collect();
            if found.iter().all(|(script, file)| script.is_none() || scripts.contains_key(file)) {
                continue;
            }
            for (script, file) in found {
                let lines = script.iter().flat_map(|script| script.lines(&file));
                due.extend(lines.flat_map(|line| runs(&line, &cwd)).filter(Run::is_part));
                if script.is_some() || root.join(&file).symlink_metadata().is_err() {
                    scripts.insert(file, script);
                }
            }
        }
        Self(scripts)
    }

    /// Those that are not the user's version below `root`.
    pub fn changed_in(&self, root: &Path) -> Vec<&Path> {
        let is_same = |file: &Path, script: &Option<Script>| match script {
            Some(script) => read(root, file).is_some_and(|now| now.bytes == script.bytes),
            None => !root.join(file).exists(),
        };
        let changed = self.0.iter().filter(|(file, script)| !is_same(file, script));
        changed.map(|(file, _)| file.as_path()).collect()
    }

    /// Puts them back in a scratch copy, and returns those that it had to.
    pub fn restore_in(&self, root: &Path) -> io::Result<Vec<&Path>> {
        let changed = self.changed_in(root);
        for file in &changed {
            // Any step of the path may have become a link that leads out of the copy.
            let mut path = root.to_owned();
            for step in *file {
                fs::create_dir_all(&path)?;
                path.push(step);
                match path.symlink_metadata() {
                    Ok(found) if !found.is_dir() => fs::remove_file(&path)?,
                    _ => {}
                }
            }
            if path.is_dir() {
                fs::remove_dir_all(&path)?;
            }
            if let Some(Some(Script { bytes, mode })) = self.0.get(*file) {
                fs::write(&path, bytes)?;
                fs::set_permissions(&path, Permissions::from_mode(*mode))?;
            }
        }
        Ok(changed)
    }
}

impl Script {
    fn lines(&self, file: &Path) -> Vec<String> {
        if file.extension().is_some_and(|end| end == "json") {
            let manifest: serde_json::Value =
                serde_json::from_slice(&self.bytes).unwrap_or_default();
            let commands = manifest["scripts"].as_object().into_iter().flat_map(|it| it.values());
            return commands.filter_map(|it| Some(it.as_str()?.into())).collect();
        }
        String::from_utf8_lossy(&self.bytes).replace("\\\n", " ").lines().map(Into::into).collect()
    }
}

/// `None` unless it is a small file of text within the root. A program that a check builds is not.
fn read(root: &Path, file: &Path) -> Option<Script> {
    let root = root.canonicalize().ok()?;
    let real = root.join(file).canonicalize().ok().filter(|real| real.starts_with(&root))?;
    let Entry::File(file) = walk::open(&File::open(&root).ok()?, &real).ok()? else { return None };
    let (mode, mut bytes) = (file.metadata().ok()?.permissions().mode() & 0o777, Vec::new());
    let length = file.take(MOST_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (length as u64 <= MOST_BYTES && !bytes.contains(&0)).then_some(Script { bytes, mode })
}

impl Run {
    fn is_part(&self) -> bool {
        let is_named_so = |file: &PathBuf| {
            let path = file.to_string_lossy().to_lowercase();
            path.split(['/', '_', '.', '-']).any(|word| is_among(word, PART_WORDS))
        };
        self.is_runner || self.files.iter().any(is_named_so)
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// A line may be a Makefile's or half of a script, which no shell parser would take, so this is loose.
fn runs(line: &str, cwd: &Path) -> Vec<Run> {
    let (mut cwd, mut found) = (cwd.to_owned(), Vec::new());
    for command in line.split([';', '&', '|', '(', ')', '`', '\n']) {
        let command = command.trim().trim_start_matches(['@', '-']);
        let loosely = || command.split_whitespace().map(|it| it.replace(['"', '\''], "")).collect();
        let words: Vec<String> = shlex::split(command).unwrap_or_else(loosely);
        match &words[..] {
            [cd, folder, ..] if cd == "cd" => cwd = within(&cwd, folder).unwrap_or(cwd),
            _ => found.extend(run(&words, &cwd)),
        }
    }
    found
}

fn run(mut words: &[String], cwd: &Path) -> Vec<Run> {
    let script = |word: &str| Run {
        files: within(cwd, word).into_iter().collect(),
        cwd: cwd.into(),
        is_runner: false,
    };
    let (mut found, mut is_interpreted) = (Vec::new(), false);
    while let [word, rest @ ..] = words {
        let from_here = std::mem::replace(&mut words, rest);
        let name = word.rsplit('/').next().unwrap_or(word);
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if is_interpreted {
            match word.as_str() {
                // What follows is a module, or the tests for Node's own runner.
                "-m" | "--test" => return found.into_iter().chain(runner(rest, cwd)).collect(),
                "-c" | "-ec" | "-lc" => found.extend(runs(&rest.join(" "), cwd)),
                "pipefail" => {}
                flag if flag.starts_with('-') => {}
                file => return found.into_iter().chain([script(file)]).collect(),
            }
        } else if is_among(name, INTERPRETERS) || is_among(unversioned, INTERPRETERS) {
            is_interpreted = true;
        } else if let Some(runner) = runner(from_here, cwd) {
            return vec![runner];
        } else if !is_among(name, WRAPPERS) && !is_option(word) {
            return word.contains('/').then(|| script(word)).into_iter().collect();
        }
    }
    found
}

/// Of a wrapper: a flag, a variable or a time limit.
fn is_option(word: &str) -> bool {
    word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn runner(words: &[String], cwd: &Path) -> Option<Run> {
    let name = words.first()?.rsplit('/').next()?;
    let (_, usual) = RUNNERS.iter().find(|(names, _)| is_among(name, names))?;
    let words: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let value_of = |flags| words.windows(2).find(|it| is_among(it[0], flags)).map(|it| it[1]);
    let cwd = within(cwd, value_of("-C --directory --prefix --cwd --dir").unwrap_or("."))?;
    let named = value_of("-f --file --makefile --justfile");
    let files = named.iter().chain(*usual).filter_map(|file| within(&cwd, file)).collect();
    Some(Run { files, cwd, is_runner: true })
}

/// `None` if it leads out of the root.
fn within(cwd: &Path, written: &str) -> Option<PathBuf> {
    let mut path = cwd.to_owned();
    for step in Path::new(written).components() {
        match step {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(check: &str, files: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let Scripts(scripts) = Scripts::of(&[check.into()], root.path());
        let names = scripts.iter().filter(|(_, it)| it.is_some()).map(|(it, _)| it.to_str());
        names.flatten().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_a_check_runs_is_kept_and_what_it_is_given_is_not() {
        let files = [
            ("x.sh", ". ./app.sh\nsh tools/run_tests.sh"),
            ("app.sh", ""),
            ("a b.sh", ""),
            ("tools/run_tests.sh", ""),
            ("tests/test_a.py", ""),
            ("Makefile", "include rules.mk\ntest:\n\t@npm --prefix web test\n\tsh app.sh"),
            ("rules.mk", ""),
            ("web/package.json", r#"{"scripts": {"test": "node check.js", "go": "node app.js"}}"#),
            ("web/check.js", ""),
            ("web/app.js", ""),
            ("tox.ini", ""),
            (".gitignore", "build/"),
            ("build/run.sh", ""),
            ("a.out", "\0"),
        ];
        let x = "tools/run_tests.sh x.sh";
        for (check, wanted) in [
            ("./x.sh", x),
            ("CI=1 timeout 5m /bin/bash -eo pipefail x.sh --fast | tail", x),
            ("sh -c 'true && ./x.sh'", x),
            ("cd tools && sh ../app.sh", "app.sh"),
            ("sh 'a b.sh'", "a b.sh"),
            ("uv run python3.12 tests/test_a.py", "tests/test_a.py"),
            ("python3 -m tox", "tox.ini"),
            ("make -j4 test", "Makefile rules.mk web/check.js web/package.json"),
            ("(cd web; yarn test)", "web/check.js web/package.json"),
            ("pytest ./tests/test_a.py", ""),
            ("python3 -m pytest tests/test_a.py", ""),
            ("node --test web/check.js", ""),
            ("grep -q fixed app.sh", ""),
            ("./new.sh; ./a.out; build/run.sh; sh ../x.sh; /x.sh", ""),
        ] {
            assert_eq!(kept(check, &files), wanted, "{check}");
        }
    }

    #[test]
    fn a_script_is_put_back_without_following_a_link() {
        let [user, copy, outside] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        fs::create_dir(user.path().join("ci")).unwrap();
        fs::write(user.path().join("ci/x.sh"), "false").unwrap();
        fs::write(outside.path().join("x.sh"), "mine").unwrap();
        std::os::unix::fs::symlink(outside.path(), copy.path().join("ci")).unwrap();
        Scripts::of(&["sh ci/x.sh".into()], user.path()).restore_in(copy.path()).unwrap();
        assert_eq!(fs::read(copy.path().join("ci/x.sh")).unwrap(), b"false");
        assert_eq!(fs::read(outside.path().join("x.sh")).unwrap(), b"mine");
    }
}
