//! Where a chat's input comes from: a terminal's keys, or whole lines.

use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::sync::mpsc as blocking;
use std::time::Duration;

use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::execute;
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};
use tokio::io::Interest;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

pub enum ChatInput {
    Keys(Keys),
    Lines(Lines),
}

pub enum InputEvent {
    Terminal(Event),
    Line(String),
    End,
}

impl ChatInput {
    /// Keys are read at all times, and a line only if `wants_line`. Safe to cancel.
    pub async fn next(&mut self, wants_line: bool) -> io::Result<InputEvent> {
        match self {
            Self::Keys(keys) => keys.next().await,
            Self::Lines(lines) if wants_line => lines.next().await,
            Self::Lines(_) => std::future::pending().await,
        }
    }

    pub fn discard_typed(&self) {
        crate::prompt::discard_typed();
        while self.has_keys() {
            let _ = event::read();
        }
    }

    /// Whether keys have been pressed that it has not given yet.
    pub fn has_keys(&self) -> bool {
        matches!(self, Self::Keys(_)) && event::poll(Duration::ZERO).unwrap_or(false)
    }
}

/// Reads each key as it is pressed. Unlike in raw mode, printed lines still end as they should.
pub struct Keys {
    terminal: Receiver,
    original: Termios,
    resizes: Signal,
}

impl Keys {
    pub fn take() -> io::Result<Self> {
        let terminal =
            Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
        let original = tcgetattr(&terminal)?;
        let keys = Self { terminal, original, resizes: signal(SignalKind::window_change())? };
        keys.enter()?;
        Ok(keys)
    }

    fn enter(&self) -> io::Result<()> {
        self.set_modes()?;
        execute!(io::stderr(), EnableBracketedPaste)
    }

    fn set_modes(&self) -> io::Result<()> {
        let mut modes = self.original.clone();
        modes.local_modes -=
            LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN;
        modes.input_modes -= InputModes::ICRNL | InputModes::IXON;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        Ok(tcsetattr(&self.terminal, OptionalActions::Now, &modes)?)
    }

    fn restore(&self) {
        let _ = execute!(io::stderr(), DisableBracketedPaste);
        let _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.original);
    }

    /// Does what Ctrl-Z does in a shell, and returns when the job is continued.
    pub fn suspend(&self) -> io::Result<()> {
        self.restore();
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
        self.enter()
    }

    async fn next(&mut self) -> io::Result<InputEvent> {
        loop {
            // Crossterm reads 1 KiB for each time that it is woken, and setting the modes wakes it.
            if rustix::io::ioctl_fionread(&self.terminal).is_ok_and(|bytes| bytes > 0) {
                self.set_modes()?;
            }
            if event::poll(Duration::ZERO)? {
                return Ok(InputEvent::Terminal(event::read()?));
            }
            tokio::select! {
                ready = self.terminal.ready(Interest::READABLE) => match ready?.is_read_closed() {
                    true => return Ok(InputEvent::End),
                    // The poll above does the reading. This only waits for the next input after it.
                    false => drop(self.terminal.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()))),
                },
                _ = self.resizes.recv() => {}
            }
        }
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Reads one message for each request, so that a script's lines wait for their turn.
pub struct Lines {
    asks: blocking::Sender<()>,
    messages: mpsc::UnboundedReceiver<io::Result<Option<String>>>,
    is_reading: bool,
    /// The prompt that stands at the cursor, if there is a terminal.
    shown: Option<String>,
}

impl Lines {
    pub fn new() -> Self {
        let ((asks, asked), (to, messages)) = (blocking::channel(), mpsc::unbounded_channel());
        std::thread::spawn(move || asked.iter().try_for_each(|()| to.send(read_message()).ok()));
        Self { asks, messages, is_reading: false, shown: None }
    }

    pub fn prompt(&mut self, prompt: String) {
        if self.shown.as_ref() != Some(&prompt) {
            let _ = write!(io::stderr(), "{}", self.shown.insert(prompt));
        }
    }

    async fn next(&mut self) -> io::Result<InputEvent> {
        if !std::mem::replace(&mut self.is_reading, true) {
            let _ = self.asks.send(());
        }
        let message = self.messages.recv().await.transpose()?.flatten();
        (self.is_reading, self.shown) = (false, None);
        Ok(message.map_or(InputEvent::End, InputEvent::Line))
    }
}

/// A line that ends in a backslash continues on the next.
fn read_message() -> io::Result<Option<String>> {
    let mut message = None;
    for line in io::stdin().lock().lines() {
        let (line, text) = (line?, message.get_or_insert_with(String::new));
        let line = line.trim_start_matches('\u{feff}');
        match line.strip_suffix('\\') {
            Some(start) => text.extend([start, "\n"]),
            None => {
                text.push_str(line);
                break;
            }
        }
    }
    Ok(message)
}
