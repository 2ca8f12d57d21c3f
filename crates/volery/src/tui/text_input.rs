//! Text that is being typed.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug, Clone, Default)]
pub struct TextInput {
    /// The text before the cursor.
    pub before: String,
    pub after: String,
}

impl TextInput {
    pub fn text(&self) -> String {
        format!("{}{}", self.before, self.after)
    }

    /// A terminal pastes line ends as carriage returns.
    pub fn paste(&mut self, text: &str) {
        self.before += &text.replace("\r\n", "\n").replace('\r', "\n");
    }

    pub fn press(&mut self, key: KeyEvent) {
        let Self { before, after } = self;
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => before.push('\n'),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(before.pop()),
            (KeyCode::Delete, _) if !after.is_empty() => drop(after.remove(0)),
            (KeyCode::Left, _) => before.pop().into_iter().for_each(|c| after.insert(0, c)),
            (KeyCode::Right, _) if !after.is_empty() => before.push(after.remove(0)),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                after.insert_str(0, &std::mem::take(before));
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => *before += &std::mem::take(after),
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('k'), true) => after.clear(),
            (KeyCode::Char('w'), true) => {
                before.truncate(before.trim_end().trim_end_matches(|c| c != ' ').len());
            }
            (KeyCode::Char(c), false) => before.push(c),
            _ => {}
        }
    }
}
