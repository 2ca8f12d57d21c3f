//! The line that the user types: editing, history, and printing above it.

use std::io;
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor, ExternalPrinter};
use tokio::task::JoinHandle;

const PROMPT: &str = "> ";
const REMEMBERED_LINES: usize = 1000;

pub struct LineEditor {
    /// `None` while another thread is using it to read a line.
    idle: Option<DefaultEditor>,
    history: PathBuf,
    /// Prints above the line that is being typed. `None` if there is no terminal.
    printer: Option<Box<dyn ExternalPrinter + Send>>,
}

pub type PendingLine = JoinHandle<(DefaultEditor, rustyline::Result<String>)>;

impl LineEditor {
    pub fn new(history: PathBuf) -> io::Result<Self> {
        let config =
            Config::builder().max_history_size(REMEMBERED_LINES).map_err(io::Error::other)?.build();
        let mut editor = DefaultEditor::with_config(config).map_err(io::Error::other)?;
        // The history file does not exist before the first chat.
        let _ = editor.load_history(&history);
        let printer = editor.create_external_printer().ok().map(|printer| Box::new(printer) as _);
        Ok(Self { idle: Some(editor), history, printer })
    }

    pub fn start(&mut self) -> io::Result<PendingLine> {
        let mut editor =
            self.idle.take().ok_or_else(|| io::Error::other("a line is already being read"))?;
        Ok(tokio::task::spawn_blocking(move || {
            let line = read(&mut editor);
            (editor, line)
        }))
    }

    /// `None` at the end of the input. Ctrl-C gives an empty line.
    pub fn finish(
        &mut self,
        (editor, line): (DefaultEditor, rustyline::Result<String>),
    ) -> io::Result<Option<String>> {
        let editor = self.idle.insert(editor);
        match line {
            Ok(line) => {
                // A history that cannot be saved is no reason to lose the line.
                let _ = editor
                    .add_history_entry(&line)
                    .and_then(|_| editor.append_history(&self.history));
                Ok(Some(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    pub fn print_above(&mut self, lines: String) {
        match &mut self.printer {
            _ if lines.is_empty() => {}
            Some(printer) => drop(printer.print(lines)),
            None => crate::output::note(lines.trim_end()),
        }
    }
}

/// Reads one message. A line that ends in a backslash continues on the next.
fn read(editor: &mut DefaultEditor) -> rustyline::Result<String> {
    let mut text = editor.readline(PROMPT)?;
    while text.ends_with('\\') {
        text.pop();
        text = format!("{text}\n{}", editor.readline("  ")?);
    }
    Ok(text)
}
