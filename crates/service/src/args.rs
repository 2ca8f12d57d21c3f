//! The arguments of each tool. A field's doc comment is its description in the tool's schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use volery_project::{EngineChoice, ReviewVerdict, TaskInput, TaskState, TaskTimeout};
use volery_spec::{AdapterOptions, AgentId, AgentKind, Position, TaskPriority};

pub type Object = Map<String, Value>;

macro_rules! arguments {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )*};
}

/// Here `null` differs from absent.
fn timeout<'de, D: Deserializer<'de>>(value: D) -> Result<TaskTimeout, D::Error> {
    Ok(Option::deserialize(value)?.map_or(TaskTimeout::Never, TaskTimeout::Millis))
}

arguments! {
    #[derive(Default)]
    pub struct SubmitArgs {
        /// Must stand alone: the agent sees nothing of your conversation.
        pub objective: String,
        /// claude-code, codex, gemini, opencode, antigravity, pi, builtin, or a configured adapter.
        pub agent_kind: Option<AgentKind>,
        pub model: Option<String>,
        /// A profile such as worker or reviewer, or auto.
        pub role: Option<AgentId>,
        pub context: Option<String>,
        #[serde(default)]
        pub constraints: Vec<String>,
        #[serde(default)]
        pub inputs: Vec<TaskInput>,
        pub expected_output: Option<String>,
        pub cwd: Option<PathBuf>,
        pub session_id: Option<String>,
        pub team_id: Option<String>,
        pub position: Option<Position>,
        /// null: none. Absent: the project's default.
        #[serde(default, deserialize_with = "timeout")]
        #[schemars(with = "Option<u64>")]
        pub timeout_ms: TaskTimeout,
        pub priority: Option<TaskPriority>,
        /// Refuse whatever would wait for a person, and list it in the result.
        pub unattended: Option<bool>,
        /// Work on a Git branch of its own.
        pub worktree: Option<bool>,
        /// Tasks to wait for, and whose commits to start from.
        #[serde(default)]
        pub from: Vec<String>,
        pub metadata: Option<Object>,
        pub adapter_options: Option<AdapterOptions>,
        /// Commands that must pass. Absent: the project's.
        pub checks: Option<Vec<String>>,
        /// A JSON Schema for its result.
        pub output_schema: Option<Object>,
        pub tries: Option<u32>,
        /// Engines that take over in turn.
        #[serde(default)]
        pub fallbacks: Vec<EngineChoice>,
    }

    pub struct SubmitTeamArgs {
        pub team_id: Option<String>,
        pub tasks: Vec<SubmitArgs>,
    }

    #[derive(Default)]
    pub struct CreateTeamArgs {
        pub title: String,
        pub objective: Option<String>,
        pub cwd: Option<PathBuf>,
        pub session_id: Option<String>,
        /// Give each member a Git branch of its own.
        #[serde(default)]
        pub worktree: bool,
        pub metadata: Option<Object>,
    }

    #[derive(Default)]
    pub struct StartTeamArgs {
        pub strategy: String,
        pub objective: String,
        pub title: Option<String>,
        pub cwd: Option<PathBuf>,
        pub session_id: Option<String>,
        /// Give each member a Git branch of its own.
        #[serde(default)]
        pub worktree: bool,
        /// Refuse whatever would wait for a person, and list it in the result.
        pub unattended: Option<bool>,
        pub coordinator: Option<CoordinatorArgs>,
        /// As coordinator.role.
        pub coordinator_role: Option<AgentId>,
        /// As coordinator.agent_kind.
        pub coordinator_agent_kind: Option<AgentKind>,
        pub coordinator_model: Option<String>,
        #[serde(default, deserialize_with = "timeout")]
        #[schemars(with = "Option<u64>")]
        pub coordinator_timeout_ms: TaskTimeout,
    }

    #[derive(Default)]
    pub struct CoordinatorArgs {
        pub role: Option<AgentId>,
        pub agent_kind: Option<AgentKind>,
        pub model: Option<String>,
        #[serde(default, deserialize_with = "timeout")]
        #[schemars(with = "Option<u64>")]
        pub timeout_ms: TaskTimeout,
        pub adapter_options: Option<AdapterOptions>,
    }

    pub enum StatusKind { Task, Team }

    pub struct StatusArgs {
        pub kind: StatusKind,
        pub task_id: Option<String>,
        pub team_id: Option<String>,
    }

    pub struct TaskSnapshotArgs {
        pub task_id: Option<String>,
        /// Default 10.
        pub event_limit: Option<usize>,
        /// Default 80.
        pub transcript_lines: Option<usize>,
    }

    pub struct TaskArgs {
        pub task_id: Option<String>,
    }

    pub struct TeamSnapshotArgs {
        pub team_id: Option<String>,
        /// Default 20.
        pub event_limit: Option<usize>,
    }

    pub struct TeamArgs {
        pub team_id: Option<String>,
    }

    #[derive(Copy, Default, PartialEq)]
    pub enum GroupKind { #[default] Tasks, Team }

    #[derive(Copy, Default, PartialEq)]
    pub enum WaitMode { #[default] All, Any }

    #[derive(Default)]
    pub struct WaitArgs {
        pub kind: GroupKind,
        #[serde(default)]
        pub task_ids: Vec<String>,
        pub team_id: Option<String>,
        pub session_id: Option<String>,
        pub cwd: Option<PathBuf>,
        #[serde(default)]
        pub mode: WaitMode,
        /// Default 45000. Tasks run on after it.
        #[serde(default, deserialize_with = "timeout")]
        #[schemars(with = "Option<u64>")]
        pub timeout_ms: TaskTimeout,
        // A wait returns on the event.
        #[schemars(skip)]
        pub poll_interval_ms: Option<u64>,
        #[serde(default)]
        pub stop_on_failed: bool,
        /// Default true.
        pub include_results: Option<bool>,
        #[serde(default)]
        pub include_events: bool,
        /// By task id: include only events after this event_id.
        #[serde(default)]
        pub since_event_sequences: BTreeMap<String, u64>,
        /// Also wait for tasks that join the team meanwhile.
        #[serde(default)]
        pub follow_new_tasks: bool,
        pub since_team_sequence: Option<u64>,
    }

    #[derive(Copy, Default, PartialEq)]
    pub enum ListKind { #[default] Tasks, Teams, Events, Adapters, AgentProfiles, Strategies }

    #[derive(Copy, PartialEq)]
    pub enum ProfileScope { All, Builtin, User, Project }

    #[derive(Default)]
    pub struct ListArgs {
        pub kind: ListKind,
        /// Of tasks or teams.
        pub status: Option<String>,
        /// Of tasks.
        pub agent_kind: Option<AgentKind>,
        pub session_id: Option<String>,
        pub team_id: Option<String>,
        pub task_id: Option<String>,
        pub cwd: Option<PathBuf>,
        /// Default 100.
        pub limit: Option<usize>,
        /// The last page's next_cursor.
        pub cursor: Option<String>,
        pub scope: Option<ProfileScope>,
        #[serde(default)]
        pub include_instructions: bool,
        pub strategy: Option<String>,
        pub objective: Option<String>,
        #[serde(default)]
        pub include_prompt: bool,
        #[serde(default)]
        pub include_task_skeleton: bool,
    }

    #[derive(Default)]
    pub struct ReportArgs {
        /// completed, failed, blocked, help_requested, progress, or another word.
        pub r#type: String,
        /// With completed: your whole result.
        pub message: Option<String>,
        /// A review needs it with completed.
        pub verdict: Option<ReviewVerdict>,
        /// May hold files.read and files.written, as lists of paths.
        pub payload: Option<Object>,
        pub task_id: Option<String>,
        // The token comes from the environment.
        #[schemars(skip)]
        pub child_token: Option<String>,
    }

    #[derive(Default)]
    pub enum NoteKind { #[default] TeamEvent }

    #[derive(Default)]
    pub struct NoteArgs {
        #[serde(default)]
        pub kind: NoteKind,
        pub team_id: Option<String>,
        /// finding, decision, blocker, review_result, note, or another word.
        pub event_type: String,
        pub message: String,
        pub task_id: Option<String>,
        pub position: Option<Position>,
        pub payload: Option<Object>,
    }

    pub enum SteerEvent { Handoff, Continue }

    #[derive(Default)]
    pub struct SteerTaskArgs {
        pub task_id: String,
        pub message: Option<String>,
        /// A file in the project, in place of message.
        pub message_file: Option<PathBuf>,
        pub event_type: Option<SteerEvent>,
        pub reason: Option<String>,
    }

    #[derive(Default)]
    pub struct SteerTeamArgs {
        pub team_id: Option<String>,
        pub message: String,
        pub position: Option<Position>,
        #[serde(default)]
        pub task_ids: Vec<String>,
        pub reason: Option<String>,
        /// Default true.
        pub include_blackboard: Option<bool>,
        #[serde(default)]
        pub blackboard_event_types: Vec<String>,
        /// Default 5, at most 20.
        pub blackboard_limit: Option<usize>,
    }

    pub enum SteerKind { Task, Team, TeamPosition, TeamTasks }

    pub struct SteerArgs {
        pub kind: SteerKind,
        pub task_id: Option<String>,
        pub team_id: Option<String>,
        pub position: Option<Position>,
        #[serde(default)]
        pub task_ids: Vec<String>,
        pub message: Option<String>,
        pub message_file: Option<PathBuf>,
        pub event_type: Option<SteerEvent>,
        pub reason: Option<String>,
        pub include_blackboard: Option<bool>,
    }

    pub struct CancelArgs {
        pub task_ids: Vec<String>,
    }

    pub struct CleanupArgs {
        pub kind: GroupKind,
        pub session_id: Option<String>,
        pub cwd: Option<PathBuf>,
        #[serde(default)]
        pub statuses: Vec<TaskState>,
        pub team_id: Option<String>,
        #[serde(default)]
        pub dry_run: bool,
    }

    pub enum DeleteKind { Tasks, Sessions, Team }

    pub struct DeleteArgs {
        pub kind: DeleteKind,
        #[serde(default)]
        pub task_ids: Vec<String>,
        #[serde(default)]
        pub session_ids: Vec<String>,
        pub team_id: Option<String>,
    }
}
