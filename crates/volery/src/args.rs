//! The top level of the command line. Each command's own arguments are declared beside its code.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::agenda::{PlanVerb, ScheduleVerb};
use crate::chat::ChatArgs;
use crate::configure::ConfigVerb;
use crate::inspect::{StatusFlags, TailArgs};
use crate::kb::KbVerb;
use crate::mcp::McpVerb;
use crate::run::RunArgs;
use crate::starter::StarterArgs;
use crate::steer::{ApprovalsVerb, SteerVerb};
use crate::tasks::{StrategyVerb, TaskVerb, TeamVerb};

const AFTER_HELP: &str =
    "New here? `volery demo` needs no key. In a repository, `volery init` and then `volery chat`.
`volery COMMAND --help` shows a command's options.

Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 needs a person.";

/// Runs teams of LLM agents declared in YAML: sandboxed, journalled, and safe to kill.
#[derive(Parser)]
#[command(name = "volery", version, after_help = AFTER_HELP)]
pub struct ProgramArgs {
    /// The project to act on [default: the one of the working directory]
    #[arg(short, long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub project: Option<String>,
    /// Print JSON, or JSON Lines for lists
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

impl ProgramArgs {
    /// Parses this process's arguments. Exits on `--help` or on bad usage.
    pub fn from_args() -> Self {
        let mut command = crate::help::with_groups(Self::command());
        Self::from_arg_matches(&command.get_matches_mut())
            .unwrap_or_else(|error| error.format(&mut command).exit())
    }
}

/// A top-level command. `help::groups` says under which heading each is listed.
#[derive(Subcommand)]
pub enum Verb {
    /// Start or resume the agent team, and print its report
    Run(RunArgs),
    /// Watch a small backlog land on a branch, with a scripted model and real tools
    Demo,
    /// Talk to an agent
    Chat(ChatArgs),
    /// Serve chats to an editor, over the Agent Client Protocol on stdio
    Acp(crate::acp::AcpArgs),
    /// Keep every project running, and serve a web UI and an HTTP API
    Serve(crate::serve::ServeArgs),
    /// Watch and steer agents, tasks and approvals in the terminal
    Tui(crate::tui::TuiArgs),
    /// Take a list of work to a branch whose checks pass
    #[command(subcommand)]
    Backlog(crate::backlog::BacklogVerb),
    /// Give one job to a coding CLI or an agent, then follow and merge it
    #[command(subcommand)]
    Task(TaskVerb),
    /// Manage task teams: groups of tasks that share a blackboard
    #[command(subcommand)]
    Team(TeamVerb),
    /// List or show the strategies, which are recipes for task teams
    #[command(subcommand)]
    Strategy(StrategyVerb),
    /// Let your own agent submit tasks, as an MCP server on stdio; or sign in to a server
    Mcp {
        #[command(subcommand)]
        verb: Option<McpVerb>,
    },
    /// Write a starter configuration, or register the project in FILE
    Init {
        /// A project file to register, or to apply edits from. No agent is started
        #[arg(conflicts_with = "StarterArgs")]
        file: Option<PathBuf>,
        #[command(flatten)]
        starter: StarterArgs,
    },
    /// Report the mistakes and risky settings in a configuration
    Check {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Review a configuration's risky settings, and allow them
    Trust(crate::trust::TrustArgs),
    /// Check this machine and the project, and suggest a fix for each problem
    Doctor {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Print the resolved configuration, or its JSON Schema
    #[command(subcommand)]
    Config(ConfigVerb),
    /// Show what each agent is doing and has spent, or list the projects
    Status(StatusFlags),
    /// List the messages between agents, and to and from you
    Messages(TailArgs),
    /// List the activations: each stretch of an agent's work
    Activations(TailArgs),
    /// List the events in the project's journal
    Events(TailArgs),
    /// Show the conversation of an agent or a task, as its model saw it
    History {
        /// The id of an agent or a task
        agent: String,
        #[command(flatten)]
        list: TailArgs,
    },
    /// Write a run to one portable file, without secrets
    Export(crate::replay::ExportArgs),
    /// Replay a recorded run offline, and check that each decision is the same
    Replay(crate::replay::ReplayArgs),
    /// Take back what agents changed in files, and keep your own edits
    Undo(crate::undo::UndoArgs),
    /// Copy this project, as it was at an event, into a new project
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
    /// List your own toolpacks, or run one of their entries
    #[command(subcommand)]
    Toolpack(crate::toolpack::ToolpackVerb),
    #[command(flatten)]
    Upkeep(crate::upkeep::UpkeepVerb),
    #[command(flatten)]
    Help(crate::help::HelpVerb),
    /// List who may talk to the project on a chat platform, or revoke that
    Senders {
        #[command(subcommand)]
        verb: Option<crate::senders::SendersVerb>,
    },
    /// List the network hosts that agents may reach, or forget one
    #[command(name = "hosts")]
    Sites {
        #[command(subcommand)]
        verb: Option<crate::sites::SitesVerb>,
    },
    /// List, allow or deny the tool calls that wait for approval
    Approvals {
        #[command(subcommand)]
        verb: Option<ApprovalsVerb>,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_lists_every_command_once() {
        let help = crate::help::with_groups(ProgramArgs::command()).render_help().to_string();
        let rows = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let mut listed: Vec<_> = rows.filter(|it| it.starts_with(char::is_alphabetic)).collect();
        let command = ProgramArgs::command();
        let mut declared: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
        listed.sort_unstable();
        declared.sort_unstable();
        assert_eq!(listed, declared);
    }

    #[test]
    fn every_argument_of_every_command_has_help() {
        let mut commands = vec![ProgramArgs::command()];
        while let Some(command) = commands.pop() {
            for argument in command.get_arguments() {
                let (name, id) = (command.get_name(), argument.get_id());
                assert!(argument.get_help().is_some(), "`{name}` does not explain `{id}`");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
