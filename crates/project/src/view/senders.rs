//! The people who write to the project on a chat platform.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Approval, KnownSender, UnknownSender};
use volery_spec::text;

use super::View;
use crate::Error;

/// A person on a chat platform.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SenderView {
    pub platform: String,
    /// The person's ids, with the open id first.
    pub ids: Vec<String>,
    pub status: SenderStatus,
    /// On an approval: whether allowing it makes this person's chat the agent team's chat.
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
    pub(super) fn waiting(UnknownSender { post, sender, .. }: &UnknownSender) -> Self {
        Self {
            platform: post.platform.clone(),
            ids: sender.clone(),
            status: SenderStatus::Waiting,
            takes_team_chat: false,
        }
    }

    /// A warning for the person who is about to admit this sender.
    pub fn warning(&self) -> Option<&'static str> {
        self.takes_team_chat.then_some(
            "Their chat would become the agent team's chat: it would get the team's reports, and could \
             ask for all that you have told the team. To prevent that, first set `inbound.team_chat`.",
        )
    }

    /// Who it is, in a line.
    pub fn name(&self) -> String {
        let id = self.ids.first().map_or("", String::as_str);
        format!("{} on {}", text::one_line(id, 80), self.platform)
    }
}

impl View {
    /// The people who were admitted or denied, or are waiting.
    pub fn senders(&self) -> Result<Vec<SenderView>, Error> {
        let mut senders = Vec::new();
        for (platform, state) in self.journal.head()?.platforms {
            senders.extend(state.senders.into_iter().map(|KnownSender { ids, is_admitted }| {
                let status =
                    if is_admitted { SenderStatus::Admitted } else { SenderStatus::Denied };
                SenderView { platform: platform.clone(), ids, status, takes_team_chat: false }
            }));
        }
        let open = self.journal.approvals()?;
        senders.extend(open.iter().filter_map(Approval::unknown_sender).map(SenderView::waiting));
        Ok(senders)
    }
}
