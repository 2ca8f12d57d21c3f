//! Turns a command into an input for the core, with the rights of whoever sent it.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use volery_core::{
    Agent, ChatChange, Content, ContentId, EventKind, Input, Intent, PackRequest, ProcessOp,
    Project, Refusal, UnroutedMessage, Verdict,
};
use volery_project::check_model;
use volery_project::protocol::scoped_key;
use volery_project::{AgentIdentity, Command, Created, Error, UserMessage};
use volery_spec::text::hex;
use volery_spec::{AgentId, Spec, Tool};
use volery_tools::Invocation;

use crate::agent::coordination;
use crate::committer::Committer;
use crate::tasks;

impl Committer {
    /// Adds a command to the batch.
    pub fn handle(
        &mut self,
        command: Command,
        by: Option<&AgentIdentity>,
    ) -> Result<Result<Created, Refusal>, Error> {
        let outcome = match (command, by) {
            (Command::Once { key, command }, _) => self.handle_once(key, *command, by)?,
            (command, Some(identity)) => {
                identity.check(self.project()).and_then(|()| self.handle_agent(command, identity))
            }
            (command, None) => self.handle_user(command)?,
        };
        // The text of a command that was refused before it became an input.
        self.discard_kept();
        Ok(outcome)
    }

    fn handle_once(
        &mut self,
        key: String,
        command: Command,
        by: Option<&AgentIdentity>,
    ) -> Result<Result<Created, Refusal>, Error> {
        let key = scoped_key(by, &key);
        let digest = hex(&Sha256::digest(serde_json::to_vec(&command).unwrap_or_default())[..16]);
        if let Some((earlier, created)) = self.journal().receipt::<(String, Created)>(&key)? {
            return Ok(match earlier == digest {
                true => Ok(Created { is_repeat: true, ..created }),
                false => Err(Refusal::KeyReused),
            });
        }
        let outcome = self.handle(command, by)?;
        if let Ok(created) = &outcome {
            self.remember(&key, &(digest, created))?;
        }
        Ok(outcome)
    }

    fn handle_agent(
        &mut self,
        command: Command,
        identity: &AgentIdentity,
    ) -> Result<Created, Refusal> {
        match (command, identity.task()) {
            (Command::Task(command), _) => tasks::handle(self, Some(&identity.agent), command),
            (Command::Call { tool, arguments }, None) => {
                self.call(Some(&identity.agent), tool, &arguments)
            }
            _ => Err(Refusal::Forbidden(
                "an agent's token does not allow that; only the user can do it".into(),
            )),
        }
    }

    /// `by` is a coding CLI or a script's agent, or `None` for the user.
    fn call(
        &mut self,
        by: Option<&AgentId>,
        tool: Tool,
        arguments: &serde_json::Value,
    ) -> Result<Created, Refusal> {
        let invocation =
            Invocation::parse(tool, arguments).map_err(|bad| Refusal::Invalid(bad.to_string()))?;
        let intent =
            coordination(invocation, &mut |text| self.keep(Content::Text(self.masked(text))));
        let input = match (by, intent) {
            (Some(agent), Ok(intent)) if self.runs_own_loop(agent) => {
                Input::ScriptActs { agent: agent.clone(), intent }
            }
            (Some(agent), Ok(intent)) => Input::CoderActs { agent: agent.clone(), intent },
            (None, Ok(Intent::Agenda(op))) => Input::Agenda(op),
            _ => return Err(Refusal::Forbidden(format!("you have no tool `{tool}`"))),
        };
        self.decide_and_answer(input)
            .map(|(events, answer)| Created { answer, ..Created::of(events) })
    }

    fn runs_own_loop(&self, agent: &AgentId) -> bool {
        let open = self.project().agent(agent.as_str()).and_then(Agent::activation);
        open.is_some_and(|open| open.coding.is_none())
    }

    fn handle_user(&mut self, command: Command) -> Result<Result<Created, Refusal>, Error> {
        let input = match command {
            Command::Once { key, command } => return self.handle_once(key, *command, None),
            Command::Task(command) => return Ok(tasks::handle(self, None, command)),
            Command::Call { tool, arguments } => return Ok(self.call(None, tool, &arguments)),
            Command::Configure(spec) => {
                return self.reconfigure(spec).map(|_| Ok(Created::default()));
            }
            Command::Run(message) => {
                Input::Run { message: message.map(|message| self.draft(message)) }
            }
            Command::RunUnattended(message, run) => {
                Input::RunUnattended { message: message.map(|message| self.draft(message)), run }
            }
            Command::Toolpack(PackRequest { pack, trigger, to, priority, text, action }) => {
                let text = self.keep(Content::Text(text));
                Input::PackActs(Box::new(PackRequest { pack, trigger, to, priority, text, action }))
            }
            Command::Bridge(news) => {
                Input::Bridge(news.map(|text| self.keep(Content::Text(text))).into())
            }
            Command::StepAside => {
                return Ok(Err(Refusal::NotNow("only a server steps aside".into())));
            }
            Command::ForgetSender(id) => Input::ForgetSender(id),
            Command::Charge(op) => Input::Charge(op.into()),
            Command::Site(op) => Input::Site(op),
            Command::Checkpoint(taken) => Input::Checkpoint(taken.into()),
            Command::Start => Input::Start,
            Command::Stop => Input::Stop,
            Command::Pause => Input::Pause,
            Command::Approve => Input::Approve,
            Command::RequestChanges(message) => Input::RequestChanges(self.draft(message)),
            Command::Send(message) => Input::Send(self.draft(message)),
            Command::Answer(approval, verdict) => Input::Answer { approval, verdict },
            Command::OpenChat(agent) => Input::OpenChat(Some(agent.to_string())),
            Command::Converse(message) => Input::Converse(self.draft(message)),
            Command::ResumeChat(chat) => Input::ResumeChat(chat),
            Command::ChangeChat(chat, change) => match self.chat_change(&chat, change) {
                Ok(change) => Input::ChangeChat(chat, change),
                Err(refusal) => return Ok(Err(refusal)),
            },
            Command::LeaveChat(chat) => Input::Process(ProcessOp::ChatLeft(chat).into()),
            Command::Interrupt(agent) => Input::Interrupt(agent),
            Command::Compact(agent) => Input::Compact(agent),
        };
        let proposal = self.project().proposal();
        let events = match self.decide(input) {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(events) => events,
        };
        let allowed = proposal.filter(|(approval, _)| {
            let allowed =
                EventKind::ApprovalAnswered { approval: *approval, verdict: Verdict::Allow };
            events.iter().any(|event| event.kind == allowed)
        });
        let created = Created::of(events);
        if let Some(spec) = self.proposed(allowed.map(|(_, proposal)| proposal))? {
            if let Err(error) =
                volery_project::trust::approve(self.dir(), self.project().spec(), &spec)
            {
                self.decide(Input::Notice(format!("your trust was not recorded: {error}")))?;
            }
            self.decide(Input::Configure(spec))?;
        }
        Ok(Ok(created))
    }

    fn chat_change(
        &mut self,
        chat: &AgentId,
        change: ChatChange<String>,
    ) -> Result<ChatChange, Refusal> {
        Ok(match change {
            ChatChange::Mode(mode) => ChatChange::Mode(mode),
            ChatChange::Note(text) => ChatChange::Note(self.keep(Content::Text(self.masked(text)))),
            ChatChange::Model(model) => {
                let spec = self.project().spec();
                if let Some((model, member)) = model.as_ref().zip(spec.member(chat.as_str())) {
                    check_model(spec, model, Some(member.entry), member.entry.coder().is_none())?;
                }
                ChatChange::Model(model)
            }
        })
    }

    fn draft(&mut self, message: UserMessage) -> UnroutedMessage {
        let UserMessage { to, priority, text, attached } = message;
        let content = match attached {
            Some(attached) => Content::WithAttached { text, attached },
            None => Content::Text(text),
        };
        UnroutedMessage { to, priority, body: self.keep(content) }
    }
}

/// Refuses as a new project's first `Run` would, and touches nothing.
pub fn check_first_run(spec: &Arc<Spec>, message: Option<&UserMessage>) -> Result<(), Error> {
    message.map(UserMessage::check).transpose()?;
    let body = ContentId::default();
    let message = message.map(|message| UnroutedMessage {
        to: message.to.clone(),
        priority: message.priority,
        body,
    });
    let mut project = Project::default();
    project.apply(volery_project::now(), &Input::Configure(spec.clone()))?;
    project.apply(volery_project::now(), &Input::Run { message })?;
    Ok(())
}
