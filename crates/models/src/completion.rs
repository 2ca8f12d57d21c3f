//! What a model gives back: a whole reply, or the pieces of one as they arrive.

use volery_core::{Reply, Usage};

/// A model's reply, and what it cost.
#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    pub reply: Reply,
    /// The usage, with its price.
    pub usage: Usage,
}

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Arguments(&'a str),
}
