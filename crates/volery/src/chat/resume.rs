//! Which chat is shown: a new one, or an earlier one that is named or picked.

use volery_core::{Party, Project, Role};
use volery_project::{Command, Speaker, StepKind, Tone, Window};
use volery_spec::{AgentId, text};

use super::input::ChatInput;
use super::menu::Choice;
use super::{ChatArgs, TerminalChat};
use crate::exit::Failure;
use crate::session::earlier_chats;
use crate::show;

/// How much of an earlier chat is shown again.
const RECALLED_EVENTS: u64 = 400;
const RECALLED_MESSAGES: usize = 6;
const RECALLED_CHARS: usize = 400;

impl TerminalChat {
    pub(super) async fn begin(&mut self, args: &ChatArgs) -> Result<(), Failure> {
        let project = self.session.view.project()?;
        if args.continues {
            match self.find_chat(&project, args.agent.as_deref())? {
                Some(id) => self.session.switch(id.base(), Some(id)).await,
                None => self.screen.print("There is no earlier chat, so this is a new one."),
            }
        } else if !args.resume {
            self.mention_shelved(&project)?;
        }
        self.session.go_live().await?;
        self.enter_chat().await?;
        if args.resume { self.pick_chat() } else { Ok(()) }
    }

    /// The chat called `name`, or the latest chat of the agent called `name`, or else the latest chat.
    pub(super) fn find_chat(
        &self,
        project: &Project,
        name: Option<&str>,
    ) -> Result<Option<AgentId>, Failure> {
        let is_chat = |name: &&str| {
            project.agent(name).is_some_and(|it| matches!(it.role, Role::Chat { .. }))
        };
        if let Some(name) = name.filter(is_chat) {
            return Ok(project.spec().member(name).map(|_| name.into()));
        }
        for chat in earlier_chats(&self.session.view, project) {
            let id = chat?.id;
            if name.is_none_or(|name| id.base().as_str() == name) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Mentions an interrupted chat only if it is the latest, so that an abandoned one is not
    /// mentioned for ever.
    fn mention_shelved(&mut self, project: &Project) -> Result<(), Failure> {
        let is_parked =
            |id: &AgentId| project.agent(id.as_str()).is_some_and(|it| project.is_parked(it));
        if let Some(id) = self.find_chat(project, None)?.filter(is_parked) {
            let flag = self.session.context.project_flag(&self.session.dir);
            let text = format!(
                "The chat {id} was interrupted. Continue it with `volery chat{flag} --continue {id}`"
            );
            self.screen.print_note(Tone::Aside, &text);
        }
        Ok(())
    }

    pub(super) fn pick_chat(&mut self) -> Result<(), Failure> {
        let (project, mut choices) = (self.session.view.project()?, Vec::new());
        for chat in earlier_chats(&self.session.view, &project) {
            let chat = chat?;
            let label = format!(
                "{:<10} {:>19}  {}",
                chat.id.as_str(),
                show::clock(chat.last_at),
                chat.title
            );
            choices.push(Choice { label, value: format!("/resume {}", chat.id) });
        }
        if choices.is_empty() {
            self.screen.print("There is no earlier chat.");
        } else {
            self.offer("Continue which chat? ", choices);
        }
        Ok(())
    }

    /// Opens a picker, or with no keys to pick with, lists the choices.
    pub(super) fn offer(&mut self, title: &'static str, choices: Vec<Choice>) {
        match self.input {
            ChatInput::Keys(_) => self.editor.pick(title, choices),
            ChatInput::Lines(_) => {
                choices.iter().for_each(|it| self.screen.print_note(Tone::Speech, &it.label))
            }
        }
    }

    /// Shows the session's chat, and goes on with a turn of it that was broken off.
    pub(super) async fn enter_chat(&mut self) -> Result<(), Failure> {
        let project = self.session.view.project()?;
        self.screen.show_chat(self.session.id.as_ref(), &project);
        self.editor.commands = self.command_choices(project.spec());
        self.turn.has_plan = self.can_ask && self.session.has_new_plan(&project)?;
        if let Some(id) = self.session.id.clone().filter(|_| self.screen.is_live()) {
            self.recall(&project, &id)?;
        }
        let (agent, model) = (&self.session.agent, self.session.model(&project));
        let coder = project.spec().member(agent.as_str()).and_then(|member| member.entry.coder());
        let engine = coder.map_or(model, ToString::to_string);
        self.screen
            .print_note(Tone::Aside, &format!("{agent} on {engine} · /help lists the commands"));
        if let Some(id) = self.session.id.clone().filter(|id| project.is_in_mid_turn(id)) {
            self.session.send(Command::ResumeChat(id)).await?;
            self.follow();
        }
        Ok(())
    }

    fn recall(&mut self, project: &Project, id: &AgentId) -> Result<(), Failure> {
        let page = self.session.view.transcript_page(project, id, Window::Last(RECALLED_EVENTS))?;
        let mut said: Vec<_> = page.steps.into_iter().map(|step| step.kind).collect();
        said.retain(|kind| match kind {
            StepKind::Received(received) => received.from == Speaker::Party(Party::User),
            kind => matches!(kind, StepKind::Said(_)),
        });
        if !said.is_empty() {
            self.screen.print_note(Tone::Aside, &format!("Continuing {id}, which ended with:"));
        }
        for kind in said.drain(said.len().saturating_sub(RECALLED_MESSAGES)..) {
            match kind {
                StepKind::Received(received) => {
                    let words = received.attached.map_or(received.text, |it| it.words);
                    self.screen.print_typed("> ", &text::one_line(&words, RECALLED_CHARS))
                }
                StepKind::Said(text) => self.screen.finish_text(&text)?,
                _ => {}
            }
        }
        Ok(())
    }
}
