//! `volery export` and `volery replay`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use volery_admin::replay::{self, Exported, Replayed, Tried};
use volery_config::{Loaded, Source};
use volery_project::Error;
use volery_sandbox::DraftFile;
use volery_spec::text::{one_line, shell_word};

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;

const LIST_CHARS: usize = 2000;

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// The file to write, or `-` for stdout [default: NAME.volery.jsonl]
    file: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Debug, Args)]
pub struct ReplayArgs {
    /// A file from `volery export`, or `-` for stdin [default: the project's own journal]
    file: Option<PathBuf>,
    /// Replay under this project file or folder, and show the first request that differs [default:
    /// the project's files]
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
            return Err(Failure::usage(format!(
                "{shown} is not a regular file. Name one, or `-` for stdout"
            )));
        }
        Ok(_) if !args.force => {
            return Err(Failure::usage(format!("{shown} exists. Pass --force to replace it.")));
        }
        _ => {}
    }
    let failed = |source| Error::File { path: path.clone(), source };
    // The file has mode 0600, and gets its final name only once it is complete.
    let folder = context.cwd.join(path.parent().unwrap_or(&path));
    let draft = DraftFile::new_in(&folder, 0o600).map_err(|error| failed(error.kind().into()))?;
    let exported = replay::export(&dir, &path, draft.file())?;
    draft.file().sync_all().map_err(failed)?;
    let kept = if args.force { draft.replace(&path) } else { draft.keep_as(&path) };
    kept.map_err(failed)?;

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
        "Known secrets are hidden. The file holds every prompt, reply and tool result, so read it before you share it.",
    );
    Ok(())
}

fn warn(exported: &Exported) {
    if let Some(event) = exported.differs_at {
        note(format_args!(
            "warning: when this version of Volery replays the run, it differs at event {event}."
        ));
    }
}

pub fn command(context: &Context, args: ReplayArgs) -> Result<Exit, Failure> {
    let source = match args.config {
        None => None,
        Some(Some(path)) if replay::is_export(&path) => {
            let path = shell_word(&path.to_string_lossy());
            return Err(Failure::usage(format!(
                "{path} is an export, not a configuration. Name it first: `volery replay {path} --config`"
            )));
        }
        Some(Some(path)) => Some(Source::at(context.cwd.join(path))),
        // An export has no project, and needs no state folder.
        Some(None) if args.file.is_some() => Some(Source::at(context.cwd.clone())),
        Some(None) => Some(context.source(None)?),
    };
    let config = source.as_ref().map(replay::load_config).transpose()?;
    let replayed = match &args.file {
        Some(path) => replay_file(path, config.as_ref())?,
        None => replay::project(&context.project()?, config.as_ref())?,
    };
    let printed = context.output.one(&replayed, words);
    // A closed pipe counts as success, so check for a difference before returning that error.
    if !replayed.same {
        return Ok(Exit::Failed);
    }
    Ok(printed.map(|()| Exit::Done)?)
}

fn replay_file(path: &Path, config: Option<&Loaded>) -> Result<Replayed, Failure> {
    let (name, file) = match path == Path::new("-") {
        true => (Path::new("stdin"), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        false => (path, File::open(path)),
    };
    let file = file.map_err(|error| Failure::usage(format!("{}: {error}", name.display())))?;
    // A replay under another configuration reads the export twice, which a pipe does not allow.
    if config.is_none() || file.metadata()?.is_file() {
        return Ok(replay::file(name, file, config)?);
    }
    Ok(replay::file(name, Spool { pipe: Some(file), copy: tempfile::tempfile()? }, config)?)
}

/// Makes a pipe seekable by copying what is read to a file. After a seek, only the copy is read.
struct Spool {
    pipe: Option<File>,
    copy: File,
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(pipe) = &mut self.pipe else { return self.copy.read(buffer) };
        let count = pipe.read(buffer)?;
        self.copy.write_all(&buffer[..count])?;
        Ok(count)
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.pipe = None;
        self.copy.seek(to)
    }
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
            _ if changed.is_empty() && hidden.is_empty() => "The configuration is as it was recorded.".into(),
            _ if changed.is_empty() => "No setting differs, as far as it can be compared.".into(),
            Some(_) => format!("Changed: {}", list(changed)),
            None => format!(
                "Changed, with no effect on the {requests_compared} requests of this run: {}\n\
                 A replay runs no tools, MCP servers or commands, so it cannot show how a change affects them.",
                list(changed)
            ),
        });
        if !hidden.is_empty() {
            lines.push(format!("Secrets and unset URLs are not compared, in: {}", list(hidden)));
        }
    }
    lines.join("\n")
}
