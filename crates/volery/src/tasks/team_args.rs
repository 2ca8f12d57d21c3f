//! The command line of `volery team`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use volery_service::Object;
use volery_spec::Position;

use super::args::{CleanupFlags, EngineFlags, ReportFlags, SubmitFlags, WaitFlags};
use super::input::{json, word};

const TEAM: &str = "The task team's id, or the start of it";
const OWN_TEAM: &str = "The task team's id, or the start of it. A member can leave it out";

#[derive(Debug, Subcommand)]
pub enum TeamVerb {
    /// Create an empty task team, and print its id
    Create {
        /// The team's title
        #[arg(allow_hyphen_values = true)]
        title: String,
        /// The objective that every member is told, or `-` to read it from stdin
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        objective: Option<String>,
        /// A JSON object of your own, which is kept with the team
        #[arg(long, value_name = "JSON", value_parser = json::<Object>)]
        metadata: Option<Object>,
        #[command(flatten)]
        workspace: WorkspaceFlags,
    },
    /// Start a task team from a strategy, and print its id. Engine options apply to its coordinator
    Start {
        /// The strategy's name, as `volery strategy list` shows it
        strategy: String,
        /// What to do, or `-` to read that from stdin
        #[arg(allow_hyphen_values = true)]
        objective: String,
        /// The team's title [default: the strategy and the objective]
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        workspace: WorkspaceFlags,
        #[command(flatten)]
        coordinator: EngineFlags,
        /// Refuse whatever would wait for a person, for every member, and list it in the result
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
        unattended: Option<bool>,
        /// Wait for the team, and print its result
        #[arg(long)]
        wait: bool,
    },
    /// Submit a task to a team
    Submit {
        #[arg(help = TEAM)]
        team: String,
        #[command(flatten)]
        task: Box<SubmitFlags>,
    },
    /// List the task teams, oldest first
    List {
        /// List only the teams with this status
        #[arg(long)]
        status: Option<String>,
    },
    /// Show a team and its tasks
    Status {
        #[arg(help = OWN_TEAM)]
        team: Option<String>,
    },
    /// Show a team with its blackboard and latest events
    Snapshot {
        #[arg(help = OWN_TEAM)]
        team: Option<String>,
        /// How many events and blackboard entries to show [default: 20]
        #[arg(long, value_name = "N")]
        events: Option<usize>,
    },
    /// Merge all of a team's work into your checkout, if the result passes the team's checks
    Merge {
        #[arg(help = TEAM)]
        team: String,
        /// Merge without running the checks
        #[arg(long)]
        no_check: bool,
    },
    /// Print a team's final summary
    Result {
        #[arg(help = TEAM)]
        team: String,
    },
    /// Wait until all of a team's tasks end, including ones added later, or until one needs you
    Wait {
        #[arg(help = OWN_TEAM)]
        team: Option<String>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Send a message to a team's unfinished tasks
    Steer {
        #[arg(help = TEAM)]
        team: String,
        /// The message, or `-` to read it from stdin
        #[arg(allow_hyphen_values = true)]
        message: String,
        /// Send it only to the members in this position
        #[arg(long, value_parser = word::<Position>)]
        position: Option<Position>,
        /// Send it only to this task. May be repeated
        #[arg(long)]
        task: Vec<String>,
        /// Do not add the latest blackboard entries to the message
        #[arg(long)]
        no_blackboard: bool,
    },
    /// Write on a team's blackboard
    Report {
        #[arg(help = OWN_TEAM)]
        team: Option<String>,
        #[command(flatten)]
        report: ReportFlags,
    },
    /// Cancel every task of a team that has not ended
    Cancel {
        #[arg(help = TEAM)]
        team: String,
    },
    /// Remove a team's tasks that have ended
    Cleanup {
        #[arg(help = TEAM)]
        team: String,
        #[command(flatten)]
        sweep: CleanupFlags,
    },
    /// Remove a team that has no tasks
    Delete {
        #[arg(help = TEAM)]
        team: String,
    },
}

#[derive(Debug, Args)]
pub struct WorkspaceFlags {
    /// Give each member except the coordinator a Git worktree and branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// The folder to work in [default: the working directory]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
}
