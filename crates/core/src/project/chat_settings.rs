//! A chat's mode and model, and the notes that wait for its agent's next step.

use std::mem::take;

use volery_spec::{AgentId, Priority};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{Cause, ChatChange, ChatMode, ChatNote, ChatSettings, EventKind, Role, Route};

/// Older notes are dropped.
const MOST_NOTES: usize = 20;

impl Project {
    pub(super) fn change_chat(&mut self, id: &AgentId, change: &ChatChange) -> Result<(), Refusal> {
        // A CLI's sandbox is fixed when its turn starts.
        let mut tree = self.subagents_of(id).chain([id]);
        if *change == ChatChange::Mode(ChatMode::Plan)
            && tree.any(|own| self.turn_of(own).is_some())
        {
            return Err(Refusal::NotNow(
                "a coding CLI is at work, and cannot be made read-only in mid-turn; interrupt it first"
                    .into(),
            ));
        }
        drop(tree);
        // Any agent can be left a note.
        let is_note = matches!(change, ChatChange::Note(_));
        let row =
            self.agents.get_mut(id).filter(|row| is_note || matches!(row.role, Role::Chat { .. }));
        let chat = &mut row.ok_or_else(|| Refusal::Invalid(format!("`{id}` is not a chat")))?.chat;
        match change {
            ChatChange::Mode(mode) if *mode == chat.mode => {}
            ChatChange::Mode(mode) => {
                chat.mode = *mode;
                chat.note_mode();
            }
            ChatChange::Model(model) => chat.model.clone_from(model),
            ChatChange::Note(text) => chat.untold.push(ChatNote::Text(*text)),
        }
        chat.untold.drain(..chat.untold.len().saturating_sub(MOST_NOTES));
        self.unsaved_agents.insert(id.clone());
        self.emit(Some(id), EventKind::ChatChanged { change: change.clone() });
        Ok(())
    }

    /// Puts the chat's notes ahead of a message. Plan mode is told with each one, since a summary
    /// could lose it.
    pub(super) fn tell_notes(&mut self, id: &AgentId, priority: Priority) {
        let Some(chat) = self.agents.get_mut(id).map(|row| &mut row.chat) else { return };
        if chat.mode == ChatMode::Plan {
            chat.note_mode();
        }
        let notes = take(&mut chat.untold);
        if !notes.is_empty() {
            self.unsaved_agents.insert(id.clone());
            self.signal(id, priority, Cause::Notes(notes), Route::Local.into());
        }
    }
}

impl RunningAgent<'_> {
    pub fn tell_notes(&mut self) {
        let notes = take(&mut self.agent.chat.untold);
        if !notes.is_empty() {
            let provenance = self.agent.provenance();
            self.project.signal(&self.id, Priority::P1, Cause::Notes(notes), provenance);
        }
    }
}

impl ChatSettings {
    fn note_mode(&mut self) {
        self.untold.retain(|note| !matches!(note, ChatNote::Mode(_)));
        self.untold.push(ChatNote::Mode(self.mode));
    }
}
