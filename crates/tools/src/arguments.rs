//! Reads a model's JSON arguments against a tool's parameters.
//!
//! `null` is absent, snake_case names are accepted, and so are numbers and booleans in quotes:
//! none of these is ambiguous. Anything else is an error that names the valid choices.

use serde_json::Value;
use volery_spec::text::{nearest, one_line};

use crate::definitions::{Kind, OTHER_NAMES, Parameter};

/// What is wrong with a call, in words for the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadArguments(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, BadArguments>;

pub(crate) fn bad<T>(text: impl Into<String>) -> Result<T> {
    Err(BadArguments(text.into()))
}

pub(crate) struct Arguments<'a> {
    parameters: &'static [Parameter],
    given: Vec<(&'static Parameter, &'a Value)>,
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(parameters: &'static [Parameter], value: &'a Value) -> Result<Self> {
        let mut arguments = Self { parameters, given: Vec::new() };
        if !value.is_object() && !value.is_null() {
            return bad(format!("expected a JSON object. {}", arguments.usage()));
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            let own = OTHER_NAMES.iter().find(|(other, _)| other == key).map_or(&**key, |it| it.1);
            let Some(parameter) = parameters.iter().find(|it| is_spelling_of(own, it.name)) else {
                let hint = nearest(key, parameters.iter().map(|parameter| parameter.name))
                    .map_or(".".into(), |name| format!("; did you mean `{name}`?"));
                let key = one_line(key, 60);
                return bad(format!("unknown argument `{key}`{hint} {}", arguments.usage()));
            };
            if value.is_null() {
                continue;
            }
            if arguments.find(parameter.name).is_some() {
                return bad(format!("`{}` is given twice, in two spellings", parameter.name));
            }
            arguments.given.push((parameter, value));
        }
        Ok(arguments)
    }

    fn usage(&self) -> String {
        let names = self.parameters.iter().map(|parameter| {
            let note = match (&parameter.kind, parameter.required) {
                (Kind::Choice(choices), _) => format!(" ({})", choices.join("|")),
                (_, true) => " (required)".into(),
                (_, false) => String::new(),
            };
            format!("{}{note}", parameter.name)
        });
        format!("Valid arguments: {}.", names.collect::<Vec<_>>().join(", "))
    }

    fn find(&self, name: &str) -> Option<(&'static Parameter, &'a Value)> {
        debug_assert!(self.parameters.iter().any(|parameter| parameter.name == name));
        self.given.iter().copied().find(|(parameter, _)| parameter.name == name)
    }

    /// Some models fill every optional argument, with `""` for those that they do not mean.
    fn meant(&self, name: &str) -> Option<(&'static Parameter, &'a Value)> {
        self.find(name).filter(|(_, value)| value.as_str().is_none_or(|it| !it.trim().is_empty()))
    }

    pub(crate) fn missing<T>(&self, name: &str) -> Result<T> {
        bad(format!("`{name}` is missing. {}", self.usage()))
    }

    /// Required text, which may be empty.
    pub(crate) fn text(&self, name: &str) -> Result<String> {
        match self.find(name) {
            Some((_, Value::String(text))) => Ok(text.clone()),
            Some((_, other)) => wrong(name, "a string", other),
            None => self.missing(name),
        }
    }

    pub(crate) fn filled(&self, name: &str, max_bytes: usize) -> Result<String> {
        let text = self.text(name)?;
        if text.trim().is_empty() {
            return bad(format!("`{name}` must not be blank"));
        }
        if text.len() > max_bytes {
            let size = text.len();
            return bad(format!(
                "`{name}` has {size} bytes, over the limit of {max_bytes}; put long text in a file"
            ));
        }
        Ok(text)
    }

    pub(crate) fn optional(&self, name: &str, max_bytes: usize) -> Result<Option<String>> {
        self.meant(name).map(|_| self.filled(name, max_bytes)).transpose()
    }

    /// Text, or the JSON that was given in its place.
    pub(crate) fn text_or_json(&self, name: &str) -> Option<String> {
        self.meant(name).map(|(_, it)| it.as_str().map_or_else(|| it.to_string(), String::from))
    }

    /// A list of strings, or one on its own.
    pub(crate) fn texts(&self, name: &str) -> Result<Vec<String>> {
        let Some((_, value)) = self.meant(name) else { return Ok(Vec::new()) };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts = items.iter().enumerate().map(|(index, item)| match item.as_str() {
            Some(text) if !text.trim().is_empty() => Ok(text.into()),
            Some(_) => bad(format!("`{name}[{index}]` must not be blank")),
            None => wrong(&format!("{name}[{index}]"), "a string", item),
        });
        texts.collect()
    }

    pub(crate) fn is_empty_list(&self, name: &str) -> bool {
        self.find(name).is_some_and(|(_, value)| value.as_array().is_some_and(Vec::is_empty))
    }

    /// One of the parameter's choices, as the table spells it.
    pub(crate) fn choice(&self, name: &str) -> Result<Option<&'static str>> {
        let Some((Parameter { kind: Kind::Choice(choices), .. }, value)) = self.meant(name) else {
            return Ok(None);
        };
        let text = value.as_str().unwrap_or_default().trim();
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)) {
            Some(choice) => Ok(Some(choice)),
            None => wrong(name, &format!("one of {}", choices.join(", ")), value),
        }
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>> {
        let Some((_, value)) = self.meant(name) else { return Ok(None) };
        match value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok()) {
            None => wrong(name, "true or false", value),
            flag => Ok(flag),
        }
    }

    pub(crate) fn at_least(&self, name: &str, least: usize) -> Result<Option<usize>> {
        let Some((_, value)) = self.meant(name) else { return Ok(None) };
        match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) {
            Some(number) if number.fract() == 0.0 && number >= least as f64 => {
                Ok(Some(number as usize))
            }
            _ => wrong(name, &format!("a whole number from {least} up"), value),
        }
    }

    /// A number that may have a fraction.
    pub(crate) fn amount(&self, name: &str) -> Result<Option<f64>> {
        let Some((_, value)) = self.meant(name) else { return Ok(None) };
        match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) {
            Some(number) if number >= 0.0 => Ok(Some(number)),
            _ => wrong(name, "a number from 0 up", value),
        }
    }

    pub(crate) fn limit(&self, name: &str, default: usize, cap: usize) -> Result<usize> {
        Ok(self.at_least(name, 1)?.unwrap_or(default).min(cap))
    }

    /// Reads each object of a list, of which there must be at least one.
    pub(crate) fn list<T>(&self, name: &str, read: fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let Some((Parameter { kind: Kind::List(fields), .. }, value)) = self.find(name) else {
            return self.missing(name);
        };
        let Some(items) = value.as_array().filter(|items| !items.is_empty()) else {
            return wrong(name, "an array of at least one object", value);
        };
        let items = items.iter().enumerate().map(|(index, item)| {
            let item = Self::new(fields, item).and_then(|fields| read(&fields));
            item.or_else(|error| bad(format!("{name}[{index}]: {error}")))
        });
        items.collect()
    }
}

fn wrong<T>(name: &str, expected: &str, found: &Value) -> Result<T> {
    bad(format!("`{name}` must be {expected}, not {}", one_line(&found.to_string(), 60)))
}

fn is_spelling_of(key: &str, camel_case: &str) -> bool {
    let snake_case = camel_case.chars().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    key == camel_case || key.chars().eq(snake_case)
}
