//! The tools of `volery mcp`: which of them a caller has, and the typed call that each one makes.
//!
//! They are the registry's task tools, and for a coding CLI in an agent team the built-in tools that
//! the core carries out.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use volery_core::Task;
use volery_project::wording::unknown;
use volery_project::{AgentIdentity, Error, ProjectDir, View};
use volery_spec::{TaskTool, Tool, ToolError, ToolName};
use volery_tools::{Parameters, ToolDefinition};

use crate::{
    Caller, CancelArgs, CleanupArgs, Connector, CreateTeamArgs, DeleteArgs, ErrorReport, ListArgs,
    NoteArgs, ReportArgs, Service, StartTeamArgs, StatusArgs, SteerArgs, SteerTaskArgs,
    SteerTeamArgs, SubmitArgs, SubmitTeamArgs, TaskArgs, TaskSnapshotArgs, TeamArgs,
    TeamSnapshotArgs, WaitArgs, forbidden, invalid,
};

/// What a member of a task team holds even if it may not delegate.
const OF_TEAM_MEMBER: [TaskTool; 3] = [TaskTool::Report, TaskTool::Note, TaskTool::TeamSnapshot];

/// Arguments that cuekit's clients send. They have no effect, so no schema shows them.
const IGNORED: [&str; 2] = ["poll_interval_ms", "child_token"];

macro_rules! calls {
    (
        built_in $built_in:tt
        for_tasks {$($tool:ident = $name:literal, $arguments:ident, $description:literal;)*}
    ) => {
        /// A call whose arguments have been checked.
        #[derive(Debug)]
        pub enum Call {
            $($tool(Box<$arguments>),)*
            /// A built-in tool's. The project process checks these arguments.
            Own(Tool, Value),
        }

        fn parameters(tool: TaskTool) -> Value {
            match tool {
                $(TaskTool::$tool => Parameters::<$arguments>::default().shown(is_described),)*
            }
        }

        fn task_call(tool: TaskTool, arguments: Value) -> Result<Call, Error> {
            match tool {
                $(TaskTool::$tool => parse(arguments).map(Call::$tool),)*
            }
        }
    };
}

volery_spec::tool_registry!(calls);

/// Nested fields, and those without a doc comment, would be given their type's description.
fn is_described(name: &str, depth: usize) -> bool {
    depth == 1 && !["position", "priority", "adapter_options", "statuses"].contains(&name)
}

#[derive(Clone, Copy, PartialEq)]
enum OfferedTool {
    Task(TaskTool),
    Builtin(Tool),
}

impl From<OfferedTool> for ToolName {
    fn from(tool: OfferedTool) -> Self {
        match tool {
            OfferedTool::Task(tool) => tool.into(),
            OfferedTool::Builtin(tool) => tool.into(),
        }
    }
}

impl OfferedTool {
    fn all() -> impl Iterator<Item = Self> {
        let built_in = Tool::ALL.into_iter().filter(|tool| tool.is_for_coders());
        TaskTool::ALL.into_iter().map(Self::Task).chain(built_in.map(Self::Builtin))
    }

    fn name(self) -> String {
        match self {
            Self::Task(tool) => tool.name().into(),
            Self::Builtin(tool) => tool.wire_name(),
        }
    }

    fn definition(self) -> ToolDefinition {
        match self {
            Self::Task(tool) => ToolDefinition {
                name: self.name(),
                description: tool.description(),
                parameters: parameters(tool),
            },
            Self::Builtin(tool) => volery_tools::definition(tool),
        }
    }
}

/// The tools that one caller has.
pub struct Offer(Vec<OfferedTool>);

impl Offer {
    /// For the user's own agent.
    pub fn all() -> Self {
        Self(TaskTool::ALL.map(OfferedTool::Task).into())
    }

    pub fn to_agent(dir: &ProjectDir, identity: &AgentIdentity) -> Result<Self, Error> {
        let (view, id) = (View::open(dir)?, &identity.agent);
        if let Some(task) = identity.task() {
            let tools = held_by(&view.task_named(task.as_str())?);
            return Ok(Self(tools.iter().copied().map(OfferedTool::Task).collect()));
        }
        let (spec, agent) = (view.spec()?, view.journal.agent(id)?);
        let holds = |tool: &OfferedTool| {
            agent.as_ref().is_some_and(|agent| agent.may_use(id, &(*tool).into(), &spec))
        };
        Ok(Self(OfferedTool::all().filter(holds).collect()))
    }

    /// Those of the agent's tools that neither end an activation nor hand out work.
    pub fn to_script(dir: &ProjectDir, identity: &AgentIdentity) -> Result<Self, Error> {
        let Self(mut tools) = Self::to_agent(dir, identity)?;
        tools.retain(|tool| match tool {
            OfferedTool::Builtin(tool) => !matches!(tool, Tool::Wait | Tool::Submit),
            OfferedTool::Task(tool) => OF_TEAM_MEMBER.contains(tool),
        });
        Ok(Self(tools))
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        self.0.iter().map(|tool| tool.definition()).collect()
    }

    pub fn call(&self, name: &str, arguments: Value) -> Result<Call, Error> {
        match OfferedTool::all().find(|tool| tool.name() == name) {
            Some(tool) if !self.0.contains(&tool) => {
                Err(forbidden(format!("you do not have the tool `{name}`")))
            }
            Some(OfferedTool::Task(tool)) => task_call(tool, arguments),
            Some(OfferedTool::Builtin(tool)) => Ok(Call::Own(tool, arguments)),
            None => {
                let names: Vec<String> = self.0.iter().map(|tool| tool.name()).collect();
                Err(invalid(unknown("tool", name, names.iter().map(String::as_str))))
            }
        }
    }
}

fn held_by(task: &Task) -> &'static [TaskTool] {
    match (task.definition.may_delegate, &task.definition.team) {
        (true, _) => &TaskTool::ALL,
        (false, Some(_)) => &OF_TEAM_MEMBER,
        (false, None) => &[TaskTool::Report],
    }
}

/// The task tools of an agent. A task's come from its place, and any other agent's from its `tools`.
pub fn tools_for(
    task: Option<&Task>,
    may_use: impl Fn(&ToolName) -> bool,
) -> Vec<(ToolName, ToolDefinition)> {
    let tools = task.map_or(&TaskTool::FOR_AGENTS[..], held_by).iter();
    let held = tools.filter(|tool| may_use(&(**tool).into()));
    held.map(|tool| ((*tool).into(), OfferedTool::Task(*tool).definition())).collect()
}

/// Makes one of their calls. Either way, the text is what the model is told.
pub async fn call_within(
    dir: ProjectDir,
    host: Arc<dyn Connector>,
    identity: AgentIdentity,
    tool: TaskTool,
    arguments: Value,
) -> Result<String, ToolError> {
    let call =
        Offer::to_agent(&dir, &identity).and_then(|offer| offer.call(tool.name(), arguments));
    let service = Service::new(dir, Caller::Agent(identity), None, host);
    let answer = async { service.call(call?).await }.await;
    Ok(answer
        .map(|value| value.to_string())
        .map_err(|error| ErrorReport::from(error).to_result())?)
}

fn parse<T: DeserializeOwned + JsonSchema>(mut arguments: Value) -> Result<Box<T>, Error> {
    if let Value::Object(fields) = &mut arguments {
        fields.retain(|name, _| !IGNORED.contains(&name.as_str()));
    }
    let parsed = Parameters::<T>::default().parse(&arguments);
    parsed.map(Box::new).map_err(|error| invalid(error.to_string()))
}
