//! What each key does to the state. Anything that needs I/O is returned as a [`UiEffect`].

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use volery_spec::Priority;

use super::app::{App, Mode};
use super::model::{Indicator, OnPress, Row, RowId, RowKey, RowKind, UiAction, UiCommand};
use crate::text_input::TextInput;

#[derive(Debug, PartialEq)]
pub enum UiEffect {
    Act(UiCommand),
    Attach(Vec<String>),
    Refresh,
    Suspend,
    Quit,
}

pub const HELP: [(&str, &[(&str, &str)]); 5] = [
    (
        "Move",
        &[
            ("1-6 h l ← →", "change list"),
            ("t b", "teams, backlogs"),
            ("j k ↓ ↑ g G", "select a row"),
            ("!", "next row that needs you"),
            ("Tab Shift-Tab", "change the detail's tab"),
            ("PgUp PgDn J K", "scroll it (Home, End)"),
            ("Enter Esc", "in and out: zoom, members"),
            ("/", "filter"),
            ("r q", "redraw, quit"),
        ],
    ),
    (
        "Agents, tasks, teams and backlogs",
        &[
            ("s", "send, steer, or continue"),
            ("m", "merge into your checkout"),
            ("a", "attach to a pane, or watch"),
            ("c", "interrupt, cancel, clean up"),
            ("d", "delete"),
        ],
    ),
    (
        "Approvals and reports",
        &[
            ("y", "allow, or approve"),
            ("Y", "allow for the task or chat"),
            ("P", "allow a host for the project"),
            ("n", "deny, or request changes"),
        ],
    ),
    (
        "The project",
        &[
            ("N", "new task"),
            ("C", "clean up ended tasks"),
            ("R", "resume tasks"),
            ("S X", "start, stop"),
        ],
    ),
    ("Writing", &[("Alt-Enter", "new line (or Ctrl-J)"), ("Tab", "a message's priority")]),
];

impl App {
    /// Pasted text is dropped unless an input is open, so that it is never taken for key presses.
    pub fn paste(&mut self, text: &str) {
        match &mut self.mode {
            Mode::Write(_, _, field) => field.paste(text),
            Mode::Filter => {
                self.filter.paste(text);
                self.reselect();
            }
            _ => {}
        }
    }

    pub fn press(&mut self, mut key: KeyEvent) -> Option<UiEffect> {
        self.notice = None;
        let is_browsing = matches!(self.mode, Mode::Browse);
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Char('c'), true) if is_browsing => return Some(UiEffect::Quit),
            (KeyCode::Char('c'), true) => key = KeyCode::Esc.into(),
            (KeyCode::Char('l'), true) => return Some(UiEffect::Refresh),
            (KeyCode::Char('z'), true) => return Some(UiEffect::Suspend),
            _ => {}
        }
        let is_plain = (key.modifiers - KeyModifiers::SHIFT).is_empty();
        match (std::mem::take(&mut self.mode), key.code) {
            (Mode::Browse, code) if is_plain => return self.browse(code),
            (Mode::Confirm(_, command), KeyCode::Char('y')) if is_plain => {
                return self.act(command);
            }
            (Mode::Help(top), KeyCode::Down | KeyCode::Char('j')) => {
                self.mode = Mode::Help(top + 1)
            }
            (Mode::Help(top), KeyCode::Up | KeyCode::Char('k')) => {
                self.mode = Mode::Help(top.saturating_sub(1));
            }
            (Mode::Browse | Mode::Confirm(..) | Mode::Help(_), _) => {}
            (Mode::Filter, KeyCode::Enter) => {}
            (Mode::Filter, KeyCode::Esc) => self.back(),
            (Mode::Filter, _) => {
                self.mode = Mode::Filter;
                self.filter.press(key);
                self.reselect();
            }
            (Mode::Write(title, command, field), _) => {
                return self.write(title, command, field, key);
            }
        }
        None
    }

    fn write(
        &mut self,
        title: String,
        mut command: UiCommand,
        mut field: TextInput,
        key: KeyEvent,
    ) -> Option<UiEffect> {
        let is_blank = field.text().trim().is_empty();
        match (key.code, &mut command.action) {
            (KeyCode::Esc, _) if is_blank => return None,
            (KeyCode::Esc, _) => {
                self.draft = Some(UiCommand { text: field.text(), ..command });
                return None;
            }
            (KeyCode::Enter, action) if key.modifiers.is_empty() => {
                if !is_blank || matches!(action, UiAction::Answer(..)) {
                    return self.act(UiCommand { text: field.text(), ..command });
                }
            }
            (KeyCode::Tab, UiAction::Send(_, priority)) => {
                *priority = match priority {
                    Priority::P3 => Priority::P2,
                    Priority::P2 => Priority::P1,
                    Priority::P1 => Priority::P0,
                    Priority::P0 => Priority::P3,
                }
            }
            _ => field.press(key),
        }
        self.mode = Mode::Write(title, command, field);
        None
    }

    fn act(&mut self, command: UiCommand) -> Option<UiEffect> {
        self.notice = Some((Indicator::Busy, "Working…".into()));
        Some(UiEffect::Act(command))
    }

    fn browse(&mut self, code: KeyCode) -> Option<UiEffect> {
        use KeyCode::*;
        let lists = RowKind::ALL.len();
        let list_at = |offset: usize| RowKind::ALL[(self.list as usize + offset) % lists];
        match code {
            Char('q') => return Some(UiEffect::Quit),
            Char('r') => return Some(UiEffect::Refresh),
            Char('?') => self.mode = Mode::Help(0),
            Char('/') => (self.mode, self.is_zoomed) = (Mode::Filter, false),
            Char('!') => self.go_to_need(),
            Char(digit @ '1'..='6') => self.open(RowKind::ALL[digit as usize - '1' as usize]),
            Char('t') => self.open(RowKind::Teams),
            Char('b') => self.open(RowKind::Backlogs),
            Right | Char('l') => self.open(list_at(1)),
            Left | Char('h') => self.open(list_at(lists - 1)),
            Down | Char('j') => self.move_by(1),
            Up | Char('k') => self.move_by(-1),
            Char('g') => self.move_by(isize::MIN),
            Char('G') => self.move_by(isize::MAX),
            Char('J') => self.detail.scroll_by(1),
            Char('K') => self.detail.scroll_by(-1),
            PageDown | Char(' ') => self.detail.page(1),
            PageUp => self.detail.page(-1),
            Home => self.detail.scroll_by(isize::MIN),
            End => self.detail.scroll_by(isize::MAX),
            Tab | BackTab => {
                let tabs = self.selected()?.key.id.tabs().len();
                let cursor = self.cursor_mut();
                cursor.tab = (cursor.tab + if code == Tab { 1 } else { tabs - 1 }) % tabs;
            }
            Enter => self.enter(),
            Esc => self.back(),
            Char('A') => return self.run_binding('a'),
            Char(key) => return self.run_binding(key),
            _ => {}
        }
        None
    }

    fn move_by(&mut self, rows: isize) {
        match self.position() {
            _ if self.is_zoomed => self.detail.scroll_by(rows),
            Some(index) => self.select(index.saturating_add_signed(rows)),
            // The selected row is gone, and the next one has moved into its place.
            None if rows == 1 => self.select(self.cursor().index),
            None => self.select(self.cursor().index.saturating_add_signed(rows)),
        }
    }

    fn enter(&mut self) {
        let Some(RowKey { project, id }) = self.selected().map(|row| row.key.clone()) else {
            return;
        };
        match id {
            RowId::Team(team) => {
                self.open(RowKind::Tasks);
                self.team = Some(team);
                self.reselect();
            }
            RowId::Project if self.shown_summaries().count() > 1 => {
                self.project = Some(project);
                self.open_first();
            }
            _ => self.is_zoomed = !self.is_zoomed,
        }
    }

    fn back(&mut self) {
        if self.is_zoomed {
            self.is_zoomed = false;
        } else if !self.filter.text().is_empty() {
            self.filter = TextInput::default();
            self.reselect();
        } else if self.team.is_some() {
            self.open(RowKind::Teams);
        } else if self.project.take().is_some() {
            self.open(RowKind::Projects);
        }
    }

    fn go_to_need(&mut self) {
        let lists = [RowKind::Approvals, RowKind::Tasks, RowKind::Agents, RowKind::Projects];
        let rows = lists.into_iter().flat_map(|list| self.all_rows(list));
        // An agent that waits for approval is skipped, since the approval has a row of its own.
        let waits = |row: &&Row| match row.key.id {
            RowId::Agent(_) => row.indicator == Indicator::Bad,
            _ => row.indicator == Indicator::NeedsPerson,
        };
        let keys: Vec<_> = rows.filter(waits).map(|row| &row.key).collect();
        let here = keys.iter().position(|key| Some(*key) == self.cursor().key.as_ref());
        let Some(key) = keys.get(here.map_or(0, |at| (at + 1) % keys.len())).copied().cloned()
        else {
            self.notice = Some((Indicator::Idle, "No row waits for you.".into()));
            return;
        };
        let list = key.id.list();
        self.cursors[list as usize].key = Some(key);
        self.open(list);
    }

    fn run_binding(&mut self, key: char) -> Option<UiEffect> {
        let Some(binding) = self.bindings().find(|binding| binding.key == key).cloned() else {
            self.notice =
                Some((Indicator::Idle, format!("{key} does nothing here. ? lists the keys.")));
            return None;
        };
        let project = self.summary()?.name.clone();
        let command = |action| UiCommand { project, action, text: String::new() };
        let shows_end = self.detail.of == self.wanted()
            && self.detail.drawn.is_some_and(|drawn| drawn.top == drawn.last_top);
        match binding.on_press {
            OnPress::Do(action) => return self.act(command(action)),
            OnPress::DoIfRead(action) if shows_end => return self.act(command(action)),
            OnPress::DoIfRead(_) => {
                if std::mem::replace(&mut self.is_zoomed, true) {
                    self.detail.page(1);
                }
                let hint =
                    format!("Read to the end first: {key} shows the next page, and End the last.");
                self.notice = Some((Indicator::NeedsPerson, hint));
            }
            OnPress::Confirm(question, action) => {
                self.mode = Mode::Confirm(question, command(action))
            }
            OnPress::Write(title, action) => {
                let command = command(action);
                let draft = self.draft.take_if(|draft| is_like(draft, &command));
                let before = draft.map(|draft| draft.text).unwrap_or_default();
                self.mode = Mode::Write(title, command, TextInput::from(before));
            }
            OnPress::Attach(command) => return Some(UiEffect::Attach(command)),
            OnPress::Watch => (self.is_zoomed, self.cursor_mut().tab) = (true, 0),
        }
        None
    }
}

fn is_like(draft: &UiCommand, command: &UiCommand) -> bool {
    draft.project == command.project
        && match (&draft.action, &command.action) {
            (UiAction::Send(one, _), UiAction::Send(other, _)) => one == other,
            (one, other) => one == other,
        }
}
