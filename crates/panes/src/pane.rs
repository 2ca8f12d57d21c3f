//! A handle on one pane, by which any process can start, read, type into and close it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Signal, kill_process};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use volery_fs::make_private;
use volery_sandbox::{Guard, Program, is_program};
use volery_spec::{NotReady, PaneBackend};

use crate::backend::MuxSession;
use crate::folder::{PaneFolder, check_private};
use crate::wire::{JsonLines, PaneRequest};
use crate::{ChosenBackend, Error, PaneState, SendError, at, helper, proxy};

const START_TIME: Duration = Duration::from_secs(30);
/// Longer than the proxy tries to type a text.
const ANSWER_TIME: Duration = Duration::from_secs(120);
/// Longer than the supervisor takes to end a process tree.
const CLOSE_TIME: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Linux's limit.
const ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// All that any process needs to find a pane again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane {
    session: MuxSession,
    folder: PaneFolder,
}

impl Pane {
    /// Names a pane without touching anything. `folder` is absolute, private, and for one run only.
    pub fn plan(choice: &ChosenBackend, name: &str, folder: &Path) -> Self {
        Self { session: MuxSession::plan(choice, name, folder), folder: PaneFolder(folder.into()) }
    }

    /// Names another pane of the same back end, as `plan` does.
    pub fn twin(&self, name: &str, folder: &Path) -> Self {
        let program = self.session.program.clone();
        Self::plan(
            &ChosenBackend { backend: self.backend(), program, fell_back: false },
            name,
            folder,
        )
    }

    pub fn backend(&self) -> PaneBackend {
        self.session.backend
    }

    /// The program's output, with its escape sequences.
    pub fn transcript(&self) -> PathBuf {
        self.folder.transcript()
    }

    pub async fn state(&self) -> PaneState {
        self.folder.state()
    }

    /// Runs the program with its `env` and `TERM`. Does nothing if it is running already.
    pub async fn start(&self, program: &Program) -> Result<(), Error> {
        match self.folder.state() {
            PaneState::NotStarted => {}
            PaneState::Running => return Ok(()),
            PaneState::Exited(_) => return Err(Error::Ended),
        }
        let refused = |reason: NotReady| Error::Program {
            program: program.name.clone(),
            reason: reason.into(),
        };
        check(program).map_err(refused)?;
        let sockets = &self.session.sockets;
        let shared = sockets.parent().unwrap_or(sockets);
        make_private(shared).and_then(|()| check_private(shared)).map_err(at(shared))?;
        if sockets.exists() {
            // An earlier start was broken off.
            self.session.end().await;
        }
        make_private(sockets).map_err(at(sockets))?;
        let started = match self.hand_over(program).await {
            Ok(answer) => answer.map_err(refused),
            Err(error) => Err(Error::Backend { backend: self.backend(), said: error.to_string() }),
        };
        if started.is_err() {
            self.session.end().await;
        }
        started
    }

    async fn hand_over(&self, program: &Program) -> io::Result<Result<(), NotReady>> {
        let mut proxy = helper::command_line(proxy::ROLE)?;
        proxy.push(self.socket());
        self.session.open(&proxy).await?;
        let handing = async {
            let mut wire = loop {
                match self.connect().await {
                    Ok(wire) => break wire,
                    Err(_) => sleep(POLL_INTERVAL).await,
                }
            };
            wire.send(&PaneRequest::Start { program, folder: self.folder.0.clone() }).await?;
            wire.receive().await
        };
        timeout(START_TIME, handing)
            .await
            .map_err(|_| io::Error::other("the pane did not start within 30 seconds"))?
    }

    /// Pastes the text and presses Enter. `Ok` only if the program was seen to take it.
    pub async fn send_text(&self, text: &str) -> Result<(), SendError> {
        match self.ask(PaneRequest::Say(text.into())).await {
            Ok(answer) => answer,
            Err(error) if self.folder.state() == PaneState::Running => {
                Err(SendError::NoProof(Error::Unreachable(error).to_string()))
            }
            Err(_) => Err(SendError::Gone),
        }
    }

    /// The last lines as plain text, also after the program has ended.
    pub async fn screen(&self, lines: usize) -> Result<String, Error> {
        if let Ok(text) = self.ask(PaneRequest::Screen(lines)).await {
            return Ok(text);
        }
        if self.folder.state() == PaneState::NotStarted {
            return Ok(String::new());
        }
        let folder = self.folder.clone();
        let read = tokio::task::spawn_blocking(move || folder.last_screen(lines)).await;
        read.unwrap_or_else(|error| Err(error.into())).map_err(at(&self.transcript()))
    }

    /// Ends every process of the program, and the multiplexer's server. The folder stays. It must
    /// be called even if the program has ended by itself.
    pub async fn close(&self) -> Result<(), Error> {
        // If the proxy has to be killed, its supervisor still ends the program.
        for signal in [Signal::TERM, Signal::KILL] {
            let Some(proxy) = self.folder.proxy() else { break };
            let _ = kill_process(proxy, signal);
            let ending = async {
                while self.folder.proxy().is_some() {
                    sleep(POLL_INTERVAL).await;
                }
            };
            let _ = timeout(CLOSE_TIME, ending).await;
        }
        self.session.end().await;
        match self.folder.proxy() {
            Some(_) => Err(Error::Unreachable(io::ErrorKind::TimedOut.into())),
            None => {
                // A confined program that was killed has left its changes unchecked.
                let guard = Guard::new(self.folder.0.clone());
                let _ = tokio::task::spawn_blocking(move || guard.recover()).await;
                Ok(())
            }
        }
    }

    /// A program and its arguments, to run in the user's terminal.
    pub fn attach_command(&self) -> Vec<String> {
        self.session.attach_command()
    }

    fn socket(&self) -> String {
        self.session.file("keeper")
    }

    async fn connect(&self) -> io::Result<JsonLines> {
        check_private(&self.session.sockets)?;
        JsonLines::connect(self.socket().as_ref()).await
    }

    pub(crate) async fn request(&self, request: PaneRequest) -> io::Result<JsonLines> {
        let mut wire = self.connect().await?;
        wire.send(&request).await?;
        Ok(wire)
    }

    async fn ask<T: DeserializeOwned>(&self, request: PaneRequest) -> io::Result<T> {
        timeout(ANSWER_TIME, async { self.request(request).await?.receive().await }).await?
    }
}

/// Finds the reasons why a program cannot start, which would otherwise show only as an exit code.
fn check(program: &Program) -> Result<(), NotReady> {
    let path = program.env.get("PATH").map_or("/usr/bin:/bin", String::as_str);
    let folders = if program.name.contains('/') { "." } else { path };
    let mut places = std::env::split_paths(folders).map(|folder| program.cwd.join(folder));
    if !program.cwd.is_dir() {
        Err(format!("there is no folder {}", program.cwd.display()).into())
    } else if !places.any(|folder| is_program(&folder.join(&program.name))) {
        Err("it is not installed, or not on `PATH`".into())
    } else if program.args.iter().any(|arg| arg.len() > ARGUMENT_BYTES) {
        Err("its prompt or another argument is 128 KiB or more; put the text in a file".into())
    } else if program.args.iter().chain(program.env.values()).any(|text| text.contains('\0')) {
        Err("an argument or variable holds a NUL character; remove it".into())
    } else {
        Ok(())
    }
}
