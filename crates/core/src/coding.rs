//! An activation whose engine is a coding CLI, and what the driver reports of it.

use serde::{Deserialize, Serialize};
use volery_spec::AgentKind;

use crate::{ApprovalId, CallFacts, CallId, ContentId, Fingerprint, Signal, SignalId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    pub kind: AgentKind,
    pub model: Option<String>,
    pub in_pane: bool,
    /// Every signal of this activation.
    pub told: Vec<Delivery>,
    pub questions: Vec<Question>,
    /// Its last turn did not reach its end.
    pub is_cut_off: bool,
    pub crashes: u32,
    /// It has called the tool that waits for a signal.
    pub has_waited: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub signal: Signal,
    /// The CLI has acknowledged it. Until then, each turn is given it.
    pub is_heard: bool,
}

/// A permission request. It outlives the process that asked: then the answer holds for the next
/// request that is the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub call: CallId,
    pub fingerprint: Fingerprint,
    pub is_orphan: bool,
    pub state: QuestionState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionState {
    Open(ApprovalId),
    Allowed,
    /// With what the CLI is told.
    Denied(String),
}

/// Where a coding CLI keeps an agent's conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub kind: AgentKind,
    /// Only the adapter reads it.
    pub data: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CoderEvent {
    Spawned,
    Heard(Vec<SignalId>),
    /// A pane gave no proof that it took these.
    NotHeard {
        signals: Vec<SignalId>,
        why: String,
    },
    /// The CLI no longer has the conversation.
    Forgot,
    /// A `Content::Reply` with its text, its reasoning or one call.
    Said(ContentId),
    /// `progress` is `None` for a call of Volery's own tools.
    Returned {
        call: CallId,
        output: ContentId,
        failed: bool,
        progress: Option<Fingerprint>,
    },
    Asks {
        call: CallId,
        #[serde(rename = "act")]
        facts: CallFacts,
        fingerprint: Fingerprint,
    },
    /// What its pane shows, or `None` once the dialog is gone.
    Dialog(Option<ContentId>),
    /// Its pane sits idle and shows this, or with `None`, has come to life again.
    Still(Option<ContentId>),
    Ended {
        how: TurnEnd,
        touched_config: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    /// With its final text, if it has any. What it was started with has been reported as heard.
    Answered(Option<ContentId>),
    Failed(String),
    Crashed(String),
    Interrupted,
}

impl Coding {
    pub fn new(kind: AgentKind, model: Option<String>, in_pane: bool) -> Self {
        let (told, questions) = (Vec::new(), Vec::new());
        Self {
            kind,
            model,
            in_pane,
            told,
            questions,
            is_cut_off: false,
            crashes: 0,
            has_waited: false,
        }
    }

    /// What its spend is listed under.
    pub fn label(&self) -> String {
        match &self.model {
            Some(model) => format!("{}/{model}", self.kind),
            None => self.kind.to_string(),
        }
    }

    pub fn unheard(&self) -> impl Iterator<Item = &Signal> {
        self.told.iter().filter(|told| !told.is_heard).map(|told| &told.signal)
    }

    /// Whether only a person can move it.
    pub(crate) fn is_blocked(&self) -> bool {
        let is_open = |question: &Question| matches!(question.state, QuestionState::Open(_));
        self.questions.iter().any(is_open)
            && self.questions.iter().all(|question| is_open(question) || question.is_orphan)
    }
}
