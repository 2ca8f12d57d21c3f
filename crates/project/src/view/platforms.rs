//! What waits to go out to a chat platform, and what keeps a bridge from working.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    AnswerCode, EventKind, Head, OutboxEntry, Party, Payload, Timestamp, UnknownSender,
};
use volery_spec::{Spec, text};

use super::{ApprovalView, View};
use crate::Error;

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlatformFault {
    pub platform: String,
    /// What is wrong, and how to fix it.
    pub fault: String,
}

/// The first outbox entry of a lane.
#[derive(Debug, Clone)]
pub struct OutboxFront {
    pub seq: u64,
    pub at: Timestamp,
    pub entry: OutboxEntry,
    pub parts_sent: u32,
}

/// An outbox entry's payload, as it stands now.
#[derive(Debug)]
pub enum ResolvedPayload {
    Message {
        sender: String,
        body: String,
    },
    Approval(Box<ApprovalView>, AnswerCode),
    /// The code is `None` once the report has been answered.
    Report(String, Option<AnswerCode>),
    Notice(String),
    ClosedApproval,
}

pub fn faults(spec: &Spec, head: &Head) -> Vec<PlatformFault> {
    let faults = spec.enabled_platforms().filter_map(|platform| {
        let fault = head.platforms.get(&platform.id)?.fault.clone()?;
        Some(PlatformFault { platform: platform.id.clone(), fault })
    });
    faults.collect()
}

impl View {
    pub fn platform_faults(&self) -> Result<Vec<PlatformFault>, Error> {
        Ok(faults(&*self.spec()?, &self.journal.head()?))
    }

    /// What is shown of a stranger's post.
    pub(super) fn first_post(
        &self,
        unknown_sender: &UnknownSender,
    ) -> Result<serde_json::Value, Error> {
        const SHOWN_CHARS: usize = 2_000;
        let said = text::one_line(&self.text(unknown_sender.text)?, SHOWN_CHARS);
        Ok(serde_json::json!({"chat": unknown_sender.post.chat, "text": said}))
    }

    pub fn outbox_fronts(&self, platform: &str) -> Result<Vec<OutboxFront>, Error> {
        let fronts = self.journal.outbox_fronts(platform)?.into_iter();
        let waiting = fronts.filter_map(|(record, parts_sent)| match record.kind {
            EventKind::Queued(entry) => {
                Some(OutboxFront { seq: record.seq, at: record.at, entry, parts_sent })
            }
            _ => None,
        });
        Ok(waiting.collect())
    }

    pub fn resolve_payload(&self, payload: Payload) -> Result<ResolvedPayload, Error> {
        Ok(match payload {
            Payload::Message(id) => {
                let message = self.journal.message(id)?;
                // The instance's number is left out, since it would tell one chat how many others
                // there are.
                let sender = match &message.from {
                    Party::Agent(id) => id.base().to_string(),
                    other => other.to_string(),
                };
                ResolvedPayload::Message { sender, body: self.body(&message)? }
            }
            Payload::Approval(id, answer_code) => {
                let open = self.approvals()?.into_iter().find(|open| open.id == id);
                open.map_or(ResolvedPayload::ClosedApproval, |it| {
                    ResolvedPayload::Approval(it.into(), answer_code)
                })
            }
            Payload::Report(report, answer_code) => {
                let open = self.journal.head()?.report_code().filter(|open| *open == answer_code);
                ResolvedPayload::Report(self.text(report)?, open)
            }
            Payload::Notice(text) => ResolvedPayload::Notice(text),
        })
    }
}
