//! `volery run`: registers a project, starts or resumes it, and watches it until it ends or needs a
//! person.

mod summary;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tokio::signal::unix::{Signal, SignalKind, signal};
use volery_core::{Outlook, UnattendedRun, Verdict};
use volery_project::{Command, Error, HostStatus, ProjectDir, UserMessage, View};
use volery_runtime::{Client, Deltas};
use volery_spec::{Priority, TaskId};

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::progress::ProgressPrinter;
use crate::project::{Context, Runnable};
use crate::prompt::{ApprovalPrompt, send_answer};
use crate::start;

/// A busy team's events are shown in batches this far apart.
const BATCH_TIME: Duration = Duration::from_millis(20);
const FRAME_TIME: Duration = Duration::from_millis(100);

#[derive(Debug, Default, Args)]
pub struct RunArgs {
    /// The project file [default: volery.yaml, or the file that the project was last run from]
    pub file: Option<PathBuf>,
    /// Send this message. Without it, a new project's coordinator gets the configured `task`
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Who gets the message [default: the coordinator]
    #[arg(long, value_name = "AGENT|#CHANNEL", requires = "message")]
    pub to: Option<String>,
    /// Archive the project's state, and start from the beginning
    #[arg(long)]
    pub new: bool,
    /// Allow sandboxed tool calls without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Refuse whatever would wait for approval, and list it in the result
    #[arg(long)]
    pub unattended: bool,
}

/// Why the watching ended.
#[derive(Debug, Clone, Copy, PartialEq)]
enum RunEnd {
    Settled(Outlook),
    Interrupted,
    /// Ctrl-C, while another process in the foreground hosts the project.
    Detached,
    Terminated,
}

pub async fn command(context: &Context, args: RunArgs) -> Result<Exit, Failure> {
    let Runnable { loaded, origin, .. } = context.runnable(&context.source(args.file)?)?;
    let spec = Arc::new(loaded.spec);
    if spec.enabled_platforms().next().is_some() {
        crate::output::note(
            "notice: only `volery serve` connects to chat platforms. Outgoing messages are kept until it runs.",
        );
    }
    let message = args.message.map(|text| UserMessage::new(args.to, Priority::P2, text));
    let (dir, message) = match args.new {
        true => (start::new_run(&spec, &origin, message.as_ref()).await?, message),
        false => start::resume(&spec, &origin, message).await?,
    };

    let mut client = Client::open(&dir, true).await?;
    let (view, first_seq) = (View::open(&dir)?, client.first_seq());
    client.send(Command::Configure(spec.clone())).await?;
    let flag = context.project_flag(&dir);
    if args.unattended && view.project()?.proposal().is_some() {
        note(
            "The configuration changed while an agent was at work, so the one from before applies.",
        );
    } else if !start::confirm_config(&mut client, &view, &flag).await? {
        return Ok(Exit::NeedsPerson);
    }
    let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let mut watcher = RunWatcher {
        progress: ProgressPrinter::new(&spec, first_seq, args.yes),
        prompt: ApprovalPrompt::default(),
        client,
        view,
        signals,
        yes: args.yes,
        unattended: args.unattended,
        awaits_refusal: false,
        is_journalled: false,
    };
    let run = match args.unattended {
        true => Command::RunUnattended(message, UnattendedRun { yes: args.yes }),
        false => Command::Run(message),
    };
    let ending = watcher.run(&dir, run).await;

    let RunWatcher { client, view, mut progress, is_journalled, .. } = watcher;
    let closed = crate::shutdown::close(client, matches!(ending, Ok(RunEnd::Settled(_)))).await;
    progress.finish(&view)?;
    let ending = ending.and_then(|ending| closed.map(|()| ending));
    let ending = ending.map_err(|failure| match is_journalled {
        true => failure.with_resume_command(format!("volery run -p {}", dir.name())),
        false => failure,
    })?;
    summary::print(context, &dir, &view, ending, &progress, first_seq)
}

struct RunWatcher {
    client: Client,
    view: View,
    progress: ProgressPrinter,
    prompt: ApprovalPrompt,
    signals: [Signal; 2],
    yes: bool,
    unattended: bool,
    /// An approval is open that will be refused in time, after which the work goes on.
    awaits_refusal: bool,
    /// Whether the run and its message are committed, so that repeating the command would send it
    /// twice.
    is_journalled: bool,
}

impl RunWatcher {
    async fn run(&mut self, dir: &ProjectDir, run: Command) -> Result<RunEnd, Failure> {
        // The run is committed before API keys are checked, so that after a missing key the next
        // run continues the same work.
        let outlook = start::send_or_host(&mut self.client, dir, run).await?.host_status.outlook;
        self.is_journalled = true;
        if matches!(outlook, Outlook::Reported | Outlook::Quiet) {
            return Ok(RunEnd::Settled(outlook));
        }
        let mut deltas =
            if self.progress.is_live() { self.client.deltas() } else { Deltas::default() };
        self.client.go_live().await?;
        if self.client.host_status().is_served {
            note("`volery serve` is running this project; watching it. Ctrl-C pauses it.");
        } else if self.client.host_status().is_background {
            note(
                "A background process is running this project's tasks, and will run its agents too.",
            );
        } else if !self.client.is_host() {
            note("Another process is running this project; watching it.");
        }
        self.progress.begin(&self.view)?;
        loop {
            match self.step(&mut deltas).await {
                Ok(Some(ending)) => return self.leave(ending).await,
                Ok(None) => {}
                // The other host probably exited because the work has ended, which its last status
                // shows.
                Err(Failure::Runtime(Error::HostLeft)) => {
                    let host_status = self.client.host_status();
                    return Ok(self.ending(host_status).ok_or(Error::HostLeft)?);
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Pauses the project where needed, since a background host outlives this process and would
    /// keep spending unseen.
    async fn leave(&mut self, ending: RunEnd) -> Result<RunEnd, Failure> {
        let pauses = match ending {
            RunEnd::Interrupted => true,
            RunEnd::Terminated => self.client.host_status().is_background,
            // A server is left running, since its pages show that the agent team has stalled.
            RunEnd::Settled(Outlook::Stalled) => self.client.host_status().is_for_tasks(),
            _ => false,
        };
        if pauses {
            self.client.send(Command::Pause).await?;
        }
        Ok(ending)
    }

    fn ending(&self, host_status: HostStatus) -> Option<RunEnd> {
        match host_status.outlook {
            Outlook::Working | Outlook::Waiting => None,
            Outlook::NeedsApproval
                if host_status.hosted && (self.prompt.is_open() || self.awaits_refusal) =>
            {
                None
            }
            outlook => Some(RunEnd::Settled(outlook)),
        }
    }

    /// Shows new events and handles approvals, then waits for a commit, an answer, a signal or the
    /// next frame.
    async fn step(&mut self, deltas: &mut Deltas) -> Result<Option<RunEnd>, Failure> {
        let seen = self.client.host_status();
        if self.review_approvals().await? {
            return Ok(None);
        }
        // The status from another process may lag behind the approvals that were just read.
        if let Some(ending) = self.ending(seen)
            && self.view.last_seq()? == seen.seq
        {
            return Ok(Some(ending));
        }
        let is_animated = self.progress.is_animated() && !self.prompt.is_open();
        let on_interrupt = if self.client.is_host() || seen.is_background {
            RunEnd::Interrupted
        } else {
            RunEnd::Detached
        };
        let frame = tokio::time::sleep(FRAME_TIME);
        let next_change = async {
            let changed = self.client.changed().await;
            if seen.outlook == Outlook::Working && changed.is_ok() {
                self.client.while_working(BATCH_TIME).await;
            }
            changed
        };
        let [interrupt, terminate] = &mut self.signals;
        let answer = {
            tokio::pin!(frame, next_change);
            loop {
                tokio::select! {
                    changed = &mut next_change => return Ok(changed.map(|()| None)?),
                    () = &mut frame, if is_animated => return Ok(None),
                    Some(delta) = deltas.next() => self.progress.stream(&delta),
                    answer = self.prompt.answer() => break Ok(answer),
                    _ = interrupt.recv() => break Err(on_interrupt),
                    _ = terminate.recv() => break Err(RunEnd::Terminated),
                }
            }
        };
        match answer {
            Ok(Some((id, verdict))) => send_answer(&mut self.client, id, verdict).await?,
            Ok(None) => {}
            Err(ending) => return Ok(Some(ending)),
        }
        Ok(None)
    }

    /// Answers what `--yes` covers and asks about the next of the rest. Returns whether it answered.
    async fn review_approvals(&mut self) -> Result<bool, Failure> {
        let mut open = self.view.approvals()?;
        let is_of_run =
            |id: &TaskId| self.view.task_named(id.as_str()).is_ok_and(|it| it.is_of_run());
        open.retain(|approval| {
            approval.chat.is_none()
                && approval.task_id.as_ref().is_none_or(is_of_run)
                && approval.sender.is_none()
        });
        let (covered, rest): (Vec<_>, Vec<_>) =
            open.iter().partition(|approval| self.yes && approval.is_routine);
        self.awaits_refusal = rest.iter().any(|approval| approval.refused_at.is_some());
        self.prompt.keep_only(&rest);
        // Nothing is printed over an open question. The events stay in the journal, and are shown
        // after it.
        if !self.prompt.is_open() {
            self.progress.catch_up(&self.view)?;
            if let Some(approval) =
                rest.first().filter(|_| !self.unattended && self.prompt.can_ask())
            {
                self.progress.clear();
                self.prompt.ask(approval);
            }
        }
        for approval in &covered {
            send_answer(&mut self.client, approval.id, Verdict::AllowUnseen).await?;
        }
        Ok(!covered.is_empty())
    }
}
