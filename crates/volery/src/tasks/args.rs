//! The command line of `volery task`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use volery_project::{ReviewVerdict, TaskInput, TaskState, TaskTimeout};
use volery_service::{CoordinatorArgs, Object, SubmitArgs, SweepOptions, WaitArgs, WaitMode};
use volery_spec::{AdapterOptions, AgentId, AgentKind, LaunchMode, Position, TaskPriority};

use super::input::{self, json, word};
use crate::exit::Failure;

#[derive(Debug, Subcommand)]
pub enum TaskVerb {
    /// Give an objective to a fresh agent, and print the task's id
    Submit {
        #[command(flatten)]
        task: Box<SubmitFlags>,
        /// The team to join
        #[arg(long)]
        team: Option<String>,
    },
    /// List tasks, oldest first
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<String>,
        /// Only those of this engine
        #[arg(long, value_name = "KIND", value_parser = word::<AgentKind>)]
        agent: Option<AgentKind>,
        /// Only those of this team
        #[arg(long)]
        team: Option<String>,
        /// Show only the last N [default: all]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a task, and what it needs
    Status { task: Option<String> },
    /// Show a task with its latest events and the end of its transcript
    Snapshot {
        task: Option<String>,
        /// How many events [default: 10]
        #[arg(long, value_name = "N")]
        events: Option<usize>,
        /// How many lines of transcript [default: 80]
        #[arg(long, value_name = "N")]
        lines: Option<usize>,
    },
    /// List a task's reports, steering and changes of state
    Events { task: Option<String> },
    /// Print the result of a task that has ended
    Result { task: String },
    /// Wait until tasks end or need someone, and print their results
    Wait {
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Send a message to a task that is live or blocked
    Steer {
        task: String,
        /// `-` reads stdin
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// Mark it as a handoff
        #[arg(long)]
        handoff: bool,
    },
    /// Cancel tasks, with the tasks that they started
    Cancel {
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
    },
    /// Open a task's pane, or follow a headless task's history
    Attach { task: String },
    /// Report on a task, as its agent does
    Report {
        /// [default: the caller's own]
        task: Option<String>,
        #[command(flatten)]
        report: ReportFlags,
        /// approve or request_changes. A review needs it with --type completed
        #[arg(long, value_parser = word::<ReviewVerdict>)]
        verdict: Option<ReviewVerdict>,
    },
    /// Print the changes in a task's or an agent's worktree
    Diff { task: String },
    /// Merge a task's or an agent's worktree into the checkout
    Merge { task: String },
    /// Remove the tasks that have ended, with their panes and worktrees
    Cleanup {
        /// Only these, as with `delete`
        #[arg(value_name = "TASK", conflicts_with = "status")]
        tasks: Vec<String>,
        /// Only those that ended so
        #[arg(long, value_parser = word::<TaskState>, value_delimiter = ',')]
        status: Vec<TaskState>,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Remove these tasks, or these agents' worktrees
    Delete {
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Take up tasks that a limit holds, or whose host has ended
    Resume,
    /// List the roles that a task can take
    Roles,
    /// List the engines, and whether each is installed
    Engines,
}

#[derive(Debug, Args)]
pub struct SubmitFlags {
    /// What to do. `-` reads stdin
    #[arg(allow_hyphen_values = true)]
    objective: String,
    #[command(flatten)]
    engine: EngineFlags,
    /// Background for the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    /// A rule to keep to. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    constraint: Vec<String>,
    /// A path, a URL or KIND=REF to look at. May be repeated
    #[arg(long, value_name = "REF", value_parser = input::reference)]
    input: Vec<TaskInput>,
    /// What the result should be like
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    expected_output: Option<String>,
    /// In its team: coordinator, worker, reviewer, finisher or observer
    #[arg(long, value_parser = word::<Position>)]
    position: Option<Position>,
    /// Its place in the queue: low, normal or high
    #[arg(long, value_parser = word::<TaskPriority>)]
    priority: Option<TaskPriority>,
    /// Work on a Git branch of its own
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    worktree: Option<bool>,
    /// Wait for this task, and start from its commit. May be repeated
    #[arg(long, value_name = "TASK")]
    pub from: Vec<String>,
    /// An object of your own, kept with the task
    #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
    metadata: Option<Object>,
    /// The folder to work in [default: the working directory, or the team's]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// Wait for it, and print its result
    #[arg(long)]
    pub wait: bool,
}

#[derive(Debug, Args)]
pub struct EngineFlags {
    /// The engine; `volery task engines` lists them
    #[arg(long, alias = "agent-kind", value_name = "KIND", value_parser = word::<AgentKind>)]
    agent: Option<AgentKind>,
    /// A profile or agent, or `auto`; `volery task roles` lists them
    #[arg(long, value_parser = word::<AgentId>)]
    role: Option<AgentId>,
    /// Passed to the engine
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    timeout: TimeoutFlags,
    /// headless, or interactive in a pane
    #[arg(long, value_parser = word::<LaunchMode>)]
    mode: Option<LaunchMode>,
    /// Options for the engine
    #[arg(long, value_name = "JSON", value_parser = json::<AdapterOptions>)]
    adapter_options: Option<AdapterOptions>,
    /// Let the CLI act without asking
    #[arg(long)]
    unsafe_bypass: bool,
}

#[derive(Debug, Default, Args)]
struct TimeoutFlags {
    /// A time limit such as 30m, or `none`
    #[arg(long, value_name = "SPAN", value_parser = input::span)]
    timeout: Option<TaskTimeout>,
    /// The same in milliseconds, or `null`
    #[arg(long, value_name = "N", value_parser = input::millis, conflicts_with = "timeout")]
    timeout_ms: Option<TaskTimeout>,
}

#[derive(Debug, Default, Args)]
pub struct WaitFlags {
    /// Return when the first has ended
    #[arg(long)]
    any: bool,
    /// Return when one has failed
    #[arg(long)]
    stop_on_failed: bool,
    #[command(flatten)]
    timeout: TimeoutFlags,
}

#[derive(Debug, Args)]
pub struct ReportFlags {
    /// One word. For a task, completed, failed, blocked and help_requested have an effect
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: String,
    /// `-` reads stdin
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// An object to keep with it
    #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
    pub payload: Option<Object>,
}

#[derive(Debug, Args)]
pub struct CleanupFlags {
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    /// Also remove work that has not been merged, and ignored files
    #[arg(long)]
    force: bool,
}

impl SubmitFlags {
    pub fn into_args(self, team_id: Option<String>) -> Result<SubmitArgs, Failure> {
        let engine = CoordinatorArgs::from(self.engine);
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
            worktree: self.worktree,
            from: self.from,
            metadata: self.metadata,
            adapter_options: engine.adapter_options,
        })
    }
}

impl From<EngineFlags> for CoordinatorArgs {
    fn from(flags: EngineFlags) -> Self {
        let options = AdapterOptions {
            mode: flags.mode,
            dangerously_skip_permissions: flags.unsafe_bypass.then_some(true),
            ..AdapterOptions::default()
        };
        Self {
            role: flags.role,
            agent_kind: flags.agent,
            model: flags.model,
            timeout_ms: flags.timeout.into(),
            adapter_options: Some(options.or(&flags.adapter_options.unwrap_or_default())),
        }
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
