//! The commands that a user types in a chat.

use volery_project::Command;
use volery_project::wording::skill_request;
use volery_spec::{Spec, text};

use super::ChatSession;
use crate::exit::{Exit, Failure};
use crate::output::note;

const HELP: &str = "\
/new                 Start a fresh chat
/compact             Summarise the conversation now
/agents [NAME]       List the agents, or start a chat with one
/skill [NAME [TEXT]] List the skills, or use one
/quit                Leave the chat, as Ctrl-D does. `volery chat --continue` resumes it
Ctrl-C interrupts a turn. End a line with \\ to continue on the next line.";

const NAMES: [&str; 6] = ["new", "compact", "agents", "skill", "help", "quit"];

/// Splits a slash command into its name and arguments. A message such as `/etc/hosts is empty` is
/// not one.
pub fn parse(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.chars().all(char::is_alphabetic).then(|| (name, rest.trim()))
}

impl ChatSession<'_> {
    /// Returns the exit code if the chat is over.
    pub(super) async fn run_slash_command(
        &mut self,
        name: &str,
        rest: &str,
    ) -> Result<Option<Exit>, Failure> {
        let spec = self.view.project()?.spec().clone();
        match (name, rest) {
            ("quit" | "exit", _) => return Ok(Some(Exit::Done)),
            ("help" | "", _) => note(HELP),
            ("new", _) => self.new_chat(self.agent.clone(), &spec).await,
            ("agents", "") => note(self.agents(&spec)),
            ("agents", name) => self.new_chat(super::agent_named(&spec, Some(name))?, &spec).await,
            ("compact", _) => match self.id.clone() {
                Some(id) => return self.take_turn(Some(Command::Compact(id))).await,
                None => note("There is nothing to summarise yet."),
            },
            ("skill" | "skills", _) => {
                if let Some(text) = self.skill(&spec, rest) {
                    return self.say(text).await;
                }
            }
            _ => {
                let guess = text::nearest(name, NAMES)
                    .map(|guess| format!(" Did you mean /{guess}?"))
                    .unwrap_or_default();
                note(format_args!("There is no command /{name}.{guess} /help lists them."));
            }
        }
        Ok(None)
    }

    fn agents(&self, spec: &Spec) -> String {
        let line = |(id, entry): (&volery_spec::AgentId, &volery_spec::AgentSpec)| {
            let mark = if spec.member(self.agent.as_str()).is_some_and(|own| own.key == id) {
                '*'
            } else {
                ' '
            };
            format!(
                "{mark} {id:<14} {:<32} {}",
                entry.model,
                text::one_line(&entry.description, 80)
            )
            .trim_end()
            .to_owned()
        };
        spec.agents.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// Builds the message that invokes a skill. If there is no such skill, lists the skills and
    /// returns `None`.
    fn skill(&self, spec: &Spec, words: &str) -> Option<String> {
        let entry = spec.member(self.agent.as_str())?.entry;
        let skills: Vec<_> = spec.skills_for_user(entry).collect();
        let (name, args) = words
            .split_once(char::is_whitespace)
            .map_or((words, None), |(name, args)| (name, Some(args.trim())));
        match skills.iter().find(|(own, _)| *own == name) {
            Some((_, skill)) => return Some(skill_request(name, skill, args)),
            None if skills.is_empty() => note(format_args!("{} has no skills.", self.agent)),
            None => {
                if !name.is_empty() {
                    note(format_args!("{} has no skill `{name}`. It has:", self.agent));
                }
                skills.iter().for_each(|(name, skill)| {
                    note(format_args!("  {name:<20} {}", text::one_line(&skill.description, 80)))
                });
            }
        }
        None
    }
}
