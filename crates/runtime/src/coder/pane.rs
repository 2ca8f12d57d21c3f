//! A turn in a terminal pane. It lasts until the pane's program exits or the core interrupts it.

use std::collections::VecDeque;
use std::io::Write;

use tokio::sync::mpsc::UnboundedReceiver;
use volery_coders::{CliEvent, Launch, Prompt, TurnCommand, TurnOutcome};
use volery_panes::{Pane, PaneEvent, SendError};
use volery_spec::{NotReady, text};

use super::TurnEvent;
use super::confinement::Confined;

/// Linux takes at most 128 KiB in one argument.
const ARGUMENT_BYTES: usize = 64 << 10;
const LONG_PROMPTS: &str = ".volery-tasks";

pub(super) struct PaneTurn {
    pub pane: Pane,
    pub launch: Launch,
    pub confined: Option<Confined>,
    pub first: Prompt,
    /// Whether the first prompt is the task's brief. A pane that is running already has had that.
    pub is_brief: bool,
    pub is_new: bool,
}

impl PaneTurn {
    pub async fn run(
        mut self,
        commands: UnboundedReceiver<TurnCommand>,
        emit: impl Fn(TurnEvent),
    ) -> TurnOutcome {
        if self.is_new
            && let Err(error) = self.start().await
        {
            return TurnOutcome::Failed(error.into());
        }
        let confined = self.confined.take();
        let outcome = self.follow(commands, emit).await;
        confined.into_iter().for_each(Confined::let_finish);
        outcome
    }

    async fn start(&self) -> Result<(), NotReady> {
        let launch = &self.launch;
        let prompt = inline_or_file(launch, &self.first.text)?;
        let mut program = volery_coders::interactive(launch, &prompt)?;
        if let Some(confined) = &self.confined {
            program = confined.for_pane(&program, launch)?;
        }
        self.pane.start(&program).await.map_err(NotReady::new)
    }

    async fn follow(
        self,
        mut commands: UnboundedReceiver<TurnCommand>,
        emit: impl Fn(TurnEvent),
    ) -> TurnOutcome {
        let Self { pane, launch, first, is_brief, is_new, .. } = self;
        emit(TurnEvent::Cli(CliEvent::Spawned));
        let mut unsent = VecDeque::new();
        match is_new || is_brief || first.text.is_empty() {
            true => emit(TurnEvent::Cli(CliEvent::Acked(first.id))),
            false => unsent.push_back(first),
        }
        // An earlier project process may have seen a dialog that is gone by now.
        if !is_new {
            emit(TurnEvent::Dialog(None));
        }
        let (mut watch, mut is_at_dialog, mut is_still) = (pane.watch(), false, false);
        loop {
            if commands.is_closed() {
                return TurnOutcome::Interrupted;
            }
            while !is_at_dialog && let Some(prompt) = unsent.pop_front() {
                let said = match inline_or_file(&launch, &prompt.text) {
                    Ok(text) => pane.send_text(&text).await,
                    Err(error) => Err(SendError::NoProof(error.into())),
                };
                match said {
                    Ok(()) => emit(TurnEvent::Cli(CliEvent::Acked(prompt.id))),
                    Err(SendError::NoProof(why)) => emit(TurnEvent::NotDelivered(prompt.id, why)),
                    Err(SendError::Gone) => break,
                    Err(SendError::AtDialog) => {
                        unsent.push_front(prompt);
                        break;
                    }
                }
            }
            tokio::select! {
                command = commands.recv() => if let Some(TurnCommand::Steer(prompt)) = command {
                    unsent.push_back(prompt);
                },
                event = watch.next() => {
                    let screen = match event {
                        PaneEvent::Dialog(screen) => Some(screen),
                        PaneEvent::NoDialog if std::mem::take(&mut is_still) => {
                            emit(TurnEvent::Idle(None));
                            None
                        }
                        PaneEvent::NoDialog => None,
                        // A plain command may well work in silence.
                        PaneEvent::Still if launch.adapter.protocol.is_some() => continue,
                        PaneEvent::Still => {
                            is_still = true;
                            let screen = last_output(&pane, 30).await;
                            emit(TurnEvent::Idle(Some(format!("Its pane has been still for a minute, with no report. It shows:\n{screen}"))));
                            continue;
                        }
                        PaneEvent::Exited(code) => return TurnOutcome::Failed(exited(&pane, code).await),
                    };
                    if std::mem::replace(&mut is_at_dialog, screen.is_some()) || is_at_dialog {
                        emit(TurnEvent::Dialog(screen));
                    }
                }
            }
        }
    }
}

async fn exited(pane: &Pane, code: Option<i32>) -> String {
    let how = code.map_or("was closed".into(), |code| format!("exited with code {code}"));
    format!("its pane {how} with no report. {}", text::tail(&last_output(pane, 10).await, 500))
}

/// The end of the pane's screen, without the lines that only draw frames.
async fn last_output(pane: &Pane, lines: usize) -> String {
    let screen = pane.screen(lines).await.unwrap_or_default();
    screen
        .lines()
        .filter(|line| line.contains(char::is_alphanumeric))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The prompt, or for a long one a pointer to a file that holds it. The file is in the CLI's own
/// folder, so that the CLI can read it without asking. A confined CLI could lead a write there out
/// of its sandbox, so its file is among those that it can only read.
fn inline_or_file(launch: &Launch, prompt: &str) -> Result<String, NotReady> {
    if prompt.len() <= ARGUMENT_BYTES {
        return Ok(prompt.into());
    }
    let folder =
        if launch.sandbox.is_some() { &launch.scratch } else { &launch.cwd }.join(LONG_PROMPTS);
    let write = || {
        std::fs::create_dir_all(&folder)?;
        if let Ok(mut ignore) = std::fs::File::create_new(folder.join(".gitignore")) {
            ignore.write_all(b"*\n")?;
        }
        let mut file =
            tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile_in(&folder)?;
        file.write_all(prompt.as_bytes())?;
        Ok::<_, std::io::Error>(file.keep()?.1)
    };
    let path = write().map_err(|error| NotReady::new(error).about(folder.display()))?;
    Ok(format!(
        "Your instructions are too long to show here. Read all of {}, and follow it.",
        path.display()
    ))
}
