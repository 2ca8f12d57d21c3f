//! The tools by name: their schemas, and which of them a caller has.

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use volery_core::Task;
use volery_project::{AgentIdentity, Error, ProjectDir, View};
use volery_spec::Tool;

use crate::{
    Caller, CancelArgs, CleanupArgs, Connector, CreateTeamArgs, DeleteArgs, ErrorReport, ListArgs,
    NoteArgs, ReportArgs, Service, StartTeamArgs, StatusArgs, SteerArgs, SteerTaskArgs,
    SteerTeamArgs, SubmitArgs, SubmitTeamArgs, TaskArgs, TaskSnapshotArgs, TeamArgs,
    TeamSnapshotArgs, WaitArgs, forbidden, invalid,
};

#[derive(Debug, Clone)]
pub struct ToolDefinition {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

const FOR_CODERS: [(&str, Tool); 12] = [
    ("messages_send", Tool::Send),
    ("coordination_wait_for_signal", Tool::Wait),
    ("completion_submit", Tool::Submit),
    ("plan_create", Tool::PlanCreate),
    ("plan_status", Tool::PlanStatus),
    ("plan_update", Tool::PlanUpdate),
    ("plan_set_item_status", Tool::PlanItem),
    ("plan_close", Tool::PlanClose),
    ("schedule_once", Tool::ScheduleOnce),
    ("schedule_recurring", Tool::ScheduleRecurring),
    ("schedule_list", Tool::ScheduleList),
    ("schedule_cancel", Tool::ScheduleCancel),
];

const OF_TEAM_MEMBER: [&str; 3] = ["report_task_event", "report", "get_team_snapshot"];

macro_rules! tools {
    ($($name:literal $variant:ident($arguments:ty) $description:literal)*) => {
        /// A call whose arguments have been checked.
        #[derive(Debug)]
        pub enum Call {
            $($variant(Box<$arguments>),)*
            /// Of a coding CLI that is a configured agent. The host checks these.
            Own(Tool, Value),
        }

        const NAMES: &[&str] = &[$($name),*];

        fn definition(name: &str) -> Option<ToolDefinition> {
            let (name, description, parameters) = match name {
                $($name => ($name, $description, schema::<$arguments>()),)*
                _ => {
                    let (name, tool) = FOR_CODERS.into_iter().find(|(own, _)| *own == name)?;
                    let definition = volery_tools::definition(tool);
                    (name, definition.description, definition.parameters)
                }
            };
            Some(ToolDefinition { name, description, parameters })
        }

        fn call_named(name: &str, arguments: Value) -> Option<Result<Call, Error>> {
            Some(match name {
                $($name => parse(arguments).map(Call::$variant),)*
                _ => Ok(Call::Own(FOR_CODERS.into_iter().find(|(own, _)| *own == name)?.1, arguments)),
            })
        }
    };
}

tools! {
    "submit_task" Submit(SubmitArgs)
    "Give an objective to a fresh coding agent, and get its task_id at once. Then call wait."
    "submit_team_tasks" SubmitTeam(SubmitTeamArgs)
    "Submit several tasks to a team. Give each a position."
    "create_team" CreateTeam(CreateTeamArgs)
    "Create an empty team: a group of tasks with a shared blackboard."
    "start_team_strategy" StartTeam(StartTeamArgs)
    "Start a team from one of the project's strategies. Its coordinator starts the other members."
    "get_status" Status(StatusArgs)
    "The state of a task or a team, and what it needs."
    "get_task_snapshot" TaskSnapshot(TaskSnapshotArgs)
    "A task's state, its latest events and the end of its transcript."
    "get_task_result" TaskResult(TaskArgs)
    "The summary and changed files of a task that has ended."
    "get_team_snapshot" TeamSnapshot(TeamSnapshotArgs)
    "A team's members, blackboard and attention items."
    "get_team_result" TeamResult(TeamArgs)
    "A team's final summary and whole timeline."
    "wait" Wait(WaitArgs)
    "Wait for tasks or a team. Returns as soon as they end, or one needs an answer."
    "list" List(ListArgs)
    "List tasks, teams, a task's or team's events, adapters, profiles or strategies."
    "report_task_event" Report(ReportArgs)
    "Report on your own task. completed, failed and blocked end it; help_requested asks a question."
    "report" Note(NoteArgs)
    "Write on a team's blackboard."
    "steer_task" SteerTask(SteerTaskArgs)
    "Send a message to a task that is live or blocked, and learn whether it was heard."
    "steer_team" SteerTeam(SteerTeamArgs)
    "Send a message to a team's live members, with the latest blackboard entries."
    "steer" Steer(SteerArgs)
    "steer_task or steer_team, by kind."
    "cancel_tasks" Cancel(CancelArgs)
    "Cancel tasks, with the tasks that they started."
    "cleanup" Cleanup(CleanupArgs)
    "Remove the ended tasks of the project or a team. Tasks with unmerged work are kept."
    "delete" Delete(DeleteArgs)
    "Remove ended tasks by id, an empty team, or all that has ended in a session. Unmerged work is kept."
}

/// The tools that one caller has.
pub struct Offer(Vec<&'static str>);

impl Offer {
    /// For the user's own agent.
    pub fn all() -> Self {
        Self(NAMES.to_vec())
    }

    fn to_task(task: &Task) -> Self {
        match (task.definition.may_delegate, &task.definition.team) {
            (true, _) => Self::all(),
            (false, Some(_)) => Self(OF_TEAM_MEMBER.to_vec()),
            (false, None) => Self(vec!["report_task_event"]),
        }
    }

    pub fn to_agent(dir: &ProjectDir, identity: &AgentIdentity) -> Result<Self, Error> {
        let view = View::open(dir)?;
        if let Some(task) = identity.task() {
            return Ok(Self::to_task(&view.task_named(task.as_str())?));
        }
        let (spec, agent) = (view.spec()?, view.journal.agent(&identity.agent)?);
        let holds = |tool: Tool| {
            agent.as_ref().is_some_and(|it| it.may_use(&identity.agent, &tool.into(), &spec))
        };
        Ok(Self(
            FOR_CODERS.into_iter().filter(|(_, tool)| holds(*tool)).map(|(name, _)| name).collect(),
        ))
    }

    /// Leaves what neither ends an activation nor hands out work.
    pub fn to_script(dir: &ProjectDir, identity: &AgentIdentity) -> Result<Self, Error> {
        let Self(mut names) = Self::to_agent(dir, identity)?;
        names.retain(|name| match FOR_CODERS.iter().find(|(own, _)| own == name) {
            Some((_, tool)) => !matches!(tool, Tool::Wait | Tool::Submit),
            None => OF_TEAM_MEMBER.contains(name),
        });
        Ok(Self(names))
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        self.0.iter().copied().filter_map(definition).collect()
    }

    pub fn call(&self, name: &str, arguments: Value) -> Result<Call, Error> {
        let missing = || volery_project::wording::unknown("tool", name, self.0.iter().copied());
        match call_named(name, arguments) {
            Some(call) if self.0.contains(&name) => call,
            Some(_) => Err(forbidden(format!("you do not have the tool `{name}`"))),
            None => Err(invalid(missing())),
        }
    }
}

/// The tools of a task on the built-in loop.
pub fn tools_for(task: &Task) -> Vec<ToolDefinition> {
    Offer::to_task(task).definitions()
}

/// Makes one of their calls. Either way, the text is what the model is told.
pub async fn call_within(
    dir: ProjectDir,
    host: Arc<dyn Connector>,
    identity: AgentIdentity,
    name: String,
    arguments: Value,
) -> Result<String, String> {
    let call = Offer::to_agent(&dir, &identity).and_then(|offer| offer.call(&name, arguments));
    let service = Service::new(dir, Caller::Agent(identity), None, host);
    let answer = async { service.call(call?).await }.await;
    answer.map(|value| value.to_string()).map_err(|error| ErrorReport::from(error).to_result())
}

/// Some models send `null` for whatever they leave out.
fn parse<T: DeserializeOwned>(mut arguments: Value) -> Result<T, Error> {
    fn drop_nulls(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|key, value| !value.is_null() || key.ends_with("timeout_ms"));
        }
    }
    drop_nulls(&mut arguments);
    let tasks = arguments.get_mut("tasks").and_then(Value::as_array_mut);
    tasks.into_iter().flatten().for_each(drop_nulls);
    serde_path_to_error::deserialize(arguments).map_err(|error| invalid(error.to_string()))
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    trim(&mut schema, "", 0);
    schema
}

/// Leaves what helps a model to make the call, since every word is paid for in each request.
fn trim(schema: &mut Value, name: &str, depth: usize) {
    let Value::Object(fields) = schema else { return };
    // A field without a doc comment would be given that of its type.
    let is_ours =
        depth == 1 && !["position", "priority", "adapter_options", "statuses"].contains(&name);
    fields.retain(|key, value| match key.as_str() {
        "title" | "format" | "minimum" | "default" => false,
        "description" => is_ours,
        "additionalProperties" => *value != true,
        _ => true,
    });
    if !name.ends_with("timeout_ms") {
        if let Some(Value::Array(types)) = fields.get_mut("type") {
            let only = types.swap_remove(0);
            fields.insert("type".into(), only);
        }
        if let Some(Value::Array(values)) = fields.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
    }
    if let Some(items) = fields.get_mut("items") {
        trim(items, name, depth + 1);
    }
    if let Some(values) = fields.get_mut("additionalProperties") {
        trim(values, name, depth + 1);
    }
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flatten().for_each(|(name, field)| trim(field, name, depth + 1));
}
