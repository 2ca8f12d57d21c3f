//! The state of the screen. It does no I/O.

use ratatui::text::Line;
use volery_spec::TeamId;

use super::field::Field;
use super::model::{Id, Key, List, Mood, Offer, Order, Row, Sheet, Tab};
use super::stream::Streams;
use super::text::Passage;

#[derive(Default)]
pub struct App {
    pub sheets: Vec<Sheet>,
    /// Stands in the header while there is no project.
    pub scope: String,
    pub list: List,
    /// One for each list.
    pub cursors: [Cursor; List::ALL.len()],
    pub filter: Field,
    /// The lists are narrowed to this project.
    pub project: Option<String>,
    /// The tasks are narrowed to this team.
    pub team: Option<TeamId>,
    pub is_zoomed: bool,
    pub detail: Detail,
    pub streams: Streams,
    pub mode: Mode,
    pub notice: Option<(Mood, String)>,
    /// What was typed for an order that failed or was put aside.
    pub draft: Option<Order>,
}

#[derive(Default)]
pub struct Cursor {
    /// It stays when its row goes, so that no other row slips under the next key.
    pub key: Option<Key>,
    /// Where the row last stood.
    pub index: usize,
    /// The first row on the screen.
    pub top: usize,
    pub tab: usize,
}

#[derive(Default)]
pub struct Detail {
    pub of: Option<(Key, Tab)>,
    pub passages: Vec<Passage>,
    /// The passages as they were last wrapped, with that width.
    pub wrapped: Option<(usize, Vec<Line<'static>>)>,
    /// The first line on the screen. `None` is the end for a tab that follows, and else the start.
    pub scroll: Option<usize>,
    /// `None` unless it is on the screen.
    pub drawn: Option<Viewport>,
}

#[derive(Clone, Copy)]
pub struct Viewport {
    pub top: usize,
    pub height: usize,
    /// `top` when the end shows.
    pub last_top: usize,
}

#[derive(Default)]
pub enum Mode {
    #[default]
    Browse,
    Filter,
    /// With its first line.
    Help(usize),
    Confirm(String, Order),
    Write(String, Order, Field),
}

impl Detail {
    pub fn follows(&self) -> bool {
        self.of.as_ref().is_some_and(|(_, tab)| tab.follows())
    }

    /// Text that has been scrolled back to stands still.
    pub fn is_held(&self) -> bool {
        self.follows() && self.scroll.is_some()
    }

    pub fn scroll_by(&mut self, lines: isize) {
        let Some(Viewport { top, last_top, .. }) = self.drawn else { return };
        let top = top.saturating_add_signed(lines).min(last_top);
        self.scroll = Some(top).filter(|top| *top < last_top || !self.follows());
    }

    pub fn page(&mut self, direction: isize) {
        let lines = self.drawn.map_or(0, |drawn| drawn.height.saturating_sub(1).max(1));
        self.scroll_by(direction * lines.cast_signed());
    }
}

impl App {
    pub fn new(scope: String, sheets: Vec<Sheet>) -> Self {
        let mut app = Self { scope, sheets, ..Self::default() };
        app.open_first();
        app
    }

    /// The tasks, if they are all that there is, and else the agents.
    pub fn open_first(&mut self) {
        let is_task = |row: &Row| matches!(&row.key.id, Id::Agent(id) if id.task().is_some());
        let only_tasks = self.count(List::Tasks) > 0 && self.all_rows(List::Agents).all(is_task);
        self.open(if only_tasks { List::Tasks } else { List::Agents });
    }

    pub fn set_sheets(&mut self, sheets: Vec<Sheet>) {
        let old = std::mem::replace(&mut self.sheets, sheets);
        let speakers = || self.sheets.iter().flat_map(|it| &it.rows).map(|row| &row.speaker);
        for row in old.iter().flat_map(|sheet| &sheet.rows).filter(|row| row.speaker.is_some()) {
            if speakers().all(|speaker| *speaker != row.speaker) {
                self.streams.end(row);
            }
        }
        self.project.take_if(|name| self.sheets.iter().all(|sheet| sheet.name != *name));
        match self.position() {
            Some(index) => self.select(index),
            None if self.cursor().key.is_none() => self.select(0),
            // What comes to an empty list is selected, unless one key would answer it.
            None if self.list != List::Approvals && self.rows().is_empty() => {
                (self.cursor_mut().key, self.is_zoomed) = (None, false);
            }
            None => self.is_zoomed = false,
        }
    }

    /// What the detail should show.
    pub fn wanted(&self) -> Option<(Key, Tab)> {
        let key = &self.selected()?.key;
        let tabs = key.id.tabs();
        Some((key.clone(), tabs[self.cursor().tab % tabs.len()]))
    }

    pub fn set_detail(&mut self, of: Option<(Key, Tab)>, passages: Vec<Passage>) {
        if self.detail.of != of {
            self.detail = Detail { of, passages, ..Detail::default() };
        } else if !self.detail.is_held() && self.detail.passages != passages {
            (self.detail.passages, self.detail.wrapped) = (passages, None);
        }
    }

    pub fn finish(&mut self, order: Order, outcome: Result<String, String>) {
        if outcome.is_err() && !order.text.is_empty() {
            self.draft = Some(order);
        }
        self.notice = Some(outcome.map_or_else(|why| (Mood::Bad, why), |done| (Mood::Good, done)));
    }

    pub fn shown_sheets(&self) -> impl Iterator<Item = &Sheet> {
        let is_shown = |sheet: &&Sheet| self.project.as_ref().is_none_or(|it| *it == sheet.name);
        self.sheets.iter().filter(is_shown)
    }

    pub fn all_rows(&self, list: List) -> impl Iterator<Item = &Row> {
        self.shown_sheets().flat_map(|it| &it.rows).filter(move |row| row.key.id.list() == list)
    }

    pub fn count(&self, list: List) -> usize {
        self.all_rows(list).count()
    }

    /// The open list, narrowed and filtered.
    pub fn rows(&self) -> Vec<&Row> {
        let filter = self.filter.text().to_lowercase();
        let matches = |row: &&Row| {
            let text = || format!("{} {} {} {}", row.key.project, row.name, row.state, row.about);
            (self.team.is_none() || row.team == self.team)
                && filter.split_whitespace().all(|word| text().to_lowercase().contains(word))
        };
        self.all_rows(self.list).filter(matches).collect()
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursors[self.list as usize]
    }

    pub fn cursor_mut(&mut self) -> &mut Cursor {
        &mut self.cursors[self.list as usize]
    }

    pub fn position(&self) -> Option<usize> {
        self.rows().iter().position(|row| Some(&row.key) == self.cursor().key.as_ref())
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows().into_iter().find(|row| Some(&row.key) == self.cursor().key.as_ref())
    }

    /// The selected row's project, or the only one.
    pub fn sheet(&self) -> Option<&Sheet> {
        match (self.selected(), &self.shown_sheets().collect::<Vec<_>>()[..]) {
            (Some(row), sheets) => sheets.iter().find(|it| it.name == row.key.project).copied(),
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }

    /// The row's, and then its project's.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        let own = self.selected().into_iter().flat_map(|row| &row.offers);
        own.chain(self.sheet().into_iter().flat_map(|sheet| &sheet.offers))
    }

    /// The nearest row, if there is any.
    pub fn select(&mut self, index: usize) {
        let rows = self.rows();
        let index = index.min(rows.len().saturating_sub(1));
        let key = rows.get(index).map(|row| row.key.clone());
        let cursor = self.cursor_mut();
        (cursor.key, cursor.index) = (key, index);
    }

    /// After the user has changed which rows show.
    pub fn reselect(&mut self) {
        self.select(self.position().unwrap_or(0));
    }

    pub fn open(&mut self, list: List) {
        (self.list, self.team, self.is_zoomed) = (list, None, false);
        self.filter = Field::default();
        self.reselect();
    }
}
