//! What the user's keys and lines do.

use std::io::Write;

use ratatui::crossterm::event::{Event, KeyEventKind};
use volery_core::{ChatChange, ChatMode};
use volery_project::Tone;
use volery_runtime::Consent;

use super::editor::EditorAction;
use super::input::{ChatInput, InputEvent};
use super::{Ending, TerminalChat};
use crate::exit::Failure;
use crate::prompt::is_yes;
use crate::session::split_command;

impl TerminalChat {
    pub(super) async fn take_input(&mut self, event: InputEvent) -> Ending {
        let action = match event {
            InputEvent::End => return self.end_of_input().await,
            InputEvent::Line(line) => return self.take_line(line).await,
            InputEvent::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                self.editor.press(key)
            }
            InputEvent::Terminal(Event::Paste(text)) => {
                self.editor.paste(&text);
                return Ok(None);
            }
            InputEvent::Terminal(_) => return Ok(None),
        };
        let was_warned = std::mem::take(&mut self.quits_next);
        let has_work = self.turn.is_followed
            || self.turn.question.is_some()
            || self.turn.has_plan
            || self.command.is_some();
        match action {
            Some(EditorAction::InterruptOrQuit) if !has_work && was_warned => {
                return self.end_of_input().await;
            }
            Some(EditorAction::InterruptOrQuit) if !has_work => {
                self.quits_next = true;
                self.screen.print_note(Tone::Aside, "press Ctrl-C again to leave");
            }
            Some(EditorAction::Submit(line)) => {
                self.screen.print_typed(&self.prompt(), &line);
                if self.turn.question.is_none() {
                    self.editor.remember(&line);
                }
                return self.take_line(line).await;
            }
            Some(EditorAction::Interrupt | EditorAction::InterruptOrQuit) => {
                return self.interrupt().await;
            }
            Some(EditorAction::Quit) => return self.end_of_input().await,
            Some(EditorAction::ToggleMode) => {
                let is_planning = self.turn.mode == ChatMode::Plan;
                self.set_mode(if is_planning { ChatMode::Default } else { ChatMode::Plan }).await?;
                return self.refresh().await;
            }
            Some(EditorAction::ClearScreen) => {
                self.screen.flush();
                write!(std::io::stderr(), "\x1b[H\x1b[2J")?;
            }
            Some(EditorAction::Suspend) => {
                self.screen.flush();
                if let ChatInput::Keys(keys) = &self.input {
                    keys.suspend()?;
                }
            }
            None if self.editor.wants_files() => {
                // Whatever is wrong is reported if the message is sent.
                self.editor.set_files(self.session.file_names().unwrap_or_default())
            }
            None if self.turn.has_unasked && self.editor.is_idle() => return self.refresh().await,
            None => {}
        }
        Ok(None)
    }

    pub(super) async fn set_mode(&mut self, mode: ChatMode) -> Result<(), Failure> {
        self.turn.has_plan = false;
        self.session.change(ChatChange::Mode(mode)).await
    }

    async fn take_line(&mut self, line: String) -> Ending {
        if let Some(question) = &self.turn.question {
            let Some(verdict) = question.verdict(&line) else { return Ok(None) };
            let id = question.id;
            self.turn.question = None;
            self.session.answer(id, verdict).await?;
            return self.refresh().await;
        }
        // A script's input may be anyone's text, so only a person can run a command.
        let command = line.strip_prefix('!').filter(|_| self.can_ask);
        match (split_command(&line), command) {
            (Some((name, rest)), _) => {
                self.screen.flush();
                if let Some(exit) = self.run_slash_command(name, rest).await? {
                    return Ok(Some(exit));
                }
            }
            (_, Some(command)) => self.start_command(command.trim()).await?,
            _ if line.trim().is_empty() => self.ask_again(),
            _ if self.turn.has_plan && is_yes(&line) => {
                self.session.accept_plan("").await?;
                self.follow();
            }
            _ => self.say(line.clone(), &line).await?,
        }
        self.refresh().await
    }

    /// Sends a message, with the files that are named in the part of it that the user has `typed`.
    pub(super) async fn say(&mut self, text: String, typed: &str) -> Result<(), Failure> {
        let (files, missing) = self.session.mentioned(typed)?;
        let consent = if self.can_ask { Consent::Given } else { Consent::Unknown };
        let sent = self.session.say_with(text, files, consent).await;
        self.turn.has_failed |= sent.is_err();
        for line in sent? {
            self.screen.print_note(Tone::Aside, &line);
        }
        for word in missing {
            self.screen.print_note(
                Tone::Warning,
                &format!("@{word} names no file, so it is sent as text"),
            );
        }
        self.follow();
        Ok(())
    }
}
