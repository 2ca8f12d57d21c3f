//! Cuts a download's headers down to what each is for.
//!
//! Any other header is dropped, since it could carry a file or tell the server to use another method.
//! So is a value that does not fit, and a server then answers as if it had not been sent.

use http::header::{self, HeaderMap, HeaderName};

use super::git_fetch::is_number;

/// Container registries' clients list six long media types.
const MAX_ACCEPT_BYTES: usize = 512;
const MAX_AUTHORIZATION_BYTES: usize = 1024;
const MAX_PRODUCT_BYTES: usize = 32;
const MAX_TAG_BYTES: usize = 128;

const ENCODINGS: [&str; 5] = ["gzip", "deflate", "br", "zstd", "identity"];
const DIRECTIVES: [&str; 3] = ["no-cache", "no-store", "max-age=0"];
const GIT_VERSIONS: [&str; 2] = ["version=1", "version=2"];

pub(super) fn narrowed(written: &HeaderMap) -> HeaderMap {
    let narrow = |name: &HeaderName| {
        let values: Vec<_> = written.get_all(name).iter().flat_map(|it| it.to_str()).collect();
        let value = value_of(name, &values.join(", ")).filter(|it| !it.is_empty())?;
        Some((name.clone(), value.try_into().ok()?))
    };
    let mut kept: HeaderMap = written.keys().filter_map(narrow).collect();
    // Without its condition, a client could get a part of another version.
    let conditions = [header::IF_RANGE, header::IF_MATCH, header::IF_UNMODIFIED_SINCE];
    if conditions.iter().any(|name| written.contains_key(name) && !kept.contains_key(name)) {
        kept.remove(header::RANGE);
    }
    kept
}

fn value_of(name: &HeaderName, value: &str) -> Option<String> {
    let whole_if = |fits: bool| fits.then(|| value.to_owned());
    let known = |words: &[&str]| {
        let is_given = |word: &&str| value.split([',', ':']).any(|it| it.trim() == *word);
        Some(words.iter().copied().filter(is_given).collect::<Vec<_>>().join(", "))
    };
    match name.as_str() {
        "accept" => whole_if(value.len() <= MAX_ACCEPT_BYTES),
        "accept-encoding" => known(&ENCODINGS),
        "authorization" => whole_if(value.len() <= MAX_AUTHORIZATION_BYTES),
        "cache-control" | "pragma" => known(&DIRECTIVES),
        "git-protocol" => known(&GIT_VERSIONS),
        "if-match" | "if-none-match" | "if-range" => whole_if(value.len() <= MAX_TAG_BYTES),
        "if-modified-since" | "if-unmodified-since" => {
            httpdate::parse_http_date(value).ok().map(httpdate::fmt_http_date)
        }
        "range" => whole_if(is_one_range(value)),
        // Servers tell Git from a browser by its name. What follows that describes the machine.
        "user-agent" => {
            let product = value.split(' ').next()?;
            Some(volery_spec::text::head(product, MAX_PRODUCT_BYTES).into())
        }
        _ => None,
    }
}

fn is_one_range(value: &str) -> bool {
    let ends = value.strip_prefix("bytes=").and_then(|range| range.split_once('-'));
    ends.is_some_and(|(first, last)| {
        [first, last].iter().all(|end| end.is_empty() || is_number(end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(headers: &[(&'static str, &str)]) -> Vec<String> {
        let pair = |&(name, value): &(&'static str, &str)| {
            (HeaderName::from_static(name), value.parse().unwrap())
        };
        let kept = narrowed(&headers.iter().map(pair).collect());
        kept.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect()
    }

    #[test]
    fn a_header_keeps_only_what_it_is_for() {
        let (date, long) = ("Sun, 06 Nov 1994 08:49:37 GMT", "a".repeat(1100));
        for (name, value, kept) in [
            ("user-agent", r#"pip/25.0 {"python":"3.13"}"#, Some("pip/25.0")),
            ("accept-encoding", "wren, gzip, br", Some("gzip, br")),
            ("git-protocol", "wren:version=2", Some("version=2")),
            ("if-modified-since", date, Some(date)),
            ("if-none-match", "W/\"7\"", Some("W/\"7\"")),
            ("range", "bytes=-500", Some("bytes=-500")),
            ("range", "bytes=1-2,3-4", None),
            ("cache-control", "wren", None),
            ("if-modified-since", "wren", None),
            ("accept-language", "wren", None),
            ("accept", &long, None),
            ("authorization", &long, None),
        ] {
            let expected = Vec::from_iter(kept.map(|kept| format!("{name}: {kept}")));
            assert_eq!(sent(&[(name, value)]), expected);
        }
        assert_eq!(sent(&[("range", "bytes=5-"), ("if-range", &long)]), [""; 0]);
    }
}
