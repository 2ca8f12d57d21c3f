//! The command line of `volery team`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use volery_service::Object;
use volery_spec::Position;

use super::args::{CleanupFlags, EngineFlags, ReportFlags, SubmitFlags, WaitFlags};
use super::input::{json, word};

#[derive(Debug, Subcommand)]
pub enum TeamVerb {
    /// Create an empty team, and print its id
    Create {
        #[arg(allow_hyphen_values = true)]
        title: String,
        /// What its members are told that it is for. `-` reads stdin
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        objective: Option<String>,
        /// An object of your own, kept with the team
        #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
        metadata: Option<Object>,
        #[command(flatten)]
        workspace: WorkspaceFlags,
    },
    /// Start a team from a strategy, and print its id. The engine's flags are the coordinator's
    Start {
        /// `volery strategy list` shows them
        strategy: String,
        /// What to do. `-` reads stdin
        #[arg(allow_hyphen_values = true)]
        objective: String,
        /// [default: the strategy and the objective]
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        workspace: WorkspaceFlags,
        #[command(flatten)]
        coordinator: EngineFlags,
        /// Wait for it, and print its result
        #[arg(long)]
        wait: bool,
    },
    /// Submit a task to a team
    Submit {
        team: String,
        #[command(flatten)]
        task: Box<SubmitFlags>,
    },
    /// List teams, oldest first
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<String>,
    },
    /// Show a team and its tasks
    Status { team: Option<String> },
    /// Show a team with its blackboard and latest events
    Snapshot {
        team: Option<String>,
        /// How many of each [default: 20]
        #[arg(long, value_name = "N")]
        events: Option<usize>,
    },
    /// Print a team's final summary
    Result { team: String },
    /// Wait until a team's tasks, later ones included, end or need someone
    Wait {
        team: Option<String>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Send a message to a team's live members
    Steer {
        team: String,
        /// `-` reads stdin
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// Only those in this position
        #[arg(long, value_parser = word::<Position>)]
        position: Option<Position>,
        /// Only this member. May be repeated
        #[arg(long)]
        task: Vec<String>,
        /// Leave out the latest blackboard entries
        #[arg(long)]
        no_blackboard: bool,
    },
    /// Write on a team's blackboard
    Report {
        /// [default: the caller's own]
        team: Option<String>,
        #[command(flatten)]
        report: ReportFlags,
    },
    /// Cancel every task of a team that has not ended
    Cancel { team: String },
    /// Remove a team's tasks that have ended
    Cleanup {
        team: String,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Remove a team that has no tasks
    Delete { team: String },
}

#[derive(Debug, Args)]
pub struct WorkspaceFlags {
    /// Give each member but the coordinator a Git branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// The folder to work in [default: the working directory]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
}
