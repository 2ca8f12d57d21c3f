//! Keeps known secrets out of what a model reads.
//!
//! A cut through a secret would leave a part that no longer matches. So whoever cuts text holds
//! [`Secrets::margin`] more bytes than it shows, and lets this module make the cut.

use std::fmt;
use std::ops::Range;

use volery_spec::text::{head, tail};

/// No longer than the shortest secret, so masking never takes text over a limit.
pub const MASK: &str = "[secret]";

#[derive(Clone, Default)]
pub struct Secrets {
    values: Vec<String>,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({})", self.values.len())
    }
}

impl Secrets {
    /// Values under 8 bytes are ignored: they would match ordinary text.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut all = Vec::new();
        for value in values {
            // Each line counts too, since `file.read` puts numbers between them.
            let forms = value.lines().chain([&*value]).map(str::trim);
            all.extend(forms.filter(|form| form.len() >= MASK.len()).map(String::from));
        }
        // Tools often put a value into JSON before it gets here.
        let quoted = Vec::from_iter(
            all.iter().map(|form| serde_json::Value::from(form.as_str()).to_string()),
        );
        all.extend(
            quoted.iter().filter_map(|it| Some(it.strip_prefix('"')?.strip_suffix('"')?.into())),
        );
        all.sort();
        all.dedup();
        Self { values: all }
    }

    pub fn mask(&self, text: String) -> String {
        if self.values.iter().any(|value| text.contains(value)) {
            self.mask_part(&text, 0..text.len())
        } else {
            text
        }
    }

    /// Enough for any secret to be seen whole, and for a character that was cut in two.
    pub fn margin(&self) -> usize {
        self.values.iter().map(String::len).max().unwrap_or_default() + 4
    }

    pub fn mask_head(&self, text: &str, max_bytes: usize) -> String {
        self.mask_part(text, 0..head(text, max_bytes).len())
    }

    pub fn mask_tail(&self, text: &str, max_bytes: usize) -> String {
        self.mask_part(text, text.len() - tail(text, max_bytes).len()..text.len())
    }

    /// That part of `text`, masking also the secrets that only reach into it.
    fn mask_part(&self, text: &str, part: Range<usize>) -> String {
        let matches = self.values.iter().flat_map(|value| text.match_indices(value));
        let mut found: Vec<_> = (matches.map(|(start, value)| (start, start + value.len())))
            .filter(|(start, end)| *start < part.end && part.start < *end)
            .collect();
        found.sort_unstable();
        let mut masked = String::new();
        let (mut done, mut in_secret) = (part.start, false);
        for (start, end) in found {
            if start >= done || !in_secret {
                masked.extend(text.get(done..start));
                masked.push_str(MASK);
            }
            (done, in_secret) = (done.max(end), true);
        }
        masked.extend(text.get(done..part.end));
        masked
    }
}
