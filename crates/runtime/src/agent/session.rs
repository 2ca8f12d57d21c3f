//! What the driver holds for an agent during one activation. It keeps the kit that it started with.

use std::sync::Arc;

use volery_core::{Act, Agent, CallId};
use volery_models::{Call, Failure, Request};
use volery_spec::{AgentId, Member, Preset};
use volery_store::Reader;
use volery_tools::{Action, Desk, Secrets};

use super::kit::Outfit;
use super::transcript::Transcript;
use super::{Kit, Toolbox, prompt};
use crate::Error;

pub(crate) struct Session {
    kit: Arc<Kit>,
    id: AgentId,
    system: String,
    pub transcript: Transcript,
    desk: Option<Arc<Desk>>,
}

impl Session {
    pub fn open(kit: Arc<Kit>, id: &AgentId, journal: &Reader) -> Result<Self, Error> {
        let transcript = Transcript::load(id, journal)?;
        let mut session =
            Self { kit, id: id.clone(), system: String::new(), transcript, desk: None };
        if let Ok((member, outfit)) = session.member() {
            session.system = prompt::system(
                &session.kit.spec,
                &member,
                &outfit.toolbox,
                &session.kit.places(&member),
            );
        }
        Ok(session)
    }

    fn member(&self) -> Result<(Member<'_>, &Outfit), String> {
        let member = self.kit.spec.member(self.id.as_str());
        let found =
            member.and_then(|member| self.kit.outfit(&member).map(|outfit| (member, outfit)));
        found.ok_or_else(|| format!("`{}` is not in the configuration", self.id))
    }

    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.member().map(|(_, outfit)| outfit.toolbox.clone()).unwrap_or_default()
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.kit.secrets.clone()
    }

    /// The agent's next request.
    pub fn prepare(&self, agent: &Agent) -> Result<Call, Failure> {
        let (member, outfit) = self.member().map_err(Failure::fatal)?;
        let preset = self.kit.spec.backend.runner.models.presets.get(&member.entry.model);
        let limit =
            preset.and_then(|preset| preset.context_limit).unwrap_or(Preset::DEFAULT_CONTEXT_LIMIT);
        if agent.context.tokens() > limit {
            let tokens = agent.context.tokens();
            return Err(Failure::fatal(format!(
                "its conversation, about {tokens} tokens, has outgrown context_limit ({limit})"
            )));
        }
        Ok(outfit.model.as_ref().map_err(Failure::fatal)?.prepare(&Request {
            system: &self.system,
            tools: &outfit.toolbox.schemas,
            turns: self.transcript.turns(),
            speaker: [member.id.as_str(), member.key.as_str()],
            replies: agent.replies,
        }))
    }

    /// What to run for a call of the open round, and where. On an error, the text for the model.
    pub fn job(&mut self, call: CallId, cleared: Act) -> Result<(Action, Arc<Desk>), String> {
        let (member, outfit) = self.member()?;
        let action = outfit.toolbox.action(
            self.transcript.open_call(call).ok_or("The call is no longer open.")?,
            cleared,
        )?;
        let desk = match &self.desk {
            Some(desk) => desk.clone(),
            None => Arc::new(self.kit.desk(&member, outfit)?),
        };
        Ok((action, self.desk.insert(desk).clone()))
    }
}
