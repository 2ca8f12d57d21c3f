//! `!command`: the user's own command, whose output the agent learns at its next step.

use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::{Notify, mpsc};
use volery_core::ChatChange;
use volery_project::Error;
use volery_project::wording::chat::user_command;
use volery_runtime::CommandOutput;
use volery_spec::AgentId;

use super::calls::output_lines;
use super::{Ending, TerminalChat};
use crate::exit::Failure;

/// Dropping it ends the command.
pub struct UserCommand {
    chat: AgentId,
    line: String,
    running: Pin<Box<dyn Future<Output = Result<CommandOutput, Error>>>>,
    output: mpsc::UnboundedReceiver<String>,
    stop: Arc<Notify>,
}

pub enum CommandNews {
    Output(String),
    Ended(Result<CommandOutput, Error>),
}

impl UserCommand {
    /// Waits for ever if there is no command. Safe to cancel.
    pub async fn next(command: &mut Option<Self>) -> CommandNews {
        let Some(Self { running, output, .. }) = command else {
            return std::future::pending().await;
        };
        tokio::select! {
            Some(text) = output.recv() => CommandNews::Output(text),
            ended = running => CommandNews::Ended(ended),
        }
    }

    pub fn stop(&self) {
        self.stop.notify_one();
    }
}

impl TerminalChat {
    pub(super) async fn start_command(&mut self, line: &str) -> Result<(), Failure> {
        if line.is_empty() {
            return Err(Failure::usage("put a command after the !, as in `!git status`"));
        }
        if self.command.is_some() {
            return Err(Failure::usage("your last command is still running. Ctrl-C ends it"));
        }
        let chat = self.session.open().await?;
        let (context, cwd) = (self.session.chat_context()?, self.session.context.cwd.clone());
        let ((to, output), stop) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
        let (command, stopped) = (line.to_owned(), stop.clone());
        let running = Box::pin(async move {
            let on_lines = |text| drop(to.send(text));
            let ended = context.run_command(&command, &cwd, on_lines, stopped.notified()).await;
            context.mark_sent();
            ended
        });
        if !self.turn.is_followed {
            self.screen.start_turn();
        }
        self.command = Some(UserCommand { chat, line: line.into(), running, output, stop });
        Ok(())
    }

    pub(super) async fn take_command_news(&mut self, news: CommandNews) -> Ending {
        match news {
            CommandNews::Output(text) => self.screen.user_output(Some(&text)),
            CommandNews::Ended(ended) => {
                self.screen.user_output(None);
                let Some(UserCommand { chat, line, .. }) = self.command.take() else {
                    return Ok(None);
                };
                let output = ended.map_err(|error| Failure::usage(error.to_string()))?;
                output_lines(&output.for_user).for_each(|line| self.screen.print(&line));
                let note = ChatChange::Note(user_command(&line, &output.for_agent));
                self.session.send(volery_project::Command::ChangeChat(chat, note)).await?;
            }
        }
        Ok(None)
    }
}
