//! Pieces of the lines that describe events.

use volery_core::{Timestamp, ToolCall};
use volery_spec::Tool;
use volery_spec::text::one_line;

pub(super) const LINE_CHARS: usize = 160;

/// How much an event matters to someone who is watching.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    /// Shown only in the full list of events.
    Detail,
    Aside,
    Action,
    Speech,
    Good,
    Warning,
    Bad,
}

/// Whether it calls the built-in shell tool, by any of that tool's names.
pub(super) fn is_shell(call: &ToolCall) -> bool {
    let (name, shell) = (call.name.as_str(), Tool::Shell);
    name == shell.name() || name == shell.wire_name() || Some(name) == shell.alias()
}

/// A date and time of day, in this machine's time zone.
pub(super) fn local_time(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX);
    let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// A coding CLI's call, in its own words.
pub(super) fn call_words(call: &ToolCall) -> String {
    let arguments = crate::wording::arguments(call).unwrap_or_default();
    let subject =
        ["command", "file_path", "path"].into_iter().find_map(|key| arguments[key].as_str());
    format!(
        "{} {}",
        one_line(&call.name, 60),
        one_line(subject.unwrap_or(&call.arguments), LINE_CHARS)
    )
}

/// Tokens with no known price are mentioned, so that they do not look free.
pub fn cost(usage: volery_core::Usage) -> String {
    match (usage.usd.0, usage.unpriced) {
        (_, 0) => usage.usd.to_string(),
        (0, _) => "no price".into(),
        (_, _) => format!("{} plus unpriced tokens", usage.usd),
    }
}
