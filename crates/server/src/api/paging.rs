//! Lists. A cursor is a row's own key, which only grows, so pages have no gap or repeat while rows
//! are added.

use std::num::NonZeroU64;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use volery_project::{Error, Window};

use super::extract::{Nothing, Query, parse_query};
use crate::Problem;

const DEFAULT_ROWS: u64 = 100;
const MAX_ROWS: u64 = 500;

/// A list that is given whole.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListOf{T}")]
pub(super) struct List<T> {
    pub items: Vec<T>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PageOf{T}")]
pub(super) struct Page<T> {
    /// Oldest first.
    pub items: Vec<T>,
    /// Pass it as `before` for older rows. `null` if there are none, or if `after` was given.
    pub next_before: Option<u64>,
    /// Pass it as `after` for newer rows. `null` if there are none yet, or if `after` was not given.
    pub next_after: Option<u64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(super) struct PageQuery {
    /// How many rows to list: 100 by default (200 for events), and 500 at most.
    pub limit: Option<NonZeroU64>,
    /// The rows just before this cursor. By default, the latest.
    before: Option<u64>,
    /// The rows just after this cursor. 0 starts from the first.
    after: Option<u64>,
}

/// A cursor, and the rest of the query.
pub(super) struct Paged<F = Nothing>(pub PageQuery, pub F);

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items }
    }
}

pub(super) fn rows(limit: Option<NonZeroU64>) -> u64 {
    limit.map_or(DEFAULT_ROWS, NonZeroU64::get).min(MAX_ROWS)
}

impl PageQuery {
    /// The window to read. It has one row more than the page, which shows whether another page
    /// follows.
    pub fn window(self) -> Window {
        let limit = rows(self.limit) + 1;
        match self.after {
            Some(cursor) => Window::After { cursor, limit },
            None => Window::Before { cursor: self.before.unwrap_or(u64::MAX), limit },
        }
    }

    pub fn read<T>(
        self,
        read: impl FnOnce(Window) -> Result<Vec<T>, Error>,
        key: impl Fn(&T) -> u64,
    ) -> Result<Page<T>, Problem> {
        Ok(self.cut(read(self.window())?.into_iter().map(|row| (key(&row), row)).collect()))
    }

    /// Takes the page from rows in the order of their keys. Rows that share a key stay together.
    pub fn cut<T>(self, mut all: Vec<(u64, T)>) -> Page<T> {
        let limit = rows(self.limit) as usize;
        let (mut next_before, mut next_after) = (None, None);
        if let Some(after) = self.after {
            all.retain(|(key, _)| *key > after);
            let (last, count) = (all.get(limit - 1).map(|row| row.0), all.len());
            all.retain(|(key, _)| last.is_none_or(|last| *key <= last));
            next_after = last.filter(|_| all.len() < count);
        } else {
            all.retain(|(key, _)| self.before.is_none_or(|before| *key < before));
            let (first, count) = (all.iter().nth_back(limit - 1).map(|row| row.0), all.len());
            all.retain(|(key, _)| first.is_none_or(|first| *key >= first));
            next_before = first.filter(|_| all.len() < count);
        }
        Page { items: all.into_iter().map(|(_, row)| row).collect(), next_before, next_after }
    }
}

impl<S: Sync, F: DeserializeOwned> FromRequestParts<S> for Paged<F> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let is_cursors = |name: &str| matches!(name, "limit" | "before" | "after");
        let cursor: PageQuery = parse_query(parts, is_cursors)?;
        if cursor.before.and(cursor.after).is_some() {
            return Err(Problem::invalid("give `before` or `after`, not both"));
        }
        Ok(Self(cursor, parse_query(parts, |name| !is_cursors(name))?))
    }
}

impl<F: JsonSchema> OperationInput for Paged<F> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        <(Query<PageQuery>, Query<F>)>::operation_input(context, operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(keys: &[u64], limit: u64, before: Option<u64>, after: Option<u64>) -> Page<u64> {
        let cursor = PageQuery { limit: NonZeroU64::new(limit), before, after };
        cursor.cut(keys.iter().map(|key| (*key, *key)).collect())
    }

    #[test]
    fn paging_either_way_gives_each_row_once_and_never_splits_a_key() {
        let keys = [1, 2, 2, 2, 5, 8, 8, 9];
        for limit in 1..=9 {
            let (mut forwards, mut after) = (Vec::new(), Some(0));
            while after.is_some() {
                let page = page(&keys, limit, None, after);
                after = page.next_after;
                forwards.extend(page.items);
            }
            assert_eq!(forwards, keys, "forwards by {limit}");

            let Page { items: mut backwards, next_before: mut before, .. } =
                page(&keys, limit, None, None);
            while before.is_some() {
                let page = page(&keys, limit, before, None);
                before = page.next_before;
                backwards.splice(..0, page.items);
            }
            assert_eq!(backwards, keys, "backwards by {limit}");
        }
    }

    #[test]
    fn a_page_is_bounded_whatever_limit_is_asked_for() {
        let keys = Vec::from_iter(1..=600);
        let page = page(&keys, u64::MAX, None, None);
        assert_eq!((page.items.len(), page.next_before), (500, Some(101)));
    }
}
