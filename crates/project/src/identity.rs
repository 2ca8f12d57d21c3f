//! An agent's token. It covers one task or one activation, and can never answer an approval.

use std::path::PathBuf;

use sha2::{Digest, Sha256};
use volery_core::{ActivationId, Agent, Project, Refusal};
use volery_spec::text::hex;
use volery_spec::{AgentId, TaskId};

use crate::{Error, Home, ProjectDir, at};

pub const TOKEN_VARIABLE: &str = "VOLERY_AGENT_TOKEN";
pub const KEY: &str = "agent-key.json";

/// Who holds a token.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentIdentity {
    pub agent: AgentId,
    /// `None` for a task's CLI, whose pane outlasts its activations.
    activation: Option<ActivationId>,
}

/// The token that Volery gave the coding CLI under which this process runs.
#[derive(Debug, Clone)]
pub struct AgentToken {
    pub dir: ProjectDir,
    pub identity: AgentIdentity,
    pub token: String,
}

impl AgentIdentity {
    pub fn new(agent: &AgentId, activation: ActivationId) -> Self {
        Self { agent: agent.clone(), activation: agent.task().is_none().then_some(activation) }
    }

    /// The identity of an agent's scripts. It ends with the activation, even if the agent is a
    /// task.
    pub fn for_scripts(agent: &AgentId, activation: ActivationId) -> Self {
        Self { agent: agent.clone(), activation: Some(activation) }
    }

    /// Whether it is for the activation that `agent` is in.
    pub fn is_current(&self, agent: &Agent) -> bool {
        agent.activation().is_some_and(|open| Some(open.id) == self.activation)
    }

    pub fn task(&self) -> Option<TaskId> {
        self.agent.task().map(Into::into)
    }

    /// Signed with a key in the state folder, so that a later host accepts it too.
    pub fn token(&self, dir: &ProjectDir) -> Result<String, Error> {
        if !dir.path().join(KEY).exists() {
            let key = crate::random_hex::<32>().map_err(at(dir.path()))?;
            dir.write(KEY, format!("{key:?}").as_bytes())?;
        }
        self.signed(dir)
    }

    fn signed(&self, dir: &ProjectDir) -> Result<String, Error> {
        let claim = format!("{}:{}", self.agent, self.activation.unwrap_or_default());
        let key: String = dir.read_json(KEY)?;
        Ok(format!(
            "{claim}:{}",
            hex(&Sha256::new().chain_update(&claim).chain_update(key).finalize())
        ))
    }

    /// `None` unless this project signed it.
    pub fn of(token: &str, dir: &ProjectDir) -> Option<Self> {
        let mut parts = token.split(':');
        let agent = parts.next()?.into();
        let identity = match ActivationId(parts.next()?.parse().ok()?) {
            none if none == ActivationId::default() => Self::new(&agent, none),
            activation => Self::for_scripts(&agent, activation),
        };
        crate::is_same_token(token, &identity.signed(dir).ok()?).then_some(identity)
    }

    pub fn check(&self, project: &Project) -> Result<(), Refusal> {
        let agent = project.agent(self.agent.as_str());
        match self.activation.is_none() || agent.is_some_and(|agent| self.is_current(agent)) {
            true => Ok(()),
            false => {
                Err(Refusal::Forbidden("the activation that this token was for has ended".into()))
            }
        }
    }
}

impl AgentToken {
    /// `None` outside a coding CLI that Volery started.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let variable = |name| volery_config::variable(name).filter(|value| !value.is_empty());
        let Some(token) = variable(TOKEN_VARIABLE) else { return Ok(None) };
        let dir =
            variable(Self::FOLDER_VARIABLE).and_then(|path| Home::project_in(&PathBuf::from(path)));
        let found = dir
            .and_then(|dir| Some(Self { identity: AgentIdentity::of(&token, &dir)?, dir, token }));
        found
            .map(Some)
            .ok_or_else(|| Error::Usage(format!("{TOKEN_VARIABLE} is not a token of any project")))
    }

    pub const FOLDER_VARIABLE: &str = "VOLERY_STATE";

    /// This process's token, if it was issued for that project.
    pub fn for_project(dir: &ProjectDir) -> Result<Option<Self>, Error> {
        let is_same =
            |own: &Self| own.dir.path().canonicalize().ok() == dir.path().canonicalize().ok();
        Ok(Self::from_env()?.filter(is_same))
    }
}
