//! `volery export` and `volery replay`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tempfile::NamedTempFile;
use volery_config::Source;
use volery_runtime::Error;
use volery_runtime::replay::{self, Exported, Replayed, Tried};
use volery_spec::text::{one_line, shell_word};

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;

const LIST_CHARS: usize = 2000;

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// Where to write it, or `-` for stdout [default: NAME.volery.jsonl]
    file: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Debug, Args)]
pub struct ReplayArgs {
    /// What `volery export` wrote [default: the project's own journal]
    file: Option<PathBuf>,
    /// Show the first request that this project file or folder alters [default: the project's files]
    #[arg(long, value_name = "CONFIG")]
    config: Option<Option<PathBuf>>,
}

pub fn export(context: &Context, args: ExportArgs) -> Result<(), Failure> {
    let dir = context.project()?;
    let path = args.file.unwrap_or_else(|| replay::file_name(&dir).into());
    if path == Path::new("-") {
        return match replay::export(&dir, Path::new("stdout"), io::stdout().lock()) {
            Err(Error::File { source, .. }) if source.kind() == ErrorKind::BrokenPipe => Ok(()),
            exported => Ok(exported.map(|exported| warn(&exported))?),
        };
    }
    let shown = path.display();
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() => {
            return Err(Failure::usage(format!("{shown} is not a plain file; name one, or `-`")));
        }
        Ok(_) if !args.force => {
            return Err(Failure::usage(format!("{shown} exists. Pass --force to replace it.")));
        }
        _ => {}
    }
    let failed = |source| Error::File { path: path.clone(), source };
    // It has mode 0600, and gets its name only when it is whole.
    let folder = context.cwd.join(path.parent().unwrap_or(&path));
    let draft = NamedTempFile::new_in(folder).map_err(|error| failed(error.kind().into()))?;
    let exported = replay::export(&dir, &path, draft.as_file())?;
    draft.as_file().sync_all().map_err(failed)?;
    let kept = if args.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
    kept.map_err(|lost| failed(lost.error))?;

    warn(&exported);
    let words = format!(
        "Wrote the {} events of {} to {shown}. `volery replay {}` replays them.",
        exported.events,
        dir.name(),
        shell_word(&shown.to_string())
    );
    let mut result = json!(exported);
    (result["project"], result["file"]) = (dir.name().into(), shown.to_string().into());
    context.output.one(&result, |_| words.clone())?;
    note(
        "Known secrets are hidden. It holds every prompt, reply and tool result, so read it before you share it.",
    );
    Ok(())
}

fn warn(exported: &Exported) {
    if let Some(event) = exported.differs_at {
        note(format_args!("warning: a replay of it by this version differs at event {event}."));
    }
}

pub fn command(context: &Context, args: ReplayArgs) -> Result<Exit, Failure> {
    let source = match args.config {
        None => None,
        Some(Some(path)) => Some(Source::at(context.cwd.join(path))),
        // An export has no project, and needs no state folder.
        Some(None) if args.file.is_some() => Some(Source::at(context.cwd.clone())),
        Some(None) => Some(context.source(None)?),
    };
    let config = source.as_ref().map(replay::load_config).transpose()?;
    let replayed = match &args.file {
        Some(path) => {
            let unreadable = |error| Failure::usage(format!("{}: {error}", path.display()));
            replay::file(path, File::open(path).map_err(unreadable)?, config.as_ref())?
        }
        None => replay::project(&context.project()?, config.as_ref())?,
    };
    let printed = context.output.one(&replayed, words);
    // A reader that has left must not turn a difference into a success.
    if !replayed.same {
        return Ok(Exit::Failed);
    }
    Ok(printed.map(|()| Exit::Done)?)
}

fn words(replayed: &Replayed) -> String {
    let Replayed { project, events, replayed_by, difference, .. } = replayed;
    let versions = Vec::from_iter(replayed.recorded_by.iter().map(String::as_str)).join(" and ");
    let recorder = match replayed.is_recording_version {
        true => format!("It was recorded by this version of Volery, {replayed_by}."),
        false => format!("It was recorded by Volery {versions}, and this is {replayed_by}."),
    };
    let mut lines = Vec::new();
    match (difference, &replayed.config) {
        (Some(difference), Some(_)) => lines.push(difference.to_string()),
        (Some(difference), None) => {
            lines.extend([difference.to_string(), recorder]);
            lines.extend(replayed.damage.clone());
        }
        (None, None) => lines.extend([
            format!("Replayed the {events} events of {project}: each decision is the same."),
            recorder,
        ]),
        (None, Some(_)) => lines.push(format!(
            "Replayed the {events} events of {project}: no request or decision differs."
        )),
    }
    if let Some(Tried { changed, hidden, requests_compared }) = &replayed.config {
        let list = |keys: &[String]| one_line(&keys.join(", "), LIST_CHARS);
        lines.push(match difference {
            _ if changed.is_empty() => "The configuration is as it was recorded.".into(),
            Some(_) => format!("Changed: {}", list(changed)),
            None => format!(
                "Changed, with no effect on the {requests_compared} requests of this run: {}\n\
                 Tools, MCP servers and commands are not run, so what a change does to them is not seen.",
                list(changed)
            ),
        });
        if !hidden.is_empty() {
            lines.push(format!("Secrets and unset URLs are not compared, in: {}", list(hidden)));
        }
    }
    lines.join("\n")
}
