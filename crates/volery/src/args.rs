//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::agenda::{PlanVerb, ScheduleVerb};
use crate::chat::ChatArgs;
use crate::configure::ConfigVerb;
use crate::inspect::{StatusArgs, TailArgs};
use crate::kb::KbVerb;
use crate::mcp::McpVerb;
use crate::run::RunArgs;
use crate::starter::StarterArgs;
use crate::steer::{ApprovalsVerb, SteerVerb};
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
    Messages(TailArgs),
    /// List activations: each stretch of an agent's work
    Activations(TailArgs),
    /// List the journal's events
    Events(TailArgs),
    /// Show an agent's conversation
    History {
        /// The agent's id, or a task's
        agent: String,
        #[command(flatten)]
        list: TailArgs,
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
