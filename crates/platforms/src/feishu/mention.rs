//! How an event names people: its sender, and those whom its text mentions.

use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(super) struct Ids {
    pub open_id: Option<String>,
    pub user_id: Option<String>,
    pub union_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct UserMention {
    /// What stands for it in the content, such as `@_user_1`.
    pub key: String,
    id: Option<Ids>,
    pub name: Option<String>,
}

impl UserMention {
    pub fn is_of(&self, open_id: &str) -> bool {
        self.id.as_ref().is_some_and(|id| id.open_id.as_deref() == Some(open_id))
    }
}
