//! The commands whose arguments are themselves commands, or that change what later ones mean.
//!
//! Any program can start another. These are the ones whose usual job it is.

use volery_spec::{CommandWords, is_stream};

use super::effect::{CommandEffect, interpreted};
use super::wrappers;

/// What they run cannot be told from their arguments.
const OPAQUE: &[&str] = &[
    "alias", "bind", "compgen", "complete", "coproc", "csh", "enable", "fc", "fish", "nsenter",
    "parallel", "runuser", "script", "select", "su", "tcsh", "unshare",
];

/// They set variables or options, and most evaluate array subscripts, which can run commands.
const SETTERS: &[&str] = &[
    "declare",
    "export",
    "getopts",
    "hash",
    "let",
    "local",
    "mapfile",
    "read",
    "readarray",
    "readonly",
    "shopt",
    "typeset",
    "unset",
];

const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "sh", "zsh"];

fn name(words: &[Option<String>]) -> Option<&str> {
    words.first()?.as_deref()?.rsplit('/').next()
}

pub(super) fn effect(words: &[Option<String>]) -> CommandEffect {
    let (Some(name), Some(arguments)) = (name(words), words.get(1..)) else {
        return CommandEffect::Unknown;
    };
    let may_have =
        |fits: fn(&str) -> bool| arguments.iter().any(|it| it.as_deref().is_none_or(fits));
    let sets_if = |sets| if sets { CommandEffect::Sets } else { CommandEffect::None };
    let operands = match arguments {
        [Some(dashes), rest @ ..] if dashes == "--" => rest,
        all => all,
    };
    let first = operands.first().map(Option::as_deref);
    match name {
        "find" if may_have(starts_action) => CommandEffect::Runs(find_actions(arguments)),
        "test" | "[" => sets_if(may_have(|word| word == "-v")),
        "printf" => sets_if(first.is_some_and(|it| it.is_none_or(|it| it.starts_with("-v")))),
        "wait" => sets_if(may_have(|word| word.starts_with('-'))),
        "jobs" if may_have(|word| word.contains('x')) => CommandEffect::Unknown,
        "hash" if may_have(|word| word.starts_with('-') && word != "-r") => CommandEffect::Unknown,
        "mapfile" | "readarray" if may_have(|it| it.starts_with('-') && it.contains('C')) => {
            CommandEffect::Unknown
        }
        "set" => sets_if(may_have(|word| {
            let flags = word.strip_prefix(['-', '+']);
            word != "pipefail" && !flags.is_some_and(|it| it.chars().all(|c| "euxo".contains(c)))
        })),
        // Rules see into no script, however it is started.
        "source" | "." if first.flatten().is_some_and(|file| !is_stream(file)) => {
            CommandEffect::Sets
        }
        "source" | "." => CommandEffect::Unknown,
        "eval" => interpreted(operands),
        "trap" => interpreted(operands.get(..1).unwrap_or_default()),
        _ if SHELLS.contains(&name) => shell(arguments),
        _ if OPAQUE.contains(&name) => CommandEffect::Unknown,
        _ if SETTERS.contains(&name) => CommandEffect::Sets,
        _ => wrappers::effect(name, arguments),
    }
}

fn shell(arguments: &[Option<String>]) -> CommandEffect {
    let (mut words, mut has_text) = (arguments.iter().map(Option::as_deref), false);
    while let Some(Some(word)) = words.next() {
        match word {
            "--version" | "--help" => return CommandEffect::None,
            "--" | "--login" | "--noprofile" | "--norc" | "--posix" => {}
            _ if word.starts_with(['-', '+']) => {
                // With these it reads its commands from its input.
                if word == "-" || word.starts_with("--") || word.contains(['s', 'i']) {
                    break;
                }
                has_text |= word.contains('c');
                word.matches(['o', 'O']).for_each(|_| _ = words.next());
            }
            _ if has_text => return CommandEffect::Interprets(word.into()),
            _ if is_stream(word) => break,
            // A shell that runs a file is a program like any other.
            _ if arguments.first().and_then(Option::as_deref) == Some(word) => {
                return CommandEffect::None;
            }
            _ => return CommandEffect::Sets,
        }
    }
    CommandEffect::Unknown
}

fn starts_action(word: &str) -> bool {
    matches!(word, "-exec" | "-execdir" | "-ok" | "-okdir")
}

fn find_actions(arguments: &[Option<String>]) -> Vec<CommandWords> {
    let mut words = arguments.iter();
    let mut actions = Vec::new();
    while words.any(|word| word.as_deref().is_some_and(starts_action)) {
        let mut action = CommandWords::new();
        for word in words.by_ref() {
            match word.as_deref() {
                Some(";") => break,
                Some("+") if action.last() == Some(&None) => break,
                _ => action.push(word.clone().filter(|word| !word.contains("{}"))),
            }
        }
        actions.push(action);
    }
    actions
}

/// Whether a word after these names a script for a shell.
pub(super) fn takes_script(words: &[Option<String>]) -> bool {
    name(words).is_some_and(|name| matches!(name, "source" | ".") || SHELLS.contains(&name))
}

/// Whether a word like `NAME=value` after these sets a variable.
pub(super) fn takes_assignments(words: &[Option<String>]) -> bool {
    name(words).is_some_and(|name| SETTERS.contains(&name) || wrappers::is_wrapper(name))
}

/// Whether a word after these is an option's folder, and so cannot be a subcommand.
pub(super) fn takes_folder(words: &[Option<String>]) -> bool {
    let option = words.last().and_then(Option::as_deref).unwrap_or_default();
    matches!(
        (name(words).unwrap_or_default(), option),
        ("git" | "go" | "make" | "pnpm", "-C")
            | (_, "--cwd" | "--directory" | "--git-dir" | "--prefix" | "--work-tree")
    )
}

pub(super) fn changes_folder(words: &CommandWords) -> bool {
    matches!(words.first().and_then(Option::as_deref), Some("cd" | "pushd" | "popd"))
}
