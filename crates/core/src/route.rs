//! Where work was asked for, and so where its answers go.

use serde::{Deserialize, Serialize};

/// Where a chain of work began, which decides where its answers may be sent. Signals and messages
/// inherit it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// No person asked for the work. It comes from the project's task or from a toolpack's hook.
    Unprompted,
    /// The command line, the web pages or the API.
    #[default]
    Local,
    /// One of Volery's own chats. Nothing from it goes to a platform.
    Private,
    Platform(Box<Post>),
}

/// A message on a platform.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Post {
    /// The id of the entry in `platforms`.
    pub platform: String,
    pub chat: String,
    pub message_id: String,
}

impl Route {
    pub fn is_local(&self) -> bool {
        *self == Self::Local
    }

    pub fn post(&self) -> Option<&Post> {
        match self {
            Self::Platform(post) => Some(post),
            Self::Unprompted | Self::Local | Self::Private => None,
        }
    }

    /// Whether both routes began in the same platform chat, or neither began on a platform.
    pub fn is_same_chat(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| it.post().map(|it| (&it.platform, &it.chat)));
        own == other
    }

    /// Whether one activation can work for both, with no doubt about where its answers go.
    pub fn fits(&self, other: &Self) -> bool {
        self.is_same_chat(other) || [self, other].contains(&&Self::Unprompted)
    }

    /// Merges in a route that `fits`. Of two posts, the later one gets the reply.
    pub fn join(&mut self, other: &Self) {
        if !matches!((&*self, other), (_, Self::Unprompted) | (Self::Private, Self::Local)) {
            self.clone_from(other);
        }
    }
}
