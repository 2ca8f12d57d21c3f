//! A tool call with its result.

use maud::{Markup, html};
use serde_json::Value;
use volery_project::{CallProgress, CallStep};
use volery_spec::Tool;
use volery_spec::text::one_line;

use super::{HINT_CHARS, address, edits};
use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::widgets::{Colour, code, counted, diff, pill, plain};

/// The arguments that best say what a call is about, in Volery's tools and in those of coding CLIs.
const SUBJECTS: [&str; 14] = [
    "command",
    "cmd",
    "pattern",
    "path",
    "file_path",
    "filePath",
    "url",
    "query",
    "description",
    "objective",
    "skill",
    "title",
    "message",
    "body",
];
/// A result of up to so many lines is not folded.
const OPEN_LINES: usize = 8;
const OPEN_DIFF_LINES: usize = 30;
/// A longer line counts as several, since it wraps.
const LINE_BYTES: usize = 80;

pub(super) fn card(
    context: &PageContext,
    call: &CallStep,
    nested: Option<Markup>,
    extent: Extent,
) -> Markup {
    let CallStep { name, arguments, progress, child, .. } = call;
    let (colour, state) = state(progress, context.hosting_state.is_hosted());
    let (patch, speech) = (edits::patch(arguments), speech(call));
    let subject = match (&speech, &patch) {
        (Some((to, _)), _) => to.clone(),
        (_, Some(patch)) => patch.paths.join(", "),
        _ => subject(arguments),
    };
    let result = match progress {
        CallProgress::Done { .. } if speech.is_some() || child.is_some() => None,
        CallProgress::Done { output: text, .. } | CallProgress::Failed(text) => {
            Some(text.trim_end())
        }
        _ => None,
    };
    let is_whole = matches!(extent, Extent::Whole);
    let fold = |label: &str, text: &str, open_lines: usize, render: fn(&str) -> Markup| {
        let lines = text.lines().count();
        let rows: usize = text.lines().map(|line| line.len().div_ceil(LINE_BYTES).max(1)).sum();
        html! {
            @if is_whole || rows <= open_lines {
                .part { (extent.show(text, render)) }
            } @else {
                details.part open[colour == Colour::Bad] {
                    summary { (label) ", " (counted(lines, "line")) }
                    (extent.show(text, render))
                }
            }
        }
    };
    html! {
        .call.(colour.class()) {
            details.head open[is_whole] {
                summary data-stop {
                    b { (plain(&one_line(name, HINT_CHARS))) }
                    code.hint { (plain(&one_line(&subject, HINT_CHARS))) }
                    @if let Some(state) = state { (pill(colour, &state)) }
                }
                (extent.show(&spelled_out(arguments), code))
            }
            @if let Some((_, words)) = speech { .part.speech { (extent.show(words, markdown)) } }
            // While the call waits for approval, the approval's card shows the exact diff.
            @if let Some(patch) = patch.filter(|_| *progress != CallProgress::Asking) {
                (fold("Changes", &patch.text, OPEN_DIFF_LINES, diff))
            }
            @if let Some(child) = child {
                details.part.child open[colour != Colour::Good] {
                    summary { "Sub-agent " (plain(child.as_str())) }
                    @if let Some(nested) = nested { (nested) }
                    p.rest { a href=(address(context, child)) { "Open its transcript" } }
                }
            }
            @if let Some(result) = result.filter(|text| !text.is_empty()) {
                (fold("Result", result, OPEN_LINES, code))
            }
        }
    }
}

fn state(progress: &CallProgress, is_hosted: bool) -> (Colour, Option<String>) {
    let (colour, words) = match progress {
        CallProgress::Done { exit_code: None | Some(0), .. } => return (Colour::Good, None),
        CallProgress::Done { exit_code: Some(code), .. } => {
            return (Colour::Bad, Some(format!("exit {code}")));
        }
        CallProgress::Failed(_) => (Colour::Bad, "failed"),
        CallProgress::Asking => (Colour::NeedsYou, "needs approval"),
        CallProgress::Running if is_hosted => (Colour::Busy, "running"),
        CallProgress::Queued => (Colour::Calm, "queued"),
        CallProgress::Running | CallProgress::Unanswered => (Colour::Calm, "no result here"),
    };
    (colour, Some(words.into()))
}

/// Returns the recipient and the text of a call that only sends a message or a report.
fn speech(CallStep { name, arguments, .. }: &CallStep) -> Option<(String, &str)> {
    match Tool::named(name)? {
        Tool::Send => {
            let to = arguments["recipient"].as_str().or(arguments["channel"].as_str());
            Some((to.map(|to| format!("to {to}")).unwrap_or_default(), arguments["body"].as_str()?))
        }
        Tool::Submit => Some((String::new(), arguments["report"].as_str()?)),
        _ => None,
    }
}

fn subject(arguments: &Value) -> String {
    match (SUBJECTS.iter().find_map(|key| arguments[key].as_str()), arguments) {
        (Some(subject), _) => subject.into(),
        (None, Value::Object(keys)) if keys.is_empty() => String::new(),
        (None, other) => other.to_string(),
    }
}

/// Lists the arguments, with strings as plain text and not escaped as JSON.
fn spelled_out(arguments: &Value) -> String {
    let words = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), String::from);
    match arguments {
        Value::Object(keys) if keys.is_empty() => "No arguments".into(),
        Value::Object(keys) => {
            let lines = keys.iter().map(|(key, value)| format!("{key}: {}", words(value)));
            lines.collect::<Vec<_>>().join("\n")
        }
        other => words(other),
    }
}
