//! Which encoding a file's bytes are in. The file tools and the scan for secrets must agree on that,
//! or a secret would be shown in a form that is not masked.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Only this much of the start counts, so that every reader of a large file gets the same answer.
pub const ENCODING_SAMPLE_BYTES: usize = 1 << 20;
/// The detector is slow, and needs far less.
const DETECTED_BYTES: usize = 32 << 10;

/// By the byte order mark, else UTF-8 if the text is mostly that, else the encoding that the text
/// declares, else a guess.
pub fn encoding_of(
    bytes: &[u8],
    declared: impl FnOnce(&[u8]) -> Option<&'static Encoding>,
) -> &'static Encoding {
    if let Some((marked, _)) = Encoding::for_bom(bytes) {
        return marked;
    }
    let sample = match bytes.get(..ENCODING_SAMPLE_BYTES) {
        // The cut must not split a character.
        Some(start) => &start[..start.iter().rposition(u8::is_ascii).unwrap_or(start.len())],
        None => bytes,
    };
    if is_mostly_utf8(sample) {
        return UTF_8;
    }
    declared(sample).unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        let end = Encoding::ascii_valid_up_to(sample) + DETECTED_BYTES;
        detector.feed(sample.get(..end).unwrap_or(sample), end >= bytes.len());
        detector.guess(None, Utf8Detection::Deny)
    })
}

/// The detector would take one stray byte as proof against UTF-8, and garble all the rest.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() || {
        let balance = bytes.utf8_chunks().map(|chunk| {
            let sound = chunk.valid().chars().filter(|it| !it.is_ascii()).count();
            sound.cast_signed() - chunk.invalid().len().cast_signed()
        });
        balance.sum::<isize>() > 0
    }
}
