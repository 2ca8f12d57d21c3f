//! Which files a check, or a line of one of its scripts, runs.
//!
//! A line may be a Makefile's or half of a script, which no shell parser would take. So its words are
//! only tried against the files that exist, in every folder that the script may be in by then.

use std::mem::{replace, take};
use std::path::{Component, Path, PathBuf};

use volery_shell::{is_includer, is_interpreter, program_name};

use super::file_kinds::{is_among, is_named_as_check, is_test};

/// These programs and keywords run the rest of their line.
const WRAPPERS: &str = "env time timeout nice exec command xvfb-run uv poetry pipenv pdm hatch bundle \
                        coverage deno run npx if then else elif do while until ! {";
/// After one of these, an interpreter is only handed its files, to parse them or as tests.
const HANDING_FLAGS: &str = "--test --check -n";
/// The file after one of these is loaded before the script.
const LOADING_FLAGS: &str = "-r --require --import --loader --rcfile";
/// Programs that take their commands from one of these files. All count, since a new one could take
/// precedence over the user's.
const RUNNERS: [(&str, &[&str]); 9] = [
    ("make gmake", &["GNUmakefile", "makefile", "Makefile"]),
    ("npm yarn pnpm bun", &["package.json", ".npmrc"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("tox", &["tox.ini", "tox.toml"]),
    // `conftest.py` has fixtures that must follow the code, and `pyproject.toml` has its dependencies.
    // So those are the team's.
    ("pytest", &["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"]),
    ("nox", &["noxfile.py"]),
    ("rake", &["Rakefile"]),
    ("composer", &["composer.json"]),
];

/// What one command runs. The paths are from the root.
pub(super) struct ScriptUse {
    pub kind: Kind,
    pub files: Vec<PathBuf>,
    /// Where the lines of those files may run.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Script,
    /// The files in which a program such as `make` looks for its commands.
    Runner,
    /// Files that do not exist, and that Python would run in place of an installed module.
    Shadow,
}

/// Reads the lines of one check or script, in order.
pub(super) struct CheckLineReader<'a> {
    root: &'a Path,
    /// The script whose lines these are. It is empty for the check's own command.
    script: &'a Path,
    folders: Vec<PathBuf>,
    found: Vec<ScriptUse>,
}

impl<'a> CheckLineReader<'a> {
    pub fn runs(
        root: &'a Path,
        script: &'a Path,
        folders: &[PathBuf],
        text: &str,
    ) -> Vec<ScriptUse> {
        let mut reader = Self { root, script, folders: folders.into(), found: Vec::new() };
        text.replace("\\\n", " ").lines().for_each(|line| reader.line(line));
        reader.found
    }

    fn line(&mut self, line: &str) {
        for command in commands(line) {
            let command = command.trim().trim_start_matches(['@', '-']);
            let loosely =
                || command.split_whitespace().map(|it| it.replace(['"', '\''], "")).collect();
            self.command(&shlex::split(command).unwrap_or_else(loosely));
        }
    }

    fn command(&mut self, words: &[String]) {
        let (mut is_program, mut is_interpreted, mut is_unknown) = (true, false, false);
        for (at, word) in words.iter().enumerate() {
            let (name, before) = (program_name(word), words[..at].last().map_or("", |it| it));
            let is_flag = word.starts_with('-');
            if is_among(before, "cd pushd") {
                self.enter(word);
            } else if let Some(folders) = word.strip_prefix("PYTHONPATH=") {
                folders.split(':').for_each(|folder| self.enter(folder));
            } else if let Some(module) = word.strip_prefix("-m")
                && (is_interpreted || is_program || is_unknown)
            {
                let next = words.get(at + 1).map_or("", |it| it);
                self.module(if module.is_empty() { next } else { module });
                is_interpreted = false;
            } else if is_interpreted && is_flag && !word.starts_with("--") && word.ends_with('c') {
                return self.line(&words[at + 1..].join(" "));
            } else if is_interpreted && is_among(word, HANDING_FLAGS) {
                return;
            } else if is_interpreter(word) || is_program && (is_includer(word) || word == "include")
            {
                // `bun` is an interpreter, and also runs the scripts of `package.json`.
                self.runner(&name, &words[at..]);
                is_interpreted = true;
            } else {
                let is_run = is_interpreted || is_program && word.contains(['/', '.']);
                let has_file = self.script(word, |file| {
                    let is_shell = file.extension().is_some_and(|it| it == "sh" || it == "bash");
                    let may_be_run = is_shell || is_unknown && !is_test(&file.to_string_lossy());
                    is_run || may_be_run && is_named_as_check(file)
                });
                self.runner(&name, &words[at..]);
                // Any flag may take a value, as in `-W error`.
                is_interpreted &= is_flag
                    || before.starts_with(['-', '+']) && !has_file
                    || is_among(before, LOADING_FLAGS);
            }
            is_unknown |= is_program && word.starts_with('$') && !word.contains('/');
            is_program &= is_among(&name, WRAPPERS) || is_option(word);
        }
    }

    /// The paths that the word may mean. A variable stands for the script's folder or any above it.
    fn paths(&self, word: &str) -> Vec<PathBuf> {
        let (mut folders, mut rest) = (self.folders.clone(), word);
        if let Some((_, after)) = word.rsplit_once(['$', '}']) {
            folders.extend(self.script.ancestors().skip(1).map(Path::to_owned));
            rest = after.split_once('/').map_or("", |(_, rest)| rest);
        }
        let mut paths: Vec<_> = folders.iter().filter_map(|it| within(it, rest)).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    fn enter(&mut self, word: &str) {
        for folder in self.paths(word) {
            if self.root.join(&folder).is_dir() && !self.folders.contains(&folder) {
                self.folders.push(folder);
            }
        }
    }

    /// Returns whether the word names a file that is run.
    fn script(&mut self, word: &str, is_run: impl Fn(&Path) -> bool) -> bool {
        // It may be a variable's value, or part of a list in another language.
        let value = word.rsplit('=').next().unwrap_or(word);
        let mut files = self.paths(value.trim_matches(['[', ']', ',']));
        files.retain(|file| {
            let is_meant = value == word || is_named_as_check(file) && value.ends_with("sh");
            is_meant && is_run(file) && self.root.join(file).is_file()
        });
        let has_file = !files.is_empty();
        for file in files {
            self.note(Kind::Script, vec![file]);
        }
        has_file
    }

    fn module(&mut self, module: &str) {
        let path = module.replace('.', "/");
        for ending in [".py", "/__main__.py"] {
            self.script(&format!("{path}{ending}"), |_| true);
        }
        let top = module.split('.').next().unwrap_or(module);
        let places = |ending: &&str| self.paths(&format!("{top}{ending}"));
        let files = [".py", ".pyc", "/__init__.py", "/__main__.py"].iter().flat_map(places);
        let files: Vec<_> = files.collect();
        if !top.is_empty() && !files.iter().any(|file| self.root.join(file).exists()) {
            self.note(Kind::Shadow, files);
        }
    }

    fn note(&mut self, kind: Kind, files: Vec<PathBuf>) {
        self.found.push(ScriptUse { kind, files, folders: self.folders.clone() });
    }

    fn runner(&mut self, name: &str, words: &[String]) {
        let Some((_, usual)) = RUNNERS.iter().find(|(names, _)| is_among(name, names)) else {
            return;
        };
        let words: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let value_of = |flags| words.windows(2).find(|it| is_among(it[0], flags)).map(|it| it[1]);
        let named = value_of("-f --file --makefile --justfile");
        for cwd in self.paths(value_of("-C --directory --prefix --cwd --dir").unwrap_or(".")) {
            let files = named.iter().chain(*usual).filter_map(|it| within(&cwd, it)).collect();
            self.found.push(ScriptUse { kind: Kind::Runner, files, folders: vec![cwd] });
        }
    }
}

/// The simple commands of a line. A substitution is one of them, and leaves a variable in its place.
fn commands(line: &str) -> Vec<String> {
    let (mut parts, mut outer, mut current) = (Vec::new(), Vec::new(), String::new());
    let mut is_in_backticks = false;
    for c in line.chars() {
        is_in_backticks ^= c == '`';
        if c == '`' && is_in_backticks || c == '(' && current.ends_with('$') {
            current.extend((c == '`').then_some('$'));
            outer.push(take(&mut current));
        } else if let Some(before) = outer.pop_if(|_| matches!(c, ')' | '`')) {
            let is_name = current.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let resumed = before + if is_name { &current } else { "_" };
            parts.push(replace(&mut current, resumed));
        } else {
            current.push(c);
        }
    }
    parts.extend(outer.into_iter().chain([current]));
    parts.iter().flat_map(|it| it.split([';', '&', '|', '(', ')'])).map(Into::into).collect()
}

/// Whether the word is a wrapper's own argument: a flag, a variable or a time limit.
fn is_option(word: &str) -> bool {
    word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// The path from the root, or `None` if it leads out of the root.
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
