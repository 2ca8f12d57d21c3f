//! How an agent is told of its surroundings, and of what outlives a summary.

use volery_core::{ContextNote, Digest, NoteTopic};
use volery_store::{Reader, Result};

use super::tags::enclose;

/// The notes as one block. It is empty if there are none.
pub fn context(notes: &[ContextNote], journal: &Reader) -> Result<String> {
    let note = |ContextNote { topic, text }: &ContextNote| {
        let text = journal.content(*text)?.into_text();
        Ok(match topic {
            NoteTopic::Skill(_) => enclose("skill", "", &text),
            NoteTopic::Todos => enclose("todos", "", text.trim_end()),
            _ => text,
        })
    };
    let notes = notes.iter().map(note).collect::<Result<Vec<_>>>()?;
    Ok(if notes.is_empty() { String::new() } else { enclose("context", "", &notes.join("\n")) })
}

pub(super) fn dropped_skills(digest: &Digest) -> Option<String> {
    (!digest.dropped_skills.is_empty()).then(|| {
        let names = digest.dropped_skills.join("`, `");
        format!("There was no room to keep these skills. Load again any that you need: `{names}`.")
    })
}
