//! The JSON-RPC requests that a driver has sent to its CLI, and that await their replies.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::turn::TurnState;
use crate::wire::Lenient;

/// `P` says what a request was for.
pub(crate) struct PendingRequests<P> {
    open: HashMap<u64, P>,
    last_id: u64,
    /// What each request has besides its id, method and parameters.
    envelope: Value,
}

/// Without the `jsonrpc` member, which Codex leaves out.
impl<P> Default for PendingRequests<P> {
    fn default() -> Self {
        Self { open: HashMap::new(), last_id: 0, envelope: json!({}) }
    }
}

impl<P> PendingRequests<P> {
    pub fn with_version() -> Self {
        Self { envelope: json!({"jsonrpc": "2.0"}), ..Self::default() }
    }

    pub fn send(&mut self, purpose: P, method: &str, params: Value, turn: &mut TurnState) {
        self.last_id += 1;
        self.open.insert(self.last_id, purpose);
        let mut request = self.envelope.clone();
        request["id"] = self.last_id.into();
        request["method"] = method.into();
        request["params"] = params;
        turn.send(request);
    }

    /// Closes the request that a reply with this id answers.
    pub fn take(&mut self, id: &Value) -> Option<P> {
        self.open.remove(&id.count())
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}
