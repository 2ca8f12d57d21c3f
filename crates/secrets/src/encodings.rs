//! Finds a known secret in bytes that may spell it in percent-encoding, hex or base64.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use percent_encoding::percent_decode;

use crate::Secrets;

/// A run may end anywhere.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
/// A shorter run cannot spell a secret, or a short one with its label.
const LEAST_RUN_BYTES: usize = 8;

impl Secrets {
    /// Whether the bytes hold a known secret, as it is or encoded. It learns nothing from them.
    pub fn is_any_in(&self, bytes: &[u8]) -> bool {
        let unescaped: Vec<u8> = percent_decode(bytes).collect();
        let holds = |bytes: &[u8]| self.has_known_value(bytes);
        holds(bytes)
            || holds(&unescaped)
            || holds(&decoded_runs(&unescaped, u8::is_ascii_hexdigit, 2, from_hex))
            || holds(&decoded_runs(&unescaped, is_base64, 4, from_base64))
    }
}

/// The secret may start anywhere in a run, so each run is decoded from each offset within a group.
fn decoded_runs(
    bytes: &[u8],
    is_digit: fn(&u8) -> bool,
    group: usize,
    decode: fn(&[u8]) -> Vec<u8>,
) -> Vec<u8> {
    let runs = bytes.split(|byte| !is_digit(byte)).filter(|run| run.len() >= LEAST_RUN_BYTES);
    let starts = runs.flat_map(|run| (0..group).map(move |offset| &run[offset..]));
    starts.flat_map(|digits| decode(digits).into_iter().chain(*b"\n")).collect()
}

fn from_hex(digits: &[u8]) -> Vec<u8> {
    hex::decode(&digits[..digits.len() & !1]).unwrap_or_default()
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

/// Reads either alphabet.
fn from_base64(digits: &[u8]) -> Vec<u8> {
    let standard = |digit: &u8| match digit {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    // One digit alone is less than a byte.
    let usable = digits.len() - usize::from(digits.len() % 4 == 1);
    BASE64.decode(Vec::from_iter(digits[..usable].iter().map(standard))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    use super::*;
    use crate::secrets_in;

    #[test]
    fn a_secret_is_found_at_any_offset_in_each_encoding() {
        let value = "Zk8q?2LmP>>>x7~R";
        let secrets = Secrets::new(secrets_in("API_TOKEN", value));
        for before in ["", "a", "ab"] {
            let text = format!("{before}{value}\n");
            let escaped: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
            let padded = STANDARD.encode(&text);
            let forms = [padded.replace('/', "%2F"), padded, URL_SAFE_NO_PAD.encode(&text)];
            for form in forms.into_iter().chain([hex::encode_upper(&text), escaped, text]) {
                for path in ["/", "/a", "/ab", "/abc"] {
                    assert!(secrets.is_any_in(format!("{path}{form}/x").as_bytes()), "{form}");
                }
            }
        }
        // A server's own signed link may use the same name.
        assert!(!secrets.is_any_in(b"/file?API_TOKEN=Qw3rT9yU1iO7pA5sD2fG8hJ4"));
        assert!(!secrets.has_masked());
    }
}
