//! The files from which coding CLIs take their own permissions, hooks and servers. Whoever writes
//! one can run commands unasked, the next time that a CLI starts there.

use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};
use tokio::sync::mpsc::{UnboundedReceiver, WeakUnboundedSender};
use volery_coders::{
    CliAction, CliCall, CliEvent, Launch, PermissionAnswer, TurnCommand, TurnOutcome,
};
use volery_config::risks::Readers;
use volery_core::Worktree;
use volery_project::git_tree;
use volery_project::trust::{self, Trust};
use volery_spec::AgentKind;
use volery_worktrees::Repo;

use super::TurnEvent;

pub(super) const CALL: &str = "load_settings";
/// No adapter numbers a question this high.
const QUESTION: u64 = u64::MAX;
const SHOWN_BYTES: u64 = 16 << 10;

/// Asks a person before a CLI starts among settings that an agent wrote, or that the user has not
/// trusted in this `root`. If they are refused, it starts without them where it can. `commands` leads
/// to `inbox`.
pub(super) async fn confirm(
    (root, tree): (&Path, Option<&Worktree>),
    launch: &mut Launch,
    (commands, inbox): (&WeakUnboundedSender<TurnCommand>, &mut UnboundedReceiver<TurnCommand>),
    emit: &impl Fn(TurnEvent),
) -> Result<(), TurnOutcome> {
    let failed = |error: &dyn std::error::Error| TurnOutcome::Failed(error.to_string());
    let Launch { kind, cwd, .. } = &*launch;
    let untrusted = trust::lacking_for_cli(root, cwd, kind).map_err(|error| failed(&error))?;
    let mut files: Map<_, _> =
        untrusted.iter().map(|risk| (risk.setting.clone(), risk.value.as_str().into())).collect();
    if let Some(tree) = tree {
        files.extend(uncommitted_settings(tree, kind).await.map_err(|error| failed(&error))?);
    }
    if files.is_empty() {
        return Ok(());
    }
    let names = files.keys().cloned().collect::<Vec<_>>().join(", ");
    let call = CliCall { name: CALL.into(), arguments: files.into() };
    emit(TurnEvent::Cli(CliEvent::PermissionRequested {
        question: QUESTION,
        call,
        action: CliAction::Other,
    }));
    let mut early = Vec::new();
    loop {
        match inbox.recv().await.ok_or(TurnOutcome::Interrupted)? {
            TurnCommand::Answer { answer: PermissionAnswer::Allow, .. } => {
                let granted = Trust::of(root).and_then(|mut it| it.grant(&untrusted));
                granted.map_err(|error| failed(&error))?;
                break;
            }
            TurnCommand::Answer { .. } if launch.ignore_project_settings() => {
                let text =
                    format!("it starts without the repository's settings, because of {names}");
                emit(TurnEvent::Cli(CliEvent::Notice(text)));
                break;
            }
            TurnCommand::Answer { answer: PermissionAnswer::Deny(why), .. } => {
                return Err(TurnOutcome::Failed(format!(
                    "it was not started, since an agent has changed {names}, or you have not trusted it. {why}"
                )));
            }
            other => early.push(other),
        }
    }
    let commands = commands.upgrade().ok_or(TurnOutcome::Interrupted)?;
    early
        .into_iter()
        .try_for_each(|command| commands.send(command))
        .map_err(|_| TurnOutcome::Interrupted)
}

/// The settings files in the worktree that the user did not commit, with their text.
async fn uncommitted_settings(
    tree: &Worktree,
    kind: &AgentKind,
) -> Result<Map<String, Value>, volery_worktrees::Error> {
    let paths = Repo::reopen(&tree.checkout).await?.foreign_paths(&git_tree(tree)).await?;
    let shown = |path: &Path| {
        let (file, mut bytes) = (tree.path.join(path), Vec::new());
        // A link is not followed: it could lead to a file that no journal should hold.
        let is_plain =
            file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= SHOWN_BYTES);
        match is_plain
            && std::fs::File::open(&file).and_then(|mut file| file.read_to_end(&mut bytes)).is_ok()
        {
            true => String::from_utf8_lossy(&bytes).into(),
            false => format!("(not shown; see {})", file.display()).into(),
        }
    };
    let settings =
        paths.iter().filter(|path| Readers::is_setting(path) || Readers::of(kind).load(path));
    Ok(settings.map(|path| (path.to_string_lossy().into(), shown(path))).collect())
}
