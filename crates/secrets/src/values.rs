//! Tells the secret in a variable, a header or a setting from its ordinary values.

use std::path::Path;

use volery_spec::text::{head, tail};

use crate::SecretValue;
use crate::forms::key_lines;
use crate::marks::{secret_spans, without_scheme};
use crate::names::{SecretName, is_generated, is_opaque, is_ordinary};

/// How a name and its value are written in a shell, in YAML and in JSON.
const ASSIGNMENTS: [&str; 7] = ["=", "=\"", "='", ": ", ": \"", "\": \"", "': '"];
const NO_VALUE: [&str; 9] = ["", "true", "false", "null", "none", "yes", "no", "0", "1"];
/// How much of the text before a secret within a value is kept as its label, as in
/// `postgres://ann:`.
const LABEL_BYTES: usize = 12;

/// The secrets in a value that stands under this name: all of it, parts of it, or none.
pub fn secrets_in(name: &str, value: &str) -> Vec<SecretValue> {
    at_least(Likelihood::Likely, name, value)
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Likelihood {
    /// Enough to be masked where a secret file has it, after its name.
    Possible,
    Likely,
}

pub(crate) fn at_least(least: Likelihood, name: &str, value: &str) -> Vec<SecretValue> {
    let value = value.trim();
    if is_no_value(value) {
        return Vec::new();
    }
    let mut found: Vec<SecretValue> = key_lines(value).map(|line| line.to_owned().into()).collect();
    if !found.is_empty() {
        return found;
    }
    for span in secret_spans(value) {
        let labels = vec![tail(head(value, span.start), LABEL_BYTES).into()];
        let labels = if span.start == 0 { Vec::new() } else { labels };
        found.extend(value.get(span).map(|part| SecretValue {
            value: part.into(),
            labels,
            needs_label: false,
        }));
    }
    let token = without_scheme(value);
    if let Some(likelihood) = likelihood(name, token).filter(|it| *it >= least) {
        let scheme = head(value, value.len() - token.len());
        let labels = ASSIGNMENTS.iter().map(|mark| format!("{name}{mark}{scheme}")).collect();
        let needs_label = likelihood == Likelihood::Possible;
        found.push(SecretValue { value: token.into(), labels, needs_label });
    }
    found
}

pub(crate) fn is_no_value(value: &str) -> bool {
    NO_VALUE.iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn likelihood(name: &str, value: &str) -> Option<Likelihood> {
    const LONG_PHRASE: usize = 20;
    const LONG_RUN: usize = 16;
    let starts_as_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    // Base64 may have slashes, but has no dot.
    let is_file = value.contains('/')
        && value.contains('.')
        && !value.contains("://")
        && !is_generated(value);
    let is_path = is_file || starts_as_path && (value.contains('.') || Path::new(value).exists());
    let is_key = || {
        let is_one_word = value.chars().all(|c| c.is_ascii_alphanumeric() || "+/=_-.".contains(c));
        is_one_word
            && value.split(['_', '-', '.']).any(|it| it.len() >= LONG_RUN && is_generated(it))
    };
    let is_address = starts_as_path || value.contains("://");
    let is_one_part = !value.contains(['/', '.']);
    let likely_if = |is_so: bool| is_so.then_some(Likelihood::Likely);
    match SecretName::of(name) {
        _ if is_path => None,
        Some(SecretName::Sure) if value.eq_ignore_ascii_case(name) => Some(Likelihood::Possible),
        Some(SecretName::Sure) => Some(Likelihood::Likely),
        _ if is_address || value.chars().all(char::is_numeric) || is_ordinary(name) => None,
        Some(SecretName::Ambiguous) => {
            let is_phrase = value.len() >= LONG_PHRASE && value.contains(['-', ' ']);
            likely_if(is_generated(value) || is_one_part && (is_opaque(value) || is_phrase))
        }
        None => likely_if(is_key()).or_else(|| {
            let has_symbols = value.contains(|c| "!#$%^&*".contains(c)) && !value.contains(' ');
            let is_odd = is_one_part && is_generated(value) || has_symbols && is_opaque(value);
            is_odd.then_some(Likelihood::Possible)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, value: &str) -> Vec<String> {
        let mut values: Vec<_> = secrets_in(name, value).into_iter().map(|it| it.value).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_name_a_form_or_a_place_in_a_url_marks_a_secret() {
        let key = "Zk8q2LmP0v7XwQ4rT6yU1i";
        for (name, value) in [
            ("DB_PASSWORD", "@"),
            ("SECRET_KEY_BASE", "@"),
            ("GH_PAT", "@"),
            ("MAILER", "@"),
            ("DB_PW", "@"),
            ("Authorization", "Bearer @"),
            ("DATABASE_URL", "postgres://ann:@@db.example.org/birds"),
            ("SENTRY_DSN", "https://@@example.org/12"),
            ("WEBHOOK_URL", "https://hooks.example.org/services/T0/@"),
            ("API", "https://example.org/v1?api-version=2024-02-15-preview&key=@"),
            ("DB", "Server=db;Password=@;Port=1"),
        ] {
            assert_eq!(found(name, &value.replacen('@', key, 1)), [key], "{name}");
        }
        assert_eq!(
            found("AWS_SECRET_ACCESS_KEY", "/alrXUtnFEMI/K7MDENG"),
            ["/alrXUtnFEMI/K7MDENG"]
        );
    }

    #[test]
    fn ordinary_values_are_none() {
        for (name, value) in [
            ("APP_MODE", "development"),
            ("PROJECT_DIR", "/tmp/bar-x9k2m4q8w7e6r5t4/repo"),
            ("PWD", "/home/ann/birds"),
            ("SSH_PRIVATE_KEY", "~/.ssh/id_ed25519"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/app-3f9a1c77d2e4.json"),
            ("GIT_SHA", "f655d2e0c0ffee0123456789abcdef0123456789"),
            ("MAX_TOKENS", "100000000"),
            ("TOKEN_URL", "https://login.example.org/oauth2/token"),
            ("MODEL", "claude-sonnet-5-5-20260101"),
            ("SORT_KEY", "created_at"),
            ("TOKEN_EXPIRES_IN", "86400000"),
            ("PRIVATE_KEY", "certs/server.key"),
            ("AUTH_DOMAIN", "birds-12345.example.org"),
            ("REGION", "ASIA_SOUTHEAST_PRIMARY_ZONE"),
            ("DOCS", "https://example.org/internationalization/guide"),
            ("REQUIRE_PASSWORD", "false"),
            ("DATABASE_URL", "postgres://localhost:5432/birds_development"),
        ] {
            assert_eq!(found(name, value), [""; 0], "{name}");
        }
    }
}
