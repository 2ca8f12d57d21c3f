//! Validates an edit of a config file, and saves it.

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Mutex;
use volery_config::{Diagnostic, Diagnostics, DraftCheck, Loaded, plain_text};
use volery_project::{ProjectDir, View, trust};
use volery_spec::text::head;

use super::location::{FILE_BYTES, FileLocation};
use super::{HIDDEN, load_with, on_disk, revision};
use crate::{Code, Problem, setup};

/// Makes the check of a revision and the write atomic, among this server's clients.
static SAVING: Mutex<()> = Mutex::const_new(());

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Verdict")]
pub(crate) struct Validation {
    /// Whether a save would be accepted.
    valid: bool,
    /// The errors and notices of the whole project.
    diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Saved {
    /// `null` once the file is deleted.
    revision: Option<String>,
    /// Whether the saved files are the configuration in force.
    applied: bool,
    /// Why the saved files are not in force.
    held_because: Option<String>,
    /// The approval that the change waits for, if an agent may have changed the files too.
    approval: Option<String>,
    /// Whether a limit has paused work. That work waits for `run`, even if this save raised the
    /// limit.
    needs_resume: bool,
    notices: Vec<Diagnostic>,
}

struct CheckedEdit {
    secrets: Vec<Diagnostic>,
    outcome: Result<Loaded, Diagnostics>,
}

fn editable(dir: &ProjectDir, path: &str) -> Result<FileLocation, Problem> {
    let location = FileLocation::of(&dir.origin()?, path)?;
    if !location.file.editable {
        let why = format!("section \"{}\" is not editable", location.file.section);
        let remedy = "Edit the file on the server's machine, and restart `volery serve`.";
        return Err(Problem::new(Code::PermissionDenied, why).remedy(remedy));
    }
    Ok(location)
}

fn check_edit(
    dir: &ProjectDir,
    location: &FileLocation,
    content: Option<&str>,
) -> Result<CheckedEdit, Problem> {
    let text = content.map(plain_text);
    let written = text.as_deref().unwrap_or_default();
    if written.len() > FILE_BYTES {
        return Err(Problem::new(Code::TooLarge, "a config file cannot be larger than 1 MiB"));
    } else if written.contains('\0') {
        return Err(Problem::invalid("the content holds a NUL character"));
    }
    let DraftCheck { outcome, secrets } = load_with(dir, location, text.as_deref())?;
    let hidden = written.match_indices(HIDDEN).map(|(at, _)| at);
    let starts = secrets.iter().map(|secret| secret.start).chain(hidden).take(50);
    let mut lines: Vec<_> = starts.map(|at| head(written, at).matches('\n').count() + 1).collect();
    lines.sort_unstable();
    lines.dedup();
    let refusal = |line| {
        let message = "a literal secret cannot be saved: secrets do not belong in the repository";
        let help = "write `${VARIABLE}` or `@file:/path` in its place";
        Diagnostic::error(&location.file.path, line, message, help)
    };
    Ok(CheckedEdit { secrets: lines.into_iter().map(refusal).collect(), outcome })
}

pub(crate) fn validate(dir: &ProjectDir, path: &str, content: &str) -> Result<Validation, Problem> {
    let CheckedEdit { secrets, outcome } = check_edit(dir, &editable(dir, path)?, Some(content))?;
    let valid = secrets.is_empty() && outcome.is_ok();
    let others = outcome.map_or_else(|errors| errors, |loaded| loaded.notices);
    Ok(Validation {
        valid,
        diagnostics: secrets.into_iter().chain(others.iter().cloned()).collect(),
    })
}

/// `content` is `None` for a deletion, and `base` for a new file.
pub(crate) async fn save(
    dir: &ProjectDir,
    path: &str,
    content: Option<&str>,
    base: Option<&str>,
) -> Result<Saved, Problem> {
    let location = editable(dir, path)?;
    let _saving = SAVING.lock().await;
    if content.is_none() && !location.exists() {
        location.read()?;
        return Err(Problem::missing("config file", path));
    }
    unchanged(&location, base)?;
    let before = on_disk(dir);
    let CheckedEdit { secrets, outcome } = check_edit(dir, &location, content)?;
    if let Some(line) = secrets.first().and_then(|first| first.line) {
        let why = format!(
            "line {line} holds a literal secret, and secrets do not belong in the repository"
        );
        return Err(Problem::new(Code::LiteralSecret, why));
    }
    let edited = outcome?;
    // If an agent may have changed the files, reload them before the edit. That clears the
    // suspicion if they still match the pinned configuration.
    if View::open(dir)?.project()?.head().is_config_suspect {
        let _ = setup::reload(dir).await;
    }
    let old = unchanged(&location, base)?;
    let new = content.map(|content| in_original_style(content, old.as_deref()));
    match &new {
        _ if new == old => {}
        Some(new) => location.write(new)?,
        None => location.remove()?,
    }
    // The user's own edit is trusted. If the files did not load before, it cannot be told apart
    // from what was there, so nothing is.
    if let Some(before) = before {
        trust::grant_edit(&before, &edited)?;
    }
    let outcome = setup::reload(dir).await;
    let notices = outcome.iter().flat_map(|it| it.notices.clone()).collect();
    let (approval, held_because) = match outcome {
        Ok(outcome) if outcome.applied => (None, None),
        Ok(outcome) if outcome.approval.is_none() => {
            (None, Some("the files hold a change that you denied".into()))
        }
        Ok(outcome) => (
            outcome.approval,
            Some(
                "an agent may have changed the files too, so all changes wait for approval".into(),
            ),
        ),
        Err(problem) => (None, Some(problem.message)),
    };
    Ok(Saved {
        revision: new.as_deref().map(revision),
        applied: held_because.is_none(),
        held_because,
        approval,
        needs_resume: !View::open(dir)?.status(false)?.limits_reached.is_empty(),
        notices,
    })
}

/// Returns the file's text, or a conflict if it is no longer at this revision.
fn unchanged(location: &FileLocation, base: Option<&str>) -> Result<Option<String>, Problem> {
    let stored = location.read()?;
    let why = match (stored.as_deref().map(revision), base) {
        (now, base) if now.as_deref() == base => return Ok(stored),
        (None, _) => "has been deleted since you read it",
        (Some(_), None) => "exists, so a change needs its `base_revision`",
        (Some(_), Some(_)) => "has changed since you read it",
    };
    Err(Problem::new(Code::EditConflict, format!("`{}` {why}", location.file.path)))
}

/// Gives the content the byte order mark and the line ends of the file that it replaces.
fn in_original_style(content: &str, old: Option<&str>) -> String {
    let Some(old) = old else { return content.into() };
    let text = plain_text(content);
    if text == plain_text(old) {
        return old.into();
    }
    let mark = if old.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let is_crlf = 2 * old.matches("\r\n").count() > old.matches('\n').count();
    format!("{mark}{}", if is_crlf { text.replace('\n', "\r\n") } else { text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_byte_order_mark_and_the_usual_line_ends_of_its_file() {
        let saved = |old| in_original_style("a\nc\n", Some(old));
        assert_eq!(saved("\u{feff}a\r\nb\r\n"), "\u{feff}a\r\nc\r\n");
        assert_eq!(saved("a\r\nb\nb\n"), "a\nc\n");
        assert_eq!(saved("a\r\nc\n"), "a\r\nc\n", "an unchanged text keeps its mixed line ends");
    }
}
