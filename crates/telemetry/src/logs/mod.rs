//! Structured logs on stderr, through `tracing`.

mod events;
mod format;

pub use events::record;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;

use self::format::{Escaped, JsonFormat};
use volery_spec::Invalid;

const OWN: &str = "volery";

/// Does nothing unless the environment asks for logs.
pub fn start() {
    let wanted = filter().and_then(|filter| filter.map(|it| Ok((it, is_json()?))).transpose());
    let (filter, is_json) = match wanted {
        Ok(Some(wanted)) => wanted,
        Ok(None) => return,
        Err(why) => return crate::warn(&format!("{why}. Logs are off.")),
    };
    // Libraries log headers and bodies, which can hold keys, so their events are dropped whatever
    // the filter says.
    let own = filter_fn(|event| event.target().starts_with(OWN));
    let registry = tracing_subscriber::registry().with(filter).with(own);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Escaped).log_internal_errors(false);
    let _ = match is_json {
        true => {
            tracing::subscriber::set_global_default(registry.with(lines.event_format(JsonFormat)))
        }
        false => tracing::subscriber::set_global_default(registry.with(lines)),
    };
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty())
}

fn filter() -> Result<Option<Targets>, Invalid> {
    const LEVELS: &str = "`error`, `warn`, `info`, `debug` or `trace`";
    if let Some(text) = variable("VOLERY_LOG") {
        // A misspelt level would pass for a target.
        let is_own = |filter: &Targets| filter.iter().all(|(target, _)| target.starts_with(OWN));
        return text.parse().ok().filter(is_own).map(Some).ok_or(format!(
            "VOLERY_LOG is `{text}`, and must be {LEVELS}, or a list like `warn,volery::model=debug`"
        ).into());
    }
    let Some(text) = variable("OPENHERON_LOG_LEVEL") else { return Ok(None) };
    let level = text.replace("warning", "warn").parse::<LevelFilter>();
    let level =
        level.map_err(|_| format!("OPENHERON_LOG_LEVEL is `{text}`, and must be {LEVELS}"))?;
    Ok(Some(Targets::new().with_default(level)))
}

fn is_json() -> Result<bool, Invalid> {
    match variable("VOLERY_LOG_FORMAT").as_deref() {
        None | Some("text") => Ok(false),
        Some("json") => Ok(true),
        Some(other) => {
            Err(format!("VOLERY_LOG_FORMAT is `{other}`, and must be `text` or `json`").into())
        }
    }
}
