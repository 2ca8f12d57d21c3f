//! Lenient reading of what CLIs send.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Tokens;

/// A value of another type reads as empty.
pub(crate) trait Lenient {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    fn count(&self) -> u64;
    fn string(&self) -> Option<String>;
    /// A string, or the text of a list of content blocks.
    fn prose(&self) -> String;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    /// Capped, so that sums cannot overflow.
    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default().min(1 << 40)
    }

    fn string(&self) -> Option<String> {
        self.as_str().map(str::to_owned)
    }

    fn prose(&self) -> String {
        self.string().unwrap_or_else(|| {
            let texts = self.list().iter().filter_map(|block| {
                [block, &block["text"], &block["content"]["text"]]
                    .into_iter()
                    .find_map(Value::as_str)
            });
            texts.collect::<Vec<_>>().join("\n")
        })
    }
}

/// Absolute paths, or none at all if a CLI might read one of them in a way of its own.
pub(crate) fn exact_paths<'a>(
    cwd: &Path,
    paths: impl IntoIterator<Item = &'a Value>,
) -> Vec<PathBuf> {
    let exact = |path: &Value| {
        let path = path.text();
        let is_odd = path.is_empty()
            || path.trim() != path
            || ["~", "@", "file:"].iter().any(|start| path.starts_with(start));
        (!is_odd).then(|| cwd.join(path))
    };
    let mut paths = paths.into_iter().map(exact).collect::<Option<Vec<_>>>().unwrap_or_default();
    paths.sort();
    paths.dedup();
    paths
}

/// Keeps a CLI from taking a prompt for one of its own slash or shell commands.
pub(crate) fn plain(prompt: &str) -> String {
    match prompt.trim_start().starts_with(['/', '!']) {
        true => format!("Message:\n{prompt}"),
        false => prompt.to_owned(),
    }
}

impl Tokens {
    /// From counts whose input leaves out the cache.
    pub(crate) fn of_parts(usage: &Value, [fresh, cached, written, output]: [&str; 4]) -> Self {
        let (cached_input, cache_write) = (usage[cached].count(), usage[written].count());
        let input = usage[fresh].count() + cached_input + cache_write;
        Self { input, cached_input, cache_write, output: usage[output].count() }
    }

    pub(crate) fn beyond(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            cached_input: join(self.cached_input, other.cached_input),
            cache_write: join(self.cache_write, other.cache_write),
            output: join(self.output, other.output),
        }
    }
}
