//! Images for `file.read`: known by their content, and kept to what every provider takes.

use std::io::{self, BufRead, Read};

use base64::Engine;

/// 5 MiB once encoded, the lowest of the providers' limits.
const MAX_BYTES: u64 = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolImage {
    pub media_type: String,
    pub base64: String,
}

impl ToolImage {
    /// An image that did not come from a file, and a line about it.
    pub fn decode(base64: &str) -> io::Result<(String, Self)> {
        let bytes = base64::engine::general_purpose::STANDARD.decode(base64);
        let bytes = bytes.map_err(|_| io::Error::other("is not valid Base64"))?;
        read(&mut bytes.as_slice(), bytes.len() as u64)?
            .ok_or_else(|| io::Error::other("is not a PNG, JPEG, GIF or WebP image"))
    }
}

/// The image and a line about it. `None`, with nothing consumed, for any other file.
pub(super) fn read(file: &mut impl BufRead, size: u64) -> io::Result<Option<(String, ToolImage)>> {
    let Some(media_type) = media_type(file.fill_buf()?) else { return Ok(None) };
    let refusal = |why: String| io::Error::other(format!("is an image ({media_type}) {why}"));
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(refusal(format!(
            "of {size} bytes, and models take at most {MAX_BYTES}; read a smaller copy"
        )));
    }
    let dimensions = imagesize::blob_size(&bytes).ok().filter(|it| it.width.min(it.height) > 0);
    let imagesize::ImageSize { width, height } =
        dimensions.ok_or_else(|| refusal("that is damaged".into()))?;
    if width.max(height) > MAX_SIDE {
        return Err(refusal(format!(
            "of {width}x{height} pixels, and models take at most {MAX_SIDE} a side; read a smaller copy"
        )));
    }
    let text = format!("[{media_type}, {} bytes, {width}x{height} pixels]", bytes.len());
    let base64 = base64::engine::general_purpose::STANDARD.encode(bytes);
    Ok(Some((text, ToolImage { media_type: media_type.into(), base64 })))
}

fn media_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // Text may start with these letters too, but holds no NUL.
        _ if !start.contains(&0) => None,
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
