//! Takes agents' changes to files back. `docs/guides/undo.md` is the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_checkpoints::{Change, Checkpointer, History, Locked, ObjectId, Reversal, Step, Store};
use volery_core::{ActivationId, Agent, Author, ChatChange, EventKind, Turn, Undone};
use volery_project::{Command, Error, Window, wording};
use volery_spec::AgentId;
use volery_spec::secret_files::secrecy;

use crate::undo_report::{FileUndo, Undo, UndoAction, WorkspaceUndo, as_text, listed, reason};
use crate::{Service, forbidden, invalid, not_now};

#[derive(Debug, Clone)]
pub enum UndoTarget {
    /// The last turn that changed files, of this agent, chat or task, or of any.
    LastTurn(Option<AgentId>),
    /// All that agents did after this event.
    To(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Look,
    /// Also records the files as they are.
    Prepare,
    Write,
}

/// A project's workspaces, each with its checkpoints.
struct Workspaces {
    store: Arc<Store>,
    checkout: PathBuf,
    histories: BTreeMap<PathBuf, History>,
    /// Those that are gone, or whose work stands in a commit that other work builds on.
    closed: BTreeSet<PathBuf>,
}

impl Service {
    /// What an undo would do now. It changes no file.
    pub async fn plan_undo(&self, target: &UndoTarget) -> Result<Undo, Error> {
        let all = self.workspaces().await?;
        let mut skips_later_turns = false;
        let undone = match target {
            UndoTarget::To(event) if (1..=self.view()?.last_seq()?).contains(event) => {
                Undone::After(*event)
            }
            UndoTarget::To(event) => {
                return Err(invalid(format!(
                    "there is no event {event}; `volery events` lists them"
                )));
            }
            UndoTarget::LastTurn(agent) => {
                let turn = all.last_turn(agent.as_ref())?;
                let journal = self.view()?.journal;
                let last = journal
                    .events_of_type("activation.started", Some(&turn.agent), Window::Last(1))?
                    .pop();
                skips_later_turns = last.is_some_and(|last| {
                    matches!(last.kind, EventKind::ActivationStarted { activation, .. } if !all.has_steps_of(activation))
                });
                Undone::Turn(turn.activation)
            }
        };
        Ok(Undo { skips_later_turns, ..self.work_through(&all, undone, Pass::Look).await? })
    }

    /// Carries out a plan, unless the files have changed so that it would now do something else.
    pub async fn undo(&self, plan: &Undo) -> Result<Undo, Error> {
        let all = self.workspaces().await?;
        if self.work_through(&all, plan.undone, Pass::Prepare).await?.workspaces != plan.workspaces
        {
            return Err(not_now(
                "the files have changed meanwhile, so nothing was undone; ask again",
            ));
        }
        // Only now, since a commit has cleared what a killed process left marked as running.
        self.check_at_rest(&plan.agents)?;
        let redo_event = Some(self.view()?.last_seq()?);
        let done = self.work_through(&all, plan.undone, Pass::Write).await?;
        let done = Undo { redo_event, skips_later_turns: plan.skips_later_turns, ..done };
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
            if steps.is_empty() || all.closed.contains(name) {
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

    /// First records what work that is under way, or was cut short, has changed.
    async fn workspaces(&self) -> Result<Workspaces, Error> {
        if !self.is_person() {
            return Err(forbidden("only the user can undo changes"));
        }
        let mut all = Workspaces {
            store: self.dir.checkpoints(),
            checkout: self.top()?,
            histories: BTreeMap::new(),
            closed: BTreeSet::new(),
        };
        for name in self.view()?.checkpoints()?.keys() {
            let mut workspace = self.workspace(&all, name);
            if workspace.has_unrecorded_work() {
                self.record(&mut workspace.lock()?, None).await?;
            }
        }
        all.histories = self.view()?.checkpoints()?;
        let project = self.view()?.project()?;
        let ended = project.tasks().filter(|task| task.progress.status.is_final());
        let merged = project.head().worktrees.values().filter(|tree| tree.merged_into.is_some());
        let trees = ended.filter_map(|task| task.progress.tree.as_ref()).chain(merged);
        let committed = trees.map(|tree| self.dir.workspace_name(&tree.path, &all.checkout));
        let gone = all.histories.keys().filter(|name| !self.workspace(&all, name).root().is_dir());
        all.closed = gone.cloned().chain(committed).collect();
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
        pass: Pass,
    ) -> Result<Undo, Error> {
        let mut undo = Undo {
            agents: BTreeSet::new(),
            skips_later_turns: false,
            workspaces: Vec::new(),
            redo_event: None,
            undone,
        };
        for (name, history) in &all.histories {
            let steps = steps_of(history, undone);
            if steps.is_empty() {
                continue;
            }
            let mut workspace = self.workspace(all, name);
            let folder = workspace.root().to_owned();
            if all.closed.contains(name) {
                let why = Some("its work is committed, and Git can take that back".into());
                let files = vec![FileUndo { path: ".".into(), action: UndoAction::Keep, why }];
                undo.workspaces.push(WorkspaceUndo { folder, files });
                continue;
            }
            undo.agents.extend(steps.iter().filter_map(|step| Some(step.by.turn()?.agent.clone())));
            let mut locked = workspace.lock()?;
            if locked.is_busy()? {
                let folder = folder.display();
                return Err(not_now(format!(
                    "an agent is changing {folder}; wait for it, or stop it first"
                )));
            }
            let tree = if pass == Pass::Look {
                locked.look()?
            } else {
                self.record(&mut locked, None).await?
            };
            let (reversal, mut failures) = (Reversal::of(&steps, tree, &all.store)?, Vec::new());
            if pass == Pass::Write {
                let marker = locked.mark(&Author::Undo(Undone::Part), self.view()?.last_seq()?)?;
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
    fn has_steps_of(&self, activation: ActivationId) -> bool {
        let mut steps = self.histories.values().flat_map(|history| history.after(0));
        steps.any(|step| step.by.turn().is_some_and(|turn| turn.activation == activation))
    }

    fn last_turn(&self, agent: Option<&AgentId>) -> Result<&Turn, Error> {
        let standing = self.histories.values().flat_map(History::standing);
        let turns = standing.filter_map(|step| Some((step.seq, step.by.turn()?)));
        let is_meant =
            |turn: &Turn| agent.is_none_or(|it| turn.agent == *it || turn.agent.base() == *it);
        let turns: BTreeMap<_, _> = turns.filter(|(_, turn)| is_meant(turn)).collect();
        let mut tried = BTreeSet::new();
        for turn in turns.into_values().rev().filter(|turn| tried.insert(turn.activation)) {
            for (name, history) in &self.histories {
                let steps = steps_of(history, Undone::Turn(turn.activation));
                match Step::amount_to_change(&steps, &self.store)? {
                    true if self.closed.contains(name) => {
                        return Err(not_now(format!(
                            "the last changes are those of {}, whose worktree has been committed or \
                             removed. Leave its branch unmerged, or revert it with Git. `--agent` \
                             picks another agent's turn",
                            turn.agent
                        )));
                    }
                    true => return Ok(turn),
                    false => {}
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
