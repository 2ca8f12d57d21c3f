//! The message that the user types: editing, history, completion and pickers. It does no reading or
//! drawing itself, so it stays usable while a turn runs.

use std::path::{Path, PathBuf};

use console::measure_text_width;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rustyline::history::{FileHistory, History};
use volery_spec::text::{head, printable, tail};

use super::menu::{Choice, Menu};
use crate::session::mention;
use crate::text_input::TextInput;

const REMEMBERED_LINES: usize = 1000;
/// Of the text on each side of the cursor. More would not fit a screen.
const LAID_OUT_BYTES: usize = 8 << 10;
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub struct Editor {
    input: TextInput,
    history: FileHistory,
    history_file: PathBuf,
    /// How far back in the history it is, and the text that it started from.
    recalled: Option<(usize, String)>,
    /// The slash commands. Each value is a name.
    pub commands: Vec<Choice>,
    /// `None` until a message needs them, so that each finds the files as they are.
    files: Option<Vec<String>>,
    picker: Option<Picker>,
    menu: Menu,
}

/// While it is open, the text is what to search for.
struct Picker {
    title: &'static str,
    choices: Vec<Choice>,
    /// Whether a value is a line to run, rather than one to edit.
    submits: bool,
}

/// What a key asks of the chat.
pub enum EditorAction {
    Submit(String),
    Interrupt,
    InterruptOrQuit,
    ToggleMode,
    ClearScreen,
    Suspend,
    Quit,
}

impl Editor {
    pub fn new(history_file: PathBuf) -> Self {
        let mut history = FileHistory::new();
        // The history file does not exist before the first chat.
        let _ = history.set_max_len(REMEMBERED_LINES).and_then(|()| history.load(&history_file));
        let (input, recalled, commands, files, picker, menu) = Default::default();
        Self { input, history, history_file, recalled, commands, files, picker, menu }
    }

    /// Whether the user is not in the middle of anything.
    pub fn is_idle(&self) -> bool {
        self.input.before.is_empty() && self.input.after.is_empty() && self.picker.is_none()
    }

    pub fn remember(&mut self, line: &str) {
        // A history that cannot be saved is no reason to lose the line.
        let _ = self.history.add(line).and_then(|_| self.history.append(&self.history_file));
    }

    /// The chosen value is submitted as if it had been typed.
    pub fn pick(&mut self, title: &'static str, choices: Vec<Choice>) {
        self.picker = Some(Picker { title, choices, submits: true });
        self.update_menu();
    }

    pub fn wants_files(&self) -> bool {
        self.files.is_none() && self.mention().is_some()
    }

    pub fn set_files(&mut self, files: Vec<String>) {
        self.files = Some(files);
        self.update_menu();
    }

    /// A terminal pastes the path of a file that is dropped on it.
    pub fn paste(&mut self, text: &str) {
        let is_image = |word: &String| {
            let (path, extension) = (Path::new(word), word.rsplit('.').next().unwrap_or_default());
            IMAGE_EXTENSIONS.contains(&&*extension.to_lowercase())
                && path.is_absolute()
                && path.is_file()
        };
        let mut readings =
            [Some(vec![text.trim().to_owned()]), shlex::split(text)].into_iter().flatten();
        let starts_word = self.input.before.chars().next_back().is_none_or(char::is_whitespace);
        match readings.find(|words| !words.is_empty() && words.iter().all(is_image)) {
            Some(images) if starts_word && !self.input.before.starts_with('!') => {
                self.input.before.extend(images.iter().map(|path| mention(path) + " "))
            }
            _ => self.input.paste(text),
        }
        self.menu = Menu::default();
        if self.picker.is_some() {
            self.update_menu();
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<EditorAction> {
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        let code = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Char('p'), true) => Up,
            (Char('n'), true) => Down,
            (Char('r'), true) if self.picker.is_some() => Down,
            (Char('r'), true) => return self.search_history(),
            (Char('c'), true) if self.is_idle() => return Some(EditorAction::InterruptOrQuit),
            (Char('c'), true) => {
                self.take_text();
                return None;
            }
            (Char('d'), true) if self.is_idle() => return Some(EditorAction::Quit),
            (Char('l'), true) => return Some(EditorAction::ClearScreen),
            (Char('z'), true) => return Some(EditorAction::Suspend),
            (code, _) => code,
        };
        let has_menu = self.menu.selection().is_some();
        match code {
            BackTab => return Some(EditorAction::ToggleMode),
            Esc if self.picker.is_some() => drop(self.take_text()),
            Esc if has_menu => self.menu = Menu::default(),
            Esc => return Some(EditorAction::Interrupt),
            Up | Down if has_menu => self.menu.step(if code == Up { -1 } else { 1 }),
            Up if !self.input.before.contains('\n') => self.recall(1),
            Down if !self.input.after.contains('\n') => self.recall(-1),
            Tab if self.picker.is_none() => self.complete(),
            Enter if key.modifiers.is_empty() => return self.enter(),
            _ => {
                self.input.press(key);
                self.update_menu();
            }
        }
        None
    }

    fn enter(&mut self) -> Option<EditorAction> {
        let selection = self.menu.selection().map(String::from);
        if let Some(submits) = self.picker.as_ref().map(|picker| picker.submits) {
            let value = selection?;
            self.take_text();
            self.input.replace(value);
            return submits.then(|| EditorAction::Submit(self.take_text()));
        }
        match (self.mention(), selection) {
            (Some(typed), Some(path))
                if typed.trim_end_matches('/') != path.trim_end_matches('/') =>
            {
                self.complete();
                return None;
            }
            (None, Some(command)) => drop(self.input.replace(format!("/{command}"))),
            _ if self.input.after.is_empty() && self.input.before.ends_with('\\') => {
                self.input.before.pop();
                self.input.before.push('\n');
                return None;
            }
            _ => {}
        }
        Some(EditorAction::Submit(self.take_text()))
    }

    fn take_text(&mut self) -> String {
        (self.recalled, self.files, self.picker, self.menu) = Default::default();
        self.input.replace(String::new())
    }

    fn search_history(&mut self) -> Option<EditorAction> {
        let choice = |line: &String| Choice { label: head(line, 400).into(), value: line.clone() };
        let choices = self.history.iter().rev().map(choice).collect();
        self.picker = Some(Picker { title: "Search: ", choices, submits: false });
        self.update_menu();
        None
    }

    fn recall(&mut self, by: isize) {
        let (old, draft) = self.recalled.take().unwrap_or((0, self.input.text()));
        let back = old.saturating_add_signed(by).min(self.history.len());
        let line = back.checked_sub(1).and_then(|back| self.history.iter().nth_back(back));
        self.input.replace(line.unwrap_or(&draft).clone());
        self.recalled = (back > 0).then_some((back, draft));
    }

    /// What is typed of an `@path` that ends at the cursor.
    fn mention(&self) -> Option<&str> {
        let word = self.input.before.rsplit(char::is_whitespace).next()?;
        let is_message = self.picker.is_none() && !self.input.before.starts_with('!');
        word.strip_prefix('@').filter(|_| is_message)
    }

    fn update_menu(&mut self) {
        let TextInput { before, after, .. } = &self.input;
        self.menu = match (&self.picker, self.mention(), before.strip_prefix('/')) {
            (Some(picker), ..) => Menu::search(&picker.choices, &self.input.text()),
            (_, Some(typed), _) => Menu::paths(self.files.as_deref().unwrap_or_default(), typed),
            (_, _, Some(typed)) if after.is_empty() => {
                let mut matches: Vec<_> =
                    self.commands.iter().filter(|it| it.value.starts_with(typed)).collect();
                matches.sort_by_key(|command| command.value != typed);
                Menu::of(matches.into_iter().cloned())
            }
            _ => Menu::default(),
        };
    }

    fn complete(&mut self) {
        let Some(value) = self.menu.selection() else { return self.update_menu() };
        // A folder stays open, so that the user can go on into it.
        let (typed, completed) = match self.mention() {
            Some(typed) => {
                (typed.len() + 1, mention(value) + if value.ends_with('/') { "" } else { " " })
            }
            None => (self.input.before.len(), format!("/{value} ")),
        };
        self.input.before.truncate(self.input.before.len() - typed);
        self.input.before += &completed;
        self.update_menu();
    }

    /// At most `height` rows of text around the cursor, then the menu, and the cursor's row and column.
    pub fn rows(
        &self,
        prompt: &str,
        (height, width): (usize, usize),
    ) -> (Vec<String>, (usize, usize)) {
        let prompt = self.picker.as_ref().map_or(prompt, |picker| picker.title);
        let (mut rows, mut column) = (vec![String::new()], 0);
        let mut lay_out = |text: &str| {
            for character in printable(text).replace('\t', "  ").chars() {
                let size = measure_text_width(character.encode_utf8(&mut [0; 4]));
                if character == '\n' || column + size > width {
                    rows.push("  ".into());
                    column = 2;
                }
                if let Some(row) = rows.last_mut().filter(|_| character != '\n') {
                    row.push(character);
                    column += size;
                }
            }
            (rows.len() - 1, column)
        };
        let (row, column) =
            lay_out(&format!("{prompt}{}", tail(&self.input.before, LAID_OUT_BYTES)));
        lay_out(head(&self.input.after, LAID_OUT_BYTES));
        let first = (row + 1).saturating_sub(height);
        let rows = rows.into_iter().skip(first).take(height).chain(self.menu.rows());
        (rows.collect(), (row - first, column))
    }
}
