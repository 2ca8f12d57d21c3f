//! One configuration, made ready for this machine: its models, tools, sandbox and secrets.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use volery_config::{CONFIG_FOLDERS, PROJECT_FILES};
use volery_models::Model;
use volery_sandbox::{Isolation, Sandbox};
use volery_spec::{AgentId, Member, Spec, Tool, Workspace};
use volery_tools::{Desk, Secrets};

use super::Toolbox;
use super::providers::Resolver;
use crate::{Error, ProjectDir};

pub(crate) struct Kit {
    pub spec: Arc<Spec>,
    pub secrets: Arc<Secrets>,
    dir: ProjectDir,
    root: PathBuf,
    hidden: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    sandbox: Result<Sandbox, String>,
    models: HashMap<String, Result<Model, String>>,
    /// By the key of the entry in `agents`, so counted agents share one.
    outfits: HashMap<AgentId, Outfit>,
}

/// A part that is missing holds what the person must do about it.
pub(super) struct Outfit {
    pub toolbox: Arc<Toolbox>,
    env: Result<Vec<(String, String)>, String>,
}

impl Kit {
    pub fn new(spec: Arc<Spec>, dir: &ProjectDir) -> Result<Self, Error> {
        let origin = dir.origin()?;
        let sandbox = match spec.anyone_holds(Tool::Shell) {
            true => {
                volery_sandbox::choose(&spec.backend).map_err(|unavailable| unavailable.to_string())
            }
            false => Ok(Sandbox::unconfined()),
        };
        let is_confined =
            sandbox.as_ref().is_ok_and(|sandbox| sandbox.isolation() != Isolation::None);

        let mut resolver = Resolver::default();
        let mut models = HashMap::new();
        for name in spec
            .agents
            .values()
            .flat_map(|entry| spec.backend.runner.models.candidates(&entry.model))
        {
            models.entry(name).or_insert_with_key(|name| resolver.model(&spec, name));
        }
        let outfit = |(key, entry): (&AgentId, &volery_spec::AgentSpec)| {
            let env =
                resolver.expand(&entry.env).map_err(|error| format!("the env of `{key}`: {error}"));
            (
                key.clone(),
                Outfit { env, toolbox: Arc::new(Toolbox::new(&spec, entry, is_confined)) },
            )
        };
        let outfits = spec.agents.iter().map(outfit).collect();
        // The key of a provider that nobody uses is not needed, but is masked all the same.
        for provider in spec.backend.runner.models.providers.values() {
            let _ = resolver.key(provider);
        }

        let mut hidden = volery_config::secrets::files(&spec);
        hidden.extend(dir.home().private_folders());
        hidden.push(crate::socket::runtime_folder());
        let mut protected = origin.sources;
        // Also those that do not exist: an agent could plant one to raise its rights at the next run.
        protected
            .extend(PROJECT_FILES.iter().chain(&CONFIG_FOLDERS).map(|name| origin.root.join(name)));
        let secrets = Arc::new(Secrets::new(resolver.secrets));
        Ok(Self {
            spec,
            secrets,
            dir: dir.clone(),
            root: origin.root,
            hidden,
            protected,
            sandbox,
            models,
            outfits,
        })
    }

    /// Everything that is missing, a line each.
    pub fn check(&self) -> Result<(), String> {
        let outfits = self
            .outfits
            .values()
            .map(|outfit| outfit.env.as_ref().err())
            .chain(self.models.values().map(|model| model.as_ref().err()));
        let mut faults: Vec<&str> =
            outfits.chain([self.sandbox.as_ref().err()]).flatten().map(String::as_str).collect();
        faults.sort_unstable();
        faults.dedup();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }

    pub(super) fn model(&self, name: &str) -> Result<&Model, String> {
        let model = self
            .models
            .get(name)
            .ok_or_else(|| format!("the model `{name}` is no longer in the configuration"))?;
        model.as_ref().map_err(String::clone)
    }

    pub(super) fn outfit(&self, member: &Member<'_>) -> Option<&Outfit> {
        self.outfits.get(member.key)
    }

    pub(super) fn places(&self, member: &Member<'_>) -> Places {
        let folder = self.dir.agent_folder(&member.id);
        Places {
            workspace: match member.entry.workspace {
                Workspace::Project => self.root.clone(),
                Workspace::Private | Workspace::Worktree => folder.join("workspace"),
            },
            home: folder.join("home"),
            own_artifacts: self.dir.artifacts().join(member.id.as_str()),
            artifacts: self.dir.artifacts(),
            mounts: self
                .spec
                .backend
                .docker
                .mounts
                .iter()
                .chain(&member.entry.mounts)
                .cloned()
                .collect(),
        }
    }

    pub(super) fn desk(&self, member: &Member<'_>, outfit: &Outfit) -> Result<Desk, String> {
        let Places { workspace, home, artifacts, own_artifacts, mounts } = self.places(member);
        Ok(Desk {
            workspace,
            home,
            artifacts,
            own_artifacts,
            mounts,
            hidden: self.hidden.clone(),
            protected: self.protected.clone(),
            env: outfit.env.clone()?,
            network: self.spec.backend.network,
            allow_hosts: self.spec.tools.allow_hosts.clone(),
            secrets: self.secrets.clone(),
            sandbox: self.sandbox.clone()?,
        })
    }
}

/// An agent's folders on the host.
pub(super) struct Places {
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub artifacts: PathBuf,
    pub own_artifacts: PathBuf,
    pub mounts: Vec<volery_spec::Mount>,
}
