//! The program's terminal, as the proxy's tasks share it.

use std::io::{self, Read};

use parking_lot::{Mutex, MutexGuard};
use pty_process::{OwnedWritePty, Pts};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Winsize};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::screen::{DEFAULT_SIZE, Screen, ScreenView};

pub(super) struct Terminal {
    /// The program's end.
    far: Pts,
    /// Queued, so that a program that does not read holds nothing else up.
    keys: mpsc::UnboundedSender<Vec<u8>>,
    screen: Mutex<Screen>,
    last_output: Mutex<Instant>,
}

impl Terminal {
    /// Also passes on what a person types in the pane.
    pub fn new(far: Pts, mut near: OwnedWritePty) -> io::Result<Self> {
        let mut modes = termios::tcgetattr(io::stdin())?;
        modes.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        let (keys, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(keys) = queue.recv().await {
                let _ = near.write_all(&keys).await;
            }
        });
        let from_person = keys.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
                let _ = from_person.send(buffer[..count].into());
            }
        });
        let screen = Mutex::new(Screen::new(DEFAULT_SIZE));
        let terminal = Self { far, keys, screen, last_output: Mutex::new(Instant::now()) };
        terminal.fit_to_pane();
        Ok(terminal)
    }

    pub fn fit_to_pane(&self) {
        let size = termios::tcgetwinsize(io::stdin()).ok().filter(|size| size.ws_row > 0);
        let (ws_row, ws_col) = size.map_or(DEFAULT_SIZE, |size| (size.ws_row, size.ws_col));
        self.screen().resize((ws_row, ws_col));
        let size = Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = termios::tcsetwinsize(&self.far, size);
    }

    pub fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock()
    }

    pub fn view(&self) -> ScreenView {
        self.screen().view()
    }

    pub fn draw(&self, output: &[u8]) {
        self.screen().draw(output);
        *self.last_output() = Instant::now();
    }

    pub fn last_output(&self) -> MutexGuard<'_, Instant> {
        self.last_output.lock()
    }

    pub fn press(&self, keys: &str) {
        let _ = self.keys.send(keys.into());
    }

    /// The system edits and echoes the input, and the program gets whole lines.
    pub fn is_line_mode(&self) -> bool {
        termios::tcgetattr(&self.far).is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON))
    }

    pub fn has_unread_keys(&self) -> bool {
        let mut far = [PollFd::new(&self.far, PollFlags::IN)];
        poll(&mut far, Some(&Timespec::default())) != Ok(0)
    }

    pub fn drop_unread_keys(&self) {
        let _ = termios::tcflush(&self.far, QueueSelector::IFlush);
    }
}
