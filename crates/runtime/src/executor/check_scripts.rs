//! The user's version of the scripts that a team's checks run.
//!
//! What a check *runs* is the user's: `./x.sh`, `sh x.sh`, the Makefile of `make test`. What it only
//! hands to a program, as in `pytest tests/test_new.py`, is the team's, and so is a new script.
//!
//! A script calls its helpers and the code under repair in the same way. So of what it calls, only
//! a file with a check's name is the user's, and so is tooling that other tooling calls. The team's
//! version of any other runs, and is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_fs::walk::{self, Entry};

use super::check_lines::{CheckLineReader, Kind, ScriptUse};
use super::check_settings::RunnerSettings;
use super::file_kinds::{is_named_as_check, is_test, is_tooling, steers_tests};
use super::sources;

const MOST_BYTES: u64 = 1 << 20;

/// Each script by its path from the root. `None` stands for a file that the user does not have.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Scripts(BTreeMap<PathBuf, Option<SavedScript>>);

#[derive(Clone, Serialize, Deserialize)]
struct SavedScript {
    bytes: Vec<u8>,
    mode: u32,
    /// It may be the code under repair, so it is not put back.
    #[serde(default)]
    may_be_work: bool,
}

/// The user's version of all that decides a check.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct CheckFiles {
    scripts: Scripts,
    /// The folders with a test of the user's in or below them. Elsewhere, as in a new package, a
    /// runner's settings can weaken nothing that the user had.
    #[serde(default)]
    tested: BTreeSet<PathBuf>,
    /// The runners' settings in those folders. `None` stands for one that could not be read.
    #[serde(default)]
    settings: BTreeMap<PathBuf, Option<SavedScript>>,
}

impl CheckFiles {
    /// `files` has at least the user's tests and manifests.
    pub fn of<'a>(checks: &[String], root: &Path, files: impl Iterator<Item = &'a Path>) -> Self {
        let is_own_test = |file: &&Path| {
            let path = file.to_string_lossy();
            // A crate may have tests in any of its source files.
            let is_crate = file.ends_with("Cargo.toml");
            !checks.is_empty() && (is_test(&path) && !steers_tests(&path) || is_crate)
        };
        let tested = files.filter(is_own_test).flat_map(|file| file.ancestors().skip(1));
        let tested = tested.map(Path::to_owned).collect();
        let settings = settings_in(root, &tested).map(|file| (file.clone(), read(root, &file)));
        Self { scripts: Scripts::of(checks, root), settings: settings.collect(), tested }
    }

    /// The scripts, with the user's version of the settings that decide otherwise below `root`.
    pub fn for_work_in(&self, root: &Path) -> Scripts {
        let mut scripts = self.scripts.clone();
        let files: BTreeSet<_> =
            settings_in(root, &self.tested).chain(self.settings.keys().cloned()).collect();
        for file in files {
            let users = match self.settings.get(&file).cloned() {
                Some(None) => continue,
                users => users.flatten(),
            };
            let teams = read(root, &file);
            let [before, now] = [&users, &teams].map(|it| it.as_ref().map(|it| &*it.bytes));
            let is_unreadable = teams.is_none() && root.join(&file).exists();
            if is_unreadable || RunnerSettings::of(&file).is_some_and(|it| !it.agree(before, now)) {
                scripts.0.insert(file, users);
            }
        }
        scripts
    }
}

/// The runners' settings that lie directly in these folders, whether or not Git ignores them.
fn settings_in(root: &Path, folders: &BTreeSet<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let with_own = |it: &PathBuf| RunnerSettings::FOLDERS.map(|name| it.join(name));
    let files =
        folders.iter().cloned().chain(folders.iter().flat_map(with_own)).flat_map(|folder| {
            let entries = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
            entries.map(move |entry| folder.join(entry.file_name()))
        });
    files.filter(|file| RunnerSettings::of(file).is_some())
}

impl Scripts {
    fn of(checks: &[String], root: &Path) -> Self {
        let mut scripts = BTreeMap::new();
        let runs_of =
            |check: &String| CheckLineReader::runs(root, Path::new(""), &[PathBuf::new()], check);
        let mut due: Vec<ScriptUse> = checks.iter().flat_map(runs_of).collect();
        // These come last, so that a file which is reached in both ways is the user's.
        let mut uncertain = Vec::new();
        while let Some((ScriptUse { kind, files, folders }, may_be_work)) =
            due.pop().map(|run| (run, false)).or_else(|| uncertain.pop().map(|run| (run, true)))
        {
            let own = |file: &Path| read(root, file).filter(|_| !sources::is_generated(root, file));
            let mut found: Vec<_> = files.into_iter().map(|file| (own(&file), file)).collect();
            found.retain(|(script, file)| {
                !may_be_work || script.is_some() && !scripts.contains_key(file)
            });
            if kind != Kind::Shadow
                && found.iter().all(|(script, file)| script.is_none() || scripts.contains_key(file))
            {
                continue;
            }
            for (script, file) in found {
                let text = script.as_ref().map(|it| it.commands(&file)).unwrap_or_default();
                for run in CheckLineReader::runs(root, &file, &folders, &text) {
                    let is_users = !may_be_work && is_part(&run, kind, &file);
                    if is_users { &mut due } else { &mut uncertain }.push(run);
                }
                if script.is_some() || root.join(&file).symlink_metadata().is_err() {
                    scripts.insert(file, script.map(|it| SavedScript { may_be_work, ..it }));
                }
            }
        }
        Self(scripts)
    }

    /// The scripts that must be the user's version, and that differ from it below `root`.
    pub fn changed_in(&self, root: &Path) -> Vec<&Path> {
        self.differing(root, false)
    }

    /// The other files that those call, if they have changed below `root`.
    pub fn called_and_changed_in(&self, root: &Path) -> Vec<&Path> {
        self.differing(root, true)
    }

    fn differing(&self, root: &Path, may_be_work: bool) -> Vec<&Path> {
        let differs = |file: &Path, script: &Option<SavedScript>| match script {
            Some(script) if script.may_be_work != may_be_work => false,
            Some(script) => read(root, file).is_none_or(|now| now.bytes != script.bytes),
            None => !may_be_work && root.join(file).exists(),
        };
        let changed = self.0.iter().filter(|(file, script)| differs(file, script));
        changed.map(|(file, _)| file.as_path()).collect()
    }

    /// Puts the user's scripts back in a scratch copy, and returns those that had changed.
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
            if let Some(Some(SavedScript { bytes, mode, .. })) = self.0.get(*file) {
                fs::write(&path, bytes)?;
                fs::set_permissions(&path, Permissions::from_mode(*mode))?;
            }
        }
        Ok(changed)
    }
}

impl SavedScript {
    fn commands(&self, file: &Path) -> String {
        if file.extension().is_some_and(|end| end == "json") {
            let manifest: serde_json::Value =
                serde_json::from_slice(&self.bytes).unwrap_or_default();
            let commands = manifest["scripts"].as_object().into_iter().flat_map(|it| it.values());
            return commands.filter_map(|it| it.as_str()).collect::<Vec<_>>().join("\n");
        }
        String::from_utf8_lossy(&self.bytes).into()
    }
}

/// Reads a small text file within the root. Anything else, such as a built program, gives `None`.
fn read(root: &Path, file: &Path) -> Option<SavedScript> {
    let root = root.canonicalize().ok()?;
    let real = root.join(file).canonicalize().ok().filter(|real| real.starts_with(&root))?;
    let Entry::File(file) = walk::open(&File::open(&root).ok()?, &real).ok()? else { return None };
    let (mode, mut bytes) = (file.metadata().ok()?.permissions().mode() & 0o777, Vec::new());
    let length = file.take(MOST_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (length as u64 <= MOST_BYTES && !bytes.contains(&0)).then_some(SavedScript {
        bytes,
        mode,
        may_be_work: false,
    })
}

/// A test calls the tooling that it tests. A Makefile or other tooling calls its helpers.
fn is_part(run: &ScriptUse, callers_kind: Kind, caller: &Path) -> bool {
    let calls_helpers = callers_kind == Kind::Runner || is_tooling(caller);
    let is_part = |file: &PathBuf| is_named_as_check(file) || calls_helpers && is_tooling(file);
    run.kind != Kind::Script || run.files.iter().any(is_part)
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
        let is_kept =
            |script: &Option<SavedScript>| script.as_ref().is_some_and(|it| !it.may_be_work);
        let names = scripts.iter().filter(|(_, it)| is_kept(it)).map(|(it, _)| it.to_str());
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
            ("api/pytest.ini", ""),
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
            ("cd api && uv run pytest", "api/pytest.ini"),
            ("cd web && bun test", "web/check.js web/package.json"),
            ("node --test web/check.js", ""),
            ("grep -q fixed app.sh", ""),
            ("./new.sh; ./a.out; build/run.sh; sh ../x.sh; /x.sh", ""),
        ] {
            assert_eq!(kept(check, &files), wanted, "{check}");
        }
    }

    #[test]
    fn a_script_is_found_behind_flags_variables_and_changes_of_folder() {
        for (line, wanted) in [
            ("python3 -W error -X dev verify.py app.py", "verify.py"),
            ("python3 -B verify.py tests/test_a.py", "verify.py"),
            ("conda run -n dev python verify.py", "verify.py"),
            ("coverage run --branch verify.py", "verify.py"),
            ("python3 -m verify", "verify.py"),
            ("$(PYTHON) verify.py", "verify.py"),
            ("${PYTHON:-python3} tests/test_a.py", "tests/test_a.py"),
            ("$VENV_PY verify.py", "verify.py"),
            ("$(VENV)/bin/python $(CURDIR)/verify.py", "verify.py"),
            ("bash -o errexit ci/more.sh", "ci/more.sh"),
            ("sh \"$(dirname \"$0\")/more.sh\"", "ci/more.sh"),
            (". `dirname $0`/more.sh", "ci/more.sh"),
            ("\"${0%/*}\"/more.sh", "ci/more.sh"),
            ("sh $ROOT/ci/more.sh", "ci/more.sh"),
            ("cd \"$(dirname \"$0\")\"\npython3 ../verify.py", "verify.py"),
            ("NEXT=ci/more.sh\nsh $NEXT", "ci/more.sh"),
            ("out=$(python3 verify.py)", "verify.py"),
            ("$(PYTEST) tests/test_a.py", ""),
            ("TESTS=tests/test_a.py", ""),
            ("$(PYTHON) -m pytest -q tests/test_a.py", ""),
            ("uv run pytest tests/test_a.py", ""),
            ("ruff check . verify.py", ""),
            ("python3 app.py", ""),
        ] {
            let files = [
                ("ci/all.sh", line),
                ("ci/more.sh", ""),
                ("verify.py", ""),
                ("app.py", ""),
                ("tests/test_a.py", ""),
            ];
            assert_eq!(
                kept("sh ci/all.sh", &files),
                format!("ci/all.sh {wanted}").trim(),
                "{line}"
            );
        }
    }

    #[test]
    fn a_change_to_any_other_file_that_a_script_calls_is_reported_and_not_put_back() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| fs::write(root.path().join(file), text).unwrap();
        write("all.sh", ". ./odd.sh; sh same.sh; sh check.sh");
        write("odd.sh", "sh inner.sh; python3 verify.py; sh check.sh");
        let others = ["check.sh", "inner.sh", "same.sh", "unused.sh", "verify.py"];
        others.into_iter().for_each(|file| write(file, ""));
        let scripts = Scripts::of(&["sh all.sh".into()], root.path());
        for file in ["check.sh", "inner.sh", "odd.sh", "unused.sh", "verify.py"] {
            write(file, "true");
        }
        assert_eq!(scripts.restore_in(root.path()).unwrap(), ["check.sh"].map(Path::new));
        assert_eq!(
            scripts.called_and_changed_in(root.path()),
            ["inner.sh", "odd.sh", "verify.py"].map(Path::new)
        );
    }

    #[test]
    fn tooling_is_a_part_of_the_check_unless_a_test_calls_it() {
        let files = [
            ("Makefile", "all:\n\tsh scripts/all.sh"),
            ("scripts/all.sh", ". scripts/common.sh; sh app.sh"),
            ("scripts/common.sh", ""),
            ("tests/backup.sh", "sh scripts/common.sh"),
            ("app.sh", ""),
        ];
        assert_eq!(kept("make", &files), "Makefile scripts/all.sh scripts/common.sh");
        assert_eq!(kept("sh tests/backup.sh", &files), "tests/backup.sh");
    }

    #[test]
    fn settings_that_decide_over_the_users_tests_are_put_back() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        };
        write("tests/unit/test_a.py", "");
        write("pyproject.toml", "[project]");
        let files = ["tests/unit/test_a.py", "pyproject.toml"].map(Path::new);
        let users = CheckFiles::of(&["pytest".into()], root.path(), files.into_iter());
        write("pyproject.toml", "[project]\n[tool.pytest.ini_options]\naddopts = '--co'");
        write("tests/conftest.py", "collect_ignore = ['unit']");
        write("tests/unit/conftest.py", "@pytest.fixture\ndef bird(): ...");
        write("new/tests/conftest.py", "collect_ignore = ['data']");
        let scripts = users.for_work_in(root.path());
        let restored = scripts.restore_in(root.path()).unwrap();
        assert_eq!(restored, ["pyproject.toml", "tests/conftest.py"].map(Path::new));
        assert_eq!(fs::read(root.path().join("pyproject.toml")).unwrap(), b"[project]");
        assert!(!root.path().join("tests/conftest.py").exists());
    }

    #[test]
    fn a_new_file_does_not_take_the_place_of_an_installed_module() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str| {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        };
        write("src/app/__init__.py");
        let check = "PYTHONPATH=src python3 -m pytest; python3 -m app.new";
        let scripts = Scripts::of(&[check.into()], root.path());
        let shadows = ["pytest.py", "src/pytest/__main__.py"];
        shadows.into_iter().chain(["src/app/new.py"]).for_each(write);
        assert_eq!(scripts.restore_in(root.path()).unwrap(), shadows.map(Path::new));
        assert!(scripts.changed_in(root.path()).is_empty());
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
