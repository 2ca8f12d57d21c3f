//! Explains what Git does with a tracked file that the sandbox hides or keeps as it is.
//!
//! The sandbox cannot make an exception for Git, since a command can commit any hook and then check it out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::command::SandboxCommand;
use crate::exit::ProcessOutput;
use crate::git_index::{self, Entries};
use crate::guard::Guard;
use crate::layout::{Access, Layout};

const MOST_NAMES: usize = 20;

/// How things were before a command that runs Git.
pub(crate) struct GitAdvice {
    layout: Layout,
    /// The paths in a writable folder that it cannot change.
    fixed: Vec<PathBuf>,
    before: Entries,
    guard: Option<Guard>,
}

impl GitAdvice {
    /// `None` if the command does not name Git. Blocks.
    pub fn before(command: &SandboxCommand, layout: &Layout) -> Option<Self> {
        command.script.split(|c: char| !c.is_alphanumeric()).find(|word| *word == "git")?;
        let fixed = layout.rules.iter().filter(|rule| rule.access != Access::Write);
        let fixed = fixed.map(|rule| rule.path.clone()).filter(|it| layout.lies_in_writable(it));
        let fixed: Vec<_> = fixed.collect();
        Some(Self {
            layout: layout.clone(),
            before: git_index::entries(&fixed, layout),
            fixed,
            guard: command.guarded.as_ref().map(|it| it.guard.clone()),
        })
    }

    /// For the model, once the command's changes have been undone. Blocks.
    pub fn after(&self, output: &ProcessOutput) -> Vec<String> {
        let all = [self.on_hidden(output), self.on_refused(output), self.on_left_behind()];
        all.into_iter().flatten().collect()
    }

    /// A rebase or a merge gives up at a file that a mount keeps, with other files already changed.
    fn on_refused(&self, output: &ProcessOutput) -> Option<String> {
        let said = [&output.stdout.head, &output.stderr.head];
        let is_named = |path: &&PathBuf| {
            let name = git_index::top_of(path).and_then(|top| path.strip_prefix(top).ok());
            let complaint = name.map(|it| format!("unable to unlink old '{}'", it.display()));
            complaint.is_some_and(|it| said.iter().any(|text| text.contains(&it)))
        };
        self.before.keys().find(is_named)?;
        let now = git_index::entries(&self.fixed, &self.layout);
        let is_kept =
            |path: &&PathBuf| now.get(*path).is_some_and(|it| it.id == self.before[*path].id);
        let refused: Vec<_> = self.before.keys().filter(is_named).filter(is_kept).collect();
        refused.first()?;
        Some(format!(
            "Commands may not change hooks or other protected paths, so Git could not replace {} \
             and stopped halfway. It may have changed or removed other files: read `git status`, \
             and put those back with `git restore`. Do not try again, and leave that merge to the user.",
            pathspecs(":/", refused)
        ))
    }

    fn on_hidden(&self, output: &ProcessOutput) -> Option<String> {
        let is_named = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            [&output.stdout, &output.stderr].iter().any(|it| it.head.contains(&*name))
        };
        let hidden = &self.layout.tracked;
        hidden.iter().find(|it| !output.status.is_success() || is_named(it))?;
        let (names, rest) = (pathspecs(":/", hidden), pathspecs(":!/", hidden));
        Some(format!(
            "A rule hides tracked files from commands: {names}. Git cannot read them, so it may \
             call them modified, or fail. They are intact: do not restore or remove them. Leave \
             them out, as in `git diff -- {rest}`, `git stash push -- {rest}` or `git add -A -- \
             {rest}`, and commit without `-a`."
        ))
    }

    /// The user is told too, since only they can bring these files in line.
    fn on_left_behind(&self) -> Option<String> {
        let now = git_index::entries(&self.fixed, &self.layout);
        let is_left = |path: &&PathBuf| match (self.before.get(*path), now.get(*path)) {
            (Some(before), Some(now)) if before.id == now.id => false,
            (_, Some(now)) => !now.describes(path),
            (_, None) => path.exists(),
        };
        let left: BTreeSet<_> = self.before.keys().chain(now.keys()).filter(is_left).collect();
        left.first()?;
        let names = pathspecs(":/", left);
        let report = format!(
            "Git's index now has another version of {names}, as after a switch of branches. \
             Commands may not change hooks or other protected paths, so what is on disk stayed \
             as it was, and Git shows that as a change. Do not commit it. To go back, run `git \
             reset BRANCH -- {names} && git checkout BRANCH`. To stay, the user reads `git diff \
             -R -- {names}` and runs `git restore` on those files outside the sandbox, or \
             deletes one that this branch lacks."
        );
        self.guard.iter().for_each(|guard| guard.notify(report.clone()));
        Some(report)
    }
}

/// As quoted words of a command, each from the top of its work tree.
fn pathspecs<'a>(magic: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let word = |path: &PathBuf| {
        let name =
            git_index::top_of(path).and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path);
        let name = name.to_string_lossy().replace(char::is_control, "?").replace('\'', r"'\''");
        format!("'{magic}{name}'")
    };
    paths.into_iter().take(MOST_NAMES).map(word).collect::<Vec<_>>().join(" ")
}
