//! How far a person's consent to one call stretches when they give it for a whole chat.
//!
//! A later call is covered if each of its own scopes has been granted, so no pattern is matched.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::patterns::file_name;
use super::{Act, CommandLine, Place, Redirect, Touches};

/// Their arguments only say what to look at, check or make.
const HARMLESS: &[&str] = &[
    "basename", "cat", "cd", "cut", "date", "df", "diff", "dirname", "du", "echo", "false", "file",
    "grep", "head", "jest", "jq", "ls", "mkdir", "mypy", "nl", "printf", "pwd", "pytest",
    "realpath", "rg", "sleep", "sort", "stat", "tail", "test", "touch", "tr", "tree", "true",
    "uniq", "vitest", "wc", "which",
];

/// Programs and subcommands whose further arguments decide what is destroyed or sent.
const HARMFUL: &[&str] = &[
    "awk", "branch", "checkout", "chmod", "chown", "clean", "config", "cp", "curl", "dd", "delete",
    "find", "kill", "ln", "mv", "pkill", "push", "rebase", "reset", "restore", "rm", "rmdir",
    "rsync", "scp", "sed", "shred", "ssh", "switch", "tag", "tar", "tee", "truncate", "wget",
];

/// What follows these is a command of its own, as in `uv run pytest` or `git stash list`.
const LEADS_ON: &[&str] = &[
    "-m",
    "bunx",
    "compose",
    "dlx",
    "exec",
    "issue",
    "npx",
    "pr",
    "remote",
    "repo",
    "run",
    "stash",
    "submodule",
    "tool",
    "uvx",
    "worktree",
    "x",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Commands that start with these words.
    Prefix(String),
    /// This very command line.
    Line(String),
    Path(Place),
    Host {
        name: String,
        port: u16,
    },
}

impl Act {
    /// Empty if the call has no command, path or host, or one that is too large to record.
    pub fn scopes(&self, might_be_denied: bool) -> Vec<Scope> {
        let mut scopes = match &self.touches {
            Touches::Unknown => Vec::new(),
            Touches::Paths(places) => places.iter().cloned().map(Scope::Path).collect(),
            Touches::Host { name, port } => vec![Scope::Host { name: name.clone(), port: *port }],
            Touches::CommandLine(line) => prefixes(line)
                .filter(|_| !might_be_denied)
                .unwrap_or_else(|| line.text.iter().cloned().map(Scope::Line).collect()),
        };
        scopes.dedup();
        scopes
    }
}

/// `None` if the prefixes would leave out something that matters.
fn prefixes(line: &CommandLine) -> Option<Vec<Scope>> {
    let only_reads = line.redirects.iter().all(|it| matches!(it, Redirect::Reads(_)));
    if !line.is_plain() || !only_reads {
        return None;
    }
    let prefix = |command: &Vec<Option<String>>| {
        let is_word = |word: &&str| !word.is_empty() && !word.contains(char::is_whitespace);
        let words: Vec<_> = command.iter().map_while(|it| it.as_deref().filter(is_word)).collect();
        Some(Scope::Prefix(words.get(..prefix_length(&words)?)?.join(" ")))
    };
    line.commands.iter().map(prefix).collect()
}

/// How many words say what the command does: the program, and its subcommand or script.
fn prefix_length(words: &[&str]) -> Option<usize> {
    let (program, rest) = words.split_first()?;
    match (file_name(program), rest.first().copied()) {
        (name, _) if HARMLESS.contains(&name) => Some(1),
        (name, _) if HARMFUL.contains(&name) || name.starts_with('-') => None,
        (name, _) if LEADS_ON.contains(&name) => Some(1 + prefix_length(rest)?),
        (_, Some(next)) if LEADS_ON.contains(&next) => Some(2 + prefix_length(rest.get(1..)?)?),
        // An option, or standard input, may hold a whole program, as in `python3 -c`.
        (_, Some(next)) if next.starts_with(['-', '+']) || is_stream(next) => None,
        (_, Some(next)) if !HARMFUL.contains(&next) => Some(2),
        _ => None,
    }
}

/// Whether the file's text may come from the command line itself.
pub fn is_stream(file: &str) -> bool {
    file.contains("dev/") || file.contains("proc/")
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(words) => write!(f, "`{words} ...`"),
            Self::Line(_) => f.write_str("this exact command"),
            Self::Path(Place(names)) => {
                let name = names.first().filter(|name| !name.is_empty());
                write!(f, "the path `{}`", name.map_or(".", String::as_str))
            }
            Self::Host { name, port: 443 } => write!(f, "the host `{name}`"),
            Self::Host { name, port } => write!(f, "the host `{name}:{port}`"),
        }
    }
}
