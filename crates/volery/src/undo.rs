//! `volery undo`: shows what would change, asks, and says what did.

use clap::Args;
use volery_runtime::for_user;
use volery_service::{Undo, UndoAction, UndoTarget};
use volery_spec::text::one_line;

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::prompt::{ApprovalPrompt, confirm};

/// `--json` has them all.
const LISTED_FILES: usize = 200;

#[derive(Debug, Args)]
pub struct UndoArgs {
    /// Take back all that agents changed after this event, by its number in `volery events`
    #[arg(long, value_name = "EVENT")]
    to: Option<u64>,
    /// Take back the last turn of this agent, chat or task [default: whichever changed files last]
    #[arg(long, value_name = "ID", conflicts_with = "to")]
    agent: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn command(context: &Context, args: UndoArgs) -> Result<Exit, Failure> {
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("an agent cannot undo changes; only the user can"));
    }
    let service = for_user(&context.project()?);
    let agent = args.agent.map(|written| service.view()?.agent_named(&written)).transpose()?;
    let target = args.to.map_or(UndoTarget::LastTurn(agent), UndoTarget::To);
    let plan = service.plan_undo(&target).await?;
    let (asks, output) = (changes_files(&plan) && !args.yes, context.output);
    if asks {
        if !ApprovalPrompt::default().can_ask() {
            output.one(&plan, listing)?;
            note("Nothing was changed. Add `--yes` to undo this.");
            return Ok(Exit::NeedsPerson);
        }
        note(listing(&plan));
        if !confirm("Undo this?").await {
            note("Nothing was changed.");
            return Ok(Exit::NeedsPerson);
        }
    }
    let done = service.undo(&plan).await?;
    output.one(&done, if asks && !has_failed(&done) { outcome } else { account })?;
    Ok(if has_failed(&done) { Exit::Failed } else { Exit::Done })
}

/// What an undo did to each file, and how to take it back.
pub fn account(done: &Undo) -> String {
    match done.workspaces.is_empty() {
        true => outcome(done),
        false => format!("{}\n{}", listing(done), outcome(done)),
    }
}

fn changes_files(undo: &Undo) -> bool {
    undo.files().any(|file| !matches!(file.action, UndoAction::Keep | UndoAction::Lost))
}

fn has_failed(undo: &Undo) -> bool {
    undo.files().any(|file| file.action == UndoAction::Failed)
}

fn outcome(done: &Undo) -> String {
    match done.redo_event.filter(|_| changes_files(done)) {
        _ if has_failed(done) => {
            "Some files were not restored. Mend the cause, and undo again.".into()
        }
        Some(event) => format!("Undone. `volery undo --to {event}` brings the changes back."),
        None => "No file was changed.".into(),
    }
}

fn listing(undo: &Undo) -> String {
    let agents: Vec<_> = undo.agents.iter().map(ToString::to_string).collect();
    let mut lines = Vec::from_iter(
        (!agents.is_empty()).then(|| format!("Changes by {}", one_line(&agents.join(", "), 200))),
    );
    if undo.skips_later_turns {
        lines.push(
            "These are from an earlier turn. The last one changed nothing that checkpoints hold."
                .into(),
        );
    }
    for workspace in &undo.workspaces {
        lines.push(format!("In {}:", workspace.folder.display()));
        let mut files: Vec<_> = workspace.files.iter().collect();
        files.sort_by_key(|file| file.why.is_none());
        for file in files.iter().take(LISTED_FILES) {
            let verb = match file.action {
                UndoAction::Restore => "restore",
                UndoAction::Delete => "delete",
                UndoAction::Keep => "keep",
                UndoAction::Lost => "lost",
                UndoAction::Failed => "failed",
            };
            let why = file.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            lines.push(format!(
                "  {verb:<8} {}{why}",
                file.path.replace(char::is_control, "\u{FFFD}")
            ));
        }
        let more = files.len().checked_sub(LISTED_FILES).filter(|more| *more > 0);
        lines.extend(more.map(|more| format!("  and {more} more, which `--json` lists")));
    }
    lines.join("\n")
}
