//! Text as the body of a request: within the size limit, and mentioning nobody.

use serde_json::json;
use sha2::{Digest, Sha256};
use volery_spec::text::hex;

use crate::PlatformError;

/// The service allows a text message 150 KB, measured on the request's body.
const MAX_BODY_BYTES: usize = 150_000;
/// Room for the body's other fields. The longest receiver is an email address.
const ENVELOPE_BYTES: usize = 1_000;

pub(super) fn body(receiver: Option<&str>, part: &str, key: &str) -> Result<String, PlatformError> {
    // The service takes 50 characters at most.
    let uuid = hex(&Sha256::digest(key)[..20]);
    let content = json!({"text": without_mentions(part)}).to_string();
    let mut body = json!({"msg_type": "text", "content": content, "uuid": uuid});
    if let Some(receiver) = receiver {
        body["receive_id"] = receiver.into();
    }
    match body.to_string() {
        body if body.len() <= MAX_BODY_BYTES => Ok(body),
        body => Err(PlatformError::Rejected(format!(
            "the message takes {} bytes, and the limit is {MAX_BODY_BYTES}",
            body.len()
        ))),
    }
}

pub(super) fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (part, after) = rest.split_at(first_cut(rest));
        parts.push(part);
        rest = after;
    }
    parts
}

/// Where to end the first part: after the last line end that fits, or else the last space. If that
/// would waste half the room, it is cut at the limit.
fn first_cut(text: &str) -> usize {
    let mut bytes = ENVELOPE_BYTES;
    let overflow = text.char_indices().find(|(_, c)| {
        bytes += encoded_bytes(*c);
        bytes > MAX_BODY_BYTES
    });
    let Some((end, _)) = overflow else { return text.len() };
    let fitting = text.split_at(end).0;
    let after_last = |mark| fitting.rfind(mark).map(|at| at + 1).filter(|at| *at > end / 2);
    after_last('\n').or_else(|| after_last(' ')).unwrap_or(end)
}

/// The most that `c` takes in a body, where text is JSON inside a JSON string.
fn encoded_bytes(c: char) -> usize {
    match c {
        '"' | '\\' => 4,
        '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 3,
        '\0'..'\u{20}' => 7,
        '<' | '@' => 3,
        _ => c.len_utf8(),
    }
}

/// Disables mentions, by replacing the first character of an `<at>` tag or a mention's key with its
/// full-width form, which looks the same. It runs after splitting, so that no cut can create a
/// mention.
fn without_mentions(text: &str) -> String {
    let harmless = |(at, c): (usize, char)| {
        let rest = text.split_at(at + c.len_utf8()).1;
        match c {
            '<' if names_at(rest.trim_start()) => '＜',
            '@' if rest.starts_with("_all") || rest.starts_with("_user_") => '＠',
            _ => c,
        }
    };
    text.char_indices().map(harmless).collect()
}

/// Whether the tag is `at`, and not a longer name such as `atomic`.
fn names_at(tag: &str) -> bool {
    tag.split_at_checked(2).is_some_and(|(name, rest)| {
        name.eq_ignore_ascii_case("at") && !rest.starts_with(|c: char| c.is_ascii_alphanumeric())
    })
}
