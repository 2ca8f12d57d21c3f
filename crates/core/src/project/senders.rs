//! Who is obeyed on a chat platform. An unknown sender leads to one approval, whose answer is
//! remembered.

use std::sync::Arc;

use volery_spec::PlatformSpec;

use super::{Project, Refusal};
use crate::{Approval, EventKind, KnownSender, PostIntent, Subject, UnknownSender};

/// While this many unknown senders wait for approval, further ones are ignored.
const MAX_WAITING: usize = 20;

fn is_same_person(ids: &[String], others: &[String]) -> bool {
    ids.iter().any(|id| !id.is_empty() && others.contains(id))
}

impl Project {
    fn known_sender(&self, platform: &str, ids: &[String]) -> Option<&KnownSender> {
        self.head.platforms.get(platform)?.senders.iter().find(|it| is_same_person(&it.ids, ids))
    }

    pub(super) fn is_admitted(&self, platform: &PlatformSpec, sender: &[String]) -> bool {
        platform.inbound.admits(sender)
            || self.known_sender(&platform.id, sender).is_some_and(|it| it.is_admitted)
    }

    /// Only an unknown sender's first post is accepted as an input, so that outsiders cannot fill
    /// the journal.
    pub(super) fn ask_about(&mut self, unknown_sender: UnknownSender) -> Result<(), Refusal> {
        let UnknownSender { post, sender, .. } = &unknown_sender;
        let waiting = || self.approvals.values().filter_map(Approval::unknown_sender);
        if sender.iter().all(String::is_empty)
            || self.known_sender(&post.platform, sender).is_some()
            || waiting()
                .any(|it| it.post.platform == post.platform && is_same_person(&it.sender, sender))
            || waiting().count() >= MAX_WAITING
        {
            return Err(Refusal::Stale);
        }
        self.ask(Subject::Sender(unknown_sender.into()));
        Ok(())
    }

    pub(super) fn answer_unknown_sender(
        &mut self,
        unknown_sender: UnknownSender,
        is_admitted: bool,
    ) {
        let UnknownSender { post, sender, text, is_message } = unknown_sender;
        let known = &mut self.head.platforms.entry(post.platform.clone()).or_default().senders;
        known.push(KnownSender { ids: sender.clone(), is_admitted });
        let spec = Arc::clone(&self.spec);
        if is_admitted
            && is_message
            && let Some(platform) = post.listener(&spec)
        {
            self.accept_post(platform, post, sender, PostIntent::Message, text);
        }
    }

    pub(super) fn forget_sender(&mut self, id: &String) -> Result<(), Refusal> {
        let lists = self.head.platforms.values_mut().map(|state| &mut state.senders);
        if lists.map(|list| list.extract_if(.., |it| it.ids.contains(id)).count()).sum::<usize>()
            == 0
        {
            return Err(Refusal::Invalid(format!(
                "no approval has admitted or denied `{id}`; `volery senders` lists those. The people \
                 on `inbound.allowed_senders` are changed in the configuration"
            )));
        }
        self.emit(None, EventKind::SenderForgotten { sender: id.clone() });
        Ok(())
    }
}

impl Approval {
    pub fn unknown_sender(&self) -> Option<&UnknownSender> {
        if let Subject::Sender(unknown_sender) = &self.subject {
            Some(unknown_sender)
        } else {
            None
        }
    }
}
