//! The process in the pane. It stands between the multiplexer's terminal and the program's.
//!
//! The program runs under a supervisor, so its whole process tree ends with the proxy, however that ends.

mod terminal;
mod typing;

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

use crate::folder::{OutputLog, PaneFolder};
use crate::screen::HISTORY_LINES;
use crate::wire::{JsonLines, PaneRequest};
use crate::{PaneEvent, dialog, helper};
use terminal::Terminal;
use typing::Typist;

/// How long a pane waits for its program. The process that opened it may have died.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a dialog must stand, or be gone, to count.
const SETTLING: Duration = Duration::from_millis(250);
/// A pane that draws nothing for this long counts as still. A CLI at work keeps a spinner going.
const STILLNESS: Duration = Duration::from_secs(60);
/// How long to wait for more output after the program has ended.
const LINGER: Duration = Duration::from_millis(100);

struct Shared {
    terminal: Terminal,
    typist: Mutex<Typist>,
    event: watch::Sender<PaneEvent>,
    drawn: Notify,
}

struct PaneProxy {
    shared: Arc<Shared>,
    output: OwnedReadPty,
    child: Child,
    folder: PaneFolder,
    transcript: OutputLog,
    _claim: File,
}

/// Takes the path of the socket to listen on.
pub(crate) const ROLE: HelperName = HelperName("pane");

pub(crate) fn run(args: &[OsString]) -> io::Result<()> {
    let [socket] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(socket.as_ref()));
    let _ = fs::remove_file(socket);
    served
}

async fn serve(socket: &Path) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let (mut client, program, folder) = timeout(START_TIME, first_request(&listener)).await??;
    let mut resized = signal(SignalKind::window_change())?;
    let (mut terminated, mut hung_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let started = PaneProxy::start(program, folder);
    let _ = client.send(&started.as_ref().map(drop).map_err(ToString::to_string)).await;
    let mut proxy = started?;
    let shared = Arc::clone(&proxy.shared);
    tokio::spawn(notice_dialogs(Arc::clone(&shared)));

    let mut buffer = vec![0; 16 << 10];
    // Taken before a program is told to end, since many then clear the screen.
    let mut last_screen = None;
    let exit = loop {
        tokio::select! {
            Ok(count @ 1..) = proxy.output.read(&mut buffer) => proxy.show(&buffer[..count]),
            Ok((stream, _)) = listener.accept() => {
                tokio::spawn(answer(JsonLines::new(stream), Arc::clone(&shared)));
            }
            _ = resized.recv() => shared.terminal.fit_to_pane(),
            () = async { tokio::select! { _ = terminated.recv() => {} _ = hung_up.recv() => {} } } => {
                last_screen.get_or_insert_with(|| shared.terminal.screen().last_lines(HISTORY_LINES));
                proxy.child.stop();
            }
            exit = proxy.child.wait() => break exit,
        }
    };
    // Bounded, in case a process that got away still writes.
    for _ in 0..64 {
        match timeout(LINGER, proxy.output.read(&mut buffer)).await {
            Ok(Ok(count @ 1..)) => proxy.show(&buffer[..count]),
            _ => break,
        }
    }
    let screen = last_screen.unwrap_or_else(|| shared.terminal.screen().last_lines(HISTORY_LINES));
    proxy.folder.record_end(exit.ok().and_then(ExitStatus::shell_code), &screen)
}

async fn first_request(listener: &UnixListener) -> io::Result<(JsonLines, Program, PaneFolder)> {
    loop {
        let mut wire = JsonLines::new(listener.accept().await?.0);
        if let Ok(PaneRequest::Start { program, folder }) = wire.receive().await {
            return Ok((wire, program, PaneFolder(folder)));
        }
    }
}

impl PaneProxy {
    fn start(mut program: Program, folder: PaneFolder) -> io::Result<Self> {
        let (near, far) = pty_process::open().map_err(io::Error::other)?;
        let far_path = rustix::pty::ptsname(&near, Vec::new())?.to_string_lossy().into_owned();
        let (output, input) = near.into_split();
        let terminal = Terminal::new(far, input)?;
        let claim = folder.claim()?;
        let transcript = OutputLog::create(folder.transcript())?;

        let mut words = helper::command_line(helper::ON_TERMINAL)?;
        words.extend([far_path, program.name].into_iter().chain(program.args));
        let kind = std::env::var("TERM").unwrap_or_else(|_| "xterm-256color".into());
        program.env.insert("TERM".into(), kind);
        let on_terminal = Program { name: words.remove(0), args: words, ..program };
        let child = on_terminal.spawn(SpawnOptions::captured(0))?;
        let event = watch::Sender::new(PaneEvent::NoDialog);
        let shared = Shared { terminal, typist: Mutex::default(), event, drawn: Notify::new() };
        Ok(Self { shared: Arc::new(shared), output, child, folder, transcript, _claim: claim })
    }

    /// Errors are ignored, since the program's output must be read even if the disk is full or the
    /// pane is lost.
    fn show(&mut self, output: &[u8]) {
        let _ = self.transcript.append(output);
        let _ = io::stdout().write_all(output).and_then(|()| io::stdout().flush());
        self.shared.terminal.draw(output);
        self.shared.drawn.notify_one();
    }
}

/// A watcher learns of the end from the closed connection.
async fn answer(mut wire: JsonLines, shared: Arc<Shared>) -> io::Result<()> {
    match wire.receive::<PaneRequest>().await? {
        PaneRequest::Start { .. } => wire.send(&Ok::<(), String>(())).await,
        PaneRequest::Screen(lines) => {
            let text = shared.terminal.screen().last_lines(lines);
            wire.send(&text).await
        }
        PaneRequest::Say(text) => {
            let mut typist = tokio::select! {
                biased;
                // The sender has given up waiting and may send the text again, so it must not be
                // typed.
                _ = wire.receive::<()>() => return Ok(()),
                typist = shared.typist.lock() => typist,
            };
            let heard = typist.say(&shared.terminal, &text).await;
            wire.send(&heard).await
        }
        PaneRequest::Watch => {
            let mut events = shared.event.subscribe();
            loop {
                let event = events.borrow_and_update().clone();
                wire.send(&event).await?;
                tokio::select! {
                    _ = events.changed() => {}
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
            let is_clear = *shared.event.borrow() == PaneEvent::NoDialog;
            if tokio::time::timeout(STILLNESS, shared.drawn.notified()).await.is_err() {
                is_clear.then(|| shared.event.send_replace(PaneEvent::Still));
                shared.drawn.notified().await;
                is_clear.then(|| shared.event.send_replace(PaneEvent::NoDialog));
            }
        }
        sleep(SETTLING).await;
        // What is being typed may look like anything.
        drop(shared.typist.lock().await);
        let found = dialog::find(&shared.terminal.view(), "");
        let now = words(&found);
        if now == last && now != told {
            told.clone_from(&now);
            shared.event.send_replace(found.map_or(PaneEvent::NoDialog, PaneEvent::Dialog));
        }
        last = now;
    }
}
