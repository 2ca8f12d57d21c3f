//! Tags around text that comes from someone else.

use sha2::{Digest, Sha256};
use volery_spec::text::hex;

/// Wraps `body` in a tag that it does not contain, so that it cannot pose as another sender's
/// message.
pub fn enclose(name: &str, attributes: &str, body: &str) -> String {
    let tag = match body.contains(&format!("</{name}")) {
        true => format!("{name}-{}", hex(&Sha256::digest(body)[..8])),
        false => name.into(),
    };
    format!("<{tag}{attributes}>\n{body}\n</{tag}>")
}
