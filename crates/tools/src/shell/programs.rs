//! The commands whose arguments are themselves commands, or that change what later ones mean.
//!
//! Any program can start another. These are the ones whose usual job it is.

use volery_spec::Words;

const RUNNERS: &[&str] = &[
    "builtin", "busybox", "chroot", "chrt", "command", "coproc", "doas", "env", "eval", "exec",
    "fc", "flock", "ionice", "ltrace", "nice", "nohup", "nsenter", "parallel", "runuser", "script",
    "select", "setsid", "source", ".", "stdbuf", "strace", "su", "sudo", "taskset", "time",
    "timeout", "trap", "unshare", "watch", "xargs",
];

/// They set variables, aliases or options, and most evaluate array subscripts, which can run commands.
const SETTERS: &[&str] = &[
    "alias",
    "bind",
    "compgen",
    "complete",
    "declare",
    "enable",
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

const SHELLS: &[&str] = &["ash", "bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh"];

pub(super) fn may_run_others(words: &Words) -> bool {
    let Some((Some(program), arguments)) = words.split_first() else { return true };
    let name = program.rsplit('/').next().unwrap_or(program);
    let may_have =
        |fits: fn(&str) -> bool| arguments.iter().any(|it| it.as_deref().is_none_or(fits));
    let first = arguments.first().map(Option::as_deref);
    match name {
        "find" => may_have(|word| word.starts_with("-exec") || word.starts_with("-ok")),
        "test" | "[" => may_have(|word| word == "-v"),
        "printf" => first.is_some_and(|word| word.is_none_or(|word| word.starts_with("-v"))),
        "wait" | "jobs" => may_have(|word| word.starts_with('-')),
        "set" => may_have(|word| {
            let flags = word.strip_prefix(['-', '+']);
            word != "pipefail" && !flags.is_some_and(|it| it.chars().all(|c| "euxo".contains(c)))
        }),
        // A shell that runs a file is a program like any other.
        _ if SHELLS.contains(&name) => !first.flatten().is_some_and(|file| {
            !file.starts_with(['-', '+']) && !file.contains("dev/") && !file.contains("proc/")
        }),
        _ => RUNNERS.contains(&name) || SETTERS.contains(&name),
    }
}

/// The command that a runner most likely starts: `git push` for `timeout 5 git push`.
pub(super) fn wrapped(words: &Words) -> Option<Words> {
    let (program, arguments) = words.split_first()?;
    let name = program.as_deref()?.rsplit('/').next()?;
    let only_looks =
        name == "command" && matches!(arguments.first()?.as_deref(), Some("-v" | "-V"));
    let is_setting = |word: &str| {
        word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=')
    };
    let start = arguments.iter().position(|word| !word.as_deref().is_some_and(is_setting))?;
    (RUNNERS.contains(&name) && !only_looks).then(|| arguments[start..].to_vec())
}

pub(super) fn changes_folder(words: &Words) -> bool {
    matches!(words.first().and_then(Option::as_deref), Some("cd" | "pushd" | "popd"))
}
