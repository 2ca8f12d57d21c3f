//! `volery backlog`: takes a list of work to a branch that is ready for review.

pub mod account;
pub mod follow;
mod plan;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use volery_project::{BacklogStatus, BacklogView};
use volery_service::{Accounts, BacklogOptions};

use crate::exit::{Exit, Failure};
use crate::inspect;
use crate::output::{Output, note};
use crate::project::Context;
use crate::tasks::{self, TargetProject};

const BACKLOG: &str = "The backlog's file, its branch or its id [default: the newest]";

#[derive(Debug, Subcommand)]
pub enum BacklogVerb {
    /// Have an agent read the repository and draft a backlog, for you to edit
    Plan(plan::PlanFlags),
    /// Start or resume a backlog, wait for it, and print an account
    Run(RunFlags),
    /// Print the account of a backlog as it stands
    Status {
        #[arg(help = BACKLOG)]
        backlog: Option<String>,
        #[command(flatten)]
        format: FormatFlags,
    },
    /// List the backlogs, oldest first
    List,
    /// Stop a backlog's work. Running its file again resumes it
    Cancel {
        #[arg(help = BACKLOG)]
        backlog: Option<String>,
    },
}

#[derive(Debug, Args)]
pub struct RunFlags {
    /// A YAML file of tasks, or a Markdown checklist
    #[arg(default_value = "backlog.yaml", value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// The branch that the work lands on [default: the file's `into`, the branch of its last run,
    /// or `volery-` and the file's name]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Refuse whatever would wait for a person, and list it in the account
    #[arg(long)]
    unattended: bool,
    /// Give new tries to the tasks that have failed
    #[arg(long)]
    retry: bool,
    /// Start the work, and do not wait for it
    #[arg(long)]
    detach: bool,
    /// Allow the file to let coding CLIs act without asking
    #[arg(long)]
    unsafe_bypass: bool,
    #[command(flatten)]
    format: FormatFlags,
}

#[derive(Debug, Args)]
pub struct FormatFlags {
    /// Print the account as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub async fn command(context: &Context, verb: BacklogVerb) -> Result<Exit, Failure> {
    let output = context.output;
    let target = TargetProject::of(context, None)?;
    match verb {
        BacklogVerb::Plan(flags) => return plan::plan(output, &target, flags).await,
        BacklogVerb::Run(flags) => return run(output, &target, flags).await,
        BacklogVerb::Status { backlog, format } => {
            let service = target.service()?;
            let backlog = service.account(service.backlog_id(backlog.as_deref())?.as_str())?;
            print(output, &backlog, &format)?;
            if backlog.status == BacklogStatus::Running && !inspect::is_hosted(service.dir()).await
            {
                note("No process is running this backlog. Run its file again to go on.");
            }
        }
        BacklogVerb::List => {
            let mut backlogs = Vec::new();
            if target.is_registered()? {
                let (view, mut accounts) = (target.service()?.view()?, Accounts::default());
                for team in view.backlog_rows()? {
                    backlogs.push(accounts.read(&view, team.id.as_str())?);
                }
            }
            output.table(&backlogs, account::list, "There are no backlogs.")?;
        }
        BacklogVerb::Cancel { backlog } => {
            let service = target.service()?;
            let results = service.cancel_team(&service.backlog_id(backlog.as_deref())?).await?;
            if results.is_empty() {
                note("All of the backlog's tasks have already ended.");
            }
            return tasks::cancelled(output, &results);
        }
    }
    Ok(Exit::Done)
}

async fn run(output: Output, target: &TargetProject, flags: RunFlags) -> Result<Exit, Failure> {
    let RunFlags { file, into, unattended, retry, detach, unsafe_bypass, format } = flags;
    // The file is read first, so that a mistake in it registers nothing.
    let backlog = volery_config::backlog::load(&file, &target.config()?.0)?;
    let (file, service) = (file.canonicalize()?, target.ready().await?);
    let options = BacklogOptions { into, unattended, retries: retry, allows_bypass: unsafe_bypass };
    let cursor = service.view()?.last_seq()?;
    let team = service.run_backlog(&file, backlog, options).await?;
    let started = service.view()?.backlog(team.as_str())?;
    if started.checks.is_empty() && started.status == BacklogStatus::Running {
        note("This backlog has no `checks`, so work lands on its agent's word.");
    }
    if detach {
        output.one(&started, |it| it.team_id.to_string())?;
        note("It runs in the background. `volery backlog status` shows how it stands.");
        return Ok(Exit::Done);
    }
    if follow::to_rest(&service, &started, cursor).await?.is_none() {
        note("No longer waiting. The work continues; `volery backlog cancel` ends it.");
        return Ok(Exit::Interrupted);
    }
    let backlog = service.account(team.as_str())?;
    print(output, &backlog, &format)?;
    Ok(match backlog.status {
        BacklogStatus::Landed => Exit::Done,
        BacklogStatus::Running | BacklogStatus::InputRequired => Exit::NeedsPerson,
        BacklogStatus::Halted | BacklogStatus::Incomplete => Exit::Failed,
    })
}

fn print(output: Output, backlog: &BacklogView, format: &FormatFlags) -> std::io::Result<()> {
    output.one(backlog, if format.markdown { BacklogView::markdown } else { account::text })
}
