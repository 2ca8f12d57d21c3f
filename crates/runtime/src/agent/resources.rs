//! One configuration, made ready for this machine: its models, servers, sandbox and secrets.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use volery_config::{CONFIG_FOLDERS, PROJECT_FILES};
use volery_core::Project;
use volery_mcp::{McpPool, ResolvedServer};
use volery_models::Model;
use volery_project::resolver::Resolver;
use volery_project::{Error, ProjectDir};
use volery_proxy::{NetworkRules, Unlisted};
use volery_sandbox::{Guard, Isolation, Owner, Sandbox};
use volery_service::Connector;
use volery_spec::{
    AgentId, AgentSpec, Member, NotReady, PackTool, Spec, Tool, ToolName, Workspace,
};
use volery_tools::{ReadLog, Secrets, ToolContext};

use super::folders::AgentFolders;
use crate::Knowledge;
use crate::network::{self, Proxies};
use crate::processes::ProcessRegistry;
use crate::sink::Sink;
use crate::toolpacks::Pack;

/// Coding CLIs' settings. At the top of the user's checkout, these are read-only to the sandbox. Skills and notes are not.
const CLI_SETTINGS: [&str; 9] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".pi",
    "opencode.json",
    "opencode.jsonc",
];

type Pairs = Vec<(String, String)>;

pub(crate) struct Resources {
    /// The configuration as the journal has it, with its secrets redacted.
    pub pinned: Arc<Spec>,
    /// The configuration with its secrets restored, unless `restoring` says why that failed.
    pub spec: Arc<Spec>,
    restoring: Result<(), NotReady>,
    pub secrets: Arc<Secrets>,
    pub mcp: Arc<McpPool>,
    pub knowledge: Option<Knowledge>,
    pub packs: Vec<Arc<Pack>>,
    pub(super) servers: Result<Vec<ResolvedServer>, NotReady>,
    pub dir: ProjectDir,
    pub root: PathBuf,
    /// What `workspace: project` means.
    pub project: PathBuf,
    pub hidden: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    /// Chosen when it is first needed, since that runs a command.
    sandbox: OnceLock<Result<Sandbox, NotReady>>,
    pub guard: Guard,
    pub processes: Arc<ProcessRegistry>,
    pub owner: Result<Owner, NotReady>,
    http_headers: Result<Pairs, NotReady>,
    pub network_rules: Result<Arc<NetworkRules>, NotReady>,
    pub proxies: Proxies,
    /// By the key of the entry in `agents`, so counted agents share one.
    by_agent: HashMap<AgentId, AgentResources>,
    /// It is kept because a task may name any model.
    resolver: Mutex<Resolver>,
    pub is_offline: bool,
}

/// What an agent's tools can do, as far as their context depends on it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    /// Only then does it need a sandbox.
    pub runs_commands: bool,
    /// Whether it, or an agent that it works for, can read the user's files.
    pub reads_project: bool,
}

struct AgentResources {
    models: HashMap<String, Result<Model, NotReady>>,
    env: Result<Pairs, NotReady>,
}

impl Resources {
    /// It starts no MCP server yet.
    pub fn new(
        pinned: Arc<Spec>,
        dir: &ProjectDir,
        host: Arc<dyn Connector>,
        proxies: Proxies,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        let origin = dir.origin()?;
        let mut resolver = Resolver::default();
        let (spec, restoring) = match resolver.restored(&pinned) {
            Ok(spec) if spec != *pinned => (Arc::new(spec), Ok(())),
            same => (pinned.clone(), same.map(drop)),
        };
        resolver.note_app_secrets(&spec);
        let by_agent = spec
            .agents
            .iter()
            .chain(&spec.standby)
            .map(|(key, entry)| {
                (key.clone(), AgentResources::new(&spec, key, entry, &mut resolver))
            })
            .collect();
        let http_headers = resolver.http_tool_headers(&spec);
        // A key that has been replaced may still work, and the secret files are the same.
        let secrets = previous.map(|previous| previous.secrets.clone()).unwrap_or_default();
        let network_rules = network::rules(&spec, &mut resolver, secrets.clone()).map(Arc::new);
        let server = |entry| crate::mcp::resolve(entry, &origin.root, &mut resolver);
        let servers: Result<Vec<ResolvedServer>, NotReady> =
            spec.mcp_servers.iter().map(server).collect();
        let owner = resolver.proxy(&spec.backend).map(|proxy| Owner {
            project: dir.path().to_string_lossy().into_owned(),
            proxy,
            on_progress: None,
        });
        // The key of a provider that nobody uses is not needed, but is masked all the same.
        for provider in spec.backend.runner.models.providers.values() {
            let _ = resolver.key(provider);
        }

        // These are filled in at each launch, and masked from the start.
        let envs = spec
            .profiles
            .values()
            .map(|it| &it.env)
            .chain(spec.adapters.values().map(|it| &it.env));
        envs.for_each(|env| drop(resolver.expand(env)));

        let packs = Pack::all(&spec, dir, &mut resolver);

        let mut hidden = volery_config::secrets::files(&spec);
        hidden.extend(dir.home().private_folders());
        hidden.push(volery_panes::runtime_folder());
        hidden.extend(volery_project::trust::folder());
        // A change to the configuration files in use needs approval. Two changes would get around that,
        // so their files are protected: a new project file would start another project, and `server/`
        // can move the state that records the change.
        let unused = PROJECT_FILES
            .iter()
            .map(|name| origin.root.join(name))
            .filter(|file| !origin.sources.contains(file));
        // Volery itself runs these, outside the sandbox.
        let programs = spec.mcp_servers.values().flat_map(|it| it.command.iter().chain(&it.args));
        let programs =
            programs.chain(spec.adapters.values().flat_map(|it| it.command.iter().chain(&it.args)));
        let hooks = volery_spec::HookEvent::ALL.iter().flat_map(|event| spec.hooks.on(*event));
        let hooks = hooks.flat_map(|hook| shlex::Shlex::new(&hook.command));
        let programs = programs
            .cloned()
            .chain(hooks)
            .map(|word| origin.root.join(word))
            .filter(|file| file.is_file());
        let project = dir.checkout(&spec, &origin.root);
        // Scripts in the server's `static_dir` run in the user's browser, with the user's token.
        let serving = volery_config::serving(&origin.root, &volery_config::variable);
        let protected = unused
            .chain(CLI_SETTINGS.map(|name| project.join(name)))
            .chain(volery_config::secrets::env_files(&spec))
            .chain(programs.filter_map(|file| file.canonicalize().ok()))
            .chain(
                spec.custom_packs()
                    .map(|(pack, _)| pack.path.clone())
                    .filter(|pack| !project.starts_with(pack)),
            )
            .chain(CONFIG_FOLDERS.map(|folder| origin.root.join(folder).join("server")))
            .chain(serving.ok().and_then(|serving| serving.static_dir))
            .collect();
        secrets.add(resolver.secrets.clone());
        Ok(Self {
            pinned,
            restoring,
            knowledge: Knowledge::open(&spec, &origin.root, dir, host),
            project,
            root: origin.root,
            spec,
            secrets,
            resolver: Mutex::new(resolver),
            mcp: Arc::default(),
            packs,
            servers,
            dir: dir.clone(),
            hidden,
            protected,
            sandbox: OnceLock::new(),
            guard: previous.map_or_else(|| Guard::new(dir.path().into()), |it| it.guard.clone()),
            processes: previous.map(|it| it.processes.clone()).unwrap_or_default(),
            owner,
            http_headers,
            network_rules,
            proxies,
            by_agent,
            is_offline: false,
        })
    }

    /// For building requests that are never sent. It starts nothing, writes nothing and needs no key.
    pub fn offline(spec: &Spec, dir: &ProjectDir, root: PathBuf) -> Self {
        let (mut spec, mut resolver) = (spec.clone(), Resolver::offline());
        // A script's token would need the signing key on disk.
        spec.backend.controller_url = None;
        let agent_resources = |(key, entry): (&AgentId, _)| {
            (key.clone(), AgentResources::new(&spec, key, entry, &mut resolver))
        };
        Self {
            pinned: Arc::new(spec.clone()),
            restoring: Ok(()),
            by_agent: spec.agents.iter().chain(&spec.standby).map(agent_resources).collect(),
            network_rules: network::rules(&spec, &mut resolver, Arc::default()).map(Arc::new),
            proxies: Proxies::new(dir, Sink::new(tokio::sync::mpsc::unbounded_channel().0)),
            project: dir.checkout(&spec, &root),
            root,
            spec: Arc::new(spec),
            secrets: Arc::default(),
            mcp: Arc::default(),
            knowledge: None,
            packs: Vec::new(),
            servers: Ok(Vec::new()),
            dir: dir.clone(),
            hidden: Vec::new(),
            protected: Vec::new(),
            sandbox: Ok(Sandbox::unconfined()).into(),
            guard: Guard::new(dir.path().into()),
            processes: Arc::default(),
            owner: Err("nothing runs offline".into()),
            http_headers: Ok(Vec::new()),
            resolver: Mutex::new(resolver),
            is_offline: true,
        }
    }

    pub fn models(&self) -> impl Iterator<Item = (&String, &Result<Model, NotReady>)> {
        self.of_team().flat_map(|agent_resources| &agent_resources.models)
    }

    /// An agent on standby counts only if one of the team lists it.
    fn of_team(&self) -> impl Iterator<Item = &AgentResources> {
        let listed = self.spec.agents.values().flat_map(|agent| &agent.subagents);
        let ids: BTreeSet<_> = self.spec.agents.keys().chain(listed).collect();
        ids.into_iter().filter_map(|id| self.by_agent.get(id))
    }

    /// Fails with a line for each resource that is missing.
    pub fn check(&self) -> Result<(), NotReady> {
        let coders = self.spec.agents.values().filter_map(AgentSpec::coder);
        let coders: Vec<NotReady> = coders
            .filter_map(|kind| volery_project::program_for(&self.spec, kind, &self.root).err())
            .collect();
        let packs: Vec<NotReady> = self.packs.iter().filter_map(|pack| pack.fault()).collect();
        let shared = [
            (self.spec.anyone_holds(Tool::Shell) || !self.packs.is_empty())
                .then(|| self.sandbox().as_ref().err())
                .flatten(),
            self.restoring.as_ref().err(),
            self.servers.as_ref().err(),
            self.http_headers.as_ref().err(),
            self.network_rules.as_ref().err(),
        ];
        let envs = self.of_team().map(|agent_resources| agent_resources.env.as_ref().err());
        let models = self.models().map(|(_, model)| model.as_ref().err());
        let faults = models.chain(envs).chain(shared).flatten().chain(&coders).chain(&packs);
        let faults =
            Vec::from_iter(BTreeSet::from_iter(faults).into_iter().map(NotReady::to_string));
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
    }

    pub fn member(&self, id: &AgentId) -> Result<Member<'_>, NotReady> {
        self.spec
            .member(id.as_str())
            .ok_or_else(|| format!("`{id}` is not in the configuration").into())
    }

    pub(super) fn model(&self, id: &AgentId, name: &str) -> Result<Model, NotReady> {
        let member = self.member(id)?;
        match self
            .by_agent
            .get(member.key)
            .and_then(|agent_resources| agent_resources.models.get(name))
        {
            Some(model) => model.clone(),
            None if id.is_instance() => self.resolver().model(&self.spec, name, member.entry),
            None => Err(format!("the model `{name}` is no longer in the configuration").into()),
        }
    }

    pub fn resolver(&self) -> MutexGuard<'_, Resolver> {
        self.resolver.lock()
    }

    pub fn sandbox(&self) -> &Result<Sandbox, NotReady> {
        let settings = &self.spec.backend;
        let open = |owner| volery_sandbox::backend(settings.kind).open(settings, owner);
        self.sandbox.get_or_init(|| open(self.owner.clone()?).map_err(NotReady::new))
    }

    /// `None` also until a sandbox is needed.
    pub fn sandbox_notice(&self) -> Option<&str> {
        self.sandbox.get()?.as_ref().ok()?.notice()
    }

    pub fn pack_tool(&self, tool: &ToolName) -> Option<(&Arc<Pack>, &PackTool)> {
        self.packs.iter().find_map(|pack| Some((pack, pack.manifest.tool(tool.as_str())?)))
    }

    /// Offline, the machine is taken to have the sandbox that the configuration asks for.
    pub fn is_confined(&self) -> bool {
        if self.is_offline {
            return self.spec.backend.kind.confines();
        }
        self.sandbox().as_ref().is_ok_and(|sandbox| sandbox.isolation() != Isolation::None)
    }

    /// Where the agent works. For a task's sub-agent, `workspace: project` means the task's folder.
    pub fn folders(&self, project: &Project, id: &AgentId) -> Result<AgentFolders, NotReady> {
        let member = self.member(id)?;
        let top = project.agent(id.as_str()).and_then(|agent| agent.ancestors().first());
        let kind = member.entry.workspace;
        let owner =
            top.filter(|top| kind == Workspace::Project && top.task().is_some()).unwrap_or(id);
        let (folder, cwd) = match project.task_of(owner) {
            Some(task) => (self.dir.task_folder(task.id.as_str()), &task.definition.cwd),
            // A platform's chat shares no private files with the team or with another chat.
            None if project
                .agent(id.as_str())
                .is_some_and(|it| project.serves_platform_chat(it)) =>
            {
                let own =
                    top.map_or(id.clone(), |chat| format!("{chat}~{}", member.id).as_str().into());
                (self.dir.agent_folder(&own), &self.project)
            }
            None => (self.dir.agent_folder(&member.id), &self.project),
        };
        let is_task = owner.task().is_some();
        Ok(match project.worktree_of(owner).filter(|_| is_task || kind == Workspace::Worktree) {
            Some(tree) => AgentFolders::in_worktree(tree, cwd, folder),
            None if is_task || kind == Workspace::Project => AgentFolders::in_checkout(cwd, folder),
            None => AgentFolders {
                kind,
                workspace: folder.join("workspace"),
                folder,
                readable: Vec::new(),
                tree: None,
            },
        })
    }

    /// What the tools of this agent may reach. Each context that runs commands has its own container.
    pub fn context(
        &self,
        id: &AgentId,
        folders: &AgentFolders,
        abilities: Abilities,
    ) -> Result<ToolContext, NotReady> {
        let member = &self.member(id)?;
        let packs =
            self.packs.iter().filter(|it| self.spec.grants_any_of(member.entry, &it.manifest));
        let network_rules = self.network_rules.clone()?;
        let is_proxied = abilities.runs_commands
            && network_rules.unlisted == Unlisted::Gated
            && self.is_confined();
        let proxy = || Arc::new(self.proxies.for_agent(id, NetworkRules::clone(&network_rules)));
        Ok(ToolContext {
            workspace: folders.workspace.clone(),
            kind: folders.kind,
            project: self.project.clone(),
            reads_project: abilities.reads_project,
            reads: Arc::new(ReadLog::at(folders.folder.join("reads").join(id.as_str()))),
            home: folders.folder.join("home"),
            temp: folders.folder.join("tmp"),
            guard: self.guard.clone(),
            processes: Arc::default(),
            git: Arc::new(folders.git_access()),
            artifacts: self.dir.artifacts(),
            own_artifacts: self.dir.artifacts().join(member.id.as_str()),
            mounts: self
                .spec
                .backend
                .docker
                .mounts
                .iter()
                .chain(&member.entry.mounts)
                .cloned()
                .chain(packs.filter_map(|pack| pack.mount()))
                .collect(),
            readable: [self.skill_folders(member), folders.readable.clone()].concat(),
            hidden: self.hidden.clone(),
            protected: self.protected.clone(),
            env: match self.by_agent.get(member.key) {
                Some(agent_resources) => agent_resources.env.clone(),
                None => self.resolver().expand(&member.entry.env),
            }?,
            network: self.spec.backend.network.direct(),
            proxy: is_proxied.then(proxy),
            network_rules,
            site_gate: Some(self.proxies.gate(id, false)),
            allow_hosts: self.spec.tools.allow_hosts.clone(),
            http_headers: self.http_headers.clone()?,
            secrets: self.secrets.clone(),
            sandbox: if abilities.runs_commands {
                self.sandbox().clone()?.separate()
            } else {
                Sandbox::unconfined()
            },
            spec: self.spec.clone(),
        })
    }

    /// The folders of the skills that the agent may load, and of those that it runs for another agent.
    fn skill_folders(&self, member: &Member<'_>) -> Vec<PathBuf> {
        let forks =
            self.spec.skills.values().filter(|skill| skill.agent.as_ref() == Some(&member.id));
        let own = self
            .spec
            .skills_of(member.entry)
            .map(|(_, skill)| skill)
            .filter(|_| self.spec.grants_to_own_loop(member.entry, Tool::Skill));
        let users = self.spec.skills_for_user(member.entry).map(|(_, skill)| skill);
        let users = users.filter(|skill| skill.invoked_by == volery_spec::InvokedBy::User);
        own.chain(users).chain(forks).filter_map(|skill| skill.folder.clone()).collect()
    }
}

impl AgentResources {
    fn new(spec: &Spec, key: &AgentId, entry: &AgentSpec, resolver: &mut Resolver) -> Self {
        // A skill's fork runs on the skill's model, with none of the agent's own tuning.
        let plain = AgentSpec::default();
        let forks = spec
            .skills
            .values()
            .filter_map(|skill| skill.model.as_ref())
            .map(|model| (model, &plain));
        let mut models = HashMap::new();
        for (written, tuning) in
            forks.chain([(&entry.model, entry)]).filter(|_| entry.coder().is_none())
        {
            for name in spec.backend.runner.models.candidates(written) {
                let model = resolver.model(spec, &name, tuning);
                models.insert(name, model);
            }
        }
        Self {
            models,
            env: resolver
                .expand(&entry.env)
                .map_err(|error| error.about(format_args!("the env of `{key}`"))),
        }
    }
}
