//! The tools that one agent is shown, and what they may reach.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::to_raw_value;
use volery_core::{ActivationId, Agent, Project, ToolCall};
use volery_mcp::RemoteTool;
use volery_models::{ToolSchema, wire_names};
use volery_project::{AgentIdentity, Error};
use volery_spec::{
    AgentId, AgentSpec, NotReady, Skill, Tool, ToolError, ToolName, Topic, Workspace, text,
};
use volery_tools::ToolContext;

use super::deferred_tools::{self, DeferredTool, DeferredTools};
use super::resources::{Abilities, Resources};

pub(crate) struct Toolbox {
    pub resources: Arc<Resources>,
    pub context: Arc<ToolContext>,
    /// With its instance number, if it has one.
    pub(super) id: AgentId,
    pub(super) keeps_grants: bool,
    pub workspace: Workspace,
    tools: Vec<ToolName>,
    /// One for each of `tools`, and then the wrapper's if any are deferred.
    pub schemas: Vec<ToolSchema>,
    pub(super) deferred: DeferredTools,
}

impl Toolbox {
    pub fn new(
        resources: Arc<Resources>,
        id: &AgentId,
        agent: &Agent,
        project: &Project,
    ) -> Result<Self, NotReady> {
        let folders = resources.folders(project, id)?;
        let (listed, deferred) = tools_of(&resources, id, agent, project);
        let (tools, mut schemas): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
        let deferred = give_wire_names(&mut schemas, deferred);
        if let Some(search) = tools.iter().position(|tool| *tool == Tool::McpSearch.into()) {
            schemas[search].description += &deferred.overview();
            let parameters = deferred_tools::wrapper_parameters();
            schemas.push(schema(
                ToolCall::WRAPPER,
                deferred_tools::WRAPPER_DESCRIPTION,
                &parameters,
            ));
        }

        let mut lineage = agent.ancestors().iter().chain([id]);
        let abilities = Abilities {
            runs_commands: tools.iter().any(runs_commands),
            reads_project: lineage.any(|id| reads_project(&resources, project, id)),
        };
        let mut context = resources.context(id, &folders, abilities)?;
        if let Some(open) = agent.activation().filter(|_| abilities.runs_commands) {
            resources.processes.attach(id, agent, &mut context);
            let variables = script_variables(&resources, id, open.id);
            context.env.extend(variables.map_err(NotReady::new)?);
        }
        Ok(Self {
            context: Arc::new(context),
            id: id.clone(),
            keeps_grants: project.keeps_grants(id),
            workspace: folders.kind,
            resources,
            tools,
            schemas,
            deferred,
        })
    }

    /// What the tools add to a request.
    pub fn bytes(&self) -> u64 {
        let size =
            |it: &ToolSchema| it.name.len() + it.description.len() + it.parameters.get().len();
        self.schemas.iter().map(size).sum::<usize>() as u64
    }

    /// The name under which the model knows the tool, if it has it.
    pub fn name_of(&self, tool: Tool) -> Option<&str> {
        self.named().find(|(own, _)| own.builtin() == Some(tool)).map(|(_, name)| name)
    }

    pub fn holds(&self, tool: impl Into<ToolName>) -> bool {
        self.tools.contains(&tool.into())
    }

    /// Whether it has a tool of this MCP server.
    pub(super) fn holds_any_of(&self, server: &str) -> bool {
        self.named().any(|(tool, _)| tool.on_server().is_some_and(|(own, _)| own == server))
    }

    /// Whether it has a built-in tool that rules about this topic apply to.
    pub fn has_tool_for(&self, topic: Topic) -> bool {
        self.tools.iter().any(|tool| tool.topic() == Some(topic))
    }

    /// Other agents' names do not count here, since many are ordinary words, such as `list`.
    pub fn has_tool(&self, name: &str) -> bool {
        name == ToolCall::WRAPPER || self.by_own_name(name).is_ok()
    }

    /// The tool that a call names, perhaps as another agent would.
    pub(super) fn resolve(&self, name: &str) -> Result<&ToolName, ToolError> {
        self.by_own_name(name).or_else(|unknown| {
            let meant = Tool::meant_by(name).map(ToolName::from);
            self.tools.iter().find(|tool| Some(*tool) == meant.as_ref()).ok_or(unknown)
        })
    }

    /// Prompts name tools with dots or by their aliases, so a model may too.
    fn by_own_name(&self, name: &str) -> Result<&ToolName, ToolError> {
        let tools = || self.named().map(|(tool, _)| tool);
        let by_other_name = || {
            tools().find(|tool| {
                tool.as_str() == name || tool.builtin().and_then(Tool::alias) == Some(name)
            })
        };
        let by_servers_name = || {
            let mut found = tools().filter(|tool| deferred_tools::is_other_name(tool, name));
            found.next().filter(|_| found.next().is_none())
        };
        let by_wire_name = self.named().find(|(_, wire)| *wire == name).map(|(tool, _)| tool);
        by_wire_name.or_else(by_other_name).or_else(by_servers_name).ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, name: &str) -> ToolError {
        let deferred = self.deferred.0.iter().map(|tool| tool.wire_name.as_str());
        let hint = match text::nearest(name, deferred) {
            _ if self.deferred.0.is_empty() => String::new(),
            _ if name == ToolCall::WRAPPER => {
                return "give the tool's `name`, and its `arguments` as an object".into();
            }
            Some(near) => format!(". mcp_search finds more, such as {near}"),
            None => ". mcp_search finds more".into(),
        };
        let names: Vec<&str> = self.schemas.iter().map(|schema| schema.name.as_str()).collect();
        let valid = match names.is_empty() {
            true => "You have no tools".into(),
            false => format!("Your tools: {}", names.join(", ")),
        };
        ToolError::new(format!("you have no tool `{}`. {valid}{hint}", text::one_line(name, 80)))
    }

    pub(super) fn skill(&self, name: &str) -> Result<&Skill, ToolError> {
        let skills = self.resources.spec.skills_of(self.entry()?);
        choose("skill", name, skills.map(|(name, skill)| (name.as_str(), skill)))
    }

    pub(super) fn subagent(&self, name: &str) -> Result<&AgentId, ToolError> {
        let children = self.resources.spec.subagents_of(self.entry()?);
        choose("sub-agent", name, children.map(|id| (id.as_str(), id)))
    }

    fn named(&self) -> impl Iterator<Item = (&ToolName, &str)> {
        let listed = self.tools.iter().zip(self.schemas.iter().map(|schema| schema.name.as_str()));
        listed.chain(self.deferred.0.iter().map(|tool| (&tool.remote.name, &*tool.wire_name)))
    }

    fn entry(&self) -> Result<&AgentSpec, ToolError> {
        let member = self.resources.member(&self.id);
        member.map(|it| it.entry).map_err(ToolError::new)
    }
}

/// The tools that a request lists, in their order, and those that are deferred. Their names may still
/// clash or hold dots.
fn tools_of(
    resources: &Resources,
    id: &AgentId,
    agent: &Agent,
    project: &Project,
) -> (Vec<(ToolName, ToolSchema)>, Vec<Arc<RemoteTool>>) {
    let may_use = |tool: &ToolName| agent.may_use(id, tool, &resources.spec);
    let mut remote = resources.mcp.tools();
    remote.retain(|tool| may_use(&tool.name));
    let defers = deferred_tools::are_many(&remote) && may_use(&Tool::McpSearch.into());
    let deferred = if defers { std::mem::take(&mut remote) } else { Vec::new() };
    let built_in = Tool::ALL.into_iter().filter(|tool| match tool {
        Tool::McpSearch => defers,
        _ => may_use(&(*tool).into()),
    });
    let mut tools: Vec<_> = built_in.map(|tool| (tool.into(), built_in_schema(tool))).collect();
    for tool in resources.spec.pack_tools().filter(|tool| may_use(&tool.tool_name())) {
        let parameters = tool.input_schema.as_object().cloned().unwrap_or_default();
        let parameters = volery_mcp::portable(parameters);
        tools.push((tool.tool_name(), schema(&tool.name, &tool.description, &parameters)));
    }
    for tool in remote {
        let schema = schema(tool.name.as_str(), &tool.description, &tool.parameters);
        tools.push((tool.name.clone(), schema));
    }
    for (tool, shown) in volery_service::tools_for(project.task_of(id), may_use) {
        tools.push((tool, schema(&shown.name, shown.description, &shown.parameters)));
    }
    (tools, deferred)
}

/// Makes every name legal and distinct. No tool gets the wrapper's.
fn give_wire_names(listed: &mut [ToolSchema], deferred: Vec<Arc<RemoteTool>>) -> DeferredTools {
    let own = listed.iter().map(|schema| schema.name.as_str());
    let own = own.chain(deferred.iter().map(|tool| tool.name.as_str()));
    let mut names = wire_names([ToolCall::WRAPPER].into_iter().chain(own)).into_iter().skip(1);
    listed.iter_mut().zip(&mut names).for_each(|(schema, name)| schema.name = name);
    let named = |(remote, wire_name)| DeferredTool { wire_name, remote };
    DeferredTools(deferred.into_iter().zip(names).map(named).collect())
}

/// A schema is derived only if some agent has the tool, and then only once.
fn built_in_schema(tool: Tool) -> ToolSchema {
    static SCHEMAS: LazyLock<Mutex<HashMap<Tool, ToolSchema>>> = LazyLock::new(Mutex::default);
    let mut schemas = SCHEMAS.lock();
    let derive = || {
        let definition = volery_tools::definition(tool);
        schema(tool.name(), definition.description, &definition.parameters)
    };
    schemas.entry(tool).or_insert_with(derive).clone()
}

fn schema(name: &str, description: &str, parameters: &Value) -> ToolSchema {
    let parameters = to_raw_value(parameters).unwrap_or_default();
    ToolSchema { name: name.into(), description: description.into(), parameters }
}

fn runs_commands(tool: &ToolName) -> bool {
    matches!(tool, ToolName::Pack(_)) || tool.topic() == Some(Topic::Command)
}

/// Whether the agent has a tool that can show it the content of the user's files.
fn reads_project(resources: &Resources, project: &Project, id: &AgentId) -> bool {
    let (Some(agent), Ok(member)) = (project.agent(id.as_str()), resources.member(id)) else {
        return false;
    };
    let may_use = |tool: ToolName| agent.may_use(id, &tool, &resources.spec);
    let has_files = id.task().is_some()
        || member.entry.workspace != Workspace::Private
        || !(member.entry.mounts.is_empty() && resources.spec.backend.docker.mounts.is_empty());
    // Naming those that do not show content makes a new tool count until it is known not to.
    let shows_content = |tool: &Tool| {
        matches!(tool.traits().topic, Some(Topic::Path | Topic::Command))
            && !matches!(tool, Tool::Ls | Tool::Glob | Tool::FileWrite | Tool::FilePatch)
    };
    let readers = Tool::ALL.into_iter().filter(shows_content).map(ToolName::from);
    may_use(Tool::KbSearch.into())
        || has_files
            && readers.chain(resources.spec.pack_tools().map(|it| it.tool_name())).any(may_use)
}

fn choose<'a, T>(
    what: &str,
    name: &str,
    choices: impl Iterator<Item = (&'a str, T)>,
) -> Result<T, ToolError> {
    let (valid, choices): (Vec<_>, Vec<_>) = choices.unzip();
    let exact = valid.iter().position(|own| *own == name);
    let meant = exact.or_else(|| valid.iter().position(|own| own.eq_ignore_ascii_case(name)));
    if let Some(choice) = meant.and_then(|index| choices.into_iter().nth(index)) {
        return Ok(choice);
    }
    Err(ToolError::new(format!(
        "you have no {what} `{}`. Yours: {}",
        text::one_line(name, 80),
        valid.join(", ")
    )))
}

/// Tells an activation's commands how to call its tools. Nothing, unless there is a `controller_url`.
fn script_variables(
    resources: &Resources,
    agent: &AgentId,
    activation: ActivationId,
) -> Result<Vec<(String, String)>, Error> {
    let Some(url) = volery_sandbox::controller_url(&resources.spec.backend) else {
        return Ok(Vec::new());
    };
    Ok(vec![
        ("VOLERY_API_URL".into(), format!("{url}api/projects/{}", resources.dir.name())),
        (
            "VOLERY_API_TOKEN".into(),
            AgentIdentity::for_scripts(agent, activation).token(&resources.dir)?,
        ),
    ])
}
