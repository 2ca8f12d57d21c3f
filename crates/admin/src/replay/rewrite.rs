//! Changing the text in a record: secrets for an export, and paths for a fork.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use volery_project::Error;

/// Takes a string's key and the string, and returns a replacement, or `None` to keep it.
pub(crate) type StringEdit<'a> = &'a dyn Fn(&str, &str) -> Option<String>;

/// `value` with each of its strings edited, at any depth.
pub(crate) fn rewritten<T>(value: T, edit: StringEdit<'_>) -> Result<T, Error>
where
    T: Serialize + DeserializeOwned,
{
    let through_json = || {
        let mut json = serde_json::to_value(&value)?;
        if rewrite("", &mut json, edit) { serde_json::from_value(json) } else { Ok(value) }
    };
    // The parser's error is dropped, since it could quote a secret.
    through_json().map_err(|_| Error::NotReady("a part of the record cannot be rewritten".into()))
}

/// Returns whether anything changed.
pub(super) fn rewrite(key: &str, value: &mut Value, edit: StringEdit<'_>) -> bool {
    let mut has_changed = false;
    match value {
        Value::String(text) => {
            if let Some(edited) = edit(key, text) {
                (*text, has_changed) = (edited, true);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| has_changed |= rewrite("", it, edit)),
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, it)| has_changed |= rewrite(key, it, edit));
        }
        _ => {}
    }
    has_changed
}
