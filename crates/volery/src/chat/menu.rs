//! A list below the line that is being typed, which narrows as the user types.

use volery_project::Tone;
use volery_spec::text::printable;

use crate::show;

const SHOWN: usize = 8;
const MOST_MATCHES: usize = 200;

#[derive(Clone)]
pub struct Choice {
    /// What is shown, and searched.
    pub label: String,
    pub value: String,
}

#[derive(Default)]
pub struct Menu {
    matches: Vec<Choice>,
    selected: usize,
}

impl Menu {
    /// The choices that hold each word of `query`, in their own order.
    pub fn search(choices: &[Choice], query: &str) -> Self {
        let query = query.to_lowercase();
        let holds = |choice: &&Choice| {
            let label = choice.label.to_lowercase();
            query.split_whitespace().all(|word| label.contains(word))
        };
        Self::of(choices.iter().filter(holds).cloned())
    }

    /// The paths that hold `query`. Those that start with it come first, then those whose name does,
    /// and within each the nearest.
    pub fn paths(paths: &[String], query: &str) -> Self {
        let wanted = query.to_lowercase();
        let ranked = paths.iter().filter_map(|path| {
            let lower = path.to_lowercase();
            let (whole, at) = (lower.trim_end_matches('/'), lower.rfind(&wanted)?);
            let starts_name = at == whole.rfind('/').map_or(0, |slash| slash + 1);
            let is_first = lower.starts_with(&wanted);
            Some((path != query, !is_first, !starts_name, whole.matches('/').count(), path))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        Self::of(ranked.into_iter().map(|(.., it)| Choice { label: it.clone(), value: it.clone() }))
    }

    pub fn of(matches: impl Iterator<Item = Choice>) -> Self {
        Self { matches: matches.take(MOST_MATCHES).collect(), selected: 0 }
    }

    pub fn selection(&self) -> Option<&str> {
        self.matches.get(self.selected).map(|choice| choice.value.as_str())
    }

    pub fn step(&mut self, by: isize) {
        let count = self.matches.len().max(1) as isize;
        self.selected = (self.selected as isize + by).rem_euclid(count) as usize;
    }

    pub fn rows(&self) -> Vec<String> {
        let first = (self.selected + 1).saturating_sub(SHOWN);
        let shown = self.matches.iter().enumerate().skip(first).take(SHOWN);
        let row = |(index, choice): (usize, &Choice)| {
            let (mark, tone) =
                if index == self.selected { ('›', Tone::Action) } else { (' ', Tone::Aside) };
            let label = printable(&choice.label).replace('\n', " ");
            show::style(tone).apply_to(format!("{mark} {label}")).to_string()
        };
        shown.map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_likeliest_path_comes_first() {
        let paths = ["docs/domain.md", "src/deep/Main.rs", "src/main.rs", "main.py", "lib.rs"];
        let menu = Menu::paths(&paths.map(String::from), "main");
        let found: Vec<_> = menu.matches.iter().map(|it| it.value.as_str()).collect();
        assert_eq!(found, ["main.py", "src/main.rs", "src/deep/Main.rs", "docs/domain.md"]);
    }
}
