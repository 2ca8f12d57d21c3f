//! Names the paths from which Git would take a program to run.
//!
//! One such path leads to the next: `.git` to a configuration, that to a folder of hooks, a hook to
//! a script. Each is visited before it is read, so a visitor that undoes a change also decides
//! where the trace goes on.

use std::collections::HashSet;
use std::fs::{self};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_shell::{WordUse, mentions};

use super::git_config;
use super::swap::PointerSwap;
use crate::git_files::{named_by, open, read};
use crate::layout::{Access, Layout, resolve};
use crate::path_search::is_program;

const MOST_INCLUDES: usize = 10;
/// Hook managers. A hook that names one takes its commands from that manager's files.
const HOOK_MANAGERS: [(&str, &[&str]); 2] = [
    (".pre-commit-config", &[".pre-commit-config.yaml"]),
    ("lefthook", &["lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml"]),
];
/// What Git looks for beside a file named `HEAD`.
const GIT_DIR_PARTS: [&str; 10] = [
    "commondir",
    "config",
    "config.worktree",
    "hooks",
    "modules",
    "objects",
    "rebase-merge",
    "refs",
    "sequencer",
    "worktrees",
];

/// What a path is to Git, which decides the changes that are harmless.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum GitRole {
    /// A file that is run, a symlink, or a folder of either. No change is harmless.
    Program,
    Config,
    /// A `.git`, which as a file says where the repository is.
    Pointer,
    CommonDir,
    /// The steps that a rebase has left.
    Todo,
    /// The name of a rebase's merge strategy, which is part of a program's.
    Strategy,
}

pub(super) struct Trace<V> {
    visitor: V,
    seen: HashSet<PathBuf>,
    /// The trace goes where the user's Git will once these have ended.
    pub swaps: Vec<PointerSwap>,
}

impl<V: FnMut(&Path, GitRole)> Trace<V> {
    /// The visitor gets real paths, but for their last part. They need not exist.
    pub fn new(visitor: V) -> Self {
        Self { visitor, seen: HashSet::new(), swaps: Vec::new() }
    }

    /// The repositories that `folder` lies in.
    pub fn around(&mut self, folder: &Path) {
        for top in folder.ancestors().filter(|top| top.join(".git").symlink_metadata().is_ok()) {
            self.work_tree(top);
        }
    }

    pub fn work_tree(&mut self, top: &Path) {
        let Some(mut git_dir) = self.reach(&top.join(".git"), GitRole::Pointer) else { return };
        if !git_dir.is_dir() {
            let own = |text| self.swaps.iter().fold(text, |text, it| it.unswapped(&git_dir, text));
            let named = read(&git_dir).map(own).and_then(|text| named_by(&text, "gitdir: ", top));
            let Some(named) = named.and_then(|named| self.follow(&named)) else { return };
            if named.join("HEAD").symlink_metadata().is_err() {
                return;
            }
            git_dir = named;
        }
        self.repository(&git_dir, top);
    }

    /// Traces a Git folder that no work tree has led to. It may be bare, or be used later.
    pub fn git_dir(&mut self, git_dir: &Path) {
        if !self.seen.contains(git_dir) {
            self.repository(git_dir, git_dir);
        }
    }

    /// Visits each symlink on the way, and then the real path, which it returns.
    pub fn reach(&mut self, path: &Path, role: GitRole) -> Option<PathBuf> {
        let real = self.follow(path)?;
        (self.visitor)(&real, role);
        Some(real)
    }

    pub fn link(&mut self, link: &Path) {
        (self.visitor)(link, GitRole::Program);
    }

    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        resolve(path.into(), |it| it, |link| (self.visitor)(link, GitRole::Program)).ok()
    }

    /// Hooks run in `top`.
    fn repository(&mut self, git_dir: &Path, top: &Path) {
        self.seen.insert(git_dir.into());
        let pointer = self.reach(&git_dir.join("commondir"), GitRole::CommonDir);
        let common = pointer.and_then(|file| named_by(&read(&file)?, "", git_dir));
        let common = common.and_then(|it| self.follow(&it)).unwrap_or(git_dir.into());
        let own = [common.join("config"), git_dir.join("config.worktree")];
        for file in own.into_iter().chain(user_configs()) {
            self.config(&file, top, 0);
        }
        self.hooks(&common.join("hooks"), top);
        self.reach(&git_dir.join("rebase-merge/git-rebase-todo"), GitRole::Todo);
        self.reach(&git_dir.join("rebase-merge/strategy"), GitRole::Strategy);
        self.reach(&git_dir.join("sequencer/opts"), GitRole::Config);
    }

    fn config(&mut self, file: &Path, top: &Path, depth: usize) {
        let Some(text) = self.reach(file, GitRole::Config).and_then(|real| read(&real)) else {
            return;
        };
        for setting in git_config::parse(&text).0 {
            let value = setting.value();
            match &*setting.name() {
                _ if value.is_empty() => {}
                "include.path" | "includeif.*.path" if depth < MOST_INCLUDES => {
                    self.config(&path_in(file.parent().unwrap_or(top), value), top, depth + 1);
                }
                "core.hookspath" => {
                    let folder = path_in(top, value);
                    // Husky's own hooks are in `_`, and each runs its namesake above.
                    let outer = folder.parent().filter(|_| folder.ends_with("_"));
                    outer.into_iter().chain([&*folder]).for_each(|it| self.hooks(it, top));
                }
                _ => self.scripts_in(value, top),
            }
        }
    }

    fn hooks(&mut self, folder: &Path, top: &Path) {
        let Some(folder) = self.follow(folder) else { return };
        // If the hooks lie among the project's files, those must stay writable.
        let is_apart = !top.starts_with(&folder);
        if is_apart {
            (self.visitor)(&folder, GitRole::Program);
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_hook = is_apart || path.extension().is_none() && is_program(&path);
            if !is_hook || is_sample(&path) {
                continue;
            }
            let Some(text) = self.reach(&path, GitRole::Program).and_then(|real| read(&real))
            else {
                continue;
            };
            let text = String::from_utf8_lossy(&text);
            self.scripts_in(&text, top);
            let managers = HOOK_MANAGERS.iter().filter(|(word, _)| text.contains(word));
            for name in managers.flat_map(|(_, names)| *names) {
                self.reach(&top.join(name), GitRole::Program);
            }
        }
    }

    /// The scripts that shell code names. Installed packages are left out, or none could be updated.
    fn scripts_in(&mut self, code: &str, top: &Path) {
        for mention in mentions(code.lines().filter(|line| !line.trim_start().starts_with('#'))) {
            let (word, is_interpreted) = (mention.word, mention.usage == WordUse::Script);
            let is_installed = word.contains("node_modules/") || word.contains("venv/");
            if (is_interpreted || word.contains('/')) && !is_installed {
                let below = mention.below_variable().map(|rest| top.join(rest));
                for path in below.into_iter().chain([path_in(top, word)]) {
                    if path.is_file() && (is_interpreted || is_script(&path)) {
                        self.reach(&path, GitRole::Program);
                    }
                }
            }
        }
    }
}

impl Layout {
    /// Whether writing this real path could make Git run a program: it is or would be part of a
    /// repository's own folder, or a repository around it takes settings or hooks from it.
    pub fn steers_git(&self, real: &Path) -> bool {
        let is_part = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            crate::survey::is_dot_git(name)
                || GIT_DIR_PARTS.iter().any(|part| name.eq_ignore_ascii_case(part))
                    && path.with_file_name("HEAD").is_file()
        };
        let is_given = |path: &&Path| self.access(path).is_some_and(|it| it != Access::Hidden);
        if real.ends_with("HEAD") || real.ancestors().take_while(is_given).any(is_part) {
            return true;
        }
        let mut is_named = false;
        let mut trace = Trace::new(|path: &Path, _| is_named |= real.starts_with(path));
        trace.around(real);
        let writable = self.rules.iter().filter(|rule| rule.access == Access::Write);
        writable.filter(|it| !real.starts_with(&it.path)).for_each(|it| trace.around(&it.path));
        is_named
    }
}

/// Git never runs these, and puts them in every new repository.
pub(super) fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "sample")
        && path.parent().is_some_and(|it| it.ends_with("hooks"))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    is_program(path)
        && path
            .canonicalize()
            .ok()
            .and_then(|real| open(&real))
            .is_some_and(|mut file| file.read_exact(&mut start).is_ok() && start == *b"#!")
}

fn path_in(base: &Path, written: &str) -> PathBuf {
    match written.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => base.join(written),
    }
}

fn user_configs() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let home = std::env::home_dir();
    let settings = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
    let files = [
        Some("/etc/gitconfig".into()),
        variable("GIT_CONFIG_GLOBAL"),
        home.map(|home| home.join(".gitconfig")),
        settings.map(|folder| folder.join("git/config")),
    ];
    files.into_iter().flatten().filter(|file| file.is_absolute())
}
