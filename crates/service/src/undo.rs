//! Takes agents' changes to files back. `docs/guides/undo.md` is the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use volery_checkpoints::{
    Change, Checkpointer, History, Locked, ObjectId, Obstacle, Reversal, Step, Store, TreeNode,
};
use volery_core::{Agent, Author, ChatChange, Turn, Undone};
use volery_project::{Command, Error, wording};
use volery_spec::AgentId;
use volery_spec::secret_files::secrecy;

use crate::{Service, forbidden, invalid, not_now};

const LARGEST_DIFFED: usize = 1 << 20;

#[derive(Debug, Clone)]
pub enum UndoTarget {
    /// The last turn that changed files, of this agent, chat or task, or of any.
    LastTurn(Option<AgentId>),
    /// All that agents did after this event.
    To(u64),
}

/// What an undo would do, or did.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Undo {
    /// Whose changes these are.
    pub agents: BTreeSet<AgentId>,
    pub workspaces: Vec<WorkspaceUndo>,
    /// Once it is done, undoing to this event brings the changes back.
    pub redo_event: Option<u64>,
    #[serde(skip)]
    undone: Undone,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct WorkspaceUndo {
    pub folder: PathBuf,
    pub files: Vec<FileUndo>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct FileUndo {
    pub path: String,
    pub action: UndoAction,
    /// Why it is kept, or why it failed.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoAction {
    Restore,
    Delete,
    Keep,
    Failed,
}

/// A project's workspaces that still exist, each with its checkpoints.
struct Workspaces {
    store: Arc<Store>,
    checkout: PathBuf,
    histories: BTreeMap<PathBuf, History>,
}

impl Undo {
    pub fn files(&self) -> impl Iterator<Item = &FileUndo> {
        self.workspaces.iter().flat_map(|it| &it.files)
    }
}

impl Service {
    /// What an undo would do now. It changes no file.
    pub async fn plan_undo(&self, target: &UndoTarget) -> Result<Undo, Error> {
        let all = self.workspaces().await?;
        let undone = match target {
            UndoTarget::To(event) if (1..=self.view()?.last_seq()?).contains(event) => {
                Undone::After(*event)
            }
            UndoTarget::To(event) => {
                return Err(invalid(format!(
                    "there is no event {event}; `volery events` lists them"
                )));
            }
            UndoTarget::LastTurn(agent) => Undone::Turn(all.last_turn(agent.as_ref())?.activation),
        };
        self.work_through(&all, undone, false).await
    }

    /// Carries out a plan, unless the files have changed so that it would now do something else.
    pub async fn undo(&self, plan: &Undo) -> Result<Undo, Error> {
        let all = self.workspaces().await?;
        if self.work_through(&all, plan.undone, false).await?.workspaces != plan.workspaces {
            return Err(not_now(
                "the files have changed meanwhile, so nothing was undone; ask again",
            ));
        }
        let redo_event = Some(self.view()?.last_seq()?);
        let done = Undo { redo_event, ..self.work_through(&all, plan.undone, true).await? };
        self.tell_agents(&done).await?;
        Ok(done)
    }

    /// They would otherwise go on as if their changes were there.
    async fn tell_agents(&self, done: &Undo) -> Result<(), Error> {
        let changed = done.files().filter(|file| file.why.is_none());
        let Some(note) = wording::chat::undone(changed.map(|file| file.path.as_str())) else {
            return Ok(());
        };
        let project = self.view()?.project()?;
        for agent in done.agents.iter().filter(|id| project.agent(id.as_str()).is_some()) {
            let note = ChatChange::Note(note.clone());
            self.connector.commit(Command::ChangeChat(agent.clone(), note)).await?;
        }
        Ok(())
    }

    /// What an agent, a chat or a task has changed and still stands, as a unified diff.
    pub async fn changes_of(&self, agent: &AgentId) -> Result<String, Error> {
        let (all, mut diff) = (self.workspaces().await?, String::new());
        for (name, history) in &all.histories {
            let is_own = |step: &&Step| step.by.turn().is_some_and(|turn| turn.agent == *agent);
            let steps: Vec<_> = history.standing().filter(is_own).collect();
            if steps.is_empty() {
                continue;
            }
            let tree = self.workspace(&all, name).lock()?.look()?;
            let Reversal { changes, kept } = Reversal::of(&steps, tree, &all.store)?;
            for Change { path, old, new } in changes.iter().filter(|it| !it.is_of_folder()) {
                if secrecy(path).is_some() {
                    diff += &format!("{} is not shown: it may hold a secret\n", path.display());
                    continue;
                }
                let [before, after] = [new, old].map(|node| as_text(node.as_ref(), &all.store));
                diff += &volery_tools::unified(
                    &path.to_string_lossy(),
                    before?.as_deref(),
                    after?.as_deref(),
                );
            }
            for (path, why) in kept {
                diff += &format!("{} is not shown: {}\n", path.display(), reason(why));
            }
        }
        Ok(diff)
    }

    /// First records what any work that was cut short has left.
    async fn workspaces(&self) -> Result<Workspaces, Error> {
        if !self.is_person() {
            return Err(forbidden("only the user can undo changes"));
        }
        let mut all = Workspaces {
            store: self.dir.checkpoints(),
            checkout: self.top()?,
            histories: BTreeMap::new(),
        };
        for name in self.view()?.checkpoints()?.keys() {
            let mut workspace = self.workspace(&all, name);
            if workspace.has_abandoned_work() {
                self.record(&mut workspace.lock()?, None).await?;
            }
        }
        let mut histories = self.view()?.checkpoints()?;
        histories.retain(|name, _| self.workspace(&all, name).root().is_dir());
        all.histories = histories;
        Ok(all)
    }

    fn workspace(&self, all: &Workspaces, name: &Path) -> Checkpointer {
        self.dir.workspace(&all.store, name, &all.checkout)
    }

    /// Takes a checkpoint, and returns its files.
    async fn record(
        &self,
        locked: &mut Locked<'_>,
        by: Option<&Author>,
    ) -> Result<ObjectId, Error> {
        let mut taken = locked.take(by)?;
        if let Some(checkpoint) = taken.checkpoint.take() {
            self.connector.commit(Command::Checkpoint(checkpoint)).await?;
        }
        let tree = taken.tree;
        taken.recorded();
        Ok(tree)
    }

    /// An agent in mid-turn would go on as if its changes were there.
    fn check_at_rest(&self, agents: &BTreeSet<AgentId>) -> Result<(), Error> {
        let project = self.view()?.project()?;
        let is_at_work = |id: &&AgentId| {
            project
                .agent(id.as_str())
                .and_then(Agent::activation)
                .is_some_and(|it| !it.is_blocked())
        };
        match agents.iter().find(is_at_work).filter(|_| project.head().hosted) {
            Some(id) => Err(not_now(format!("{id} is at work; wait for it, or stop it first"))),
            None => Ok(()),
        }
    }

    async fn work_through(
        &self,
        all: &Workspaces,
        undone: Undone,
        writes: bool,
    ) -> Result<Undo, Error> {
        let mut undo =
            Undo { agents: BTreeSet::new(), workspaces: Vec::new(), redo_event: None, undone };
        for (name, history) in &all.histories {
            let steps = steps_of(history, undone);
            if steps.is_empty() {
                continue;
            }
            undo.agents.extend(steps.iter().filter_map(|step| Some(step.by.turn()?.agent.clone())));
            let mut workspace = self.workspace(all, name);
            let folder = workspace.root().to_owned();
            let mut locked = workspace.lock()?;
            if locked.is_busy()? {
                let folder = folder.display();
                return Err(not_now(format!(
                    "an agent is changing {folder}; wait for it, or stop it first"
                )));
            }
            let tree =
                if writes { self.record(&mut locked, None).await? } else { locked.look()? };
            let (reversal, mut failures) = (Reversal::of(&steps, tree, &all.store)?, Vec::new());
            if writes {
                // Only now, since the commit has cleared what a killed process left marked as running.
                self.check_at_rest(&undo.agents)?;
                let marker = locked.mark(&Author::Undo(Undone::Part))?;
                failures = locked.restore(&reversal.changes, Some(&marker))?;
                let extent = if failures.is_empty() { undone } else { Undone::Part };
                self.record(&mut locked, Some(&Author::Undo(extent))).await?;
                marker.remove();
            }
            let files = listed(reversal, failures);
            undo.workspaces.extend((!files.is_empty()).then_some(WorkspaceUndo { folder, files }));
        }
        Ok(undo)
    }
}

impl Workspaces {
    fn last_turn(&self, agent: Option<&AgentId>) -> Result<&Turn, Error> {
        let standing = self.histories.values().flat_map(History::standing);
        let turns = standing.filter_map(|step| Some((step.seq, step.by.turn()?)));
        let turns: BTreeMap<_, _> =
            turns.filter(|(_, turn)| agent.is_none_or(|it| turn.agent == *it)).collect();
        let mut tried = BTreeSet::new();
        for turn in turns.into_values().rev().filter(|turn| tried.insert(turn.activation)) {
            for history in self.histories.values() {
                if Step::amount_to_change(
                    &steps_of(history, Undone::Turn(turn.activation)),
                    &self.store,
                )? {
                    return Ok(turn);
                }
            }
        }
        Err(not_now("there is nothing to undo"))
    }
}

/// Newest first.
fn steps_of(history: &History, undone: Undone) -> Vec<&Step> {
    match undone {
        Undone::After(event) => history.after(event).collect(),
        Undone::Turn(activation) => {
            let is_of_turn =
                |step: &&Step| step.by.turn().is_some_and(|it| it.activation == activation);
            history.standing().filter(is_of_turn).collect()
        }
        Undone::Part => Vec::new(),
    }
}

/// A folder is listed only if nothing in it is.
fn listed(
    Reversal { changes, kept }: Reversal,
    failures: Vec<(PathBuf, volery_checkpoints::Error)>,
) -> Vec<FileUndo> {
    let mut files = BTreeMap::new();
    for change in &changes {
        let action = if change.new.is_some() { UndoAction::Restore } else { UndoAction::Delete };
        files.insert(change.path.clone(), (action, None));
    }
    files.extend(kept.into_iter().map(|(path, why)| (path, (UndoAction::Keep, Some(reason(why))))));
    for folder in changes.iter().filter(|change| change.is_of_folder()) {
        let next = files.range(folder.path.clone()..).nth(1);
        if next.is_some_and(|(path, _)| path.starts_with(&folder.path)) {
            files.remove(&folder.path);
        }
    }
    files.extend(
        failures.into_iter().map(|(path, why)| (path, (UndoAction::Failed, Some(why.to_string())))),
    );
    let file = |(path, (action, why)): (PathBuf, _)| FileUndo {
        path: path.to_string_lossy().into(),
        action,
        why,
    };
    files.into_iter().map(file).collect()
}

fn reason(kept: Obstacle) -> String {
    match kept {
        Obstacle::Edited => "it has been changed since".into(),
        Obstacle::Omitted(why) => format!("it is or was {why}, so the checkpoints have no copy"),
    }
}

/// What a diff compares.
fn as_text(node: Option<&TreeNode>, store: &Store) -> Result<Option<String>, Error> {
    Ok(match node {
        Some(TreeNode::File { content, .. }) => {
            let bytes = store.get(*content)?;
            let (length, is_plain) =
                (bytes.len(), bytes.len() <= LARGEST_DIFFED && !bytes.contains(&0));
            let text = String::from_utf8(bytes).ok().filter(|_| is_plain);
            Some(text.unwrap_or_else(|| format!("[{length} bytes that are not shown]\n")))
        }
        Some(TreeNode::Link(target)) => {
            Some(format!("[a symlink to {}]\n", String::from_utf8_lossy(target)))
        }
        Some(TreeNode::Folder { .. } | TreeNode::Omitted(_)) | None => None,
    })
}
