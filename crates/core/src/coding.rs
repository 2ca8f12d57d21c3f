//! An activation whose engine is a coding CLI, and what the host reports of it.

use serde::{Deserialize, Serialize};
use volery_spec::AgentKind;

use crate::{
    ApprovalId, CallFacts, CallId, ContentId, Fingerprint, Limit, RequestEstimate, Signal,
    SignalId, Timestamp,
};

/// The state of an activation's coding CLI.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CoderState {
    pub kind: AgentKind,
    pub model: Option<String>,
    pub in_pane: bool,
    /// Every signal that this activation has received.
    #[serde(rename = "told")]
    pub deliveries: Vec<SignalDelivery>,
    #[serde(rename = "questions")]
    pub permission_requests: Vec<PermissionRequest>,
    /// Its last turn did not reach its end.
    pub is_cut_off: bool,
    pub crashes: u32,
    /// It has called the tool that waits for a signal.
    pub has_waited: bool,
    /// Its process waits for its provider, or in a pane, for an answer or for other tasks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub curtailment: Option<Curtailment>,
    /// The sites whose approval its last turn was ended for. The next turn is told the answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_sites: Vec<String>,
}

/// How the budget has got in a turn's way. If the turn then fails, it is resumed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Curtailment {
    /// Its latest model call met a lowered cap, or the CLI gave up waiting for room.
    Call,
    /// This limit has refused a model call, which needed so much.
    Held(Limit, RequestEstimate),
}

/// A signal that was handed to a coding CLI.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SignalDelivery {
    pub signal: Signal,
    /// The CLI has acknowledged the signal. Until it does, each new turn is given the signal again.
    #[serde(rename = "is_heard")]
    pub is_acked: bool,
}

/// A permission request of a coding CLI. If the process that asked is gone, the answer applies to
/// the next identical request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PermissionRequest {
    pub call: CallId,
    pub fingerprint: Fingerprint,
    /// The process that asked is gone.
    pub is_orphan: bool,
    pub state: PermissionState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionState {
    Open(ApprovalId),
    Allowed,
    /// The request was denied, and the CLI is told this text.
    Denied(String),
}

/// Where a coding CLI keeps an agent's conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CliSession {
    pub kind: AgentKind,
    /// Only the adapter reads it.
    pub data: String,
}

/// What the host reports of a coding CLI's turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CoderEvent {
    Spawned,
    #[serde(rename = "heard")]
    Acked(Vec<SignalId>),
    /// These signals were typed into a pane, which did not confirm that it received them.
    #[serde(rename = "not_heard")]
    NotAcked {
        signals: Vec<SignalId>,
        why: String,
    },
    /// The CLI no longer has the conversation.
    #[serde(rename = "forgot")]
    SessionLost,
    /// A `Content::Reply` with its text, its reasoning or one call.
    #[serde(rename = "said")]
    Output(ContentId),
    /// A call has returned. `progress` is `None` for a call of Volery's own tools.
    Returned {
        call: CallId,
        output: ContentId,
        failed: bool,
        progress: Option<Fingerprint>,
    },
    #[serde(rename = "asks")]
    PermissionRequested {
        call: CallId,
        #[serde(rename = "act")]
        facts: CallFacts,
        fingerprint: Fingerprint,
    },
    /// The pane shows this dialog. `None` means that the dialog is gone.
    Dialog(Option<ContentId>),
    /// The pane is idle and shows this. `None` means that it is active again.
    #[serde(rename = "still")]
    Idle(Option<ContentId>),
    /// A model call has failed, and the CLI waits to make it again.
    Retrying,
    Ended {
        how: TurnEnd,
        touched_config: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    /// The turn ended normally, with this final text if any. The signals that it started with have
    /// already been reported as acknowledged.
    Answered(Option<ContentId>),
    Failed(String),
    Crashed(String),
    /// Its provider will not serve it just now, because of a plan's limit, a rate limit or overload.
    Limited {
        why: String,
        resets_at: Option<Timestamp>,
    },
    Interrupted,
}

impl CoderState {
    pub fn new(kind: AgentKind, model: Option<String>, in_pane: bool) -> Self {
        let (deliveries, permission_requests) = (Vec::new(), Vec::new());
        Self {
            kind,
            model,
            in_pane,
            deliveries,
            permission_requests,
            is_cut_off: false,
            crashes: 0,
            has_waited: false,
            is_waiting: false,
            curtailment: None,
            awaited_sites: Vec::new(),
        }
    }

    /// The name under which its spend is listed.
    pub fn label(&self) -> String {
        match &self.model {
            Some(model) => format!("{}/{model}", self.kind),
            None => self.kind.to_string(),
        }
    }

    pub fn unacked(&self) -> impl Iterator<Item = &Signal> {
        self.deliveries
            .iter()
            .filter(|delivery| !delivery.is_acked)
            .map(|delivery| &delivery.signal)
    }

    /// Whether the CLI cannot go on until a person answers.
    pub(crate) fn is_blocked(&self) -> bool {
        let is_open = |asked: &PermissionRequest| matches!(asked.state, PermissionState::Open(_));
        self.permission_requests.iter().any(is_open)
            && self.permission_requests.iter().all(|asked| is_open(asked) || asked.is_orphan)
    }
}
