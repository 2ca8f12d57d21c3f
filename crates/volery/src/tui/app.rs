//! The state of the screen. It does no I/O.

use ratatui::text::Line;
use volery_spec::{StepFailure, TeamId};

use super::model::{
    Indicator, KeyBinding, ProjectSummary, Row, RowId, RowKey, RowKind, Tab, UiCommand,
};
use super::stream::PartialReplies;
use super::text::TextBlock;
use crate::text_input::TextInput;

#[derive(Default)]
pub struct App {
    pub summaries: Vec<ProjectSummary>,
    /// The text of the header while there is no project to show.
    pub scope: String,
    pub list: RowKind,
    /// One cursor for each kind of list.
    pub cursors: [ListCursor; RowKind::ALL.len()],
    pub filter: TextInput,
    /// The lists are narrowed to this project.
    pub project: Option<String>,
    /// The tasks are narrowed to this team.
    pub team: Option<TeamId>,
    pub is_zoomed: bool,
    pub detail: DetailPane,
    pub streams: PartialReplies,
    pub mode: Mode,
    pub notice: Option<(Indicator, String)>,
    /// The text of a command that failed or was dismissed, which is offered again next time.
    pub draft: Option<UiCommand>,
}

#[derive(Default)]
pub struct ListCursor {
    /// The selected row. It is kept when that row disappears, so that the next key cannot act on a
    /// row that moved into its place.
    pub key: Option<RowKey>,
    /// The last position of the selected row.
    pub index: usize,
    /// The first row on the screen.
    pub top: usize,
    pub tab: usize,
}

#[derive(Default)]
pub struct DetailPane {
    pub of: Option<(RowKey, Tab)>,
    pub blocks: Vec<TextBlock>,
    /// A cache of the wrapped lines, with the width that they were wrapped to.
    pub wrapped: Option<(usize, Vec<Line<'static>>)>,
    /// The first line on the screen. `None` means the end for a tab that follows new output, and
    /// otherwise the start.
    pub scroll: Option<usize>,
    /// What the last draw showed, or `None` if the pane is not on the screen.
    pub drawn: Option<Viewport>,
}

#[derive(Clone, Copy)]
pub struct Viewport {
    pub top: usize,
    pub height: usize,
    /// The value of `top` at which the last line is visible.
    pub last_top: usize,
}

#[derive(Default)]
pub enum Mode {
    #[default]
    Browse,
    Filter,
    /// The help, scrolled to this line.
    Help(usize),
    Confirm(String, UiCommand),
    Write(String, UiCommand, TextInput),
}

impl DetailPane {
    pub fn follows(&self) -> bool {
        self.of.as_ref().is_some_and(|(_, tab)| tab.follows())
    }

    /// Whether the user has scrolled back. The text is then not updated, so that it stays readable.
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
    pub fn new(scope: String, summaries: Vec<ProjectSummary>) -> Self {
        let mut app = Self { scope, summaries, ..Self::default() };
        app.open_first();
        app
    }

    /// Opens the list of agents, unless the project has only tasks. It then opens the list that
    /// shows the foremost task best.
    pub fn open_first(&mut self) {
        let is_task = |row: &Row| matches!(&row.key.id, RowId::Agent(id) if id.task().is_some());
        let only_tasks =
            self.count(RowKind::Tasks) > 0 && self.all_rows(RowKind::Agents).all(is_task);
        let team = self.all_rows(RowKind::Tasks).next().and_then(|row| row.team.clone());
        let is_in_backlog = team
            .map(RowId::Backlog)
            .is_some_and(|id| self.all_rows(RowKind::Backlogs).any(|row| row.key.id == id));
        self.open(match (only_tasks, is_in_backlog) {
            (true, true) => RowKind::Backlogs,
            (true, false) => RowKind::Tasks,
            (false, _) => RowKind::Agents,
        });
    }

    pub fn set_summaries(&mut self, summaries: Vec<ProjectSummary>) {
        let old = std::mem::replace(&mut self.summaries, summaries);
        let pending_replies =
            || self.summaries.iter().flat_map(|it| &it.rows).map(|row| &row.pending_reply);
        for row in
            old.iter().flat_map(|summary| &summary.rows).filter(|row| row.pending_reply.is_some())
        {
            if pending_replies().all(|pending_reply| *pending_reply != row.pending_reply) {
                self.streams.end(row);
            }
        }
        self.project.take_if(|name| self.summaries.iter().all(|summary| summary.name != *name));
        match self.position() {
            Some(index) => self.select(index),
            None if self.cursor().key.is_none() => self.select(0),
            // The first row to arrive in an empty list is selected, but not an approval, which a
            // stray key would answer.
            None if self.list != RowKind::Approvals && self.rows().is_empty() => {
                (self.cursor_mut().key, self.is_zoomed) = (None, false);
            }
            None => self.is_zoomed = false,
        }
    }

    /// The row and tab that the detail pane should show.
    pub fn wanted(&self) -> Option<(RowKey, Tab)> {
        let key = &self.selected()?.key;
        let tabs = key.id.tabs();
        Some((key.clone(), tabs[self.cursor().tab % tabs.len()]))
    }

    pub fn set_detail(&mut self, of: Option<(RowKey, Tab)>, blocks: Vec<TextBlock>) {
        if self.detail.of != of {
            self.detail = DetailPane { of, blocks, ..DetailPane::default() };
        } else if !self.detail.is_held() && self.detail.blocks != blocks {
            (self.detail.blocks, self.detail.wrapped) = (blocks, None);
        }
    }

    pub fn finish(&mut self, command: UiCommand, outcome: Result<String, StepFailure>) {
        if outcome.is_err() && !command.text.is_empty() {
            self.draft = Some(command);
        }
        self.notice = Some(
            outcome.map_or_else(|why| (Indicator::Bad, why.into()), |done| (Indicator::Good, done)),
        );
    }

    pub fn shown_summaries(&self) -> impl Iterator<Item = &ProjectSummary> {
        let is_shown =
            |summary: &&ProjectSummary| self.project.as_ref().is_none_or(|it| *it == summary.name);
        self.summaries.iter().filter(is_shown)
    }

    pub fn all_rows(&self, list: RowKind) -> impl Iterator<Item = &Row> {
        self.shown_summaries().flat_map(|it| &it.rows).filter(move |row| row.key.id.list() == list)
    }

    pub fn count(&self, list: RowKind) -> usize {
        self.all_rows(list).filter(|row| !matches!(row.key.id, RowId::Item(_))).count()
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

    pub fn cursor(&self) -> &ListCursor {
        &self.cursors[self.list as usize]
    }

    pub fn cursor_mut(&mut self) -> &mut ListCursor {
        &mut self.cursors[self.list as usize]
    }

    pub fn position(&self) -> Option<usize> {
        self.rows().iter().position(|row| Some(&row.key) == self.cursor().key.as_ref())
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows().into_iter().find(|row| Some(&row.key) == self.cursor().key.as_ref())
    }

    /// The selected row's project, or the only one.
    pub fn summary(&self) -> Option<&ProjectSummary> {
        match (self.selected(), &self.shown_summaries().collect::<Vec<_>>()[..]) {
            (Some(row), summaries) => {
                summaries.iter().find(|it| it.name == row.key.project).copied()
            }
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }

    /// The key bindings of the selected row, and then those of its project.
    pub fn bindings(&self) -> impl Iterator<Item = &KeyBinding> {
        let own = self.selected().into_iter().flat_map(|row| &row.bindings);
        own.chain(self.summary().into_iter().flat_map(|summary| &summary.bindings))
    }

    /// Selects the row at this index, or the nearest one.
    pub fn select(&mut self, index: usize) {
        let rows = self.rows();
        let index = index.min(rows.len().saturating_sub(1));
        let key = rows.get(index).map(|row| row.key.clone());
        let cursor = self.cursor_mut();
        (cursor.key, cursor.index) = (key, index);
    }

    /// Keeps the selection valid after the user has changed which rows are shown.
    pub fn reselect(&mut self) {
        self.select(self.position().unwrap_or(0));
    }

    pub fn open(&mut self, list: RowKind) {
        (self.list, self.team, self.is_zoomed) = (list, None, false);
        self.filter = TextInput::default();
        self.reselect();
    }
}
