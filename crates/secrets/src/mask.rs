//! Keeps known secrets out of what a model reads.
//!
//! A cut through a secret would leave a part that no longer matches. So whoever cuts text holds
//! [`Secrets::margin`] more bytes than it shows, and lets this module make the cut.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use parking_lot::Mutex;
use volery_spec::text::{head, tail};

use crate::forms::{key_lines, merged};
use crate::scan_state::Scans;

pub const MASK: &str = "[secret]";

/// An agent can write secret files, so these limits bound how much it can make the process
/// remember.
const MAX_PATTERNS: usize = 50_000;
const MAX_LEARNT_BYTES: usize = 8 << 10;

/// A secret, and how to recognise it. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretValue {
    pub value: String,
    /// What is written before it, such as `DB_PASSWORD=`. A value that could be ordinary text is
    /// masked only after one of these.
    pub labels: Vec<String>,
    /// The value is masked only after a label, because it is ordinary text elsewhere or may not be
    /// a secret.
    pub needs_label: bool,
}

impl From<String> for SecretValue {
    fn from(value: String) -> Self {
        Self { value, labels: Vec::new(), needs_label: false }
    }
}

impl SecretValue {
    fn patterns(&self) -> Vec<Pattern> {
        // Each line counts too, since `file.read` puts numbers between them.
        let forms = self.value.lines().chain([&*self.value]).map(str::trim);
        // The name's earlier values may turn up too, as in `git diff`.
        let assignments =
            self.labels.iter().filter(|label| label.trim_end_matches(['"', '\'']).ends_with('='));
        let mut patterns: Vec<_> =
            assignments.filter(|_| !self.needs_label).map(|it| Pattern::new(it, "")).collect();
        for form in forms.filter(|form| !form.is_empty() && !form.starts_with("-----")) {
            let no_label = [String::new()];
            let labels = if self.needs_label || could_be_ordinary(form) {
                &self.labels[..]
            } else {
                &no_label
            };
            for label in labels {
                patterns.push(Pattern::new(label, form));
                // Tools often put a value into JSON before it gets here.
                patterns.push(Pattern::new(&as_in_json(label), &as_in_json(form)));
            }
        }
        patterns
    }
}

/// Whether the value could be ordinary text, as `postgres`, `development` and `1234` could.
fn could_be_ordinary(value: &str) -> bool {
    const LONGEST_WORD: usize = 11;
    let is_word =
        value.chars().skip(1).all(char::is_lowercase) || value.chars().all(char::is_uppercase);
    value.len() < MASK.len() || value.len() <= LONGEST_WORD && is_word
}

fn as_in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().into()
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    text: String,
    /// How much of its start is a label, and stays. If that is all, it takes any key that follows.
    label_bytes: usize,
}

impl Pattern {
    fn new(label: &str, value: &str) -> Self {
        Self { text: format!("{label}{value}"), label_bytes: label.len() }
    }
}

/// The secrets that are known so far. It only ever learns more.
#[derive(Default)]
pub struct Secrets {
    known: Mutex<KnownSecrets>,
    pub(crate) scans: Scans,
}

#[derive(Default)]
struct KnownSecrets {
    patterns: BTreeSet<Pattern>,
    longest: usize,
    has_masked: bool,
    /// The search automaton, which is built when it is next needed.
    finder: Option<Arc<Finder>>,
}

struct Finder {
    automaton: Option<AhoCorasick>,
    label_bytes: Vec<usize>,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({})", self.known.lock().patterns.len())
    }
}

impl Secrets {
    pub fn new<T: Into<SecretValue>>(values: impl IntoIterator<Item = T>) -> Self {
        let secrets = Self::default();
        secrets.add(values.into_iter().map(Into::into));
        secrets
    }

    pub fn add(&self, values: impl IntoIterator<Item = SecretValue>) {
        let mut known = self.known.lock();
        values.into_iter().flat_map(|value| value.patterns()).for_each(|it| known.insert(it));
    }

    /// Adds values that an agent may have chosen.
    pub(crate) fn learn(&self, values: impl IntoIterator<Item = SecretValue>) {
        for value in values.into_iter().filter(|it| it.value.len() <= MAX_LEARNT_BYTES) {
            if self.known.lock().patterns.len() < MAX_PATTERNS {
                self.add([value]);
            }
        }
    }

    /// Masks the lines of the text's private keys from now on.
    pub fn learn_keys(&self, text: &str) {
        if text.contains("PRIVATE KEY") {
            self.learn(key_lines(text).map(|line| line.to_owned().into()));
        }
    }

    /// Whether any text has had a secret in it.
    pub fn has_masked(&self) -> bool {
        self.known.lock().has_masked
    }

    /// A private key in the text is masked too, and from then on wherever its lines turn up.
    pub fn mask(&self, text: String) -> String {
        self.mask_part(&text, 0..text.len()).unwrap_or(text)
    }

    /// Enough for any secret to be seen whole, and for a character that was cut in two.
    pub fn margin(&self) -> usize {
        self.known.lock().longest + 4
    }

    /// For a part from the middle of a line: enough also for a value that is known only by its label.
    pub fn wide_margin(&self) -> usize {
        self.margin() + MAX_LEARNT_BYTES
    }

    /// That part of `text`, masking also the secrets that only reach into it.
    pub fn mask_within(&self, text: &str, part: Range<usize>) -> String {
        self.mask_part(text, part.clone())
            .unwrap_or_else(|| text.get(part).unwrap_or_default().into())
    }

    pub fn mask_head(&self, text: &str, max_bytes: usize) -> String {
        self.mask_within(text, 0..head(text, max_bytes).len())
    }

    pub fn mask_tail(&self, text: &str, max_bytes: usize) -> String {
        self.mask_within(text, text.len() - tail(text, max_bytes).len()..text.len())
    }

    /// `None` if that part has no secret.
    fn mask_part(&self, text: &str, part: Range<usize>) -> Option<String> {
        self.learn_keys(text);
        let finder = self.known.lock().finder();
        let found = finder.automaton.as_ref()?.find_overlapping_iter(text).filter_map(|found| {
            let label_bytes = *finder.label_bytes.get(found.pattern().as_usize())?;
            let rest = text.get(found.end()..)?;
            if label_bytes == found.len() {
                let is_in_key = |c: char| c.is_ascii_alphanumeric() || "+/=_-.".contains(c);
                let key = head(rest, MAX_LEARNT_BYTES).split(|c| !is_in_key(c)).next()?;
                return crate::is_generated(key).then_some(found.end()..found.end() + key.len());
            }
            let goes_on = rest.starts_with(char::is_alphanumeric);
            (label_bytes == 0 || !goes_on).then_some(found.start() + label_bytes..found.end())
        });
        let found = merged(found.filter(|it| it.start < part.end && part.start < it.end).collect());
        found.first()?;
        self.known.lock().has_masked = true;
        let (mut masked, mut done) = (String::new(), part.start);
        for secret in &found {
            masked.extend(text.get(done..secret.start));
            masked.push_str(MASK);
            done = secret.end;
        }
        Some(masked + text.get(done..part.end).unwrap_or_default())
    }

    /// Unlike masking, this does not take an unknown value for a secret because of its label.
    pub(crate) fn has_known_value(&self, bytes: &[u8]) -> bool {
        let finder = self.known.lock().finder();
        let mut found = finder.automaton.iter().flat_map(|it| it.find_overlapping_iter(bytes));
        found.any(|it| finder.label_bytes.get(it.pattern().as_usize()) != Some(&it.len()))
    }
}

impl KnownSecrets {
    fn insert(&mut self, pattern: Pattern) {
        self.longest = self.longest.max(pattern.text.len());
        if self.patterns.insert(pattern) {
            self.finder = None;
        }
    }

    fn finder(&mut self) -> Arc<Finder> {
        let build = || {
            let texts = self.patterns.iter().map(|pattern| &pattern.text);
            let automaton = (!self.patterns.is_empty()).then(|| {
                // A full transition table would cost each process more memory than the time it
                // saves is worth.
                let mut builder = AhoCorasick::builder();
                builder.kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA));
                builder.build(texts).expect("the patterns are far below the automaton's 2 GiB")
            });
            let label_bytes = self.patterns.iter().map(|pattern| pattern.label_bytes).collect();
            Arc::new(Finder { automaton, label_bytes })
        };
        self.finder.get_or_insert_with(build).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets_in;

    #[test]
    fn a_plain_word_is_masked_only_after_its_name() {
        let secrets = Secrets::new(secrets_in("DB_PASSWORD", "postgres"));
        let text = "DB_PASSWORD=postgres psql -U postgres; DB_PASSWORD=postgresql";
        assert_eq!(secrets.mask(text.into()), text.replacen("postgres", MASK, 1));
    }

    #[test]
    fn a_private_key_is_masked_line_by_line_and_remembered() {
        let (secrets, line) = (Secrets::default(), "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC");
        let key =
            format!("1: -----BEGIN PRIVATE KEY-----\n2: {line}\n3: -----END PRIVATE KEY-----");
        assert_eq!(secrets.mask(key.clone()), key.replace(line, MASK));
        assert_eq!(secrets.mask_tail(line, 10), MASK);
        let code = "\"-----BEGIN PRIVATE KEY-----\" + encodeThePrivateKeyBody() + \"-----END PRIVATE KEY-----\"";
        assert_eq!(secrets.mask(code.into()), code);
    }
}
