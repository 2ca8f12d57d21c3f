//! The commands that a user types in a chat.

use volery_core::ChatMode;
use volery_spec::{AgentId, Spec, text};

use super::menu::Choice;
use super::{Ending, TerminalChat};
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::session::agent_named;

/// Each command's name, arguments and purpose, for `/help` and for completion.
const COMMANDS: &[(&str, &str, &str)] = &[
    ("help", "", "List the commands and keys"),
    ("plan", "[TEXT | off]", "Have the agent only read, until you accept its plan"),
    ("accept", "[TEXT]", "Accept the plan, and have it carried out"),
    ("task", "[TEXT]", "Hand the work to a worktree in the background"),
    ("diff", "", "Show what this chat has changed in files"),
    ("undo", "", "Take back the last turn's changes to files"),
    ("model", "[NAME]", "Choose this chat's model"),
    ("cost", "", "Show what the chat and the project have used"),
    ("compact", "", "Summarise the conversation now"),
    ("new", "", "Start a fresh chat"),
    ("resume", "[CHAT]", "Pick an earlier chat to continue"),
    ("agents", "[NAME]", "List the agents, or start a chat with one"),
    ("skill", "[NAME [TEXT]]", "List the skills, or use one, as /NAME does"),
    ("quit", "", "Leave, as Ctrl-D does. `volery chat --continue` comes back"),
];

const KEYS: &str = "\
@PATH attaches a file or an image, and Tab completes it. !COMMAND runs in your own shell.
What you send during a turn reaches the agent at its next step. Esc or Ctrl-C interrupts.
Shift-Tab switches plan mode. Alt-Enter, or \\ and Enter, starts another line. Ctrl-R searches.";

fn help_line(name: &str, arguments: &str, purpose: &str) -> String {
    format!("{:<22} {}", format!("/{name} {arguments}"), text::one_line(purpose, 80))
}

impl TerminalChat {
    pub(super) fn command_choices(&self, spec: &Spec) -> Vec<Choice> {
        let skills = self.session.skills(spec).into_iter();
        let skills = skills.map(|(name, skill)| (name.as_str(), "", skill.description.as_str()));
        let choice = |(name, arguments, purpose): (&str, &str, &str)| Choice {
            label: help_line(name, arguments, purpose),
            value: name.into(),
        };
        COMMANDS.iter().copied().chain(skills).map(choice).collect()
    }

    /// The screen has no footer meanwhile, so a command can print as it likes.
    pub(super) async fn run_slash_command(&mut self, name: &str, rest: &str) -> Ending {
        let project = self.session.view.project()?;
        let spec = project.spec();
        match (name, rest) {
            ("quit" | "exit", _) => return Ok(Some(Exit::Done)),
            ("help" | "", _) => {
                COMMANDS
                    .iter()
                    .for_each(|(name, args, purpose)| note(help_line(name, args, purpose)));
                note(KEYS);
            }
            ("plan", "off") => self.set_mode(ChatMode::Default).await?,
            ("plan", _) => {
                self.set_mode(ChatMode::Plan).await?;
                if !rest.is_empty() {
                    self.say(rest.into(), rest).await?;
                }
            }
            ("accept", _) if self.turn.mode != ChatMode::Plan => {
                note("There is no plan to accept. /plan starts one.")
            }
            ("accept", _) => {
                self.check_between_turns()?;
                self.session.accept_plan(rest).await?;
                self.follow();
            }
            ("task", _) => {
                self.check_between_turns()?;
                note(self.session.hand_over(rest).await?);
                self.turn.has_plan = false;
            }
            ("model", "") => {
                let choice = |name: String| Choice { value: format!("/model {name}"), label: name };
                let choices: Vec<_> =
                    self.session.models(&project).into_iter().map(choice).collect();
                note(
                    "/model NAME takes a preset, any <vendor>/<model>, or a coding CLI's own name for one.",
                );
                if !choices.is_empty() {
                    self.offer("Which model? ", choices);
                }
            }
            ("model", name) => self.session.set_model(name).await?,
            ("undo", "") => {
                self.check_between_turns()?;
                note(self.session.undo().await?);
            }
            ("undo", _) => {
                note("/undo takes no arguments. `volery undo --to EVENT` goes further back.")
            }
            ("diff", _) => match self.session.diff().await? {
                Some(diff) => text::printable(&diff).lines().for_each(|line| {
                    self.screen.print(&crate::show::diff_style(line).apply_to(line).to_string())
                }),
                None => note("This chat has changed no file."),
            },
            ("cost", _) => note(self.session.cost()?),
            ("compact", _) => {
                self.session.compact().await?;
                self.follow();
            }
            ("new" | "clear", _) => {
                let model = self.session.model(&project);
                let was_chosen =
                    self.session.row(&project).is_some_and(|it| it.chat.model.is_some());
                self.switch(self.session.agent.clone(), None).await?;
                if was_chosen {
                    self.session.set_model(&model).await?;
                }
            }
            ("resume", "") => self.pick_chat()?,
            ("resume", name) => {
                let missing =
                    || Failure::usage(format!("there is no chat `{name}`. /resume lists them"));
                let id = self.find_chat(&project, Some(name))?.ok_or_else(missing)?;
                self.switch(id.base(), Some(id)).await?;
            }
            ("agents", "") => note(self.agents(spec)),
            ("agents", name) => self.switch(agent_named(spec, Some(name))?, None).await?,
            ("skill" | "skills", _) => {
                let (name, args) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                match self.session.skill_message(spec, name, args.trim()) {
                    Some(message) => self.say(message, args).await?,
                    None => self.list_skills(spec, name),
                }
            }
            _ if let Some(message) = self.session.skill_message(spec, name, rest) => {
                self.say(message, rest).await?
            }
            _ => {
                let choices = self.command_choices(spec);
                let guess = text::nearest(name, choices.iter().map(|it| it.value.as_str()))
                    .map(|guess| format!(" Did you mean /{guess}?"))
                    .unwrap_or_default();
                note(format_args!("There is no command /{name}.{guess} /help lists them."));
            }
        }
        Ok(None)
    }

    pub(super) fn check_between_turns(&self) -> Result<(), Failure> {
        match self.turn.is_followed {
            true => Err(Failure::usage(
                "the agent is at work. Wait for it, or interrupt it with Ctrl-C",
            )),
            false => Ok(()),
        }
    }

    async fn switch(&mut self, agent: AgentId, id: Option<AgentId>) -> Result<(), Failure> {
        self.check_between_turns()?;
        self.session.switch(agent, id).await;
        self.enter_chat().await
    }

    fn agents(&self, spec: &Spec) -> String {
        let own = spec.member(self.session.agent.as_str()).map(|own| own.key);
        let line = |(id, entry): (&AgentId, &volery_spec::AgentSpec)| {
            let mark = if own == Some(id) { '*' } else { ' ' };
            let description = text::one_line(&entry.description, 80);
            format!("{mark} {id:<14} {:<32} {description}", entry.model).trim_end().to_owned()
        };
        spec.agents.iter().chain(&spec.standby).map(line).collect::<Vec<_>>().join("\n")
    }

    /// `wanted` is the name that was not found, or empty.
    fn list_skills(&self, spec: &Spec, wanted: &str) {
        let (agent, skills) = (&self.session.agent, self.session.skills(spec));
        if skills.is_empty() {
            note(format_args!("{agent} has no skills."));
        } else if !wanted.is_empty() {
            note(format_args!("{agent} has no skill `{wanted}`. It has:"));
        }
        for (name, skill) in skills {
            note(format_args!("  {name:<20} {}", text::one_line(&skill.description, 80)));
        }
    }
}
