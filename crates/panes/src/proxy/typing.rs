//! Types a message, and looks for proof that it was submitted.
//!
//! The proof is the input line: empty, then showing the text, then empty again after Enter. The
//! text is pasted once, and only Enter is repeated.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::terminal::Terminal;
use crate::SendError;
use crate::dialog::{self, letters};
use crate::screen::ScreenView;

const TEXT_BYTES: usize = 256 << 10;
/// The system cuts a longer line short.
const LINE_BYTES: usize = if cfg!(target_os = "linux") { 4000 } else { 1000 };
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long the screen must stay the same. It is longer than a redraw, and than the time after a
/// paste in which programs take Enter as part of the paste.
const STEADY: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(10);
const ENTER_PATIENCE: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// Ctrl-U.
const ERASE_LINE: &str = "\x15";

#[derive(Default)]
pub(super) struct Typist {
    /// Text of ours that a dialog or a stalled program kept us from erasing.
    left_behind: Option<String>,
}

#[derive(PartialEq)]
enum Observation<T> {
    Dialog,
    Input(T),
}

impl Typist {
    pub async fn say(&mut self, terminal: &Terminal, text: &str) -> Result<(), SendError> {
        if text.len() > TEXT_BYTES {
            return Err(no_proof("it is longer than 256 KiB; put it in a file"));
        }
        let text = as_plain_message(text).ok_or_else(|| no_proof("it is empty"))?;
        self.erase(terminal).await;
        let prompt = ready(terminal).await?;
        if terminal.is_line_mode() {
            return say_line(terminal, &on_one_line(&text)).await;
        }
        self.left_behind = Some(text.clone());
        let submitted = submit(terminal, &text, &prompt).await;
        match submitted {
            Ok(()) => self.left_behind = None,
            Err(_) => self.erase(terminal).await,
        }
        submitted
    }

    async fn erase(&mut self, terminal: &Terminal) {
        let Some(text) = &self.left_behind else { return };
        let view = terminal.view();
        if dialog::find(&view, text).is_some() {
            return;
        }
        // Enter may have added lines below the text.
        if shows(&view, text, 1 + ENTER_PATIENCE.len()) {
            let rows = text.lines().count() + text.len() / 40 + ENTER_PATIENCE.len();
            terminal.press(&ERASE_LINE.repeat(2 * rows));
            let is_empty = |view: &ScreenView| (!dialog::has_draft(view)).then_some(());
            steady(terminal, ENTER_PATIENCE[1], is_empty).await;
        }
        self.left_behind.take_if(|_| !terminal.has_unread_keys());
    }
}

/// Waits for an empty input line, and returns its prompt.
async fn ready(terminal: &Terminal) -> Result<String, SendError> {
    let look = |view: &ScreenView| match dialog::find(view, "") {
        Some(_) => Some(Observation::Dialog),
        // A program that has drawn nothing may be about to open a dialog.
        None if view.rows.iter().all(String::is_empty) => None,
        None if !terminal.is_line_mode() && dialog::has_draft(view) => None,
        None => Some(Observation::Input(view.before_caret.clone())),
    };
    match steady(terminal, PATIENCE, look).await {
        Some(Observation::Dialog) => Err(SendError::AtDialog),
        Some(Observation::Input(prompt)) => Ok(prompt),
        None if terminal.is_line_mode() && !terminal.has_unread_keys() => Ok(String::new()),
        None => {
            Err(no_proof("its input line is not empty or not ready; attach to the pane and look"))
        }
    }
}

async fn submit(terminal: &Terminal, text: &str, prompt: &str) -> Result<(), SendError> {
    // A busy program animates, and may open a dialog for reasons of its own.
    let was_idle = terminal.last_output().elapsed() >= STEADY;
    if terminal.screen().takes_pastes() {
        terminal.press(&format!("\x1b[200~{text}\x1b[201~"));
    } else {
        terminal.press(&on_one_line(text));
    }
    let pasted = steady(terminal, PATIENCE, |view| match dialog::find(view, text) {
        Some(_) => Some(Observation::Dialog),
        None => (view.before_caret != prompt && shows(view, text, 2))
            .then(|| Observation::Input(view.before_caret.clone())),
    });
    let typed = match pasted.await {
        Some(Observation::Input(typed)) => typed,
        Some(Observation::Dialog) => return Err(SendError::AtDialog),
        None => return Err(no_proof("it did not appear in the input line")),
    };
    for patience in ENTER_PATIENCE {
        let view = terminal.view();
        let is_waiting = shows(&view, text, 1 + ENTER_PATIENCE.len());
        if is_waiting && dialog::find(&view, text).is_none() && !terminal.has_unread_keys() {
            terminal.press("\r");
        }
        let outcome = steady(terminal, patience, |view| match dialog::find(view, text) {
            Some(_) => Some(Observation::Dialog),
            None => is_emptied(view, prompt, &typed).then_some(Observation::Input(())),
        });
        match outcome.await {
            // A quick turn can reach a dialog before the empty line is seen.
            Some(Observation::Dialog) if !(was_idle && is_quoted(&terminal.view(), text)) => {
                return Err(no_proof("a dialog opened over it"));
            }
            Some(_) => return Ok(()),
            None => {}
        }
    }
    // Otherwise a stalled program could still submit the text later.
    terminal.drop_unread_keys();
    Err(no_proof("Enter had no effect"))
}

/// In line mode the terminal echoes the text by itself, so the proof is that the program has read
/// the line.
async fn say_line(terminal: &Terminal, line: &str) -> Result<(), SendError> {
    if line.len() > LINE_BYTES {
        return Err(no_proof(&format!("this program reads lines of {LINE_BYTES} bytes at most")));
    }
    terminal.press(&format!("{line}\r"));
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
        if !terminal.has_unread_keys() {
            return Ok(());
        }
    }
    terminal.drop_unread_keys();
    Err(no_proof("the program is not reading its input"))
}

/// What `look` finds, once the program has read its keys and that has stayed the same a while.
async fn steady<T: PartialEq>(
    terminal: &Terminal,
    patience: Duration,
    look: impl Fn(&ScreenView) -> Option<T>,
) -> Option<T> {
    let deadline = Instant::now() + patience;
    let (mut last, mut since) = (None, Instant::now());
    while Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
        let found = look(&terminal.view()).filter(|_| !terminal.has_unread_keys());
        if found != last {
            (last, since) = (found, Instant::now());
        } else if last.is_some() && since.elapsed() >= STEADY {
            return last;
        }
    }
    None
}

/// Whether the text's end, or a note like `[Pasted text]`, comes just before the caret.
fn shows(view: &ScreenView, text: &str, rows_above: usize) -> bool {
    let above = &view.rows[view.caret_row.saturating_sub(rows_above)..view.caret_row];
    let shown = above.concat() + &view.before_caret;
    let (wanted, found) = (letters(text), letters(&shown));
    let is_note = shown.trim_end().ends_with(']') && shown.to_lowercase().contains("[paste");
    is_note || found.ends_with(volery_spec::text::tail(&wanted, 8))
}

fn is_quoted(view: &ScreenView, text: &str) -> bool {
    letters(&view.rows.concat()).contains(volery_spec::text::tail(&letters(text), 40))
}

/// An input line that took Enter for a line break has the typed row right above an empty one.
fn is_emptied(view: &ScreenView, prompt: &str, typed: &str) -> bool {
    let above = view.rows[..view.caret_row].iter().rev();
    let mut above =
        above.skip_while(|row| row.trim_end_matches(['│', '┃', ' ']) == prompt || *row == prompt);
    view.before_caret == prompt && !above.next().is_some_and(|row| row.starts_with(typed))
}

/// Leaves nothing that a program would take for a key, a command or a word to complete.
fn as_plain_message(text: &str) -> Option<String> {
    let visible = |letter: char| match letter {
        '\r' => '\n',
        '\n' | '\t' => letter,
        _ if letter.is_control() => char::REPLACEMENT_CHARACTER,
        _ => letter,
    };
    let text: String = text.replace("\r\n", "\n").trim().chars().map(visible).collect();
    let last_word = text.split_whitespace().next_back()?;
    // `!` runs a shell command without asking, and `/` a command of the program's.
    let lead = if text.starts_with(['!', '/', '#', '&', '?']) { "Message: " } else { "" };
    let is_open = last_word.starts_with(['@', '$', '/', '#', ':']) || last_word.ends_with('\\');
    Some(format!("{lead}{text}{}", if is_open { " " } else { "" }))
}

fn on_one_line(text: &str) -> String {
    text.replace(['\n', '\t'], " ")
}

fn no_proof(reason: &str) -> SendError {
    SendError::NoProof(reason.into())
}
