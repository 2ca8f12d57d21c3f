//! `volery backlog plan`: follows a planner, and saves its draft.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use volery_config::Diagnostics;
use volery_core::Usage;
use volery_project::{EngineChoice, TaskView, cost};
use volery_service::{Draft, PlanOutcome, WaitArgs};
use volery_spec::text::shell_word;
use volery_spec::{AgentKind, TaskId};

use crate::exit::{Exit, Failure};
use crate::output::{Output, note};
use crate::show::indent;
use crate::tasks::{TargetProject, input, show, watch};

const RESUME: &str = "The same command takes it up again.";

#[derive(Debug, Args)]
pub struct PlanFlags {
    /// What the backlog is to achieve, or `-` to read that from stdin
    #[arg(allow_hyphen_values = true)]
    goal: String,
    /// The file to write. It must not exist
    #[arg(short, long, value_name = "FILE", default_value = "backlog.yaml", value_hint = clap::ValueHint::FilePath)]
    output: PathBuf,
    /// The coding CLI that plans, or `builtin` [default: `submit.agent`]
    #[arg(long, value_name = "KIND", value_parser = input::word::<AgentKind>)]
    agent: Option<AgentKind>,
    /// The model, by the name that the engine knows
    #[arg(long)]
    model: Option<String>,
}

#[derive(Serialize)]
struct Saved<'a> {
    task_id: &'a TaskId,
    /// `null` if it could not be written.
    file: Option<&'a Path>,
    yaml: &'a str,
    /// Why it does not load.
    diagnostics: Option<&'a Diagnostics>,
    usage: Usage,
}

pub async fn plan(
    output: Output,
    target: &TargetProject,
    flags: PlanFlags,
) -> Result<Exit, Failure> {
    let PlanFlags { goal, output: file, agent, model } = flags;
    check_writable(&file)?;
    let (goal, engine) = (input::objective(goal)?, EngineChoice { agent_kind: agent, model });
    let service = target.ready().await?;
    let mut planning = service.plan_backlog(goal, engine, file.clone()).await?;
    let id = planning.task.task_id.to_string();
    note(match planning.is_resumed {
        true => format!("{id} was already given this goal, and is taken up again."),
        false => format!("{id} is given to {}.", show::engine(&planning.task)),
    });
    let exit = loop {
        let args = WaitArgs { task_ids: vec![id.clone()], ..WaitArgs::default() };
        let Some(waited) = watch::watch(&service, args).await? else {
            note(RESUME);
            return Ok(Exit::Interrupted);
        };
        if !waited.done {
            waited.attention.iter().map(show::need).for_each(note);
            note(RESUME);
            return Ok(Exit::NeedsPerson);
        }
        let task = service.view()?.task(&id)?;
        match planning.judge().await? {
            PlanOutcome::SentBack => {
                note("The draft does not load, so it goes back to the planner.")
            }
            PlanOutcome::Drafted(draft) => break save(output, &file, &draft, &task)?,
            PlanOutcome::NoDraft(answer) => {
                // Once the task is removed, only its agent's name finds the history.
                let agent = service.view()?.task_named(&id)?.agent;
                tell_of_no_draft(output, &task, answer)?;
                note(format_args!("`volery history {agent}` shows what it did."));
                break Exit::Failed;
            }
        }
    };
    if let Err(error) = planning.clean_up().await {
        note(format_args!("warning: {error}"));
    }
    Ok(exit)
}

/// Finds out before any money is spent.
fn check_writable(file: &Path) -> Result<(), Failure> {
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let why = if file.symlink_metadata().is_ok() {
        "exists, and is never overwritten".into()
    } else if volery_config::backlog::is_checklist(file) {
        "would be read as a checklist, but the draft is YAML".into()
    } else if let Err(error) = tempfile::tempfile_in(folder) {
        format!("cannot be written: {}", error.kind())
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!("{} {why}. Name another file with `--output`", file.display())))
}

/// A draft that cannot be saved is printed, since it has been paid for.
fn save(output: Output, file: &Path, draft: &Draft, task: &TaskView) -> io::Result<Exit> {
    let written = File::create_new(file).and_then(|mut new| {
        new.write_all(draft.yaml.as_bytes())?;
        new.sync_all()
    });
    if output.json {
        let saved = Saved {
            task_id: &task.task_id,
            file: written.is_ok().then_some(file),
            yaml: &draft.yaml,
            diagnostics: draft.loaded.as_ref().err(),
            usage: task.usage,
        };
        output.one(&saved, |_| String::new())?;
    } else if written.is_err() {
        output.document(&draft.yaml)?;
    }
    let name = file.to_string_lossy();
    let run = format!("`volery backlog run {} --unattended`", shell_word(&name));
    let spent = (task.usage.total() > 0).then(|| format!(" Cost: {}.", cost(task.usage)));
    let spent = spent.unwrap_or_default();
    note(match (&written, &draft.loaded) {
        (Err(error), _) => format!("error: cannot write {name}: {error}. The draft is on stdout."),
        (Ok(()), Err(problems)) => format!(
            "{problems}\n\nWrote {name}, but the planner did not mend that.{spent}\nNext: mend it, and run {run}."
        ),
        (Ok(()), Ok(count)) => {
            let tasks = if *count == 1 { "task" } else { "tasks" };
            format!(
                "Wrote {name}, with {count} {tasks}.{spent}\nNext: read and edit it, and run {run}."
            )
        }
    });
    Ok(if written.is_ok() && draft.loaded.is_ok() { Exit::Done } else { Exit::Failed })
}

fn tell_of_no_draft(output: Output, task: &TaskView, answer: Option<String>) -> io::Result<()> {
    match answer {
        _ if output.json => output.one(task, |_| String::new())?,
        Some(answer) => output.document(&answer)?,
        None => {}
    }
    let why = task.summary.clone().unwrap_or(task.status.to_string());
    note(format_args!("error: the planner made no draft:{}", indent(&why, "    ")));
    Ok(())
}
