//! Values on the command line, and text from stdin.

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use volery_project::TaskTimeout;
use volery_spec::{Invalid, Span};

use crate::exit::Failure;

const STDIN_BYTES: u64 = 1 << 20;

/// Returns the argument, or the text on stdin if the argument is `-`.
pub fn text(written: String) -> Result<String, Failure> {
    if written != "-" {
        return Ok(written);
    }
    let mut bytes = Vec::new();
    if io::stdin().take(STDIN_BYTES + 1).read_to_end(&mut bytes)? as u64 > STDIN_BYTES {
        return Err(Failure::usage(
            "stdin holds more than 1 MiB. Put the text in a file, and tell the agent its path",
        ));
    }
    let text = String::from_utf8(bytes).map_err(|_| Failure::usage("stdin is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Parses a name, or an enum's variant as JSON spells it.
pub fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_str(text)
}

pub fn span(text: &str) -> Result<TaskTimeout, Invalid> {
    match text {
        "none" => Ok(TaskTimeout::Never),
        _ => Ok(text
            .parse()
            .map(|Span(millis)| TaskTimeout::Millis(millis))
            .map_err(|what| format!("give `none`, or {what}"))?),
    }
}

pub fn millis(text: &str) -> Result<TaskTimeout, &'static str> {
    match text {
        "null" => Ok(TaskTimeout::Never),
        _ => text.parse().map(TaskTimeout::Millis).map_err(|_| "give a whole number, or `null`"),
    }
}

/// Parses a JSON Schema, or reads one from the file that the text names.
pub fn schema(text: &str) -> Result<volery_service::Object, Invalid> {
    let json = match text.trim_start().starts_with('{') {
        true => text.into(),
        false => std::fs::read_to_string(text).map_err(|error| error.to_string())?,
    };
    serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not a JSON object: {error}").into())
}

/// An objective may start with a dash, but a mistyped option must not start a paid task.
pub fn objective(written: String) -> Result<String, Failure> {
    let word = written.strip_prefix("--").map(|rest| rest.split('=').next().unwrap_or(rest));
    let is_option = word
        .is_some_and(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
    if is_option && std::env::args_os().all(|argument| argument != "--") {
        let option = word.unwrap_or_default();
        return Err(Failure::usage(format!(
            "there is no option `--{option}`. If that starts the objective, put `--` before it"
        )));
    }
    text(written)
}
