//! What a new run must know about the chat platforms of the run before it: which messages were
//! already received, and how many were never sent.

use volery_core::{EventKind, Post};
use volery_project::{Error, ProjectDir};
use volery_store::Reader;

const REMEMBERED_POSTS: u32 = 1000;

#[derive(Default)]
pub(crate) struct PlatformCarryover {
    /// Outbox entries that will never go out.
    pub unsent: u32,
    /// The messages that were received, newest first. A platform may deliver them again.
    posts: Vec<Post>,
}

impl PlatformCarryover {
    pub fn of(dir: &ProjectDir) -> Result<Self, Error> {
        if !dir.journal().exists() {
            return Ok(Self::default());
        }
        let journal = Reader::open(&dir.journal())?;
        let records = match journal.head()?.platforms.is_empty() {
            true => Vec::new(),
            false => journal.latest_posts(REMEMBERED_POSTS)?,
        };
        let own = records.into_iter().filter_map(|record| match record.kind {
            EventKind::Inbound { post, .. } => Some(post),
            _ => None,
        });
        let posts = own.chain(dir.earlier_posts()).take(REMEMBERED_POSTS as usize).collect();
        Ok(Self { unsent: journal.outbox_size()?, posts })
    }

    pub fn pass_on(&self, to: &ProjectDir) -> Result<(), Error> {
        if self.posts.is_empty() {
            return Ok(());
        }
        to.set_earlier_posts(&self.posts)
    }
}
