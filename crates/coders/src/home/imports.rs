//! The files that the user's own `CLAUDE.md` brings in with `@path`.

use std::path::{Component, Path};

use volery_secrets::is_secret_file;

use super::plan::{CliHome, read};

/// Claude Code follows no more imports in a row.
const MOST_HOPS: usize = 5;
const MOST_FILES: usize = 200;

impl CliHome {
    /// Shares what `file` imports, at any depth. `place` is its path in the private home.
    pub(super) fn share_imports(&mut self, file: &Path, place: &Path, user_home: &Path) {
        let (mut pending, mut seen) = (vec![(file.to_owned(), place.to_owned(), 0)], Vec::new());
        while let Some((file, place, hops)) = pending.pop() {
            let Ok(real) = file.canonicalize() else { continue };
            let text = read(&real, |text| Ok(text.to_owned())).unwrap_or_default();
            for written in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
                let (import, place) = match written.strip_prefix("~/") {
                    Some(rest) => (user_home.join(rest), rest.into()),
                    None => (real.with_file_name(written), place.with_file_name(written)),
                };
                let Ok(target) = import.canonicalize() else { continue };
                let is_wanted = target.is_file() && !is_secret_file(&target);
                if !is_wanted || seen.contains(&target) || seen.len() == MOST_FILES {
                    continue;
                }
                seen.push(target.clone());
                self.shared.push(import.clone());
                let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
                // Below a folder that is linked already, the link would be made in the user's own.
                let is_free = !self.links.keys().any(|link| place.starts_with(link));
                if place.components().all(is_inside) && is_free {
                    self.links.insert(place.components().collect(), target);
                }
                pending.extend((hops + 1 < MOST_HOPS).then_some((import, place, hops + 1)));
            }
        }
    }
}
