//! `volery tui`. [`feed`] reads projects into plain rows, [`keys`] changes the state in [`app`],
//! [`draw`] shows it and [`act`] carries out commands. This file has the event loop that calls
//! them.

mod act;
mod app;
mod backlogs;
mod detail;
mod draw;
mod feed;
mod keys;
mod model;
mod rows;
mod scope;
mod stream;
mod summary;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use clap::Args;
use ratatui::crossterm::event::Event;
use rustix::process::{self, Pid};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep_until};

use self::app::App;
use self::draw::LiveTimes;
use self::feed::{FeedEvent, ProjectFeed};
use self::keys::UiEffect;
use self::model::{Indicator, Tab, UiAction, UiCommand};
use self::scope::ProjectFilter;
use self::terminal::{Keyboard, TerminalGuard};
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;

/// Changes are collected for this long before the screen is redrawn.
const FRAME_TIME: Duration = Duration::from_millis(40);
const TICK: Duration = Duration::from_secs(1);
/// After a read, the next one waits this many times as long as it took, which bounds the CPU that a
/// busy project uses.
const REST_FACTOR: u32 = 4;

#[derive(Args)]
pub struct TuiArgs {
    /// Show every project within this Git repository or folder
    #[arg(long, conflicts_with = "all")]
    path: bool,
    /// Show every project
    #[arg(long)]
    all: bool,
}

pub async fn command(context: &Context, args: TuiArgs) -> Result<Exit, Failure> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if context.output.json || is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "`volery tui` needs a terminal. For scripts there are `volery status`, `volery task list` and `volery events --follow`.",
        ));
    }
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("you are an agent, and only the user can open `volery tui`"));
    }
    let scope = ProjectFilter::choose(context, &args)?;
    let words = scope.words(context);
    let mut feed = ProjectFeed::open(context, scope).await?;
    let mut event_loop = EventLoop {
        context: context.clone(),
        app: App::new(words, feed.summaries()),
        feed,
        jobs: JoinSet::new(),
        signals: Signals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]),
        keyboard: Keyboard::new(),
        screen: TerminalGuard::take()?,
        live_times: LiveTimes::default(),
    };
    let whole = async {
        let exit = event_loop.run().await;
        event_loop.close().await;
        exit
    };
    LocalSet::new().run_until(whole).await
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) -> Exit {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Exit::Interrupted,
            _ = terminate.recv() => Exit::Terminated,
        }
    }
}

struct EventLoop {
    context: Context,
    app: App,
    feed: ProjectFeed,
    /// The commands that are running. Steering may take seconds, and the screen must stay
    /// responsive.
    jobs: JoinSet<(UiCommand, Result<String, Failure>)>,
    signals: Signals,
    keyboard: Keyboard,
    screen: TerminalGuard,
    live_times: LiveTimes,
}

impl EventLoop {
    async fn run(&mut self) -> Result<Exit, Failure> {
        let (mut is_stale, mut rested_at) = (false, Instant::now());
        loop {
            let began = Instant::now();
            let reads = is_stale && began >= rested_at;
            self.show(reads).await?;
            if reads {
                (is_stale, rested_at) = (false, Instant::now() + began.elapsed() * REST_FACTOR);
            }
            let ticks = self.live_times != LiveTimes::default();
            let mut due = is_stale.then_some(rested_at).or(ticks.then_some(began + TICK));
            // The screen is redrawn after every key, so that a key always acts on what the user
            // sees.
            loop {
                tokio::select! {
                    exit = self.signals.next() => return Ok(exit),
                    event = self.keyboard.next() => {
                        if let Some(exit) = self.take(event?, &mut is_stale).await? {
                            return Ok(exit);
                        }
                        break;
                    }
                    Some(job) = self.jobs.join_next() => {
                        let (command, outcome) = job.map_err(io::Error::other)?;
                        // Loading the files may have printed their notices.
                        if matches!(command.action, UiAction::Submit | UiAction::ResumeTasks | UiAction::ContinueTask(_)) {
                            self.screen.reset()?;
                        }
                        self.app.finish(command, outcome.map_err(volery_spec::StepFailure::new));
                        break;
                    }
                    next_event = self.feed.next_event() => {
                        match next_event {
                            FeedEvent::Change => is_stale = true,
                            FeedEvent::Delta(project, delta) => self.app.streams.add(project, delta),
                        }
                        let soon = Instant::now() + FRAME_TIME;
                        due = Some(due.map_or(soon, |due| due.min(soon)));
                    }
                    () = sleep_until(due.unwrap_or(began)), if due.is_some() => {
                        let is_tick = ticks && began.elapsed() >= TICK;
                        if is_tick && self.live_times.countdowns {
                            self.feed.forget();
                        }
                        let shows_time = matches!(self.app.detail.of, Some((_, Tab::Overview)));
                        is_stale |= is_tick && (self.live_times.countdowns || shows_time);
                        break;
                    }
                }
            }
        }
    }

    async fn show(&mut self, reads: bool) -> io::Result<()> {
        if reads {
            self.app.set_summaries(self.feed.summaries());
        }
        let wanted = self.app.wanted();
        if reads || wanted != self.app.detail.of {
            let blocks = self.feed.detail(wanted.as_ref()).await;
            self.app.set_detail(wanted, blocks);
        }
        let now = volery_project::now();
        self.screen.draw(|frame| self.live_times = draw::draw(frame, &mut self.app, now))
    }

    async fn take(&mut self, event: Event, is_stale: &mut bool) -> io::Result<Option<Exit>> {
        let was_held = self.app.detail.is_held();
        let effect = match event {
            Event::Key(key) if !key.is_release() => self.app.press(key),
            Event::Paste(text) => {
                self.app.paste(&text);
                None
            }
            _ => None,
        };
        *is_stale |= was_held && !self.app.detail.is_held();
        match effect {
            None => return Ok(None),
            Some(UiEffect::Quit) => return Ok(Some(Exit::Done)),
            Some(UiEffect::Act(command)) => {
                let context = self.context.clone();
                self.jobs.spawn_local(async move {
                    (command.clone(), act::act(&context, command).await)
                });
                return Ok(None);
            }
            Some(UiEffect::Refresh) => self.feed.forget(),
            Some(UiEffect::Suspend) => {
                self.screen.release();
                process::kill_current_process_group(process::Signal::TSTP)?;
            }
            Some(UiEffect::Attach(command)) => match self.attach(&command).await {
                Ok(None) => {}
                Ok(exit) => return Ok(exit),
                Err(error) => {
                    self.app.notice = Some((Indicator::Bad, format!("Not attached: {error}")))
                }
            },
        }
        *is_stale = true;
        self.screen.reset().map(|()| None)
    }

    /// Lends the terminal to a pane until the user detaches. Returns an exit code if a signal
    /// arrives first.
    async fn attach(&mut self, command: &[String]) -> io::Result<Option<Exit>> {
        let [program, args @ ..] = command else { return Ok(None) };
        self.screen.release();
        let child =
            tokio::process::Command::new(program).args(args).stderr(Stdio::piped()).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let mut ended = std::pin::pin!(child.wait_with_output());
        tokio::select! {
            output = &mut ended => match output? {
                output if output.status.success() => Ok(None),
                output => Err(io::Error::other(match String::from_utf8_lossy(&output.stderr).trim() {
                    "" => "the pane has closed",
                    said => said,
                })),
            },
            exit = self.signals.next() => {
                // The child has the terminal, so it is given time to restore it.
                if let Some(pid) = pid {
                    let _ = process::kill_process(pid, process::Signal::TERM);
                }
                let _ = tokio::time::timeout(TICK, ended).await;
                Ok(Some(exit))
            }
        }
    }

    /// Waits for the running commands to finish, unless a signal arrives.
    async fn close(mut self) {
        self.screen.release();
        while !self.jobs.is_empty() {
            tokio::select! {
                job = self.jobs.join_next() => if let Some(Ok((_, outcome))) = job {
                    note(outcome.unwrap_or_else(|failure| format!("error: {failure}")));
                },
                _ = self.signals.next() => break,
            }
        }
        self.feed.close().await;
    }
}
