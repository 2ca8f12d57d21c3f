//! Text that is being typed.

use std::mem::{replace, take};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug, Clone, Default)]
pub struct TextInput {
    /// The text before the cursor.
    pub before: String,
    pub after: String,
    /// What was last cut, which Ctrl-Y puts back.
    cut: String,
}

impl From<String> for TextInput {
    fn from(before: String) -> Self {
        Self { before, ..Self::default() }
    }
}

impl TextInput {
    pub fn text(&self) -> String {
        format!("{}{}", self.before, self.after)
    }

    /// A terminal pastes line ends as carriage returns.
    pub fn paste(&mut self, text: &str) {
        self.before += &text.replace("\r\n", "\n").replace('\r', "\n");
    }

    /// Replaces the text, and puts the cursor at its end. Returns the old text.
    pub fn replace(&mut self, text: String) -> String {
        replace(&mut self.before, text) + &take(&mut self.after)
    }

    /// The keys are those of a shell.
    pub fn press(&mut self, key: KeyEvent) {
        use KeyCode::*;
        let [control, alt] =
            [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|it| key.modifiers.contains(it));
        let (cursor, end) = (self.before.len(), self.before.len() + self.after.len());
        let left = cursor - self.before.chars().next_back().map_or(0, char::len_utf8);
        let right = cursor + self.after.chars().next().map_or(0, char::len_utf8);
        let (in_word, between) = (char::is_alphanumeric, |c: char| !c.is_alphanumeric());
        let word_start = self.before.trim_end_matches(between).trim_end_matches(in_word).len();
        let word_end =
            end - self.after.trim_start_matches(between).trim_start_matches(in_word).len();
        let line_start = self.before.rfind('\n').map_or(0, |at| at + 1);
        let line_end = self.after.find('\n').map_or(end, |at| cursor + at);
        match (key.code, control, alt) {
            (Enter, ..) | (Char('j'), true, _) => self.before.push('\n'),
            (Backspace, _, true) => self.cut = self.remove_to(word_start),
            (Backspace, ..) | (Char('h'), true, _) => drop(self.remove_to(left)),
            (Delete, ..) | (Char('d'), true, _) => drop(self.remove_to(right)),
            (Char('d'), _, true) => self.cut = self.remove_to(word_end),
            (Left, false, false) | (Char('b'), true, _) => self.move_to(left),
            (Right, false, false) | (Char('f'), true, _) => self.move_to(right),
            (Left, ..) | (Char('b'), _, true) => self.move_to(word_start),
            (Right, ..) | (Char('f'), _, true) => self.move_to(word_end),
            (Home, ..) | (Char('a'), true, _) => self.move_to(line_start),
            (End, ..) | (Char('e'), true, _) => self.move_to(line_end),
            (Up, ..) => self.move_to(line_start.saturating_sub(1)),
            (Down, ..) => self.move_to(end.min(line_end + 1)),
            (Char('u'), true, _) => self.cut = self.remove_to(0),
            (Char('k'), true, _) => self.cut = self.remove_to(end),
            (Char('w'), true, _) => {
                let start = self.before.trim_end().trim_end_matches(|c: char| !c.is_whitespace());
                self.cut = self.remove_to(start.len());
            }
            (Char('y'), true, _) => self.before += &self.cut,
            (Char(c), false, _) => self.before.push(c),
            _ => {}
        }
    }

    /// Removes the text between the cursor and a place in the whole text.
    fn remove_to(&mut self, place: usize) -> String {
        match place.checked_sub(self.before.len()) {
            Some(length) => self.after.drain(..length).collect(),
            None => self.before.split_off(place),
        }
    }

    fn move_to(&mut self, place: usize) {
        let (is_forward, passed) = (place > self.before.len(), self.remove_to(place));
        if is_forward { self.before += &passed } else { self.after.insert_str(0, &passed) }
    }
}
