//! The command line of `volery task`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use volery_project::{EngineChoice, ReviewVerdict, TaskInput, TaskRequest, TaskState, TaskTimeout};
use volery_service::{CoordinatorArgs, Object, SubmitArgs, SweepOptions, WaitArgs, WaitMode};
use volery_spec::{AdapterOptions, AgentId, AgentKind, LaunchMode, Position, TaskPriority};

use super::input::{self, json, word};
use crate::exit::Failure;

const TASK: &str = "The task's id, or the start of it";
const OWN_TASK: &str = "The task's id, or the start of it. A task's own agent can leave it out";
const WORKTREE_OWNER: &str = "The id of a task, or of an agent that has a worktree";

#[derive(Debug, Subcommand)]
pub enum TaskVerb {
    /// Give an objective to a new agent, and print the task's id
    Submit {
        #[command(flatten)]
        task: Box<SubmitFlags>,
        /// Add the task to this task team
        #[arg(long)]
        team: Option<String>,
    },
    /// List tasks, oldest first
    List {
        /// List only the tasks with this status
        #[arg(long)]
        status: Option<String>,
        /// List only the tasks that run on this engine
        #[arg(long, value_name = "KIND", value_parser = word::<AgentKind>)]
        agent: Option<AgentKind>,
        /// List only the tasks of this task team
        #[arg(long)]
        team: Option<String>,
        /// Show only the last N [default: all]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a task, and what it is waiting for
    Status {
        #[arg(help = OWN_TASK)]
        task: Option<String>,
    },
    /// Show a task with its latest events and the end of its transcript
    Snapshot {
        #[arg(help = OWN_TASK)]
        task: Option<String>,
        /// How many events to show [default: 10]
        #[arg(long, value_name = "N")]
        events: Option<usize>,
        /// How many lines of the transcript to show [default: 80]
        #[arg(long, value_name = "N")]
        lines: Option<usize>,
    },
    /// List a task's reports, the messages sent to it, and its changes of status
    Events {
        #[arg(help = OWN_TASK)]
        task: Option<String>,
    },
    /// Print the result of a task that has ended
    Result {
        #[arg(help = TASK)]
        task: String,
    },
    /// Wait until tasks end or need you, and print their results
    Wait {
        /// The ids of the tasks
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Send a message to a task that is unfinished or blocked
    Steer {
        #[arg(help = TASK)]
        task: String,
        /// The message, or `-` to read it from stdin
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// Mark the message as a handoff
        #[arg(long)]
        handoff: bool,
    },
    /// Give more work to a task, even one that has ended, with its conversation and its branch
    Continue {
        #[arg(help = TASK)]
        task: String,
        /// The message, or `-` to read it from stdin
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// Wait for the task, and print its result
        #[arg(long)]
        wait: bool,
    },
    /// Cancel tasks, and the tasks that they started
    Cancel {
        /// The ids of the tasks
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
    },
    /// Open a task's terminal pane, or follow its conversation if it has none
    Attach {
        #[arg(help = TASK)]
        task: String,
    },
    /// Report a task's progress or result, as its agent does
    Report {
        #[arg(help = OWN_TASK)]
        task: Option<String>,
        #[command(flatten)]
        report: ReportFlags,
        /// approve or request_changes. A reviewer must give it with --type completed
        #[arg(long, value_parser = word::<ReviewVerdict>)]
        verdict: Option<ReviewVerdict>,
    },
    /// Print the changes in a task's or an agent's worktree
    Diff {
        #[arg(help = WORKTREE_OWNER)]
        task: String,
    },
    /// Merge tasks' or agents' worktrees into your checkout, if the result passes their checks
    Merge {
        /// The ids of tasks, or of agents that have a worktree
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        /// Merge without running the checks
        #[arg(long)]
        no_check: bool,
    },
    /// Remove the tasks that have ended, with their panes and worktrees
    Cleanup {
        /// Remove only these tasks, as `delete` does
        #[arg(value_name = "TASK", conflicts_with = "status")]
        tasks: Vec<String>,
        /// Remove only the tasks that ended with one of these statuses
        #[arg(long, value_parser = word::<TaskState>, value_delimiter = ',')]
        status: Vec<TaskState>,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Remove these tasks, or these agents' worktrees
    Delete {
        /// The ids of the tasks
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Resume the tasks that a limit paused, a provider keeps waiting or a crash interrupted
    Resume,
    /// List the roles that a task can take
    Roles,
    /// List the engines that can run a task, and whether each is installed
    Engines,
}

#[derive(Debug, Args)]
pub struct SubmitFlags {
    /// What to do, or `-` to read that from stdin
    #[arg(allow_hyphen_values = true)]
    objective: String,
    #[command(flatten)]
    engine: EngineFlags,
    /// Background information for the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    /// A rule that the agent must follow. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    constraint: Vec<String>,
    /// A path, a URL or KIND=REF for the agent to look at. May be repeated
    #[arg(long, value_name = "REF")]
    input: Vec<TaskInput>,
    /// What the result should look like
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    expected_output: Option<String>,
    /// A command that must pass before the task is complete, in place of the project's `checks`.
    /// May be repeated
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    check: Vec<String>,
    /// Run none of the project's `checks`
    #[arg(long, conflicts_with = "check")]
    no_check: bool,
    /// A JSON Schema that the result must fit, or a file that holds one
    #[arg(long, value_name = "SCHEMA", value_parser = input::schema)]
    output_schema: Option<Object>,
    /// How often each engine's work may be turned down [default: 6]
    #[arg(long, value_name = "N")]
    tries: Option<u32>,
    /// The task's job in its task team: coordinator, worker, reviewer, finisher or observer
    #[arg(long, value_parser = word::<Position>)]
    position: Option<Position>,
    /// The task's priority in the queue: low, normal or high
    #[arg(long, value_parser = word::<TaskPriority>)]
    priority: Option<TaskPriority>,
    /// Give the task a Git worktree and branch of its own
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    worktree: Option<bool>,
    /// Refuse whatever would wait for a person, and list it in the result
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    unattended: Option<bool>,
    /// Wait for that task to complete, and start from its commit. May be repeated
    #[arg(long, value_name = "TASK")]
    pub from: Vec<String>,
    /// A JSON object of your own, which is kept with the task
    #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
    metadata: Option<Object>,
    /// The folder to work in [default: the working directory, or the task team's folder]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// Wait for the task, and print its result
    #[arg(long)]
    pub wait: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Starting a task")]
#[command(group = clap::ArgGroup::new("task_options").multiple(true).requires("task").args([
    "agent", "role", "model", "timeout", "timeout_ms", "mode", "adapter_options", "unsafe_bypass",
    "worktree", "unattended", "check",
]))]
pub struct ScheduledTaskFlags {
    /// Start a task in place of sending a message, unless the last one has not ended
    #[arg(long, conflicts_with_all = ["to", "priority", "wait_for_quiet"])]
    task: bool,
    #[command(flatten)]
    engine: EngineFlags,
    /// Give each task a Git worktree and branch of its own
    #[arg(long)]
    worktree: bool,
    /// Refuse whatever would wait for a person, and list it in the result
    #[arg(long)]
    unattended: bool,
    /// A command that must pass before the task is complete, in place of the project's `checks`.
    /// May be repeated
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    check: Vec<String>,
}

#[derive(Debug, Args)]
pub struct EngineFlags {
    /// The coding CLI to run, or `builtin`. `volery task engines` lists them. With several, the next
    /// takes a task over when one fails
    #[arg(long, alias = "agent-kind", value_name = "KIND", value_parser = word::<AgentKind>, value_delimiter = ',')]
    agent: Vec<AgentKind>,
    /// The profile or agent whose instructions to use, or `auto`. `volery task roles` lists them
    #[arg(long, value_parser = word::<AgentId>)]
    role: Option<AgentId>,
    /// The model, by the name that the engine knows. With several, one for each engine in turn
    #[arg(long, value_delimiter = ',')]
    model: Vec<String>,
    #[command(flatten)]
    timeout: TimeoutFlags,
    /// `headless`, or `interactive` to run the coding CLI in a terminal pane
    #[arg(long, value_parser = word::<LaunchMode>)]
    mode: Option<LaunchMode>,
    /// Options for the coding CLI, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = json::<AdapterOptions>)]
    adapter_options: Option<AdapterOptions>,
    /// Let the coding CLI act without asking
    #[arg(long)]
    unsafe_bypass: bool,
}

#[derive(Debug, Default, Args)]
struct TimeoutFlags {
    /// A time limit such as 30m, or `none`
    #[arg(long, value_name = "SPAN", value_parser = input::span)]
    timeout: Option<TaskTimeout>,
    /// The time limit in milliseconds, or `null` for none
    #[arg(long, value_name = "N", value_parser = input::millis, conflicts_with = "timeout")]
    timeout_ms: Option<TaskTimeout>,
}

#[derive(Debug, Default, Args)]
pub struct WaitFlags {
    /// Stop waiting when any one task has ended
    #[arg(long)]
    any: bool,
    /// Stop waiting when a task has failed
    #[arg(long)]
    stop_on_failed: bool,
    #[command(flatten)]
    timeout: TimeoutFlags,
}

#[derive(Debug, Args)]
pub struct ReportFlags {
    /// The kind of report, in one word. completed, failed, blocked and help_requested change a
    /// task's status
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: String,
    /// The message, or `-` to read it from stdin
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// A JSON object to keep with the report
    #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
    pub payload: Option<Object>,
}

#[derive(Debug, Args)]
pub struct CleanupFlags {
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove work that has not been merged, and ignored files
    #[arg(long)]
    force: bool,
}

impl SubmitFlags {
    pub fn into_args(self, team_id: Option<String>) -> Result<SubmitArgs, Failure> {
        let (engine, fallbacks) = self.engine.split();
        Ok(SubmitArgs {
            objective: input::objective(self.objective)?,
            agent_kind: engine.agent_kind,
            model: engine.model,
            role: engine.role,
            context: self.context,
            constraints: self.constraint,
            inputs: self.input,
            expected_output: self.expected_output,
            cwd: self.cwd.map(std::path::absolute).transpose()?,
            session_id: None,
            team_id,
            position: self.position,
            timeout_ms: engine.timeout_ms,
            priority: self.priority,
            unattended: self.unattended,
            worktree: self.worktree,
            from: self.from,
            metadata: self.metadata,
            adapter_options: engine.adapter_options,
            checks: (self.no_check || !self.check.is_empty()).then_some(self.check),
            output_schema: self.output_schema,
            tries: self.tries,
            fallbacks,
        })
    }
}

impl ScheduledTaskFlags {
    pub fn into_request(self, objective: String) -> Option<TaskRequest> {
        let (engine, fallbacks) = self.engine.split();
        self.task.then(|| TaskRequest {
            objective,
            role: engine.role,
            agent_kind: engine.agent_kind,
            model: engine.model,
            adapter_options: engine.adapter_options.unwrap_or_default(),
            timeout: engine.timeout_ms,
            worktree: self.worktree.then_some(true),
            unattended: self.unattended.then_some(true),
            checks: Some(self.check).filter(|checks| !checks.is_empty()),
            fallbacks,
            by_person: true,
            ..TaskRequest::default()
        })
    }
}

impl EngineFlags {
    /// The first engine with its options, and those that take over.
    pub fn split(self) -> (CoordinatorArgs, Vec<EngineChoice>) {
        let options = AdapterOptions {
            mode: self.mode,
            dangerously_skip_permissions: self.unsafe_bypass.then_some(true),
            ..AdapterOptions::default()
        };
        let (EngineChoice { agent_kind, model }, fallbacks) =
            EngineChoice::paired(&self.agent, &self.model);
        let first = CoordinatorArgs {
            role: self.role,
            agent_kind,
            model,
            timeout_ms: self.timeout.into(),
            adapter_options: Some(options.or(&self.adapter_options.unwrap_or_default())),
        };
        (first, fallbacks)
    }
}

impl From<TimeoutFlags> for TaskTimeout {
    fn from(flags: TimeoutFlags) -> Self {
        flags.timeout.or(flags.timeout_ms).unwrap_or_default()
    }
}

impl From<WaitFlags> for WaitArgs {
    fn from(flags: WaitFlags) -> Self {
        Self {
            mode: if flags.any { WaitMode::Any } else { WaitMode::All },
            stop_on_failed: flags.stop_on_failed,
            timeout_ms: flags.timeout.into(),
            ..Self::default()
        }
    }
}

impl From<CleanupFlags> for SweepOptions {
    fn from(CleanupFlags { dry_run, force }: CleanupFlags) -> Self {
        Self { dry_run, force }
    }
}
