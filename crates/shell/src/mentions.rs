//! The words that may name a script, in a command, a hook's code or a settings file.

use crate::{is_includer, is_interpreter};

/// A word, and what the word before it would do with it. Options and variables are passed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mention<'a> {
    pub word: &'a str,
    pub usage: WordUse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WordUse {
    /// It follows an interpreter, so it is a script whatever its name.
    Script,
    /// It follows `-m`, so it is a Python module.
    Module,
    /// Only the file itself can tell whether it is a script.
    Unknown,
}

impl<'a> Mention<'a> {
    /// Its path after a leading variable, which usually stands for the top of the repository. A
    /// quote or a bracket may have parted the variable from it, as in `"$ROOT"/lint.sh`.
    pub fn below_variable(&self) -> Option<&'a str> {
        let (top, rest) = self.word.split_once('/')?;
        (top.is_empty() || top.starts_with('$')).then_some(rest)
    }
}

/// `texts` continue one another, as a program and its arguments do.
pub fn mentions<'a>(texts: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = Mention<'a>> {
    let mut next = WordUse::Unknown;
    texts.into_iter().flat_map(words).map(move |word| {
        let usage = next;
        let is_variable = word.starts_with('$') && !word.contains('/');
        if word == "-m" {
            next = WordUse::Module;
        } else if is_interpreter(word) || is_includer(word) {
            next = WordUse::Script;
        } else if !word.starts_with('-') && !is_variable {
            next = WordUse::Unknown;
        }
        Mention { word, usage }
    })
}

/// Each word, and each quoted part, which may be a name with a space in it.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "'\"`;&|()<>=!".contains(c));
    let parts = text.split(['\'', '"']).filter(|part| part.contains(' '));
    words.filter(|word| !word.is_empty()).chain(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_known_behind_options_versions_and_variables() {
        for text in [
            "sh lint",
            "!bash -e $FLAGS lint",
            ".venv/bin/python3.12 -B lint x",
            "${PYTHON:-python3} lint",
            "true && . 'lint'",
        ] {
            let is_lint = |it: &Mention<'_>| it.word == "lint";
            assert_eq!(mentions([text]).find(is_lint).unwrap().usage, WordUse::Script, "{text}");
        }
        let usages = mentions(["python3", "-m", "lint", "src"]).map(|it| it.usage);
        assert_eq!(Vec::from_iter(usages.skip(2)), [WordUse::Module, WordUse::Unknown]);
    }
}
