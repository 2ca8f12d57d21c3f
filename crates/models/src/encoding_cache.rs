//! Caches the encoded messages of a conversation. Each request starts with the one before, so a
//! message needs to be encoded only once.

use crate::conversation::TurnCursor;
use crate::message_list::MessageList;
use crate::workarounds::Quirks;

/// What earlier requests have encoded of one conversation. While it is in use, the conversation's
/// turns may only be appended to.
#[derive(Debug, Default)]
pub struct EncodingCache {
    key: Option<CacheKey>,
    pub(crate) cursor: TurnCursor,
    pub(crate) list: MessageList,
}

/// Everything besides the earlier entries that an entry's encoding depends on.
#[derive(Debug, PartialEq)]
pub(crate) struct CacheKey {
    pub model_id: u64,
    pub quirks: Quirks,
    /// The number of rejected checksums. The set only grows, so its size identifies it.
    pub rejected: usize,
    pub opening: Option<u32>,
}

impl EncodingCache {
    pub fn bytes(&self) -> u64 {
        self.list.capacity() as u64
    }

    /// Empties the cache if it was filled under a different key.
    pub(crate) fn reset_unless(&mut self, key: CacheKey) {
        if self.key.as_ref() != Some(&key) {
            *self = Self { key: Some(key), ..Self::default() };
        }
    }
}
