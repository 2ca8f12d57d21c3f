//! A turn in a terminal pane. It lasts until the pane's program exits or the core lets go of it.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;

use tokio::sync::mpsc::UnboundedReceiver;
use volery_coders::{CliEvent, Ending, Launch, Prompt, TurnCommand};
use volery_panes::{NotHeard, Pane, Sight};
use volery_spec::text;

use super::TurnEvent;

/// Linux takes at most 128 KiB in one argument.
const ARGUMENT_BYTES: usize = 64 << 10;
const LONG_PROMPTS: &str = ".volery-tasks";

pub(super) struct PaneTurn {
    pub pane: Pane,
    pub launch: Launch,
    pub first: Prompt,
    /// The first prompt holds the brief, which a pane that runs was started with.
    pub is_brief: bool,
    pub is_new: bool,
}

impl PaneTurn {
    pub async fn run(
        self,
        mut commands: UnboundedReceiver<TurnCommand>,
        tell: impl Fn(TurnEvent),
    ) -> Ending {
        let Self { pane, launch, first, is_brief, is_new } = self;
        if is_new && let Err(error) = start(&pane, &launch, &first.text).await {
            return Ending::Failed(error);
        }
        tell(TurnEvent::Cli(CliEvent::Spawned));
        let mut unsaid = VecDeque::new();
        match is_new || is_brief || first.text.is_empty() {
            true => tell(TurnEvent::Cli(CliEvent::Heard(first.id))),
            false => unsaid.push_back(first),
        }
        // An earlier host may have seen a dialog that is gone by now.
        if !is_new {
            tell(TurnEvent::Dialog(None));
        }
        let (mut watch, mut is_at_dialog, mut is_still) = (pane.watch(), false, false);
        loop {
            if commands.is_closed() {
                return Ending::Interrupted;
            }
            while !is_at_dialog && let Some(prompt) = unsaid.pop_front() {
                let said = match fitted(&launch.cwd, &prompt.text) {
                    Ok(text) => pane.say(&text).await,
                    Err(error) => Err(NotHeard::NoProof(error)),
                };
                match said {
                    Ok(()) => tell(TurnEvent::Cli(CliEvent::Heard(prompt.id))),
                    Err(NotHeard::NoProof(why)) => tell(TurnEvent::NotHeard(prompt.id, why)),
                    Err(NotHeard::Gone) => break,
                    Err(NotHeard::AtDialog) => {
                        unsaid.push_front(prompt);
                        break;
                    }
                }
            }
            tokio::select! {
                command = commands.recv() => if let Some(TurnCommand::Steer(prompt)) = command {
                    unsaid.push_back(prompt);
                },
                sight = watch.next() => {
                    let screen = match sight {
                        Sight::Dialog(screen) => Some(screen),
                        Sight::NoDialog if std::mem::take(&mut is_still) => {
                            tell(TurnEvent::Still(None));
                            None
                        }
                        Sight::NoDialog => None,
                        // A plain command may well work in silence.
                        Sight::Still if launch.adapter.protocol.is_some() => continue,
                        Sight::Still => {
                            is_still = true;
                            let screen = last_words(&pane, 30).await;
                            tell(TurnEvent::Still(Some(format!("Its pane has been still for a minute, with no report. It shows:\n{screen}"))));
                            continue;
                        }
                        Sight::Exited(code) => return Ending::Failed(exited(&pane, code).await),
                    };
                    if std::mem::replace(&mut is_at_dialog, screen.is_some()) || is_at_dialog {
                        tell(TurnEvent::Dialog(screen));
                    }
                }
            }
        }
    }
}

async fn start(pane: &Pane, launch: &Launch, prompt: &str) -> Result<(), String> {
    let program = volery_coders::interactive(launch, &fitted(&launch.cwd, prompt)?)?;
    pane.start(&program).await.map_err(|error| error.to_string())
}

async fn exited(pane: &Pane, code: Option<i32>) -> String {
    let how = code.map_or("was closed".into(), |code| format!("exited with code {code}"));
    format!("its pane {how} with no report. {}", text::tail(&last_words(pane, 10).await, 500))
}

/// Without the lines that only draw frames.
async fn last_words(pane: &Pane, lines: usize) -> String {
    let screen = pane.screen(lines).await.unwrap_or_default();
    screen
        .lines()
        .filter(|line| line.contains(char::is_alphanumeric))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The text, or where it is. The file is in the CLI's own folder, so that it can read it unasked.
fn fitted(cwd: &Path, prompt: &str) -> Result<String, String> {
    if prompt.len() <= ARGUMENT_BYTES {
        return Ok(prompt.into());
    }
    let folder = cwd.join(LONG_PROMPTS);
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
    let path = write().map_err(|error| format!("{}: {error}", folder.display()))?;
    Ok(format!(
        "Your instructions are too long to show here. Read all of {}, and follow it.",
        path.display()
    ))
}
