//! Puts the terminal in raw mode, lends it to other programs, and always restores it.

use std::io::{self, BufWriter, Stdout};
use std::sync::mpsc as blocking;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::terminal::{self, Clear, ClearType};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc;

type Canvas = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

pub struct TerminalGuard {
    /// `None` while the terminal is in its original mode.
    canvas: Option<Canvas>,
    has_colour: bool,
}

impl TerminalGuard {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut screen = Self { canvas: None, has_colour };
        screen.reset()?;
        Ok(screen)
    }

    /// Takes the terminal again if it was released, and clears it, so that the next draw repaints
    /// everything.
    pub fn reset(&mut self) -> io::Result<()> {
        let canvas = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        if self.canvas.replace(canvas).is_none() {
            terminal::enable_raw_mode()?;
            execute!(io::stdout(), terminal::EnterAlternateScreen, EnableBracketedPaste)?;
        }
        execute!(io::stdout(), Clear(ClearType::All))
    }

    pub fn release(&mut self) {
        if self.canvas.take().is_some() {
            restore();
        }
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        let Some(canvas) = &mut self.canvas else { return Ok(()) };
        let drawn = canvas.draw(|frame| {
            draw(frame);
            if !self.has_colour {
                let cells = frame.buffer_mut().content.iter_mut();
                cells.for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        self.release();
    }
}

fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = terminal::disable_raw_mode();
        let leave = terminal::LeaveAlternateScreen;
        let _ = execute!(io::stdout(), DisableBracketedPaste, leave, cursor::Show);
    }
}

/// Reads one event for each request. Nothing reads the terminal just after a key, so that key can
/// hand it to another program.
pub struct Keyboard {
    asks: blocking::Sender<()>,
    events: mpsc::UnboundedReceiver<io::Result<Event>>,
    is_reading: bool,
}

impl Keyboard {
    pub fn new() -> Self {
        // The first poll installs the resize handler, which must exist before the first draw.
        let _ = event::poll(std::time::Duration::ZERO);
        let ((asks, asked), (to, events)) = (blocking::channel(), mpsc::unbounded_channel());
        std::thread::spawn(move || asked.iter().try_for_each(|()| to.send(event::read()).ok()));
        Self { asks, events, is_reading: false }
    }

    pub async fn next(&mut self) -> io::Result<Event> {
        if !std::mem::replace(&mut self.is_reading, true) {
            let _ = self.asks.send(());
        }
        let event = self.events.recv().await;
        self.is_reading = false;
        event.unwrap_or_else(|| Err(io::Error::other("the keyboard can no longer be read")))
    }
}
