//! What a command does to the rest of its command line.

use volery_spec::CommandWords;

/// What a command does besides being a program like any other.
pub(super) enum CommandEffect {
    None,
    /// It changes what later commands mean.
    Sets,
    Runs(Vec<CommandWords>),
    /// It has a shell run this text.
    Interprets(String),
    Unknown,
}

/// The effect of having a shell run these words, joined by spaces.
pub(super) fn interpreted(words: &[Option<String>]) -> CommandEffect {
    let known: Option<Vec<_>> = words.iter().map(Option::as_deref).collect();
    known.map_or(CommandEffect::Unknown, |words| CommandEffect::Interprets(words.join(" ")))
}
