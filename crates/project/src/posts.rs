//! The posts that earlier runs took in from a chat platform, which may yet deliver them again.

use volery_core::Post;

use crate::{Error, ProjectDir};

const FILE: &str = "earlier-posts.json";

impl ProjectDir {
    /// Newest first.
    pub fn earlier_posts(&self) -> Vec<Post> {
        self.read_json(FILE).unwrap_or_default()
    }

    pub fn set_earlier_posts(&self, posts: &[Post]) -> Result<(), Error> {
        self.write(FILE, &serde_json::to_vec(posts).unwrap_or_default())
    }
}
