//! A script in an agent's container, which calls some of that agent's tools at `controller_url`.

use std::sync::Arc;

use serde_json::Value;
use volery_project::{AgentIdentity, Error, ProjectDir, View};
use volery_service::{Caller, Offer, Service};
use volery_spec::AgentId;
use volery_tools::ToolDefinition;

use crate::Client;

pub struct Script {
    dir: ProjectDir,
    identity: AgentIdentity,
    token: String,
    offer: Offer,
}

impl Script {
    /// `None` unless the token is for an open activation of this project, which takes such calls.
    pub fn with_token(view: &View, dir: ProjectDir, token: String) -> Result<Option<Self>, Error> {
        let Some(identity) = AgentIdentity::of(&token, &dir) else { return Ok(None) };
        let is_current =
            view.journal.agent(&identity.agent)?.is_some_and(|it| identity.is_current(&it));
        if !is_current || volery_sandbox::controller_url(&view.spec()?.backend).is_none() {
            return Ok(None);
        }
        Ok(Some(Self { offer: Offer::to_script(&dir, &identity)?, dir, identity, token }))
    }

    pub fn agent(&self) -> &AgentId {
        &self.identity.agent
    }

    pub fn tools(&self) -> Vec<ToolDefinition> {
        self.offer.definitions()
    }

    /// The host checks the token again, with the command.
    pub async fn call(self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let Self { dir, identity, token, offer } = self;
        let call = offer.call(tool, arguments)?;
        let client = Client::with_token(&dir, token).await?.ok_or(Error::HostLeft)?;
        Service::new(dir, Caller::Agent(identity), None, Arc::new(client.handle())).call(call).await
    }
}
