//! Typed values that remember where they were written, and a cursor for finding that place again.
//!
//! A `Spec` cannot tell a written value from a default, or a missing one from a broken one. The
//! checks ask a cursor, which is how they avoid errors that only follow from another.

use indexmap::IndexMap;
use serde_json::Value;
use volery_spec::AgentKind;

use crate::report::{Location, ProblemSubject, quote};

#[derive(Debug)]
pub struct Setting {
    pub key: Option<Location>,
    pub location: Location,
    pub body: SettingValue,
    /// The variables that its placeholders name.
    pub variables: Vec<String>,
    /// Entries may be missing because of an error that has been reported.
    pub incomplete: bool,
}

#[derive(Debug)]
pub enum SettingValue {
    Leaf(Value),
    List(Vec<Setting>),
    Map(IndexMap<String, Setting>),
    /// A key that `Spec` has no field for, left for the checks to see.
    Mark,
    Broken,
}

impl Setting {
    pub fn new(location: Location, body: SettingValue) -> Self {
        Self { key: None, location, body, variables: Vec::new(), incomplete: false }
    }

    /// Replaces the value, and keeps its location.
    pub fn with_value(self, value: Value) -> Self {
        Self { body: SettingValue::Leaf(value), ..self }
    }

    pub fn entries(&mut self) -> Option<&mut IndexMap<String, Setting>> {
        match &mut self.body {
            SettingValue::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        self.entries()?.shift_remove(key)
    }

    pub fn take_if_zero(&mut self, key: &str) -> Option<Self> {
        let is_zero = Cursor::top(Some(self)).get(key).value().is_some_and(|value| value == 0);
        if is_zero { self.take(key) } else { None }
    }

    pub fn put(&mut self, key: &str, setting: Self) {
        if let Some(entries) = self.entries() {
            entries.insert(key.into(), setting);
        }
    }

    /// Gives `key` this value unless it has one.
    pub fn put_default(&mut self, key: &str, value: Value) {
        let default = Self::new(self.location, SettingValue::Leaf(value));
        if let Some(entries) = self.entries() {
            entries.entry(key.into()).or_insert(default);
        }
    }

    pub fn rename(&mut self, key: &str, to: &str) {
        if let Some(setting) = self.take(key) {
            self.put(to, setting);
        }
    }

    /// Lets `key: ""` count as unwritten.
    pub fn drop_empty_text(&mut self) {
        if let Some(entries) = self.entries() {
            entries.retain(
                |_, entry| !matches!(&entry.body, SettingValue::Leaf(value) if value == ""),
            );
        }
    }

    /// Merges the values that are not broken over `base`.
    pub fn to_json(&self, base: Value) -> Option<Value> {
        Some(match &self.body {
            SettingValue::Leaf(value) => value.clone(),
            SettingValue::List(items) => {
                items.iter().filter_map(|item| item.to_json(Value::Null)).collect()
            }
            SettingValue::Map(entries) => {
                let mut object =
                    if let Value::Object(base) = base { base } else { Default::default() };
                for (key, setting) in entries {
                    let below = object.get(key).cloned().unwrap_or_default();
                    object.extend(setting.to_json(below).map(|value| (key.clone(), value)));
                }
                Value::Object(object)
            }
            SettingValue::Mark | SettingValue::Broken => return None,
        })
    }
}

/// A position in the settings, at which something may or may not be written.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a> {
    here: Option<&'a Setting>,
    /// The nearest written setting on the way here.
    nearest: Option<&'a Setting>,
    doubtful: bool,
}

impl<'a> Cursor<'a> {
    pub fn top(settings: Option<&'a Setting>) -> Self {
        Self { here: None, nearest: None, doubtful: false }.enter(settings)
    }

    fn enter(self, here: Option<&'a Setting>) -> Self {
        let doubtful = here.is_some_and(|s| s.incomplete || matches!(s.body, SettingValue::Broken));
        Self { here, nearest: here.or(self.nearest), doubtful: self.doubtful || doubtful }
    }

    fn entries(self) -> Option<&'a IndexMap<String, Setting>> {
        match &self.here?.body {
            SettingValue::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn get(self, key: &str) -> Self {
        self.enter(self.entries().and_then(|entries| entries.get(key)))
    }

    /// Follows keys joined by dots.
    pub fn path(self, keys: &str) -> Self {
        keys.split('.').fold(self, Self::get)
    }

    /// The position of an item of the list in the `Spec`.
    pub fn item(self, index: usize) -> Self {
        self.enter(self.here.and_then(|setting| match &setting.body {
            SettingValue::List(items) => items.get(index),
            _ => None,
        }))
    }

    /// Pairs the items of the list in the `Spec` with their positions.
    pub fn zip<T: IntoIterator>(self, items: T) -> impl Iterator<Item = (T::Item, Self)> {
        items.into_iter().enumerate().map(move |(index, item)| (item, self.item(index)))
    }

    /// The keys written here, also those with broken values.
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.entries().into_iter().flat_map(IndexMap::keys).map(String::as_str)
    }

    pub fn is_written(self) -> bool {
        self.here.is_some_and(|setting| !matches!(setting.body, SettingValue::Broken))
    }

    /// Whether nothing is written here, and no other error could be hiding a value.
    pub fn is_missing(self) -> bool {
        self.here.is_none() && !self.doubtful
    }

    /// Whether another error may hide part of what was meant to be here.
    pub fn is_doubtful(self) -> bool {
        self.doubtful
    }

    /// Whether the agent here is sure to run Volery's own model loop.
    pub fn has_own_loop(self) -> bool {
        let kind = self.get("agent_kind");
        kind.is_missing() || kind.text() == Some(AgentKind::BUILT_IN)
    }

    pub fn value(self) -> Option<&'a Value> {
        match &self.here?.body {
            SettingValue::Leaf(value) => Some(value),
            _ => None,
        }
    }

    /// All that is written here and is not broken.
    pub fn to_json(self) -> Option<Value> {
        self.here?.to_json(Value::Null)
    }

    /// The positions of a list's items.
    pub fn items(self) -> impl Iterator<Item = Self> {
        (0..).map(move |index| self.item(index)).take_while(|item| item.here.is_some())
    }

    pub fn text(self) -> Option<&'a str> {
        self.value()?.as_str()
    }

    pub fn variables(self) -> &'a [String] {
        self.here.map_or(&[], |setting| &setting.variables)
    }

    /// `value` for a message. What came from the environment may be secret, so it is only named.
    pub fn show(self, value: &str) -> String {
        show(value, self.variables())
    }

    /// Where the key is, or the item of a list.
    pub fn key(self) -> ProblemSubject {
        self.nearest.map_or(ProblemSubject::Project, |s| s.key.unwrap_or(s.location).into())
    }

    pub fn location(self) -> Option<Location> {
        self.here.map(|setting| setting.location)
    }
}

pub fn show(value: &str, variables: &[String]) -> String {
    match variables.first() {
        Some(name) => format!("(from `${{{name}}}`)"),
        None => quote(value),
    }
}

/// Where the value is, or else the key of the section that lacks it.
impl From<Cursor<'_>> for ProblemSubject {
    fn from(at: Cursor<'_>) -> Self {
        at.location().map_or_else(|| at.key(), ProblemSubject::Place)
    }
}
