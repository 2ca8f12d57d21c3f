//! `${VAR}`, `${env:VAR}` and `${VAR:-default}` in text.
//!
//! `$${` stands for `${`. Anything else that starts with `${`, such as `${a.b}`, is ordinary text.

use indexmap::IndexMap;

use crate::Env;
use crate::names::{is_variable_char, is_variable_name};
use crate::report::{Location, Reporter};

#[derive(Debug, Clone, Copy)]
pub struct Placeholder<'a> {
    /// All of it, from `${` to `}`.
    pub written: &'a str,
    pub name: &'a str,
    pub default: Option<&'a str>,
}

#[derive(Debug, Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a str),
    Placeholder(Placeholder<'a>),
}

impl<'a> Placeholder<'a> {
    /// The placeholder that `text` starts with.
    pub fn leading(text: &'a str) -> Option<Self> {
        let inner = text.strip_prefix("${")?;
        let inner =
            inner.strip_prefix("env:").filter(|rest| !rest.starts_with('-')).unwrap_or(inner);
        let (name, rest) = inner.split_at(inner.find(|c| !is_variable_char(c))?);
        let (default, rest) = match rest.strip_prefix(":-") {
            Some(rest) => {
                let (default, rest) = rest.split_at(rest.find(['{', '}', '\n'])?);
                (Some(default), rest)
            }
            None => (None, rest),
        };
        let written = text.split_at(text.len() - rest.strip_prefix('}')?.len()).0;
        is_variable_name(name).then_some(Self { written, name, default })
    }

    /// The placeholder that is all of `text`.
    pub fn whole(text: &'a str) -> Option<Self> {
        Self::leading(text).filter(|placeholder| placeholder.written.len() == text.len())
    }

    /// As in a shell, the default also replaces an empty value.
    pub fn value(&self, env: Env) -> Option<String> {
        match (env(self.name), self.default) {
            (Some(value), _) if !value.is_empty() => Some(value),
            (_, Some(default)) => Some(default.into()),
            (value, None) => value,
        }
    }
}

pub fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, length) = if rest.starts_with("$${") {
            (Piece::Text("${"), 3)
        } else if let Some(placeholder) = Placeholder::leading(rest) {
            (Piece::Placeholder(placeholder), placeholder.written.len())
        } else {
            let first = rest.chars().next()?.len_utf8();
            let length = rest.split_at(first).1.find('$').map_or(rest.len(), |next| first + next);
            (Piece::Text(rest.split_at(length).0), length)
        };
        rest = rest.split_at(length).1;
        Some(piece)
    })
}

pub fn placeholders(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    pieces(text).filter_map(|piece| match piece {
        Piece::Placeholder(placeholder) => Some(placeholder),
        Piece::Text(_) => None,
    })
}

/// Whether `text` is one placeholder with nothing to put in its place, and so counts as unwritten.
pub fn is_absent(text: &str, env: Env) -> bool {
    Placeholder::whole(text).is_some_and(|whole| whole.value(env).is_none_or(|v| v.is_empty()))
}

/// Returns `text` with its placeholders filled, or else the placeholders that are unset. Filled
/// values are not scanned again.
pub fn fill<'a>(text: &'a str, env: Env) -> Result<String, Vec<Placeholder<'a>>> {
    let (mut filled, mut unset) = (String::new(), Vec::new());
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => filled.push_str(text),
            Piece::Placeholder(placeholder) => match placeholder.value(env) {
                Some(value) => filled.push_str(&value),
                None => unset.push(placeholder),
            },
        }
    }
    if unset.is_empty() { Ok(filled) } else { Err(unset) }
}

/// Like `fill`, but reports each unset variable at its position within `location`.
pub fn fill_or_report(
    text: &str,
    location: Location,
    env: Env,
    report: &mut Reporter,
) -> Option<String> {
    if let Some(opening) = braced_default(text) {
        let location = report.narrow(location, opening);
        report.error(location, "a placeholder's default cannot contain braces");
        return None;
    }
    let unset = match fill(text, env) {
        Ok(filled) => return Some(filled),
        Err(unset) => unset,
    };
    let distinct: IndexMap<_, _> = unset.iter().map(|p| (p.name, p.written)).collect();
    for (name, written) in distinct {
        let location = report.narrow(location, written);
        report.error(location, format!("the environment variable `{name}` is not set")).help(format!(
            "set it, give a default as in `${{{name}:-text}}`, or write `$${{` for a literal `${{`"
        ));
    }
    None
}

/// The opening of `${A:-${B}}` or the like, which would otherwise be half filled in.
fn braced_default(text: &str) -> Option<&str> {
    text.match_indices("${").find_map(|(start, _)| {
        let (before, rest) = text.split_at(start);
        let name = rest.split_at(2).1;
        let name = name.strip_prefix("env:").unwrap_or(name);
        let default = name.trim_start_matches(is_variable_char).strip_prefix(":-")?;
        let is_braced = default.chars().find(|c| "{}\n".contains(*c)) == Some('{');
        (is_braced && !before.ends_with('$')).then(|| rest.split_at(rest.len() - default.len()).0)
    })
}

/// The text that `fill` turns into `text`.
pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}
