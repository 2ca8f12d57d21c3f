//! The process in the pane. It stands between the multiplexer's terminal and the program's.
//!
//! The program runs under a supervisor, so its whole process tree ends with the keeper, however that ends.

mod say;
mod terminal;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pty_process::OwnedReadPty;
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};
use volery_sandbox::{Child, ExitStatus, HelperName, Program, SpawnOptions};

use crate::folder::{Folder, Transcript};
use crate::screen::HISTORY_LINES;
use crate::wire::{Request, Wire};
use crate::{Sight, dialog, helper};
use say::Typist;
use terminal::Terminal;

/// How long a pane waits for a host that may have died while starting it.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a dialog must stand, or be gone, to count.
const SETTLING: Duration = Duration::from_millis(250);
/// A CLI at work keeps a spinner going.
const STILLNESS: Duration = Duration::from_secs(60);
/// For the last output and the last answers.
const LINGER: Duration = Duration::from_millis(100);

struct Shared {
    terminal: Terminal,
    typist: Mutex<Typist>,
    sight: watch::Sender<Sight>,
    drawn: Notify,
}

struct Keeper {
    shared: Arc<Shared>,
    output: OwnedReadPty,
    child: Child,
    folder: Folder,
    transcript: Transcript,
    _claim: File,
}

/// Takes the path of the socket to listen on.
pub(crate) const ROLE: HelperName = HelperName("pane");

pub(crate) fn run(args: &[OsString]) -> io::Result<()> {
    let [socket] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let kept = runtime.block_on(keep(socket.as_ref()));
    let _ = fs::remove_file(socket);
    kept
}

async fn keep(socket: &Path) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let (mut host, program, folder) = timeout(START_TIME, first_request(&listener)).await??;
    let mut resized = signal(SignalKind::window_change())?;
    let (mut terminated, mut hung_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let started = Keeper::start(program, folder);
    let _ = host.send(&started.as_ref().map(drop).map_err(ToString::to_string)).await;
    let mut keeper = started?;
    let shared = Arc::clone(&keeper.shared);
    tokio::spawn(notice_dialogs(Arc::clone(&shared)));

    let mut buffer = vec![0; 16 << 10];
    // Taken before a program is told to end, since many then clear the screen.
    let mut last_screen = None;
    let exit = loop {
        tokio::select! {
            Ok(count @ 1..) = keeper.output.read(&mut buffer) => keeper.show(&buffer[..count]),
            Ok((stream, _)) = listener.accept() => {
                tokio::spawn(answer(Wire::new(stream), Arc::clone(&shared)));
            }
            _ = resized.recv() => shared.terminal.fit_to_pane(),
            () = async { tokio::select! { _ = terminated.recv() => {} _ = hung_up.recv() => {} } } => {
                last_screen.get_or_insert_with(|| shared.terminal.screen().last_lines(HISTORY_LINES));
                keeper.child.stop();
            }
            exit = keeper.child.wait() => break exit,
        }
    };
    // Bounded, in case a process that got away still writes.
    for _ in 0..64 {
        match timeout(LINGER, keeper.output.read(&mut buffer)).await {
            Ok(Ok(count @ 1..)) => keeper.show(&buffer[..count]),
            _ => break,
        }
    }
    let screen = last_screen.unwrap_or_else(|| shared.terminal.screen().last_lines(HISTORY_LINES));
    keeper.folder.record_end(exit.ok().and_then(ExitStatus::shell_code), &screen)
}

async fn first_request(listener: &UnixListener) -> io::Result<(Wire, Program, Folder)> {
    loop {
        let mut wire = Wire::new(listener.accept().await?.0);
        if let Ok(Request::Start { program, folder }) = wire.receive().await {
            return Ok((wire, program, Folder(folder)));
        }
    }
}

impl Keeper {
    fn start(mut program: Program, folder: Folder) -> io::Result<Self> {
        let (near, far) = pty_process::open().map_err(io::Error::other)?;
        let far_path = rustix::pty::ptsname(&near, Vec::new())?.to_string_lossy().into_owned();
        let (output, input) = near.into_split();
        let terminal = Terminal::new(far, input)?;
        let claim = folder.claim()?;
        let transcript = Transcript::create(folder.transcript())?;

        let mut words = helper::command_line(helper::ON_TERMINAL)?;
        words.extend([far_path, program.name].into_iter().chain(program.args));
        let kind = std::env::var("TERM").unwrap_or_else(|_| "xterm-256color".into());
        program.env.insert("TERM".into(), kind);
        let on_terminal = Program { name: words.remove(0), args: words, ..program };
        let child = on_terminal.spawn(SpawnOptions::captured(0))?;
        let sight = watch::Sender::new(Sight::NoDialog);
        let shared = Shared { terminal, typist: Mutex::default(), sight, drawn: Notify::new() };
        Ok(Self { shared: Arc::new(shared), output, child, folder, transcript, _claim: claim })
    }

    /// Neither a full disk nor a lost pane is a reason to stop reading.
    fn show(&mut self, output: &[u8]) {
        let _ = self.transcript.append(output);
        let _ = io::stdout().write_all(output).and_then(|()| io::stdout().flush());
        self.shared.terminal.draw(output);
        self.shared.drawn.notify_one();
    }
}

/// A watcher learns of the end from the closed connection.
async fn answer(mut wire: Wire, shared: Arc<Shared>) -> io::Result<()> {
    match wire.receive::<Request>().await? {
        Request::Start { .. } => wire.send(&Ok::<(), String>(())).await,
        Request::Screen(lines) => {
            let text = shared.terminal.screen().last_lines(lines);
            wire.send(&text).await
        }
        Request::Say(text) => {
            let mut typist = tokio::select! {
                biased;
                // The sender gave up while others had their turn, and may send it again.
                _ = wire.receive::<()>() => return Ok(()),
                typist = shared.typist.lock() => typist,
            };
            let heard = typist.say(&shared.terminal, &text).await;
            wire.send(&heard).await
        }
        Request::Watch => {
            let mut sights = shared.sight.subscribe();
            loop {
                let sight = sights.borrow_and_update().clone();
                wire.send(&sight).await?;
                tokio::select! {
                    _ = sights.changed() => {}
                    _ = wire.receive::<()>() => return Ok(()),
                }
            }
        }
    }
}

/// Looks at the screen only after output, so an idle pane costs nothing.
async fn notice_dialogs(shared: Arc<Shared>) {
    // Spinners, timers and a moving cursor do not make it another dialog.
    let words = |text: &Option<String>| {
        text.as_ref().map(|text| text.chars().filter(|it| it.is_alphabetic()).collect::<String>())
    };
    let (mut told, mut last) = (None, None);
    loop {
        if last == told {
            let is_clear = *shared.sight.borrow() == Sight::NoDialog;
            if tokio::time::timeout(STILLNESS, shared.drawn.notified()).await.is_err() {
                is_clear.then(|| shared.sight.send_replace(Sight::Still));
                shared.drawn.notified().await;
                is_clear.then(|| shared.sight.send_replace(Sight::NoDialog));
            }
        }
        sleep(SETTLING).await;
        // What is being typed may look like anything.
        drop(shared.typist.lock().await);
        let found = dialog::find(&shared.terminal.view(), "");
        let now = words(&found);
        if now == last && now != told {
            told.clone_from(&now);
            shared.sight.send_replace(found.map_or(Sight::NoDialog, Sight::Dialog));
        }
        last = now;
    }
}
