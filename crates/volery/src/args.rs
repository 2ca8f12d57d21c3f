//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use volery_spec::Priority;

use crate::agenda::{PlanVerb, ScheduleVerb};
use crate::kb::KbVerb;
use crate::starter::StarterArgs;
use crate::tasks::{StrategyVerb, TaskVerb, TeamVerb};

const AFTER_HELP: &str = "Start with `volery demo`. Then `volery run team.yaml`, or in a repository, `volery init` and `volery chat`.

Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 needs a person.";

/// Runs teams of LLM agents declared in YAML: sandboxed, journalled, and safe to kill.
#[derive(Parser)]
#[command(name = "volery", version, after_help = AFTER_HELP)]
pub struct Cli {
    /// The project [default: the one found from the working directory]
    #[arg(short, long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub project: Option<String>,
    /// Print JSON, or JSON Lines for lists
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Start or resume a team, and print its report
    Run(RunArgs),
    /// Watch a small team fix a bug, with a scripted model and real tools
    Demo,
    /// Talk to an agent
    Chat(ChatArgs),
    /// Run every project, with a web UI and an HTTP API
    Serve(crate::serve::ServeArgs),
    /// Watch and steer agents, tasks, teams and approvals, in the terminal
    Tui(crate::tui::TuiArgs),
    /// Hand work to a coding CLI, and follow it
    #[command(subcommand)]
    Task(TaskVerb),
    /// Work with groups of tasks
    #[command(subcommand)]
    Team(TeamVerb),
    /// Show the strategies that start teams
    #[command(subcommand)]
    Strategy(StrategyVerb),
    /// Serve tasks and teams to your own agent, over MCP on stdio
    Mcp {
        #[command(subcommand)]
        verb: Option<McpVerb>,
    },
    /// Write a starter configuration; or with FILE, register or update a project without starting it
    Init {
        /// The project file
        #[arg(conflicts_with = "StarterArgs")]
        file: Option<PathBuf>,
        #[command(flatten)]
        starter: StarterArgs,
    },
    /// Validate a configuration
    Check {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Let the risky settings of a configuration take effect
    Trust(crate::trust::TrustArgs),
    /// Check this machine and the project's state, with a remedy for each fault
    Doctor {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Print a resolved configuration, or the schema
    #[command(subcommand)]
    Config(ConfigVerb),
    /// Show a project and its agents, or list the projects
    Status(StatusArgs),
    /// List messages
    Messages(ListArgs),
    /// List activations: each stretch of an agent's work
    Activations(ListArgs),
    /// List the journal's events
    Events(ListArgs),
    /// Show an agent's conversation
    History {
        /// The agent's id, or a task's
        agent: String,
        #[command(flatten)]
        list: ListArgs,
    },
    /// Write a run to one portable file, without secrets
    Export(crate::replay::ExportArgs),
    /// Run a record through the core again, offline, and compare each decision
    Replay(crate::replay::ReplayArgs),
    /// Make a new project from an event of this one
    Fork(crate::fork::ForkArgs),
    #[command(flatten)]
    Steer(SteerVerb),
    /// Show or change the plan that keeps an agent at work
    Plan {
        #[command(subcommand)]
        verb: Option<PlanVerb>,
    },
    /// List, add or cancel scheduled messages
    Schedule {
        #[command(subcommand)]
        verb: Option<ScheduleVerb>,
    },
    /// Index and search the knowledge base
    #[command(subcommand)]
    Kb(KbVerb),
    /// List custom toolpacks, and run their entries
    #[command(subcommand)]
    Toolpack(crate::toolpack::ToolpackVerb),
    #[command(flatten)]
    Upkeep(crate::upkeep::UpkeepVerb),
    #[command(flatten)]
    Help(crate::help::HelpVerb),
    /// List the people who were admitted on a chat platform, or take that back
    Senders {
        #[command(subcommand)]
        verb: Option<crate::senders::SendersVerb>,
    },
    /// List or answer tool calls that wait for approval
    Approvals {
        #[command(subcommand)]
        verb: Option<ApprovalsVerb>,
    },
}

#[derive(Debug, Default, Args)]
pub struct RunArgs {
    /// The project file [default: volery.yaml, or the file that the project was last run from]
    pub file: Option<PathBuf>,
    /// Send this message, instead of waking the coordinator with the task
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Where the message goes [default: the coordinator]
    #[arg(long, value_name = "AGENT|#CHANNEL", requires = "message")]
    pub to: Option<String>,
    /// Archive the project's state and start afresh
    #[arg(long)]
    pub new: bool,
    /// Allow every sandboxed call that would ask
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub struct ChatArgs {
    /// Whom to talk to [default: the coordinator]
    pub agent: Option<String>,
    /// Go on with the latest chat
    #[arg(short = 'c', long = "continue")]
    pub resume: bool,
    /// Allow every sandboxed call that would ask
    #[arg(short, long)]
    pub yes: bool,
    /// The project file, if it is not volery.yaml
    #[arg(long)]
    pub file: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub enum ConfigVerb {
    /// Print the configuration with imports, profiles and defaults filled in
    Render {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Print the JSON Schema of a project file
    Schema,
}

#[derive(Debug, Subcommand)]
pub enum McpVerb {
    /// Print what an MCP client needs in order to start the server
    Config,
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// The project, as with --project
    #[arg(conflicts_with = "project")]
    pub name: Option<String>,
    /// List every project
    #[arg(long, conflicts_with_all = ["name", "follow"])]
    pub all: bool,
    /// Print it again whenever it changes, while the project runs
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct ListArgs {
    /// Show only the last N [default: all]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<u64>,
    /// Keep printing while the project runs
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Debug, Subcommand)]
pub enum SteerVerb {
    /// Send a message to an agent or a channel
    Send {
        /// An agent's id, or a #channel
        to: String,
        /// The message
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// P0 interrupts, P1 joins at the next tool call, P2 and P3 wait
        #[arg(long, default_value = "P2")]
        priority: Priority,
    },
    /// Let a new or stopped project's agents work
    Start,
    /// Cancel the live tasks, and interrupt all other work until the project is started or run again
    Stop,
    /// Accept the submitted report, which completes the project
    Approve,
    /// Send the submitted report back to the team
    RequestChanges {
        /// What to change
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Where the request goes [default: the coordinator]
        #[arg(long, value_name = "AGENT|#CHANNEL")]
        to: Option<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum ApprovalsVerb {
    /// List the open approvals, with their exact arguments
    List,
    /// Let the call run
    Allow {
        id: u64,
        /// Also later calls in the same chat with this command prefix, path or host
        #[arg(long)]
        for_chat: bool,
    },
    /// Refuse the call
    Deny {
        id: u64,
        /// Why; the agent is told
        #[arg(long)]
        reason: Option<String>,
    },
}
