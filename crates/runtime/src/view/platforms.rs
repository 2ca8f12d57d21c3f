//! What waits to go out to a chat platform, and what keeps a bridge from working.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    Approval, EventKind, Head, OutboxEntry, Party, Payload, Sender, Stranger, Ticket, Timestamp,
};
use volery_spec::{Spec, text};

use super::{ApprovalView, View};
use crate::Error;

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlatformFault {
    pub platform: String,
    /// It names the fix.
    pub fault: String,
}

/// A person on a chat platform.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SenderView {
    pub platform: String,
    /// Their open id first.
    pub ids: Vec<String>,
    pub status: SenderStatus,
    /// On an approval: allowing it makes their chat the team's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_team_chat: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SenderStatus {
    Waiting,
    Admitted,
    Denied,
}

impl SenderView {
    pub(super) fn waiting(Stranger { post, sender, .. }: &Stranger) -> Self {
        Self {
            platform: post.platform.clone(),
            ids: sender.clone(),
            status: SenderStatus::Waiting,
            takes_team_chat: false,
        }
    }

    /// What whoever admits them must know first.
    pub fn warning(&self) -> Option<&'static str> {
        self.takes_team_chat.then_some(
            "Their chat would become the team's chat: it would get the team's reports, and could \
             ask for all that you have told the team. To prevent that, first set `inbound.team_chat`.",
        )
    }

    /// Who it is, in a line.
    pub fn name(&self) -> String {
        let id = self.ids.first().map_or("", String::as_str);
        format!("{} on {}", text::one_line(id, 80), self.platform)
    }
}

/// The first outbox entry of a lane.
#[derive(Debug, Clone)]
pub struct Waiting {
    pub seq: u64,
    pub at: Timestamp,
    pub parcel: OutboxEntry,
    pub parts_sent: u32,
}

/// An outbox entry's payload, as it stands now.
#[derive(Debug)]
pub enum Unpacked {
    Message {
        sender: String,
        body: String,
    },
    Approval(Box<ApprovalView>, Ticket),
    /// With no ticket once it has been answered.
    Report(String, Option<Ticket>),
    Notice(String),
    ClosedApproval,
}

pub(crate) fn faults(spec: &Spec, head: &Head) -> Vec<PlatformFault> {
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

    /// The people who have had an approval.
    pub fn senders(&self) -> Result<Vec<SenderView>, Error> {
        let mut senders = Vec::new();
        for (platform, state) in self.journal.head()?.platforms {
            senders.extend(state.senders.into_iter().map(|Sender { ids, is_admitted }| {
                let status =
                    if is_admitted { SenderStatus::Admitted } else { SenderStatus::Denied };
                SenderView { platform: platform.clone(), ids, status, takes_team_chat: false }
            }));
        }
        let open = self.journal.approvals()?;
        senders.extend(open.iter().filter_map(Approval::stranger).map(SenderView::waiting));
        Ok(senders)
    }

    /// What is shown of a stranger's post.
    pub(super) fn first_post(&self, stranger: &Stranger) -> Result<serde_json::Value, Error> {
        const SHOWN_CHARS: usize = 2_000;
        let said = text::one_line(&self.text(stranger.text)?, SHOWN_CHARS);
        Ok(serde_json::json!({"chat": stranger.post.chat, "text": said}))
    }

    pub fn outbox_fronts(&self, platform: &str) -> Result<Vec<Waiting>, Error> {
        let fronts = self.journal.outbox_fronts(platform)?.into_iter();
        let waiting = fronts.filter_map(|(record, parts_sent)| match record.kind {
            EventKind::Queued(parcel) => {
                Some(Waiting { seq: record.seq, at: record.at, parcel, parts_sent })
            }
            _ => None,
        });
        Ok(waiting.collect())
    }

    pub fn unpack(&self, payload: Payload) -> Result<Unpacked, Error> {
        Ok(match payload {
            Payload::Message(id) => {
                let message = self.journal.message(id)?;
                // An instance's number would tell one chat how many others there are.
                let sender = match &message.from {
                    Party::Agent(id) => id.base().to_string(),
                    other => other.to_string(),
                };
                Unpacked::Message { sender, body: self.body(&message)? }
            }
            Payload::Approval(id, ticket) => {
                let open = self.approvals()?.into_iter().find(|open| open.id == id);
                open.map_or(Unpacked::ClosedApproval, |it| Unpacked::Approval(it.into(), ticket))
            }
            Payload::Report(report, ticket) => {
                let open = self.journal.head()?.report_ticket().filter(|open| *open == ticket);
                Unpacked::Report(self.text(report)?, open)
            }
            Payload::Notice(text) => Unpacked::Notice(text),
        })
    }
}
