//! What a program does with its arguments, going by its name.

use std::borrow::Cow;

/// They run the first file that follows.
const INTERPRETERS: [&str; 17] = [
    "bash", "bun", "dash", "ksh", "lua", "node", "perl", "php", "pwsh", "py", "pypy", "python",
    "ruby", "sh", "ts-node", "tsx", "zsh",
];
/// They take code in an argument.
const EVALUATORS: [&str; 15] = [
    "alias",
    "at",
    "awk",
    "eval",
    "flock",
    "osascript",
    "parallel",
    "runuser",
    "screen",
    "script",
    "ssh",
    "su",
    "tmux",
    "trap",
    "watch",
];

/// `python` for `.venv/bin/python3.12`, and for `${PYTHON:-python3}`.
pub fn program_name(word: &str) -> Cow<'_, str> {
    let name = word.rsplit('/').next().unwrap_or(word);
    match name.strip_prefix('$') {
        Some(variable) => {
            let letters = variable.trim_start_matches('{').chars();
            letters.take_while(char::is_ascii_alphabetic).collect::<String>().to_lowercase().into()
        }
        None => name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').into(),
    }
}

pub fn is_interpreter(word: &str) -> bool {
    INTERPRETERS.contains(&&*program_name(word))
}

/// Whether it makes a shell read the file that follows.
pub fn is_includer(word: &str) -> bool {
    matches!(word, "." | "source")
}

/// Whether one of these words is a program that runs an argument or its input as code, as in
/// `ssh db …`, `sh -c …` and `… | sh`. An interpreter that is given a script or a module does not.
pub fn evaluates_text(words: &[&str]) -> bool {
    words.iter().enumerate().any(|(at, word)| {
        let has_script = words.get(at + 1).is_some_and(|it| *it == "-m" || !it.starts_with('-'));
        EVALUATORS.contains(&&*program_name(word)) || is_interpreter(word) && !has_script
    })
}
