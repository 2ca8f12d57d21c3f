//! The chats that a user can return to.

use std::cmp::Reverse;

use volery_core::{Project, Role};
use volery_project::{Error, Time, View};
use volery_spec::{AgentId, text};

const MOST_CHATS: usize = 500;
const TITLE_CHARS: usize = 200;

pub struct EarlierChat {
    pub id: AgentId,
    /// The start of its first message.
    pub title: String,
    pub last_at: Time,
}

/// The latest first. A platform's chats are left out, and so are those in which nothing was said.
pub fn earlier_chats<'a>(
    view: &'a View,
    project: &'a Project,
) -> impl Iterator<Item = Result<EarlierChat, Error>> + 'a {
    let chats = project.agents().filter(|(id, agent)| {
        matches!(agent.role, Role::Chat { opened_by: None, .. })
            && project.spec().member(id.as_str()).is_some()
    });
    let mut chats: Vec<_> = chats.collect();
    chats.sort_by_key(|(_, agent)| Reverse(agent.since));
    let described = chats.into_iter().filter_map(|(id, agent)| {
        Some(view.opening_words(id).transpose()?.map(|words| EarlierChat {
            id: id.clone(),
            title: text::one_line(&words, TITLE_CHARS),
            last_at: Time(agent.since),
        }))
    });
    described.take(MOST_CHATS)
}
