//! `volery undo` and a chat's `/undo`: show what would change, ask, and say what did.

use clap::Args;
use volery_runtime::for_user;
use volery_service::{Service, Undo, UndoAction, UndoTarget};
use volery_spec::text::one_line;

use crate::exit::{Exit, Failure};
use crate::output::{Output, note};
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
    undo(&service, &target, args.yes, context.output).await
}

pub async fn undo(
    service: &Service,
    target: &UndoTarget,
    yes: bool,
    output: Output,
) -> Result<Exit, Failure> {
    let plan = service.plan_undo(target).await?;
    let changes_files = plan.files().any(|file| file.action != UndoAction::Keep);
    if changes_files && !yes {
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
    let has_failed = done.files().any(|file| file.action == UndoAction::Failed);
    let is_listed = changes_files && !yes && !has_failed;
    output.one(&done, |done| {
        let redo = done.redo_event.unwrap_or_default();
        let outcome = match () {
            () if has_failed => {
                "Some files were not restored. Mend the cause, and undo again.".into()
            }
            () if changes_files => {
                format!("Undone. `volery undo --to {redo}` brings the changes back.")
            }
            () => "No file had to be changed.".into(),
        };
        if is_listed || done.workspaces.is_empty() {
            outcome
        } else {
            format!("{}\n{outcome}", listing(done))
        }
    })?;
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
}

fn listing(undo: &Undo) -> String {
    let agents: Vec<_> = undo.agents.iter().map(ToString::to_string).collect();
    let mut lines = Vec::from_iter(
        (!agents.is_empty()).then(|| format!("Changes by {}", one_line(&agents.join(", "), 200))),
    );
    for workspace in &undo.workspaces {
        lines.push(format!("In {}:", workspace.folder.display()));
        let mut files: Vec<_> = workspace.files.iter().collect();
        files.sort_by_key(|file| file.why.is_none());
        for file in files.iter().take(LISTED_FILES) {
            let verb = match file.action {
                UndoAction::Restore => "restore",
                UndoAction::Delete => "delete",
                UndoAction::Keep => "keep",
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
