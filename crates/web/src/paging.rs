//! Which rows of a long list a page shows, and the links to its neighbours.

use maud::{Markup, html};
use serde::Deserialize;
use volery_project::Window;

/// The query of a list's page. With none of these, it shows the latest rows.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Paging {
    pub before: Option<u64>,
    pub after: Option<u64>,
    /// One row, with all of its text.
    pub only: Option<u64>,
}

impl Paging {
    pub fn window(self, limit: u64) -> Window {
        match self {
            Self { only: Some(row), .. } => {
                Window::After { cursor: row.saturating_sub(1), limit: 1 }
            }
            Self { before: Some(cursor), .. } => Window::Before { cursor, limit },
            Self { after: Some(cursor), .. } => Window::After { cursor, limit },
            _ => Window::Last(limit),
        }
    }

    pub fn is_latest(self) -> bool {
        self.before.or(self.after).or(self.only).is_none()
    }

    /// For a list that has its newest row first. `path` ends in `?` or `&`.
    pub fn links(self, path: &str, older_than: Option<u64>) -> Markup {
        html! {
            @if older_than.is_some() || !self.is_latest() {
                nav.pager aria-label="Pages" {
                    @if !self.is_latest() { a.button href=(path.trim_end_matches(['?', '&'])) { "Latest" } }
                    @if let Some(row) = older_than { a.button href={ (path) "before=" (row) } { "Older" } }
                }
            }
        }
    }
}
