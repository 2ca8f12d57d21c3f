//! Resuming an earlier chat, and reconnecting after the project's host has exited.

use std::sync::Arc;

use volery_core::{Project, Role};
use volery_project::{Command, Error, HistoryItem, Receipt, Tone};
use volery_runtime::Client;

use super::ChatSession;
use crate::exit::Failure;
use crate::output::note;

impl ChatSession<'_> {
    /// Resumes the chat called `name`, or the latest chat of the agent called `name`, or else the
    /// latest chat.
    pub(super) fn resume(&mut self, project: &Project, name: Option<&str>) -> Result<(), Failure> {
        let chats = project.agents().filter(|(id, agent)| {
            matches!(agent.role, Role::Chat { .. })
                && project.spec().member(id.as_str()).is_some()
                && (name == Some(id.as_str())
                    || agent.platform_chat().is_none()
                        && name.is_none_or(|name| id.base().as_str() == name))
        });
        let Some((id, _)) = chats.max_by_key(|(_, agent)| agent.since) else {
            note("There is no earlier chat, so this is a new one.");
            return Ok(());
        };

        self.screen.show_chat(Some(id.clone()), project.subagents_of(id).cloned());
        (self.agent, self.id) = (id.base(), Some(id.clone()));
        let said = self.view.history(id, 0)?.into_iter().rev().find_map(|entry| match entry.item {
            HistoryItem::Assistant { text } => Some(text),
            _ => None,
        });
        if let Some(said) = said.filter(|_| self.screen.is_live()) {
            self.screen.print_note(Tone::Aside, &format!("Continuing {id}, which last said:"));
            self.screen.finish_text(&said)?;
        }
        Ok(())
    }

    /// Mentions an interrupted chat only if it is the latest, so that an abandoned one is not
    /// mentioned for ever.
    pub(super) fn mention_shelved(&mut self, project: &Project) {
        let chats = project
            .agents()
            .filter(|(_, agent)| matches!(agent.role, Role::Chat { opened_by: None, .. }));
        let latest = chats.max_by_key(|(_, agent)| agent.since);
        if let Some((id, _)) = latest.filter(|(_, agent)| project.is_parked(agent)) {
            let flag = self.context.project_flag(&self.dir);
            let text = format!(
                "The chat {id} was interrupted. Continue it with `volery chat{flag} --continue {id}`"
            );
            self.screen.print_note(Tone::Aside, &text);
        }
    }

    /// Sending again is safe, because a host answers every command that it has committed before it
    /// exits.
    pub(super) async fn send(&mut self, command: Command) -> Result<Receipt, Failure> {
        loop {
            match self.client.deliver(command.clone()).await {
                Err(Error::HostLeft) => self.reconnect().await?,
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Becomes the host, or finds the new one.
    pub(super) async fn reconnect(&mut self) -> Result<(), Failure> {
        self.client = Client::open(&self.dir, true).await?;
        // While there was no host, nothing watched the configuration files for changes.
        match self.context.runnable(&self.source) {
            Ok(now) => drop(self.client.send(Command::Configure(Arc::new(now.loaded.spec))).await?),
            Err(errors) => {
                note(format_args!("{errors}\nThe previous configuration still applies."))
            }
        }
        Ok(self.client.go_live().await?)
    }
}
