//! The names that mark a value as a secret wherever it appears, even where no setting reads it.

const SURE_ENDS: [&str; 11] = [
    "apikey",
    "mnemonic",
    "secretkey",
    "accesskey",
    "privatekey",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "token",
    "authorization",
];
/// These mark a secret anywhere in a name, as in `SECRET_KEY_BASE` or `API_KEY_2`.
const AMBIGUOUS_WORDS: [&str; 12] = [
    "key",
    "auth",
    "cookie",
    "sig",
    "secret",
    "password",
    "token",
    "credential",
    "credentials",
    "pat",
    "pwd",
    "salt",
];
/// A name that ends in one of these says something about a secret, or has nothing to do with one.
const ORDINARY_ENDS: [&str; 23] = [
    "bucket", "prefix", "domain", "path", "file", "dir", "folder", "home", "root", "env", "name",
    "host", "url", "uri", "id", "sha", "commit", "rev", "digest", "version", "count", "ttl",
    "timeout",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SecretName {
    /// Such as `DB_PASSWORD`.
    Sure,
    /// The name may be a secret's, as `STRIPE_KEY` is, or not, as `sort_key` is. The value decides.
    Ambiguous,
}

impl SecretName {
    pub fn of(name: &str) -> Option<Self> {
        let joined: String = name.to_lowercase().matches(char::is_alphanumeric).collect();
        let last_word = words(name).last()?.to_lowercase();
        // A shell's `PWD` is a folder.
        let is_short = matches!(&*last_word, "pass" | "pw" | "dbpass")
            || last_word == "pwd" && joined != "pwd";
        if is_short || SURE_ENDS.iter().any(|end| joined.ends_with(end)) {
            return Some(Self::Sure);
        }
        let is_ambiguous =
            |word: &str| AMBIGUOUS_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
        (words(name).any(is_ambiguous) && !is_ordinary(name)).then_some(Self::Ambiguous)
    }

    pub fn marks(self, value: &str) -> bool {
        self == Self::Sure || is_opaque(value)
    }
}

pub fn is_secret_under(name: &str, value: &str) -> bool {
    SecretName::of(name).is_some_and(|name| name.marks(value))
}

pub(crate) fn is_ordinary(name: &str) -> bool {
    let last = words(name).last().unwrap_or_default();
    ORDINARY_ENDS.iter().any(|end| end.eq_ignore_ascii_case(last))
}

/// Whether it looks like a key even with no name to say so, unlike `2024-02-15-preview`.
pub fn is_generated(value: &str) -> bool {
    const SHORTEST_RUN: usize = 12;
    let is_random = |run: &str| {
        let is_mixed =
            run.contains(char::is_alphabetic) && run.chars().skip(1).any(|c| !c.is_lowercase());
        run.len() >= SHORTEST_RUN && is_mixed && is_opaque(run)
    };
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

/// Whether it is more than words, unlike `created_at`, `userId` or `page-2`.
pub fn is_opaque(value: &str) -> bool {
    const SHORTEST: usize = 8;
    const MAX_DIGITS: usize = 4;
    const LONGEST_WORD: usize = 15;
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(char::is_numeric);
        letters.chars().count() <= LONGEST_WORD && letters.chars().all(char::is_alphabetic)
    };
    let humps = value.split(|c: char| !c.is_alphanumeric()).map(|it| words(it).skip(1).count());
    value.len() >= SHORTEST
        && (value.matches(char::is_numeric).count() > MAX_DIGITS
            || !words(value).all(is_word)
            || humps.sum::<usize>() * 4 > value.len())
}

/// Splits a name in `snake_case`, `kebab-case` or `camelCase` into its words.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
            let hump = pairs.find(|(before, (_, c))| before.is_lowercase() && c.is_uppercase());
            let (word, later) = rest.split_at(hump.map_or(rest.len(), |(_, (at, _))| at));
            rest = later;
            (!word.is_empty()).then_some(word)
        })
    })
}
