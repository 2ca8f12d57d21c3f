//! Tool names and call ids that every provider accepts.

use std::borrow::Cow;
use std::collections::HashSet;

const NAME_CHARS: usize = 64;

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn fits(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len()) && text.chars().all(is_legal)
}

/// `name` with `_` for each illegal character, cut to length.
pub(crate) fn legal_name(name: &str) -> Cow<'_, str> {
    match name {
        _ if fits(name, NAME_CHARS) => name.into(),
        "" => "unnamed".into(),
        _ => name.chars().take(NAME_CHARS).map(|c| if is_legal(c) { c } else { '_' }).collect(),
    }
}

/// A distinct legal name for each tool, in order. Only a name that collides gets a suffix.
pub fn wire_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let distinct = |name| {
        let legal = legal_name(name);
        let mut wire = legal.to_string();
        for number in 2.. {
            if taken.insert(wire.clone()) {
                break;
            }
            let suffix = format!("_{number}");
            wire = volery_spec::text::head(&legal, NAME_CHARS - suffix.len()).to_owned() + &suffix;
        }
        wire
    };
    names.into_iter().map(distinct).collect()
}

/// Gives the calls of one request distinct legal ids. An id depends only on the calls before it,
/// so it stays the same as the conversation grows.
#[derive(Debug, Default)]
pub(crate) struct CallIds {
    taken: HashSet<String>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum IdForm {
    UpTo(usize),
    /// Exactly nine letters and digits.
    Nine,
}

impl CallIds {
    pub fn release(&mut self, id: &str) {
        self.taken.remove(id);
    }

    pub fn next<'a>(&mut self, given: &'a str, form: IdForm) -> Cow<'a, str> {
        let is_legal = match form {
            IdForm::UpTo(max) => fits(given, max),
            IdForm::Nine => given.len() == 9 && given.chars().all(|c| c.is_ascii_alphanumeric()),
        };
        if is_legal && self.taken.insert(given.into()) {
            return given.into();
        }
        let mut number = self.taken.len();
        loop {
            number += 1;
            let id = format!("call{number:05}");
            if self.taken.insert(id.clone()) {
                return id.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pitfall_13_names_that_collide_or_run_long_stay_distinct_and_legal() {
        let long = "x".repeat(80);
        let names = wire_names([
            "calendar.updateEvent",
            "calendar_updateEvent",
            "日程.add",
            &long,
            &format!("{long}y"),
        ]);
        let cut = ["x".repeat(64), "x".repeat(62) + "_2"];
        assert_eq!(
            names,
            ["calendar_updateEvent", "calendar_updateEvent_2", "___add", &cut[0], &cut[1]]
        );
    }
}
