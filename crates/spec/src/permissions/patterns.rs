//! How a rule's path, host and command are matched.

use std::fmt;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::targets::{CommandWords, PathNames};
use crate::Invalid;

/// Whether a rule matches a call. Of several results, the greatest decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    Unsure,
    Yes,
}

impl From<bool> for Match {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

/// A glob as in `.gitignore`, within the workspace. A leading `/` makes it absolute.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct PathGlob {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Result<GlobSet, Invalid>>,
}

impl PathGlob {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Why the glob can never match, if that is so.
    pub fn flaw(&self) -> Option<&str> {
        self.compiled().as_ref().err().map(|why| &**why)
    }

    /// Whether it matches the path, or a folder above it.
    pub fn covers(&self, place: &PathNames) -> bool {
        let Ok(globs) = self.compiled() else { return false };
        let is_absolute = self.text.starts_with('/');
        place.0.iter().any(|name| name.starts_with('/') == is_absolute && globs.is_match(name))
    }

    fn compiled(&self) -> &Result<GlobSet, Invalid> {
        self.compiled.get_or_init(|| compile(&self.text))
    }
}

fn compile(text: &str) -> Result<GlobSet, Invalid> {
    let body = text.trim_end_matches('/');
    let pattern = match body.strip_prefix("./") {
        _ if text.trim().is_empty() => return Err("it is empty".into()),
        _ if text.starts_with('!') => return Err("a rule cannot be negated".into()),
        _ if text.starts_with("~/") || text == "~" => return Err("`~` is not expanded".into()),
        Some(anchored) => anchored.to_owned(),
        None if body == "." => "**".to_owned(),
        None if body.is_empty() || body.contains('/') => body.to_owned(),
        None => format!("**/{body}"),
    };
    if pattern.contains("//") || pattern.split('/').any(|part| matches!(part, "." | "..")) {
        return Err("paths are judged with no `.`, `..` or `//` in them".into());
    }
    let mut set = GlobSet::builder();
    for pattern in [format!("{pattern}/**"), pattern].iter().filter(|it| !it.is_empty()) {
        let mut glob = GlobBuilder::new(pattern);
        glob.literal_separator(true).case_insensitive(cfg!(target_os = "macos"));
        set.add(glob.build().map_err(|error| error.kind().to_string())?);
    }
    set.build().map_err(|error| error.kind().to_string().into())
}

impl PartialEq for PathGlob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for PathGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Stands in a command for an option's value that is one word, but not known before it runs.
pub const UNKNOWN_VALUE: &str = "… value";

/// The whole words with which a command starts, such as `git push`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandPrefix(pub String);

impl CommandPrefix {
    /// The narrow reading, for `allow`: these very words.
    pub(super) fn starts(&self, command: &CommandWords) -> bool {
        let mut words = command.iter().map(Option::as_deref);
        !self.0.trim().is_empty()
            && self.0.split_whitespace().all(|own| words.next() == Some(Some(own)))
    }

    /// The wide reading, for `ask` and `deny`: the program in any folder, and options anywhere.
    pub(super) fn catches(&self, command: &CommandWords) -> Match {
        let own: Vec<_> = self.0.split_whitespace().collect();
        let (Some((program, own)), Some((first, words))) =
            (own.split_first(), command.split_first())
        else {
            return Match::No;
        };
        let Some(first) = first else { return Match::Unsure };
        if !file_name(first).eq_ignore_ascii_case(file_name(program)) {
            return Match::No;
        }
        let is_option = |word: &str| word.starts_with(['-', '+']);
        // An option's value matters only to a rule that names an option.
        let may_be_meant =
            |word: &&str| *word == UNKNOWN_VALUE && own.iter().any(|it| is_option(it));
        let words: Vec<_> =
            words.iter().map(|it| it.as_deref().filter(|it| !may_be_meant(it))).collect();
        let same = own.iter().zip(&words).take_while(|(own, word)| **word == Some(**own));
        let same = same.count();
        let (own, words) = (&own[same..], &words[same..]);
        let comes_later = |own: &&str| words.iter().any(|it| it.is_none_or(|it| it == *own));
        match (own.first(), words.first()) {
            (None, _) => Match::Yes,
            // Another subcommand.
            (Some(own), Some(Some(word))) if !is_option(own) && !is_option(word) => Match::No,
            _ if own.iter().all(comes_later) => Match::Unsure,
            _ => Match::No,
        }
    }
}

pub(super) fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
