//! How far a person's consent to one call stretches when they give it for a whole chat or task.
//!
//! A later call is covered if each of its own scopes has been granted, so no pattern is matched. Any
//! argument of an unknown program may decide what it destroys, so consent extends to other arguments
//! only for the programs listed here.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::facts::CallFacts;
use super::patterns::file_name;
use super::targets::{CommandLine, CommandWords, PathNames, Redirect, Targets};

/// No argument makes these run a program or overwrite a file.
const WITH_ANY_OPTION: &[&str] = &[
    "basename",
    "cat",
    "cd",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "false",
    "git status",
    "grep",
    "head",
    "jq",
    "ls",
    "mkdir",
    "nl",
    "printf",
    "pwd",
    "realpath",
    "sleep",
    "stat",
    "tail",
    "test",
    "touch",
    "tr",
    "true",
    "wc",
    "which",
];

/// Commands whose operands only say what to look at, test or record, with the options that do too.
const WITH_SOME_OPTIONS: &[(&[&str], &str)] = &[
    (
        &["cargo build", "cargo check", "cargo clippy", "cargo test"],
        "-D -F -j -p -q -r -v --all --all-features --all-targets --bin --doc --exact --features \
         --ignored --lib --locked --no-default-features --no-fail-fast --no-run --nocapture \
         --offline --package --quiet --release --skip --test --test-threads --tests --workspace",
    ),
    (&["git add", "git commit"], "-A -a -m -q -u --all --message --quiet"),
    (
        &["git blame", "git diff", "git log", "git show"],
        "-L -S -U -n -p -w --all --author --cached --decorate --follow --format --graph --grep \
         --name-only --name-status --no-color --oneline --pretty --since --staged --stat",
    ),
    (&["go test", "go vet"], "-count -cover -race -run -short -timeout -v"),
    (&["jest", "npm test", "vitest run"], "-t --bail --runInBand --silent --verbose"),
    (&["mypy"], "-p --ignore-missing-imports --strict"),
    (
        &["pytest", "unittest"],
        "-k -l -m -n -q -ra -s -v -x --co --collect-only --durations --exitfirst --ff --lf \
         --maxfail --no-header --quiet --tb --verbose",
    ),
    (
        &["rg"],
        "-A -B -C -F -H -S -U -c -e -g -i -l -m -n -o -t -u -v -w --count --files --glob --hidden \
         --ignore-case --line-number --no-heading --no-ignore --type",
    ),
    (&["sort"], "-V -f -h -k -n -r -t -u"),
    (&["tree"], "-I -L -a -d"),
];

/// What follows these is a command of its own.
const LAUNCHERS: &[&str] = &["npx", "poetry run", "python -m", "python3 -m", "uv run"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantScope {
    /// Commands that start with these words and have only harmless options.
    Prefix(String),
    /// This very command line.
    Line(String),
    Path(PathNames),
    #[serde(rename = "host")]
    Site {
        name: String,
        port: u16,
    },
}

impl CallFacts {
    /// Empty if the call has no command, path or host, or one that is too large to record.
    pub fn scopes(&self, might_be_denied: bool) -> Vec<GrantScope> {
        let mut scopes = match &self.touches {
            Targets::Unknown | Targets::OwnProcess => Vec::new(),
            Targets::Paths(places) => places.iter().cloned().map(GrantScope::Path).collect(),
            Targets::Site { name, port } => {
                vec![GrantScope::Site { name: name.clone(), port: *port }]
            }
            Targets::CommandLine(line) => prefixes(line)
                .filter(|_| !might_be_denied)
                .unwrap_or_else(|| line.text.iter().cloned().map(GrantScope::Line).collect()),
        };
        scopes.dedup();
        scopes
    }
}

/// The scope of each command. `None` if prefixes would leave out something that matters.
fn prefixes(line: &CommandLine) -> Option<Vec<GrantScope>> {
    let only_reads = line.redirects.iter().all(|it| matches!(it, Redirect::Reads(_)));
    if !line.is_plain() || !only_reads {
        return None;
    }
    let prefix = |command: &CommandWords| {
        let words: Vec<_> = command.iter().map(Option::as_deref).collect();
        let prefix: Vec<_> = words.iter().take(prefix_length(&words)?).flatten().copied().collect();
        Some(GrantScope::Prefix(prefix.join(" ")))
    };
    line.commands.iter().map(prefix).collect()
}

/// How many words say what the command does. `None` if the rest may matter too.
fn prefix_length(words: &[Option<&str>]) -> Option<usize> {
    let length = |names: &[&str]| names.iter().find_map(|name| length_of(name, words));
    if let Some(launcher) = length(LAUNCHERS) {
        return Some(launcher + prefix_length(words.get(launcher..)?)?);
    }
    length(WITH_ANY_OPTION).or_else(|| {
        let (length, options) =
            WITH_SOME_OPTIONS.iter().find_map(|(names, it)| Some((length(names)?, it)))?;
        let mut rest = words.iter().skip(length);
        rest.all(|word| word.is_some_and(|word| is_harmless(word, options))).then_some(length)
    })
}

/// The number of words in `name`, if the command starts with them. Its program may be in any folder.
fn length_of(name: &str, words: &[Option<&str>]) -> Option<usize> {
    let (program, rest) = words.split_first()?;
    let program = program.filter(|it| !it.contains(char::is_whitespace)).map(file_name);
    let mut words = [program].into_iter().chain(rest.iter().copied());
    name.split(' ').all(|own| words.next() == Some(Some(own))).then(|| name.split(' ').count())
}

/// Whether it is an operand, or holds no option but these.
fn is_harmless(word: &str, options: &str) -> bool {
    let is_listed = |name: &str| options.split(' ').any(|own| own == name);
    match word.strip_prefix('-') {
        // The start of a long word is not recorded, and `@file` may stand for more arguments.
        None => !word.starts_with(['…', '@']),
        Some("-") => true,
        Some(_) if word.split('=').next().is_some_and(is_listed) => true,
        Some(letters) => letters.chars().all(|c| c.is_ascii_digit() || is_listed(&format!("-{c}"))),
    }
}

/// Whether the file's text may come from the command line itself.
pub fn is_stream(file: &str) -> bool {
    file.contains("dev/") || file.contains("proc/")
}

impl fmt::Display for GrantScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(words) => write!(f, "`{words} ...`"),
            Self::Line(_) => f.write_str("this exact command"),
            Self::Path(PathNames(names)) => {
                let name = names.first().filter(|name| !name.is_empty());
                write!(f, "the path `{}`", name.map_or(".", String::as_str))
            }
            Self::Site { name, port: 443 } => write!(f, "the host `{name}`"),
            Self::Site { name, port } => write!(f, "the host `{name}:{port}`"),
        }
    }
}
